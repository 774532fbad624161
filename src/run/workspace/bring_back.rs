//! The end of a branch run: its work becomes branches, and the user is told of them.

use super::pack::{Packed, Packer};
use super::packing_box::PackingBox;
use crate::config::HostPaths;
use crate::failure::{Failure, Message};
use crate::protect::copies::Copies;
use crate::run::job::Job;
use crate::text::counted;
use crate::workspace::RunId;
use crate::workspace::branch::{Checkout, Landing, Origin, Outcome, Record};
use crate::workspace::diff::runnable;
use anyhow::Result;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

/// One repository's work, and where it is.
struct Landed {
    packed: Packed,
    landing: Landing,
    /// The box's own name for the branch, if that was added too.
    also: Option<String>,
}

pub fn bring_back(job: Job, origin: &Origin, checkout: &Checkout) -> Result<(), Failure> {
    let Job { host_paths, ui, .. } = job;
    let clone = host_paths.show(&checkout.path());
    let bring = || {
        let Some(record) = &settle(host_paths, checkout)? else { return Ok(()) };
        let parcels = &PackingBox { host_paths, checkout, record, only_looks: false };
        land_and_announce(job, &Packer { origin, checkout, record, parcels })
    };
    bring().map_err(|error| {
        Failure::new(format!("cannot bring back the work of run {}: {error:#}", checkout.run))
            .hint("the next run with --workspace branch tries again")
            .hint(format!("it is kept in {clone}; copy files from there, but run no git in it"))
            .hint("to give up on it, remove that folder")
    })?;
    if let Err(error) = checkout.remove() {
        ui.note(&Message::new(format!("cannot remove {clone}: {error}")).hint("remove it by hand"));
    }
    Ok(())
}

/// Gets the clone of a run that has ended ready to be packed. `None` if no box has had it.
pub fn settle(host_paths: &HostPaths, checkout: &Checkout) -> Result<Option<Record>> {
    let Some(mut record) = checkout.record()? else { return Ok(None) };
    if record.ended.is_none() {
        // A run that was killed still has its changes to protected files in the copies.
        Copies::under(&checkout.run.folder(host_paths), &host_paths.in_clone(&checkout.path()))
            .write_to_clone()?;
        record.ended = Some(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        checkout.mark_in_use(&record)?;
    }
    Ok(Some(record))
}

pub fn land_and_announce(job: Job, packer: &Packer) -> Result<()> {
    let landed = land(job, packer)?;
    announce(job, &packer.checkout.run, &landed);
    warn_of_protected(job, &landed);
    Ok(())
}

/// The project's own repository comes last.
fn land(Job { host_paths, ui, .. }: Job, packer: &Packer) -> Result<Vec<Landed>> {
    let _progress = ui.busy("bringing the work back");
    let (run, record) = (&packer.checkout.run, packer.record);
    let mut all = Vec::new();
    for packed in packer.fetch_all()? {
        let Packed { part, origin, fetched } = &packed;
        let landing = origin.land(part, &fetched.tip, record.named.as_ref(), run)?;
        let wanted = fetched.boxs_branch.clone().filter(|_| record.named.is_none());
        let also = wanted.filter(|name| origin.add_boxs_branch(name, &fetched.tip));
        all.push(Landed { packed, landing, also });
    }
    if let Some(last) = all.last() {
        let tips = all.iter().map(|it| (it.packed.part.clone(), it.packed.fetched.tip.clone()));
        let (branch, also) = (last.landing.branch.clone(), last.also.clone());
        Outcome { branch, also, tips: tips.collect() }.save(host_paths, run)?;
    }
    Ok(all)
}

fn announce(Job { host_paths, ui, .. }: Job, run: &RunId, all: &[Landed]) {
    for Landed { packed: Packed { part, fetched, .. }, landing, also } in all {
        let whose = match part.is_top() {
            true => "the work".into(),
            false => format!("the work in submodule {}", part.path.display()),
        };
        let also = also.as_ref().map(|name| format!(", and on {name}")).unwrap_or_default();
        let (branch, files) = (&landing.branch, counted(fetched.changed.len(), "file"));
        let mut message =
            Message::new(format!("{whose} is on branch {branch}{also}: {files} changed"));
        message.hints.extend(landing.diverted.clone());
        if fetched.extra_parents > 0 {
            let parents = counted(fetched.extra_parents, "extra parent");
            message = message.hint(format!(
                "the box's other work is not in those files, but in {parents}: see `git log --graph`"
            ));
        }
        if part.is_top() && part.uncommitted.is_some() {
            message = message
                .hint("that counts your uncommitted changes, which are still in your checkout too");
        }
        message = with_runnable(message, host_paths, &runnable::by_name(&fetched.changed));
        if part.is_top() {
            let quoted = shlex::try_quote(branch).unwrap_or_default();
            message = message.hint(format!("see it with `boxrun diff --run {run}`"));
            message = message.hint(format!("go on from it with `--branch {quoted}`"));
        }
        // With --quiet, a script would otherwise look for the work under the name that it gave.
        if landing.diverted.is_some() {
            ui.warn(&message)
        } else {
            ui.note(&message)
        }
        if !fetched.restored.is_empty() {
            let names = host_paths.show_some(&absolute(host_paths, &fetched.restored));
            ui.note(&Message::new(format!(
                "hidden from the box, and so put back as they were: {names}"
            )));
        }
    }
}

fn warn_of_protected(Job { host_paths, resolved, ui, .. }: Job, all: &[Landed]) {
    let Some(branch) = all.last().map(|last| &last.landing.branch) else { return };
    let mut protected =
        Vec::from_iter(all.iter().flat_map(|it| absolute(host_paths, &it.packed.fetched.changed)));
    let warning = match crate::workspace::off_limits(host_paths, resolved) {
        Ok(mut is_protected) => {
            protected.retain(|path| is_protected(path, false));
            if protected.is_empty() {
                return;
            }
            // All of them, or a box could bury one under many.
            let names =
                Vec::from_iter(protected.iter().map(|path| host_paths.show_in_project(path)));
            format!("{branch} changes protected files: {}", names.join(", "))
        }
        Err(error) => format!("cannot tell whether {branch} changes protected files: {error:#}"),
    };
    ui.warn(
        &Message::new(warning).hint("read them first: checking the branch out makes them live"),
    );
}

fn absolute(host_paths: &HostPaths, paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().map(|path| host_paths.project.join(path)).collect()
}

/// Adds a hint that names the changed files which the host is likely to run.
pub fn with_runnable(message: Message, host_paths: &HostPaths, paths: &[PathBuf]) -> Message {
    match paths {
        [] => message,
        _ => message
            .hint(format!("likely to be run outside the box: {}", host_paths.show_some(paths))),
    }
}
