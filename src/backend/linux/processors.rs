//! Keeps init off the supervisor's processor while both are busy with the start.
//!
//! A scheduler that packs work onto few processors would otherwise have them take turns.

use nix::unistd::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::io;

/// Those that the supervisor may use, if it has a choice.
#[derive(Default)]
pub struct Processors(Option<CpuSet>);

impl Processors {
    pub fn of_this_process() -> Self {
        Self(sched_getaffinity(None).ok().filter(|all| all.count() > 1))
    }

    /// Only speed depends on this.
    pub fn send_elsewhere(&self, init: Pid) {
        let Some(mut others) = self.0.filter(|_| sched_getcpu() < CpuSet::MAX_CPU) else { return };
        others.unset(sched_getcpu());
        let _ = sched_setaffinity(rustix::process::Pid::from_raw(init.as_raw()), &others);
    }

    /// For init, so that the command has them all.
    pub fn take_back(&self) -> io::Result<()> {
        Ok(self.0.as_ref().map_or(Ok(()), |all| sched_setaffinity(None, all))?)
    }
}
