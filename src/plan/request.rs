//! What the caller asks to run, and how that combines with the profile's command.

use super::carried::Carried;
use super::launch::Variable;
use crate::policy::Policy;
use crate::policy::mount_tree::Access;
use crate::system::Root;
use crate::system::setup::Setup;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

/// What the command line asks to run.
#[derive(Debug, Default, Clone)]
pub struct Request {
    pub entrypoint: Option<OsString>,
    pub args: Vec<OsString>,
    /// Whether the user named a profile. Only then are `args` appended to the profile's command.
    /// Otherwise they are the whole command.
    pub profile_named: bool,
    /// Start a shell even if the profile has a command.
    pub wants_shell: bool,
    pub install: Option<Install>,
    /// For a box that boxrun starts for itself: variables to add to the policy's.
    pub variables: Vec<Variable>,
    /// For a box that boxrun starts for itself, on Linux: a folder to mount at another path.
    pub mount: Option<Bind>,
    /// The box's own system, once a run has mounted it.
    pub system: Option<Arc<Root>>,
    /// What such a box runs before its command.
    pub setup: Option<Arc<Setup>>,
    /// For a run that another machine has sent.
    pub carried: Option<Arc<Carried>>,
}

impl Request {
    /// Whether the profile's `command` runs, with `args` appended to it.
    pub(super) fn runs_profile_command(&self, policy: &Policy) -> bool {
        self.entrypoint.is_none()
            && !self.wants_shell
            && !policy.command.0.is_empty()
            && (self.profile_named || self.args.is_empty())
    }

    /// The command line to run, in a box or without one.
    ///
    /// `resume_args` go between the profile's command and `args`. `shell` runs if nothing names a
    /// program.
    pub fn argv(&self, policy: &Policy, resume_args: &[String], shell: &OsStr) -> Vec<OsString> {
        let mut argv = match &self.entrypoint {
            Some(program) => vec![program.clone()],
            None if self.runs_profile_command(policy) => {
                policy.command.0.iter().chain(resume_args).map(OsString::from).collect()
            }
            None if self.wants_shell || self.args.is_empty() => vec![shell.into()],
            None => Vec::new(),
        };
        argv.extend(self.args.iter().cloned());
        argv
    }
}

#[derive(Debug, Clone)]
pub struct Bind {
    pub source: PathBuf,
    pub at: PathBuf,
    pub access: Access,
}

/// A script for `sh -c` that must succeed before the command, in the same box.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Install {
    pub script: String,
    /// The file that defines the script, for the message if it fails.
    pub source: String,
}
