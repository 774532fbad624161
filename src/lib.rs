//! A rootless sandbox for coding agents.
//!
//! Data flows one way: each module uses only those listed above it.
//! docs/architecture.md follows one run through them.

mod failure;

#[cfg(unix)]
#[allow(unsafe_code)]
mod sys;

#[cfg(unix)]
mod policy;

#[cfg(unix)]
mod rules;

#[cfg(unix)]
mod git;

#[cfg(unix)]
mod config;

#[cfg(unix)]
mod plan;

#[cfg(unix)]
mod net;

#[cfg(unix)]
mod workspace;

#[cfg(unix)]
mod backend;

#[cfg(unix)]
mod supervisor;

#[cfg(unix)]
mod gate;

#[cfg(unix)]
mod cli;

#[cfg(unix)]
pub use cli::main;
