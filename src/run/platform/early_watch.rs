//! Watches the project's folders as the plan's scan reaches them.
//!
//! A folder that is watched before it is read needs no second look when the guard starts. That is one
//! system call in three, where a rule can match in thousands of folders.

#[cfg(target_os = "linux")]
use crate::os::watch::{Level, Watcher};
use crate::run::job::Job;
use std::path::Path;

#[derive(Default)]
pub struct EarlyWatch {
    #[cfg(target_os = "linux")]
    pub(super) watcher: Option<Watcher>,
}

/// Errors are left to the guard, which adds each watch that is missing.
#[cfg(target_os = "linux")]
impl EarlyWatch {
    /// Only for a live run. In a review or a clone, the guard watches other things.
    pub fn new(Job { host_paths, resolved, .. }: Job) -> Self {
        let is_wanted = *resolved.policy.workspace == crate::policy::value::WorkspaceMode::Live
            && host_paths.target == crate::config::Target::Linux;
        Self { watcher: is_wanted.then(Watcher::new).and_then(Result::ok) }
    }

    pub fn add(&mut self, folder: &Path) {
        let _ = self.watcher.as_mut().map(|watcher| watcher.add(folder, Level::Writes));
    }
}

/// There is no guard.
#[cfg(not(target_os = "linux"))]
impl EarlyWatch {
    pub fn new(_: Job) -> Self {
        Self {}
    }

    pub fn add(&mut self, _: &Path) {}
}
