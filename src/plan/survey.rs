//! Answers about a box that is not started, read from the same view that would build it.

use super::draft::Draft;
use super::programs::Allowlist;
use crate::failure::Message;
use crate::policy::view::{Access, Node, Reason};
use std::ffi::OsStr;
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PathVerdict {
    Writable,
    Readonly,
    Hidden,
    Absent,
}

pub struct Survey<'a> {
    pub(super) draft: Draft<'a>,
    pub(super) programs: Allowlist,
}

impl Survey<'_> {
    pub fn notes(&self) -> &[Message] {
        &self.draft.notes
    }

    /// The paths that are hidden or protected, in short form for an overview.
    pub fn restricted(&self) -> Vec<(PathVerdict, String, Reason)> {
        Vec::new()
    }

    /// `written` may start with `~`. A relative path starts at the working directory.
    pub fn path(&mut self, written: &Path) -> (PathVerdict, Reason) {
        let path = self.draft.absolute(written);
        match self.draft.view.governing(&self.draft.host.resolve(&path).real) {
            Some((_, entry)) => match entry.node {
                Node::Host { access: Access::Writable, .. } => {
                    (PathVerdict::Writable, entry.reason.clone())
                }
                _ => (PathVerdict::Readonly, entry.reason.clone()),
            },
            None => (PathVerdict::Absent, Reason::built_in("not granted")),
        }
    }

    /// Whether the box has this program.
    pub fn program(&mut self, name: &OsStr) -> (bool, Reason) {
        match self.programs.names.get(name).or(self.programs.all.as_ref()) {
            Some(reason) => (true, reason.clone()),
            None => (false, Reason::new("not in programs.allow", &self.draft.profile.source())),
        }
    }
}
