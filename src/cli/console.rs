//! How a run reaches the user's terminal.

use super::progress::Progress;
use super::status_line::StatusLine;
use super::{output, summary};
use crate::config::HostPaths;
use crate::failure::Message;
use crate::image;
use crate::plan::{self, Plan};
use crate::run::{self, Job, OnStart, Ui, WayBack};
use crate::workspace::RunId;
use crate::workspace::item::Change;
use anyhow::{Context, Result};

#[derive(Clone, Copy, Default)]
pub struct Console<'a> {
    pub quiet: bool,
    pub verbose: bool,
    /// Tells of the changes to protected paths that wait after a run.
    pub after_run: Option<fn(Job)>,
    pub on_start: Option<OnStart<'a>>,
}

impl Ui for Console<'_> {
    fn note(&self, message: &Message) {
        if !self.quiet {
            output::say(message);
        }
    }

    fn warn(&self, message: &Message) {
        output::say(message);
    }

    fn repeat(&self, messages: &[u8]) {
        output::repeat(messages);
    }

    fn progress(&self, doing: &'static str) -> Box<dyn run::Progress> {
        Box::new(Progress::new(doing))
    }

    fn busy(&self, doing: &'static str) -> Box<dyn run::Progress> {
        Box::new(Progress::uncounted(doing))
    }

    fn status(&self) -> Box<dyn image::Progress> {
        Box::new(StatusLine::default())
    }

    fn planned(&self, Job { host_paths, resolved, .. }: Job, plan: &Plan) {
        if self.verbose {
            let home = plan.home.store.join(plan::home::FILES);
            let message = Message::new(format!("profile {}", resolved.profile.name()))
                .hint(format!("project {}", host_paths.show(&host_paths.project)))
                .hint(format!("home {}", host_paths.show(&home)))
                .hint(format!("network {}", plan.isolation.network));
            self.note(&message);
        }
    }

    fn started(&self, run: &RunId) -> Result<()> {
        let noted = self.on_start.map_or(Ok(()), |tell| tell(run));
        noted.context("cannot record the run's start")
    }

    fn changed(&self, host_paths: &HostPaths, changes: &[Change], way_back: WayBack) {
        if !self.quiet {
            summary::print(host_paths, changes, way_back);
        }
    }

    fn review_protected(&self, job: Job) {
        self.after_run.filter(|_| !self.quiet).inspect(|tell| tell(job));
    }
}

impl run::Progress for Progress {
    fn show(&self, files: usize) {
        Progress::show(self, files);
    }
}
