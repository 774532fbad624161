//! Black-box tests: each one drives the real binary in a [`support::World`] of its own.
#![cfg(target_os = "linux")]

mod agents;
mod branch;
mod bwrap;
mod cli;
mod containment;
mod git;
mod macos;
mod manual;
mod network;
mod policy;
mod programs;
mod protect;
mod remote;
mod review;
mod running;
mod secrets;
mod state;
mod support;
mod system;
mod undo;

// Tests in several folders install an admin policy with `ceiling::set`.
use policy::ceiling;
