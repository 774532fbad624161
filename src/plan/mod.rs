//! Turns a policy and the facts of this host into a [`Plan`]: plain data that `run` carries out.
//!
//! Planning reads the host and changes nothing. Start at `sequence.rs`, which lists its steps in
//! order. Whatever differs between systems is behind the trait in `platform.rs`, which `linux` and
//! `macos` implement. Both are compiled on every host, so that `--target` can plan for the other.

mod agents;
mod browser;
mod carried;
mod clients;
mod command;
mod draft;
mod enforcement;
mod environment;
mod git;
mod grants;
pub mod home;
mod host;
pub mod identity;
mod installs;
mod inventory;
mod isolation;
mod launch;
mod linux;
mod macos;
pub mod missed;
pub mod network;
mod noise;
mod output;
mod platform;
mod programs;
mod query;
mod request;
pub mod restrict;
pub mod secrets;
mod sequence;
mod switches;
mod verdict;
#[cfg(target_os = "linux")]
mod widening;

pub use browser::host_has_browser;
pub use carried::{Carried, HomeFile, SentImage};
pub use enforcement::Enforcement;
pub use git::ignore_line;
pub use inventory::{Inventory, Obstacle};
pub use isolation::{HOSTNAME, Isolation, Limits};
pub use launch::Variable;
#[cfg(target_os = "linux")]
pub use linux::bwrap;
pub use linux::{GIT_SETTINGS, Mounts, OWN_PROGRAMS, WRITABLE_SYSTEM, host_sockets, layers, wsl};
pub use macos::seatbelt;
pub use output::Plan;
pub use query::{PolicyQuery, query, query_of};
pub use request::{Bind, Install, Request};
pub use sequence::build;
pub use verdict::PathVerdict;
#[cfg(target_os = "linux")]
pub use widening::Widening;
