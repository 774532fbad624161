//! The changes of a branch run: from the user's repository, or from the clone if it still has them.

use super::subject::{Stage, Subject};
use crate::cli::on::ATTENDED;
use crate::cli::progress::Progress;
use crate::cli::running::far_runs;
use crate::config::{HostPaths, ResolvedPolicy};
use crate::failure::Failure;
use crate::os::dir::Dir;
use crate::protect::copies::{Copies, pending};
use crate::remote::Phase;
use crate::remote::near::{FarClone, RemoteRun};
use crate::run::{Packer, PackingBox, Parcels, Silent};
use crate::workspace::RunId;
use crate::workspace::branch::{Checkout, Origin, Outcome, Part, Record, Scratch, Start, Work};
use crate::workspace::store::Store;
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The branch runs that have, or may yet have, work to show. The latest comes first.
pub fn runs(host_paths: &HostPaths) -> Vec<RunId> {
    let far = far_runs(host_paths, None, ATTENDED).into_iter().map(|run| run.id().clone());
    BTreeSet::from_iter(Checkout::runs(host_paths).chain(far)).into_iter().rev().collect()
}

fn far_run(host_paths: &HostPaths, run: &RunId) -> Option<RemoteRun> {
    RemoteRun::load(host_paths, run.clone(), ATTENDED).ok().flatten()
}

/// Whether the branch `name` has this run's work, or is meant to get it.
pub fn is_on(host_paths: &HostPaths, run: &RunId, name: &str) -> bool {
    if let Ok(Some(outcome)) = Outcome::load(host_paths, run) {
        return outcome.branch == name || outcome.also.as_deref() == Some(name);
    }
    if let Some(far) = far_run(host_paths, run) {
        return far.branch() == name;
    }
    let record = Checkout::open(host_paths, run.clone()).and_then(|checkout| checkout.record());
    record.ok().flatten().is_some_and(|record| Start::branch(record.named.as_ref(), run) == name)
}

pub fn work(
    host_paths: &HostPaths,
    resolved: &ResolvedPolicy,
    run: &RunId,
    paths: &[PathBuf],
) -> Result<(Work, Subject)> {
    let _progress = Progress::uncounted("comparing");
    let origin = Origin::find(host_paths, &resolved.policy)?;
    let read = || {
        let far = far_run(host_paths, run);
        far.as_ref().map(|_| Dir::create(&run.folder(host_paths))).transpose()?;
        let checkout = Checkout::open(host_paths, run.clone())?;
        let scratch = checkout.scratch()?;
        let start = far.as_ref().map_or_else(|| checkout.start_objects(), RemoteRun::start_objects);
        // What is packed for a diff stays out of the user's repository.
        let origin = origin.with_objects(scratch.path(), &start);
        let reader = Reader { host_paths, origin, checkout, scratch, paths };
        match (Outcome::load(host_paths, run)?, far) {
            (Some(outcome), _) => reader.fetched(outcome),
            (None, Some(far)) => reader.on_another_machine(&far),
            (None, None) => {
                reader.in_clone(&reader.checkout.record()?.context("it changed nothing")?)
            }
        }
    };
    // If the run ended during the first attempt, its clone was deleted under us, so try again.
    read().or_else(|error| match Outcome::load(host_paths, run) {
        Ok(Some(_)) => read(),
        _ => Err(error),
    })
    .map_err(|error| {
        Failure::new(format!("cannot show the work of run {run}: {error:#}"))
            .hint("git prunes the commits of a deleted branch; `boxrun log --list` shows other runs")
            .into()
    })
}

struct Reader<'a> {
    host_paths: &'a HostPaths,
    origin: Origin,
    checkout: Checkout,
    scratch: Scratch,
    paths: &'a [PathBuf],
}

impl Reader<'_> {
    fn fetched(&self, Outcome { branch, tips, .. }: Outcome) -> Result<(Work, Subject)> {
        let subject =
            Subject::Branch { run: self.checkout.run.clone(), branch, stage: Stage::Fetched };
        Ok((self.compare(&tips)?, subject))
    }

    fn in_clone(&self, record: &Record) -> Result<(Work, Subject)> {
        let Self { host_paths, checkout, .. } = self;
        let stage = if checkout.is_running() { Stage::Running } else { Stage::Unfetched };
        let parcels = &PackingBox { host_paths, checkout, record, only_looks: true };
        let mut work = self.packed(record, parcels)?;

        // What the box does to protected files reaches the clone only when the run ends.
        let run = checkout.run.clone();
        let copies = Copies::under(&run.folder(host_paths), &host_paths.in_clone(&checkout.path()));
        if !copies.pending(None)?.is_empty() {
            let mut protected = copies.pending(Some(&Store::lock(host_paths)?))?;
            protected.retain(|it| it.is_chosen_by(self.paths) && !pending::needs_naming(&it.path));
            work.changes.retain(|change| protected.iter().all(|it| it.path != change.path));
            work.changes.extend(protected);
            work.changes.sort_by(|one, other| one.path.cmp(&other.path));
        }
        let branch = Start::branch(record.named.as_ref(), &run);
        Ok((work, Subject::Branch { run, branch, stage }))
    }

    fn on_another_machine(&self, far: &RemoteRun) -> Result<(Work, Subject)> {
        let parcels = &FarClone { run: far, ui: &Silent, only_looks: true };
        let stage =
            if let Phase::Ended(_) = far.phase()? { Stage::Unfetched } else { Stage::Running };
        let work = self.packed(&parcels.record()?.context("it has not started")?, parcels)?;
        Ok((work, Subject::Branch { run: far.id().clone(), branch: far.branch(), stage }))
    }

    fn packed(&self, record: &Record, parcels: &dyn Parcels) -> Result<Work> {
        let Self { origin, checkout, .. } = self;
        let packed = Packer { origin, checkout, record, parcels }.fetch_all()?;
        self.compare(&Vec::from_iter(packed.into_iter().map(|it| (it.part, it.fetched.tip))))
    }

    fn compare(&self, tips: &[(Part, String)]) -> Result<Work> {
        let mut work = Work::default();
        for (part, tip) in tips {
            let missing = || format!("submodule {} is not checked out", part.path.display());
            let origin = self.origin.at(&part.path).with_context(missing)?;
            work.add(&origin, (part, tip), self.paths, &self.scratch)?;
        }
        Ok(work)
    }
}
