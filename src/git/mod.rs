//! Reads git's own files, so that starting a box never runs git.
//!
//! A repository is untrusted input: every parser here is bounded, and none panics.

pub mod config;
