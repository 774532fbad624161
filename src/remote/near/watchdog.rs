//! `boxrun remote watchdog`: removes a run whose sender dies before the start, as on Ctrl-C. A Job
//! would otherwise hold a node's room until its deadline.

use super::link::Manner;
use super::record::RemoteRun;
use crate::config::HostPaths;
use crate::run::Silent;
use crate::workspace::RunId;
use anyhow::{Context, Result};
use boxrun_sandbox::sys::{inherited, process};
use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};

/// Dropping it says that the sender is alive, and sees to the run itself.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn spawn(run: &RemoteRun) -> Result<Self> {
        let mut command =
            Command::new(std::env::current_exe().context("cannot find boxrun's own path")?);
        command.args(["remote", "watchdog", &run.id().to_string()]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let spawned = process::outlive_parent(process::detach(&mut command)).spawn();
        spawned.map(Self).context("cannot start boxrun in the background")
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut pipe| pipe.write_all(&[0]));
        let _ = self.0.wait();
    }
}

pub fn main(run: &str) -> Result<u8> {
    inherited::close_rest()?;
    if io::stdin().read_exact(&mut [0]).is_ok() {
        return Ok(0);
    }
    let id = RunId::parse(run).context("that is no run's id")?;
    if let Some(mut run) = RemoteRun::load(&HostPaths::find(None)?, id, Manner::Unattended)?
        && let Some(_lock) = run.lock()?
        && !run.stored.may_have_started
    {
        run.discard(&Silent)?;
    }
    Ok(0)
}
