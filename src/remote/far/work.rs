//! Hands a run's work over, and then removes it.

use super::served::Served;
use super::visits;
use crate::os::dir::{self, Dir};
use crate::remote::wire::{Notice, Settled, Stream, send_lfs};
use crate::run::{PackOrder, PackingBox, Parcels, bring_back};
use crate::workspace::branch::{Checkout, Part, Record, lfs};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use std::fs::File;

/// The supervisor has the clone's lock for as long as its box may write.
fn checkout(Served { run, host_paths, .. }: &Served, only_looks: bool) -> Result<Checkout> {
    let open = if only_looks { Checkout::open } else { Checkout::claim };
    open(host_paths, run.clone()).context("its clone has been removed from that machine")
}

pub fn settle(served: &Served, only_looks: bool) -> Result<Option<Settled>> {
    if !served.session(None)?.has_started() {
        return Ok(None);
    }
    let checkout = checkout(served, only_looks)?;
    let record = if only_looks {
        checkout.record()?
    } else {
        bring_back::settle(&served.host_paths, &checkout)?
    };
    let Record { hidden, ended, .. } =
        record.context("its clone has been removed from that machine")?;
    Ok(Some(Settled { hidden, ended }))
}

pub fn pack(stream: &Stream, served: &Served, order: &PackOrder, only_looks: bool) -> Result<()> {
    let (checkout, host_paths) = (&checkout(served, only_looks)?, &served.host_paths);
    let (record, scratch) = (&checkout.record()?.context("it has no clone")?, checkout.scratch()?);
    let parcel =
        File::open(PackingBox { host_paths, checkout, record, only_looks }.pack(order, &scratch)?)?;
    stream.answer(&())?;
    stream.send_file(&parcel, &mut |_| ())
}

pub fn send_contents(stream: &Stream, served: &Served, part: &Part) -> Result<()> {
    let git_dir = lfs::enter(&Dir::open(&checkout(served, false)?.path())?, &part.git_dir)?;
    stream.answer(&())?;
    send_lfs(stream, git_dir.as_ref(), &mut |_| ())
}

pub fn forget(served: &Served) -> Result<()> {
    // This fails if the run has ended.
    let _ = visits::tell(&served.session(None)?, Notice::Signal(Signal::SIGKILL.to_string()));
    let _claim = dir::if_present(Checkout::claim(&served.host_paths, served.run.clone()))?;
    served.remove().context("cannot remove the run from that machine")
}
