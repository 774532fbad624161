//! The one owner of a run. `sequence.rs` lists its steps from top to bottom.
//!
//! Two things vary around those steps: the `workspace`, which is how the box gets the project, and
//! the `platform`, which makes the sandbox. The process that carries the steps out, and stays
//! outside the box while it runs, is called the supervisor.

mod accesses;
mod acp;
pub mod carry;
pub mod control;
pub mod detached;
mod exec;
mod home;
mod input;
mod job;
mod keys;
pub mod log;
mod mailbox;
mod network;
mod output_pipe;
mod platform;
pub mod refusals;
mod registration;
mod screen;
mod sequence;
mod service;
mod session;
pub mod store;
mod system;
mod terminal;
mod workspace;

pub use accesses::AccessRecorder;
pub use exec::Exec;
pub use job::{Job, Keep, MakeUi, OnStart, Progress, Reload, Silent, Ui, WayBack};
pub use screen::notification;
pub use session::Signals;
pub use system::OutgoingImage;
pub use terminal::Terminal;
pub use workspace::{
    PackOrder, Packer, PackingBox, Parcels, branch, bring_back, review, with_runnable,
};

use crate::failure::{Failure, status};
use crate::plan::Plan;
use crate::workspace::branch::Checkout;
use anyhow::Result;
use boxrun_sandbox::Stdio;
use input::ReadonlyInput;
use std::path::Path;
use workspace::{Purpose, Workspace};

/// Runs the job's command in a box, and gives its exit status.
pub fn run(job: Job) -> Result<u8> {
    // A clone would be mounted over the file's path.
    let _input = ReadonlyInput::swap_in()?;
    let with_system = system::open(job, None)?;
    let job = Job { request: with_system.as_ref().unwrap_or(job.request), ..job };
    run_in(workspace::open(job, Purpose::Run)?, job.ui)
}

/// The same for a job that another machine has sent, with its clone. The work stays in that.
pub fn run_received(job: Job, checkout: &Checkout) -> Result<u8> {
    let with_system = system::open(job, Some(&checkout.path()))?;
    let job = Job { request: with_system.as_ref().unwrap_or(job.request), ..job };
    run_in(Box::new(workspace::Received::open(job, checkout)?), job.ui)
}

fn run_in(mut workspace: Box<dyn Workspace + '_>, ui: &dyn Ui) -> Result<u8> {
    let outcome = sequence::run(workspace.as_mut(), Stdio::Inherit);
    let Err(error) = workspace.close() else { return outcome };
    // The box's work is not where the user will look for it, so the run must not count as a success.
    ui.warn(&Failure::message_of(&error));
    outcome.map(|own| if own == 0 { status::REFUSED } else { own })
}

/// Runs one command of a box that is kept, and tells the user what a run of its own would at its end.
pub fn in_kept_box(job: Job, exec: Exec) -> Result<Option<u8>> {
    let tips = workspace::new_commits::before(job);
    let status = exec.run()?;
    tips.inspect(|tips| workspace::new_commits::after(job, tips));
    job.ui.review_protected(job);
    Ok(status)
}

/// Plans the job as [`run`] would, and starts nothing. `show` is also given the real path of a clone
/// that the plan has at the project's path.
pub fn dry_run(job: Job, show: impl FnOnce(&Plan, Option<&Path>)) -> Result<()> {
    let workspace = workspace::open(job, Purpose::DryRun)?;
    let shown = sequence::plan(workspace.as_ref(), &mut Default::default())
        .map(|plan| show(&plan, workspace.mounted_clone()));
    workspace.close().and(shown)
}

/// Calls `look` with the project as the job's box would find it.
pub fn preview<T>(job: Job, look: impl FnOnce(Job) -> Result<T>) -> Result<T> {
    let workspace = workspace::open(job, Purpose::Query)?;
    let outcome = look(workspace.job());
    workspace.close().and(outcome)
}
