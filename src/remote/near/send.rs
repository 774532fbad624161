//! Sends a run's clone, and its image.

use super::peer::Peer;
use super::record::RemoteRun;
use crate::failure::Message;
use crate::image::{self, Store};
use crate::os::dir::{self, Dir};
use crate::plan::{PolicyQuery, SentImage};
use crate::remote::wire::{Call, send_lfs};
use crate::run::{Job, OutgoingImage, Ui, branch};
use crate::text::size;
use crate::workspace::RunId;
use crate::workspace::branch::shipment::Outgoing;
use crate::workspace::branch::{Checkout, History, Origin, Recipe, Record, Start};
use crate::workspace::gc::projects;
use anyhow::{Context, Result};
use std::io::{self, Seek};

/// The clone, as a run here would get it. No box has it, and it is removed when this is dropped.
pub struct Staged {
    checkout: Checkout,
    pub record: Record,
    /// Each repository comes before its submodules.
    repositories: Vec<Outgoing>,
}

impl Staged {
    pub fn make(job: Job, origin: &Origin, start: &Start, query: &mut PolicyQuery) -> Result<Self> {
        let Job { host_paths, resolved, ui, .. } = job;
        let progress = ui.busy("cloning the project");
        projects::note(host_paths);
        let checkout =
            Checkout::create(host_paths).context("cannot make a folder for the clone")?;
        let (history, uncommitted) = (History::Whole, resolved.branch.uncommitted);
        let recipe = Recipe { host_paths, start, history, uncommitted, dependencies: false };
        let filled = branch::fill(&checkout, origin, &recipe, query)?;
        let hidden = branch::from_top(query.tracked_and_hidden(), host_paths);
        let record =
            Record { parts: filled.parts, hidden, named: start.named.clone(), ..Record::default() };
        let mut staged = Self { checkout, record, repositories: Vec::new() };
        for part in staged.record.parts.iter().rev() {
            staged.repositories.push(Outgoing::read(origin, &staged.checkout, part)?);
        }
        drop(progress);
        filled.notes.iter().for_each(|note| ui.note(note));
        Ok(staged)
    }

    pub fn run(&self) -> &RunId {
        &self.checkout.run
    }

    /// `boxrun diff` needs them to tell the box's changes from the user's.
    pub fn keep_start_objects(&self, run: &RemoteRun) -> io::Result<()> {
        dir::if_present(std::fs::rename(self.checkout.start_objects(), run.start_objects()))
            .map(drop)
    }

    pub fn send(self, peer: &Peer, ui: &dyn Ui, is_verbose: bool) -> Result<()> {
        let manifests = self.repositories.iter().map(|it| it.manifest.clone()).collect();
        let call = Call::Clone { run: self.run().clone(), record: self.record.clone(), manifests };
        let (notes, sent): (Vec<Message>, _) = peer.persist(ui, || {
            let (stream, mut meter) = (peer.call(&call)?, Meter::new("the project", ui));
            stream.reply().and_then(|()| stream.send(&()))?;
            for repository in &self.repositories {
                let scratch = self.checkout.scratch()?;
                for pack in repository.packs(&stream.reply::<Vec<String>>()?, &scratch)? {
                    stream.send_file(&pack, &mut |length| meter.add(length))?;
                }
                stream.reply::<()>()?;
                send_lfs(&stream, Some(&Dir::open(&repository.git_dir)?), &mut |it| meter.add(it))?;
            }
            Ok((stream.reply()?, meter.sent))
        })?;
        if is_verbose {
            ui.note(&Message::new(format!(
                "sent {} of git objects to {}",
                size(sent),
                peer.destination
            )));
        }
        notes.iter().take(self.repositories.len()).for_each(|note| ui.note(note));
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // If this fails, the next branch run removes it.
        let _ = self.checkout.remove();
    }
}

pub fn image(
    job: Job,
    peer: &Peer,
    OutgoingImage { about, archive }: OutgoingImage,
) -> Result<SentImage> {
    if peer.ask(&Call::HasImage(about.clone()), job.ui)? {
        return Ok(about);
    }
    let scratch = Store::open(job.host_paths, &job.resolved.policy)?.scratch()?;
    let mut archive = archive(scratch.path())?;
    peer.persist(job.ui, || {
        let (stream, mut meter) =
            (peer.call(&Call::Image(about.clone()))?, Meter::new("the image", job.ui));
        archive.rewind()?;
        stream.send_file(&archive, &mut |length| meter.add(length))?;
        stream.reply::<()>()
    })?;
    Ok(about)
}

/// Shows how much has been sent.
struct Meter {
    what: &'static str,
    sent: u64,
    line: Box<dyn image::Progress>,
}

impl Meter {
    fn new(what: &'static str, ui: &dyn Ui) -> Self {
        Self { what, sent: 0, line: ui.status() }
    }

    fn add(&mut self, length: u64) {
        self.sent += length;
        self.line.show(&format!("sending {}: {}", self.what, size(self.sent)));
    }
}
