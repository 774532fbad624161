//! The end of a run on another machine: its work and its log come home, and it is removed there.

use super::peer::{Gone, Peer};
use super::record::RemoteRun;
use crate::failure::{Failure, Message, status};
use crate::os::dir::{self, Dir};
use crate::os::remove::remove_all;
use crate::remote::destination::Destination;
use crate::remote::wire::{Call, Settled, receive_lfs};
use crate::run::log::history;
use crate::run::{Job, PackOrder, Packer, Parcels, Ui, bring_back};
use crate::workspace::branch::{Checkout, Origin, Part, Record, Scratch};
use anyhow::Result;
use std::path::PathBuf;

/// A run's clone on the far side. What comes from it is checked as any branch run's pack is.
pub struct FarClone<'a> {
    pub run: &'a RemoteRun,
    pub ui: &'a dyn Ui,
    /// Whether the clone must stay as it is, since its box may still be running.
    pub only_looks: bool,
}

impl FarClone<'_> {
    /// `None` if no box has had the clone. The far side can only add to the hidden files.
    pub fn record(&self) -> Result<Option<Record>> {
        let Self { run, ui, only_looks } = *self;
        let settled: Option<Settled> =
            run.peer.ask(&Call::Settle { run: run.id().clone(), only_looks }, ui)?;
        let own = run.stored.clone.clone();
        Ok(settled.map(|Settled { hidden, ended }| Record {
            hidden: [own.hidden, hidden].concat(),
            ended,
            ..own
        }))
    }

    fn peer(&self) -> &Peer {
        &self.run.peer
    }
}

impl Parcels for FarClone<'_> {
    fn pack(&self, order: &PackOrder, scratch: &Scratch) -> Result<PathBuf> {
        let call = Call::Pack {
            run: self.run.id().clone(),
            order: order.clone(),
            only_looks: self.only_looks,
        };
        let parcel = scratch.path().join("parcel");
        self.peer().persist(self.ui, || {
            let stream = self.peer().call(&call)?;
            stream.reply::<()>()?;
            stream.receive_file(&parcel)
        })?;
        Ok(parcel)
    }

    fn fetch_lfs(&self, origin: &Origin, part: &Part, scratch: &Scratch) -> Result<()> {
        if self.only_looks {
            return Ok(());
        }
        self.peer().persist(self.ui, || {
            let stream = self.peer().call(&Call::Lfs(self.run.id().clone(), part.clone()))?;
            stream.reply::<()>()?;
            receive_lfs(&stream, &Dir::open(origin.common_dir())?, scratch)
        })
    }
}

impl RemoteRun {
    /// Gives the run's exit status. `ended` is the command's, unless its keeper was killed.
    pub(super) fn finish(&self, job: Job, ended: Option<u8>) -> Result<u8> {
        let (run, ui) = (self.id(), job.ui);
        if let Err(error) = self.bring_home(job) {
            let cause = format!("cannot bring back the work of run {run}");
            ui.warn(&Failure::message_of(&self.explain(error.context(cause), ui)));
            // The work is not where the user will look for it, so the run must not count as a success.
            return Ok(ended.filter(|&own| own != 0).unwrap_or(status::REFUSED));
        }
        if let Err(error) = self.forget(ui) {
            let cause = format!("run {run} is home, but is still on {} too: {error:#}", self.on());
            ui.note(&Message::new(cause).hint("it can be removed there, with boxrun's state"));
        }
        self.remove()?;
        let killed = || {
            Failure::new(format!("run {run} was killed on {} before it could record its status", self.on()))
                .hint("that machine may have restarted, run out of memory, or ended your processes at logout")
        };
        Ok(ended.ok_or_else(killed)?)
    }

    fn bring_home(&self, job: Job) -> Result<()> {
        let (Job { host_paths, resolved, ui, .. }, run) = (job, self.id());
        let parcels = &FarClone { run: self, ui, only_looks: false };
        if let Some(record) = &parcels.record()? {
            let origin = &Origin::find(host_paths, &resolved.policy)?;
            let checkout = &Checkout::create_for(host_paths, run.clone())?;
            let landed =
                bring_back::land_and_announce(job, &Packer { origin, checkout, record, parcels });
            if landed.is_ok() {
                dir::if_present(std::fs::rename(self.start_objects(), checkout.start_objects()))?;
            }
            landed.and(Ok(checkout.remove()?))?;
        }
        let lines: Vec<u8> = self.peer.ask(&Call::Log(run.clone()), ui)?;
        if let Err(error) = history::adopt(host_paths, &run.to_string(), &lines) {
            ui.note(&Message::new(format!("cannot add run {run} to the log: {error}")));
        }
        Ok(())
    }

    /// Removes the run from the far side, with any work.
    pub(super) fn forget(&self, ui: &dyn Ui) -> Result<()> {
        match self.on() {
            Destination::Ssh(_) => self.peer.ask(&Call::Forget(self.id().clone()), ui),
            Destination::Kubernetes(cluster) => {
                Ok(self.peer.kubectl(cluster)?.delete(&self.id().to_string())?)
            }
        }
    }

    /// Removes a run that has no work to fetch. A machine removes what is left of one by itself, but a
    /// Job's record stays for as long as the Job may.
    pub(super) fn discard(&self, ui: &dyn Ui) -> Result<()> {
        match (self.forget(ui), self.on()) {
            (Err(error), Destination::Kubernetes(_)) => Err(error),
            _ => {
                // A sender that was killed has left its clone.
                remove_all(&self.id().folder(&self.host_paths))?;
                Ok(self.remove()?)
            }
        }
    }

    /// The same after an error, with no wait for a machine that has failed already. A Job whose pod has
    /// not come to run is deleted already.
    pub(super) fn discard_quickly(&self, has_job: bool, ui: &dyn Ui) {
        // If this fails, `boxrun ps` lists the run, and `boxrun stop` tries again.
        let _ = match has_job || self.peer.live_link().is_some() {
            true => self.discard(ui),
            false => self.remove().map_err(Into::into),
        };
    }

    fn has_job(&self) -> bool {
        let Destination::Kubernetes(cluster) = self.on() else { return false };
        self.peer
            .kubectl(cluster)
            .is_ok_and(|it| it.has_job(&self.id().to_string()).unwrap_or(false))
    }

    /// Adds what the user can do about a run that cannot be attended any further.
    pub(super) fn explain(&self, error: anyhow::Error, ui: &dyn Ui) -> anyhow::Error {
        let (run, on) = (self.id(), self.on());
        let mut message = Failure::message_of(&error);
        if !error.is::<Gone>() {
            let is_unknown = message.hints.iter().any(|hint| hint.contains("--forget"));
            let next =
                format!("nothing is lost: `boxrun wait {run}` goes on, and brings its work home");
            message.hints.extend((!is_unknown).then_some(next));
        } else if !self.has_job() || self.discard(ui).is_err() {
            // A context of the same name may be another cluster, in another kubeconfig.
            message.hints.push(format!("check that {on} is still the same cluster"));
            message.hints.push(format!("to give up on it: boxrun stop --forget {run}"));
        }
        Failure { message, status: status::of_error(&error) }.into()
    }
}
