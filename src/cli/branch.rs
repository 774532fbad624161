//! `--workspace branch`: a run in a disposable clone, whose work comes back as a branch.

use super::progress::Progress;
use super::{batch, dry_run, output, summary};
use crate::config::{EnvironmentJson, Loaded, Places, Target};
use crate::failure::{Failure, Message, status};
use crate::plan::{self, Isolation, Op, Plan, Request};
use crate::policy::value::WorkspaceMode;
use crate::policy::view::rebase;
use crate::supervisor::{self, Say, Starting};
use crate::workspace::branch::{Checkout, Fetched, History, Mounted, Origin, Record};
use crate::workspace::diff::runnable;
use crate::workspace::gc::projects;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub fn is_chosen(loaded: &Loaded) -> bool {
    *loaded.policy.workspace == WorkspaceMode::Branch
}

pub fn run(
    places: &Places,
    loaded: &Loaded,
    request: &Request,
    start: impl FnOnce(&Isolation) -> Result<Starting>,
    say: Say,
) -> Result<u8> {
    let origin = Origin::find(places, &loaded.policy)?;
    projects::note(places);
    for earlier in Checkout::abandoned(places) {
        if let Err(failure) = bring_back(places, loaded, &origin, &earlier, say) {
            output::say(&failure.message);
        }
    }
    let request = with_install(places, request, say)?;
    if origin.has_uncommitted_changes() {
        let note =
            Message::new("the checkout has uncommitted changes, which the box's clone lacks");
        say(&note.hint("commit them first if the box needs them"));
    }
    let progress = Progress::uncounted("cloning the project");
    let checkout = Checkout::create(places, &origin, History::Whole)?;
    drop(progress);
    let outcome = in_clone(places, loaded, &checkout, |places, loaded| {
        let starting = start(&Isolation::of(places, &loaded.policy))?;
        let plan = plan::build(places, loaded, &request)?;
        plan.notes.iter().for_each(say);
        let hidden = plan.restricted.tracked.iter();
        let hidden = hidden.filter_map(|path| path.strip_prefix(&places.project).ok());
        let record = Record { base: origin.head.clone(), hidden: hidden.map(Into::into).collect() };
        checkout.hand_over(&record).context("cannot record the run")?;
        starting.run(places, loaded, &checkout.run, plan, say)
    })?;
    if let Err(failure) = bring_back(places, loaded, &origin, &checkout, say) {
        output::say(&failure.message);
        return outcome.map(|own| if own == 0 { status::REFUSED } else { own });
    }
    outcome
}

pub fn dry_run(
    places: &Places,
    loaded: &Loaded,
    request: &Request,
    json: bool,
    say: Say,
) -> Result<u8> {
    let request = with_install(places, request, say)?;
    preview(places, loaded, |places, loaded, clone| {
        let mut plan = plan::build(places, loaded, &request)?;
        plan.notes.iter().for_each(say);
        name_the_clone(&mut plan, &places.project, clone);
        dry_run::print(&plan, json);
        Ok(0)
    })
}

/// Calls `look` with the project as a branch box would find it, and the clone's real path.
pub fn preview<T>(
    places: &Places,
    loaded: &Loaded,
    look: impl FnOnce(&Places, &Loaded, &Path) -> Result<T>,
) -> Result<T> {
    let checkout =
        Checkout::create(places, &Origin::find(places, &loaded.policy)?, History::LastCommit)?;
    let outcome = in_clone(places, loaded, &checkout, |places, loaded| {
        look(places, loaded, &checkout.path())
    });
    checkout.remove().context("cannot remove the clone")?;
    outcome?
}

fn name_the_clone(plan: &mut Plan, project: &Path, clone: &Path) {
    for step in plan.mounts().into_iter().flat_map(|tree| &mut tree.steps) {
        if let Op::Bind(source, _) = &mut step.op
            && let Some(real) = rebase(source, project, clone)
        {
            *source = real;
        }
    }
}

