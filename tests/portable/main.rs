//! The promises that Linux and macOS both make, on the real binary.
//!
//! These assert on outcomes, never on the wording of an error or on where HOME or a clone lies. Their
//! scripts keep to what the GNU and the BSD tools share.
#![cfg(unix)]

mod files;
mod network;
mod processes;
mod restrictions;
mod support;
mod workspaces;
