//! The near side: the user's own machine.

mod attend;
mod commands;
mod doctor;
mod feed;
mod fetch;
mod follow;
mod install;
pub mod linger;
mod link;
mod order;
mod peer;
mod ports;
mod record;
mod send;
mod sending;
mod start;
mod survey;
pub mod watchdog;

pub use doctor::{Findings, examine};
pub use fetch::FarClone;
pub use link::Manner;
pub use record::RemoteRun;
pub use sending::Sending;
pub use start::{Outcome, manifest, start};
pub use survey::survey;
