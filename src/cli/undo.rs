//! `boxrun undo`

use super::batch::{self, Selection};
use super::output;
use super::progress::Progress;
use crate::failure::{Failure, Message};
use crate::workspace::checkpoint::Checkpoint;
use crate::workspace::undo::{self, Undo};
use anyhow::{Context, Result, bail};

#[derive(clap::Args)]
pub struct Args {
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    selection: Selection,
}

pub fn main(Args { yes, selection }: Args) -> Result<u8> {
    let (places, loaded) = selection.options.load()?;
    let paths = selection.paths(&places)?;
    let (store, resumed) = batch::lock_store(&places)?;
    // The user is most likely repeating the call that was cut short, not asking to revert it.
    if resumed {
        return Ok(0);
    }
    let run = match &selection.run {
        Some(named) => batch::find_run(Checkpoint::runs(&places), named)?,
        None => undo::latest(&places, &paths).ok_or_else(|| {
            Failure::new("there is nothing to undo in this project")
                .hint("a run can be undone if it changed something and had --checkpoint, as agents' profiles do")
        })?,
    };
    if Checkpoint::is_running(&places, &run) {
        bail!(
            Failure::new(format!("run {run} is still going"))
                .hint("end it first; `boxrun diff` works meanwhile")
        );
    }

    let progress = Progress::new("comparing");
    let is_protected = &mut batch::off_limits(&places, &loaded)?;
    let Undo { run, vetted, is_uncertain } =
        undo::prepare(&places, &store, run, &paths, is_protected, &|count| progress.show(count))
            .context("cannot read the checkpoint")?;
    drop(progress);
    if is_uncertain {
        output::say(&Message::new(format!(
            "run {run} was killed, so edits made after it may be reverted too"
        )));
    }
    batch::write(&places, &store, vetted, &format!("undo run {run}"), yes)
}