fn with_install(places: &Places, request: &Request, say: Say) -> Result<Request> {
    let EnvironmentJson { install, notes } = EnvironmentJson::read(places)?;
    notes.iter().for_each(say);
    Ok(Request { install, ..request.clone() })
}

/// After the outer error the project's path may still lead to the clone, so git must not be run.
fn in_clone<T>(
    places: &Places,
    loaded: &Loaded,
    checkout: &Checkout,
    work: impl FnOnce(&Places, &Loaded) -> Result<T>,
) -> Result<Result<T>> {
    if places.target == Target::Macos {
        return Ok(work(&places.in_clone(&checkout.path()), &loaded.in_clone(places)));
    }
    let mounted = Mounted::new(&checkout.path(), &places.project).map_err(|error| {
        let _ = checkout.remove();
        Failure::new(format!("cannot put the clone at the project's path: {error}"))
            .hint("run `boxrun doctor` to see whether this host allows user namespaces")
    })?;
    // The clone lacks a folder in which nothing is tracked.
    let has_cwd = places.cwd.canonicalize().is_ok_and(|real| real == places.cwd && real.is_dir());
    let cwd = if has_cwd { &places.cwd } else { &places.project };
    let outcome = work(&Places { cwd: cwd.clone(), ..places.clone() }, loaded);
    mounted.end().context("cannot unmount the clone; the next branch run brings its work back")?;
    Ok(outcome)
}

fn bring_back(
    places: &Places,
    loaded: &Loaded,
    origin: &Origin,
    checkout: &Checkout,
    say: Say,
) -> Result<(), Failure> {
    let fetch = || -> Result<_> {
        let Some(record) = checkout.record()? else { return Ok(None) };
        let _progress = Progress::uncounted("bringing the work back");
        let parcel = supervisor::pack(places, origin, checkout, &record)?;
        origin.fetch(&parcel, &record, &checkout.branch())
    };
    let clone = places.show(&checkout.path());
    let fetched = fetch().map_err(|error| {
        Failure::new(format!("cannot bring back the work of run {}: {error:#}", checkout.run))
            .hint("the next run with --workspace branch tries again")
            .hint(format!("it is kept in {clone}; copy files from there, but run no git in it"))
    })?;
    if let Some(fetched) = fetched {
        announce(places, loaded, &checkout.branch(), &fetched, say);
    }
    if let Err(error) = checkout.remove() {
        say(&Message::new(format!("cannot remove {clone}: {error}")).hint("remove it by hand"));
    }
    Ok(())
}

fn announce(places: &Places, loaded: &Loaded, branch: &str, fetched: &Fetched, say: Say) {
    let absolute =
        |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| places.project.join(path)));
    let files = output::counted(fetched.changed.len(), "file");
    let message = Message::new(format!("the work is on branch {branch}: {files} changed"));
    let message = summary::with_runnable(message, places, &runnable::by_name(&fetched.changed));
    say(&message.hint(format!("see it with `git diff ...{branch}`")));
    if !fetched.restored.is_empty() {
        let names = places.show_some(&absolute(&fetched.restored));
        say(&Message::new(format!("hidden from the box, and so put back as they were: {names}")));
    }
    let mut protected = absolute(&fetched.changed);
    let warning = match batch::off_limits(places, loaded) {
        Ok(mut is_protected) => {
            protected.retain(|path| is_protected(path, false));
            if protected.is_empty() {
                return;
            }
            // All of them, or a box could bury one under many.
            let names = Vec::from_iter(protected.iter().map(|path| places.show_in_project(path)));
            format!("{branch} changes protected files: {}", names.join(", "))
        }
        Err(error) => format!("cannot tell whether {branch} changes protected files: {error:#}"),
    };
    output::say(
        &Message::new(warning).hint("read them first: checking the branch out makes them live"),
    );
}
