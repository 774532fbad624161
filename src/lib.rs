//! A rootless sandbox for coding agents.
//!
//! Data flows one way: each module uses only those listed above it.
//! docs/architecture.md follows one run through them.

mod failure;

#[allow(unsafe_code)]
mod sys;

mod policy;

mod rules;

mod git;

mod config;

mod plan;

mod net;

mod workspace;

mod backend;

mod supervisor;

mod gate;

mod cli;

pub use cli::main;
