//! What a run is given: what to run, and how to reach the user.

use super::accesses::AccessRecorder;
use crate::config::{HostPaths, ResolvedPolicy};
use crate::failure::Message;
use crate::image;
use crate::plan::{Plan, Request};
use crate::workspace::RunId;
use crate::workspace::item::Change;
use anyhow::Result;
use std::path::Path;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub host_paths: &'a HostPaths,
    pub resolved: &'a ResolvedPolicy,
    pub request: &'a Request,
    /// Is told of the paths that the box names, and the hosts that it is refused.
    pub accesses: Option<&'a AccessRecorder>,
    /// Whether this process runs in the background, with its output in files.
    pub is_detached: bool,
    /// Keep the box for the commands of `boxrun exec`, and start none of its own.
    pub keep: Option<&'a Keep<'a>>,
    pub ui: &'a dyn Ui,
}

/// A box that is kept between commands.
pub struct Keep<'a> {
    pub name: String,
    /// It ends when no command has run for this long.
    pub idle: Duration,
    /// Reads the policy again, as for a command in the given folder. The box ends when the policy at
    /// the project's top has changed.
    pub reload: Reload<'a>,
}

/// Tells whoever has started a run in the background that its command is about to start.
pub type OnStart<'a> = &'a dyn Fn(&RunId) -> std::io::Result<()>;

/// Takes whether to be quiet, and whether to be verbose.
pub type MakeUi = for<'a> fn([bool; 2], OnStart<'a>) -> Box<dyn Ui + 'a>;

pub type Reload<'a> = &'a (dyn Fn(&Path) -> Result<ResolvedPolicy> + Sync);

impl<'a> Job<'a> {
    pub fn new(
        host_paths: &'a HostPaths,
        resolved: &'a ResolvedPolicy,
        request: &'a Request,
        ui: &'a dyn Ui,
    ) -> Self {
        Self { host_paths, resolved, request, accesses: None, is_detached: false, keep: None, ui }
    }
}

/// How a run reaches the user. A run prints nothing itself. By default, nothing is shown.
pub trait Ui {
    /// A message that `--quiet` drops.
    fn note(&self, _: &Message) {}

    /// A message that is shown even then.
    fn warn(&self, _: &Message) {}

    /// Passes on what another boxrun has said.
    fn repeat(&self, _messages: &[u8]) {}

    /// Shows that a step which counts files is under way, until the result is dropped.
    fn progress(&self, _doing: &'static str) -> Box<dyn Progress> {
        Box::new(())
    }

    /// The same for a step that another program carries out, and that has no count.
    fn busy(&self, _doing: &'static str) -> Box<dyn Progress> {
        Box::new(())
    }

    /// A line that says how far a pull has come, until the result is dropped.
    fn status(&self) -> Box<dyn image::Progress> {
        Box::new(())
    }

    /// The plan is made, and nothing has started.
    fn planned(&self, _: Job, _: &Plan) {}

    /// The box is ready, and its command is about to start. An error ends the run.
    fn started(&self, _: &RunId) -> Result<()> {
        Ok(())
    }

    /// The run has made these changes to the project.
    fn changed(&self, _: &HostPaths, _: &[Change], _: WayBack) {}

    /// A run on the project itself has ended, so changes to protected paths may be waiting.
    fn review_protected(&self, _: Job) {}
}

/// For the boxes that boxrun starts for itself.
pub struct Silent;

impl Ui for Silent {}

pub trait Progress: Sync {
    fn show(&self, files: usize);
}

impl Progress for () {
    fn show(&self, _: usize) {}
}

/// What the user can do about a run's changes.
#[derive(Clone, Copy)]
pub enum WayBack {
    Undo,
    ApplyOrDiscard,
}
