//! All that one repository of a new clone holds, but for its objects.

use crate::workspace::branch::Part;
use serde::{Deserialize, Serialize};

/// The files of the git folder that are sent as they are.
pub(super) const FILES: [&str; 4] = ["HEAD", "config", "info/exclude", SHALLOW];
pub(super) const SHALLOW: &str = "shallow";

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub part: Part,
    pub(super) files: Vec<(String, Vec<u8>)>,
    /// A submodule's `.git` file.
    pub(super) pointer: Option<Vec<u8>>,
    /// As `update-ref --stdin` takes them.
    pub(super) refs: Vec<u8>,
    /// Each symbolic ref but HEAD, with its target.
    pub(super) symbolic: Vec<(String, String)>,
    /// What HEAD and the refs point to.
    pub(super) tips: Vec<String>,
    /// The index, as a tree.
    pub(super) staged: String,
    pub(super) is_partial: bool,
    /// The Git LFS contents that it has.
    pub(super) lfs: Vec<String>,
}

impl Manifest {
    /// The work tree's files, as a tree or a commit.
    pub(super) fn checked_out(&self) -> &str {
        self.part.uncommitted.as_ref().unwrap_or(&self.part.base)
    }

    pub(super) fn file(&self, wanted: &str) -> Option<&[u8]> {
        self.files.iter().find(|(name, _)| name == wanted).map(|(_, contents)| &**contents)
    }
}
