//! One run, seen from outside the box: prepare the host, start the box, attend it, and tidy up.

mod home;
mod session;
mod sync;
mod terminal;

use crate::backend::linux::{Order, Running};
use crate::failure::{Failure, Message};
use crate::plan::{Isolation, Plan};
use crate::sys::dir::Dir;
use crate::sys::process;
use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use rustix::fs::{FileType, fstat};
use session::Session;
use terminal::Terminal;

/// How the supervisor tells the user something.
pub type Say<'a> = &'a (dyn Fn(&Message) + Sync);

/// A box whose namespaces are being made, while the caller works out the plan for it.
pub struct Starting {
    running: Running,
    terminal: Option<Terminal>,
}

impl Starting {
    /// Leaves no trace on the host until `run`.
    pub fn new(isolation: &Isolation) -> Result<Self> {
        check_streams()?;
        // If our parent ignored SIGCHLD, children would vanish without a status.
        process::default_action(Signal::SIGCHLD)?;
        let terminal = Terminal::find();
        let running = Running::create(isolation, terminal.as_ref().map(Terminal::setup))?;
        Ok(Self { running, terminal })
    }

    /// Gives the command's exit status.
    pub fn run(self, plan: Plan, say: Say) -> Result<u8> {
        let signals = session::take_signals().context("cannot take over signals")?;
        for folder in &plan.folders {
            Dir::create(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let home = home::Prepared::new(&plan.home, say)?;
        self.running.order(Order::Build(plan.sandbox.into()));

        let status = Session::new(self.running, signals, self.terminal).attend();
        home.finish(say);
        status
    }
}

/// A descriptor for a folder would be a way around the new root.
fn check_streams() -> Result<()> {
    use rustix::stdio::{stderr, stdin, stdout};
    for (name, stream) in [("input", stdin()), ("output", stdout()), ("error", stderr())] {
        if fstat(stream).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_dir()) {
            let cause = format!("standard {name} is a directory, which would lead out of the box");
            bail!(
                Failure::new(cause).hint("redirect it from a file, or grant the folder with --ro")
            );
        }
    }
    Ok(())
}
