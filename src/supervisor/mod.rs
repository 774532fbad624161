//! One run, seen from outside the box: prepare the host, start the box, attend it, and tidy up.

mod home;
mod session;
mod sync;
mod terminal;

use crate::backend::linux::{Order, Running};
use crate::failure::{Failure, Message};
use crate::plan::Plan;
use crate::sys::dir::Dir;
use anyhow::{Context, Result, bail};
use rustix::fs::{FileType, fstat};
use session::Session;
use terminal::Terminal;

/// How the supervisor tells the user something.
pub type Say<'a> = &'a (dyn Fn(&Message) + Sync);

/// Gives the command's exit status.
pub fn run(plan: &Plan, say: Say) -> Result<u8> {
    check_streams()?;
    let signals = session::take_signals().context("cannot take over signals")?;
    let terminal = Terminal::find();

    // Namespaces come first: a host that has none is left without a trace of this run.
    let running = Running::create(&plan.sandbox, terminal.as_ref().map(Terminal::setup))?;
    for folder in &plan.folders {
        Dir::create(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let home = home::Prepared::new(&plan.home, say)?;
    running.order(Order::Build);

    let status = Session::new(running, signals, terminal).attend();
    home.finish(say);
    status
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
