//! A box made by Seatbelt. `keeper.rs` tells its start from top to bottom.
//!
//! This uses only what every Unix has, so the tests can run it on Linux against a stand-in for
//! `sandbox-exec`.

pub mod denials;
mod keeper;
mod sandbox_exec;

pub use sandbox_exec::{check_host, probe};

use super::protocol::{Fault, Stage};
use super::{Handle, TerminalSetup};
use crate::failure::Failure;
use crate::plan::Launch;
use crate::plan::seatbelt::{Profile, Rendered, Run};
use crate::policy::quantity::Time;
use crate::sys::{channel, process};
use anyhow::{Context, Result};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use std::path::Path;

pub struct Sandbox<'a> {
    pub profile: &'a Profile,
    pub launch: &'a Launch,
    pub tag: &'a denials::Tag,
    pub proxy: Option<u16>,
    pub timeout: Option<Time>,
}

impl Sandbox<'_> {
    fn render(&self, terminal: Option<&Path>) -> Rendered {
        self.profile.render(&Run { tag: &self.tag.0, proxy: self.proxy, terminal })
    }

    /// `sandbox-exec` reports its own failures by statuses that a command may end with too.
    pub fn check_status(&self, status: u8) -> Result<(), Failure> {
        match status {
            sandbox_exec::BAD_PROFILE | sandbox_exec::CANNOT_START => {
                sandbox_exec::try_out(&self.render(None))
            }
            _ => Ok(()),
        }
    }
}

/// A box, as its supervisor holds it. Dropping it ends the box.
pub struct Running {
    keeper: Pid,
    pub handle: Handle,
}

impl Running {
    /// Call this before starting any thread.
    pub fn start(sandbox: &Sandbox, terminal: Option<&TerminalSetup>) -> Result<Self> {
        let (ours, theirs) = channel::pair().context("cannot make a socket pair")?;
        let keeper = process::fork(|| keeper::run(sandbox, terminal, &theirs))
            .context("cannot start a process; check `ulimit -u`")?;
        Ok(Self { keeper, handle: Handle { channel: ours, explain } })
    }

    /// Returns once the box's session is empty.
    pub fn end(&self) {
        self.handle.channel.hang_up();
        while self.handle.channel.receive().is_ok_and(|event| event.is_some()) {}
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
        let _ = waitpid(self.keeper, None);
    }
}

fn explain(Fault { stage, error, errno }: Fault) -> Failure {
    let cannot = |what: &str| Failure::new(format!("cannot {what}: {error}"));
    match stage {
        Stage::Execute(_) if errno == Some(libc::E2BIG) => cannot(
            "pass the profile to sandbox-exec",
        )
        .hint("it shares 1 MiB with the arguments and variables; name whole folders in the rules"),
        Stage::Execute(program) => cannot(&format!("start {program}")).hint("run `boxrun doctor`"),
        Stage::Enter(path) => cannot(&format!("change to {path}"))
            .hint("start boxrun in a folder that the box can see"),
        Stage::Terminal => {
            cannot("give the box a terminal").hint("check the sysctl kern.tty.ptmx_max")
        }
        _ => cannot("tend the box").hint("check `ulimit -u` and `ulimit -n`"),
    }
}
