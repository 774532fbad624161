//! A policy as a Seatbelt profile, for macOS.

use std::ffi::OsString;
use std::path::Path;

pub struct Profile {}

/// What is known only when a run starts.
pub struct Run<'a> {
    /// Ends each of this run's denials in the system log. Letters, digits and `-` only.
    pub tag: &'a str,
    /// The proxy's port on the loopback, if the network is filtered.
    pub proxy: Option<u16>,
    /// The pseudo-terminal that the box is given.
    pub terminal: Option<&'a Path>,
}

/// What `sandbox-exec` is given. Every path is in `parameters`, and none in `text`.
pub struct Rendered {
    pub text: String,
    pub parameters: Vec<(String, OsString)>,
}

impl Profile {
    pub fn render(&self, _run: &Run) -> Rendered {
        Rendered { text: "(version 1)\n(deny default)\n".into(), parameters: Vec::new() }
    }
}
