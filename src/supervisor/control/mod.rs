//! How other boxrun commands find a running box, and talk to its supervisor.
//!
//! Each run has a file and a socket in the state folder, which no box is shown.

mod client;
mod server;

pub use client::{RunningBox, running};
pub use server::Listing;

use crate::config::Places;
use crate::failure::Message;
use crate::sys::dir::{self, Dir};
use serde::{Deserialize, Serialize};
use std::os::fd::AsFd;
use std::path::PathBuf;

const MAX_MESSAGE: u64 = 64 << 10;

/// What `boxrun ps` shows of a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub run: String,
    /// The supervisor's.
    pub pid: u32,
    pub started: String,
    pub project: String,
    pub profile: String,
    pub program: String,
    pub network: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Allow { pattern: String },
    FlushLog,
}

pub type Reply = Result<(), Message>;

fn folder(places: &Places) -> PathBuf {
    places.shared_state().join("running")
}

fn entry_name(run: &str) -> String {
    format!("{run}.json")
}

fn socket_name(run: &str) -> String {
    format!("{run}.sock")
}

/// A socket's path has at most 107 bytes, and the state folder's may have more.
fn socket_path(folder: &Dir, run: &str) -> PathBuf {
    dir::descriptor_path(folder.as_fd()).join(socket_name(run))
}

fn remove(folder: &Dir, run: &str) {
    for name in [socket_name(run), entry_name(run)] {
        let _ = folder.remove(name.as_ref());
    }
}
