//! A branch run that another machine has sent. Its clone is made already, and its work stays in that.

use super::branch::{from_top, in_mounted_clone, mount};
use super::interface::{Prepared, Workspace};
use crate::config::HostPaths;
use crate::plan::Plan;
use crate::run::job::Job;
use crate::workspace::branch::{Checkout, Dependencies, Mounted, Record};
use anyhow::{Context, Result};

pub struct Received<'a> {
    job: Job<'a>,
    host_paths: HostPaths,
    checkout: &'a Checkout,
    record: Record,
    mounted: Mounted,
}

impl<'a> Received<'a> {
    pub fn open(job: Job<'a>, checkout: &'a Checkout) -> Result<Self> {
        let record = checkout.record()?.context("the run's clone has been removed")?;
        let mounted = mount(job.host_paths, checkout, &Dependencies::default(), |_| ())?;
        Ok(Self { job, host_paths: in_mounted_clone(job.host_paths), checkout, record, mounted })
    }
}

impl Workspace for Received<'_> {
    fn job(&self) -> Job<'_> {
        Job { host_paths: &self.host_paths, ..self.job }
    }

    fn prepare(&mut self, plan: &Plan) -> Result<Prepared> {
        self.record.hidden = from_top(&plan.restricted.tracked, &self.host_paths);
        self.checkout.mark_in_use(&self.record).context("cannot record the run")?;
        Ok(Prepared::plain(self.checkout.run.clone()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.mounted.end().context("cannot unmount the clone")
    }
}
