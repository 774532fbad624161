//! A rootless sandbox for coding agents.
//!
//! Data flows one way: each module uses only those listed above it.
//! The sandbox itself is the crate `boxrun_sandbox`. docs/architecture.md follows one run from flag
//! to exec, and `run/sequence.rs` lists its steps. Windows builds only `launcher`.

// A Linux build has all the code, and so can tell what is dead. The others have only a part.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod failure;

#[cfg(unix)]
mod hex;

#[cfg(unix)]
mod table;

#[cfg(unix)]
mod text;

#[cfg(unix)]
mod os;

#[cfg(unix)]
mod policy;

#[cfg(unix)]
mod rules;

#[cfg(unix)]
mod git;

#[cfg(unix)]
mod config;

#[cfg(unix)]
mod discover;

#[cfg(unix)]
mod secrets;

#[cfg(unix)]
mod image;

#[cfg(unix)]
mod system;

#[cfg(unix)]
mod plan;

#[cfg(unix)]
mod net;

#[cfg(unix)]
mod workspace;

#[cfg(unix)]
mod backend;

#[cfg(unix)]
mod protect;

#[cfg(unix)]
mod run;

#[cfg(unix)]
mod remote;

#[cfg(unix)]
mod gate;

#[cfg(unix)]
mod cli;

#[cfg(any(windows, test))]
mod launcher;

#[cfg(unix)]
pub use cli::main;
#[cfg(windows)]
pub use launcher::main;
