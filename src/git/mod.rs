//! Reads git's own files, so that starting a box never runs git.
//!
//! A repository is untrusted input: every parser here is bounded, and none panics.

pub mod config;
pub mod index;
mod keys;
mod repository;
pub mod settings;

pub use repository::{Repository, pointer};

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The largest configuration or pointer file that is read.
pub const MAX_FILE: u64 = 4 << 20;

pub fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
