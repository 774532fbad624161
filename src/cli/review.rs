//! The layer around a run in review.

use super::progress::Progress;
use super::{batch, summary};
use crate::config::{Loaded, Places};
use crate::failure::{Failure, Message};
use crate::plan::layers::{Layers, Method};
use crate::plan::restrict::Status;
use crate::plan::{self, Isolation, Plan, Request};
use crate::supervisor::{Say, Starting};
use crate::sys::dir;
use crate::workspace::RunId;
use crate::workspace::gc::projects;
use crate::workspace::item::Change;
use crate::workspace::layer::Layer;
use crate::workspace::snapshot;
use crate::workspace::store::Store;
use crate::workspace::tree::Tree;
use anyhow::{Context, Result, bail};
use std::io;

/// The closing hint for a run in review.
pub const SEE_OR_APPLY: &str =
    "it waits for review: see it with `boxrun diff`, then `boxrun apply` or `boxrun discard`";

pub fn lock(places: &Places) -> Result<Layer> {
    let layer = Layer::lock(places).map_err(|error| {
        Failure::new(format!("cannot lock the review layer: {error}"))
            .hint(format!("check that {} is writable and has room", places.show(&places.state)))
    })?;
    layer.ok_or_else(|| {
        Failure::new("this project's review layer is in use")
            .hint("end the box or the apply that has it; `boxrun ps` lists the boxes")
            .hint("for several boxes at once, use --workspace branch")
            .into()
    })
}

pub fn unreadable(error: io::Error) -> Failure {
    Failure::new(format!("cannot read the review layer: {error}"))
        .hint("mend that, or drop the layer with `boxrun discard`")
}

/// What waits for review. A box may be running.
pub fn pending(places: &Places) -> Result<Vec<Change>> {
    let (store, _) = batch::lock_store(places)?;
    let progress = Progress::new("comparing");
    Ok(Layer::peek(places, &store, &|count| progress.show(count)).map_err(unreadable)?.changes)
}

/// Readies the layer, and has the plan use it.
pub fn before(places: &Places, plan: &mut Plan, say: Say) -> Result<Layer> {
    let mut layer = lock(places)?;
    let (store, _) = batch::lock_store(places)?;
    let progress = Progress::new("preparing the review layer");
    let progress = &|count| progress.show(count);
    let earlier = layer.method(&store, progress).map_err(unreadable)?;
    let cannot = |error| cannot_prepare(places, error);

    let mut layers = Layers::in_review(places);
    if earlier != Some(Method::Copy) {
        layer.prepare_overlay(&plan.layer_holds).map_err(cannot)?;
    }
    layers.method = match earlier {
        Some(method) => method,
        None if !layers.holds(&layers.state) && can_overlay(plan, &layers) => Method::Overlay,
        None => {
            say(&Message::new("overlayfs cannot be used for this project, so the box gets a copy"));
            copy(places, plan, &layer, &store, progress)?;
            Method::Copy
        }
    };
    layer.begin().map_err(cannot)?;
    if let Some(tree) = plan.mounts() {
        tree.layers = Some(layers);
    }
    Ok(layer)
}

fn cannot_prepare(places: &Places, error: io::Error) -> Failure {
    Failure::new(format!("cannot prepare the review layer: {error}"))
        .hint(format!("check the space and the permissions in {}", places.show(&places.state)))
}

/// Makes a new layer as a copy of all that `plan` does not hide.
fn copy(
    places: &Places,
    plan: &Plan,
    layer: &Layer,
    store: &Store,
    progress: snapshot::Progress,
) -> Result<(), Failure> {
    let state = places.state.canonicalize().unwrap_or_else(|_| places.state.clone());
    let hidden = plan.restricted.found.with(Status::Hidden).map(|(path, _)| path);
    let hidden = hidden.chain([&*state]).collect();
    let copied = layer.prepare_copy(store, &plan.layer_holds, &hidden, progress);
    copied.inspect_err(|_| _ = layer.discard()).map_err(|error| cannot_prepare(places, error))
}

/// A whole run where nothing can be mounted: the box works in the copy, at the copy's own path.
pub fn run_in_copy(
    places: &Places,
    loaded: &Loaded,
    request: &Request,
    start: impl FnOnce(&Isolation) -> Result<Starting>,
    say: Say,
) -> Result<u8> {
    let own = plan_for_project(places, loaded)?;
    let mut layer = lock(places)?;
    projects::note(places);
    // They hold which `.env` files are hidden, and so stay hidden if a box adds one to the index.
    for (path, contents) in &own.records {
        dir::save(path, contents).with_context(|| format!("cannot write {}", path.display()))?;
    }
    own.notes.iter().for_each(say);
    ensure_copy(places, &own, &layer)?;
    layer.begin().map_err(|error| cannot_prepare(places, error))?;

    let (inside, loaded) = (places.in_clone(&Layer::top(places)), loaded.in_clone(places));
    let status = start(&Isolation::of(&inside, &loaded.policy)).and_then(|starting| {
        let plan = plan::build(&inside, &loaded, request)?;
        let is_new = |note: &&Message| own.notes.iter().all(|said| said.headline != note.headline);
        plan.notes.iter().filter(is_new).for_each(say);
        starting.run(&inside, &loaded, &RunId::new(), plan, say)
    });
    summary::print(places, &after(places, &layer, say), SEE_OR_APPLY, say);
    status
}

/// Calls `look` with the copy that [`run_in_copy`] would use. One made for this goes again.
pub fn preview<T>(
    places: &Places,
    loaded: &Loaded,
    look: impl FnOnce(&Places, &Loaded) -> Result<T>,
) -> Result<T> {
    let own = plan_for_project(places, loaded)?;
    let look = || look(&places.in_clone(&Layer::top(places)), &loaded.in_clone(places));
    let layer = match lock(places) {
        Err(_) if Layer::exists(places) => return look(),
        layer => layer?,
    };
    let is_new = ensure_copy(places, &own, &layer)?;
    let outcome = look();
    if is_new {
        layer.discard().context("cannot remove the copy")?;
    }
    outcome
}

/// Says what a copy must leave out. Refuses a project that a box cannot have at another path.
fn plan_for_project(places: &Places, loaded: &Loaded) -> Result<Plan> {
    let refuse = |problem: String| {
        Failure::new(format!("cannot review {} on macOS: {problem}", places.show(&places.project)))
    };
    if let Some(git) = Tree::of(places).outside_git {
        let problem = format!("git in a copy would still write to {}", places.show(&git));
        bail!(refuse(problem).hint("use --workspace branch, or review in the main work tree"));
    }
    if places.state.ancestors().any(|it| it.canonicalize().is_ok_and(|it| it == places.project)) {
        let fix = "set XDG_STATE_HOME to a folder outside it";
        bail!(refuse("it holds boxrun's state".into()).hint(fix));
    }
    // The real command may be in the copy alone.
    plan::build(places, loaded, &Request { args: vec!["/bin/sh".into()], ..Request::default() })
}

/// True if the copy is new.
fn ensure_copy(places: &Places, own: &Plan, layer: &Layer) -> Result<bool> {
    let (store, _) = batch::lock_store(places)?;
    let progress = Progress::new("preparing the review layer");
    let progress = &|count| progress.show(count);
    match layer.method(&store, progress).map_err(unreadable)? {
        Some(Method::Copy) => Ok(false),
        Some(Method::Overlay) => bail!(
            Failure::new("this project's review layer is an overlay, which macOS cannot use")
                .hint("run `boxrun apply` or `boxrun discard` first")
        ),
        None => Ok(copy(places, own, layer, &store, progress).map(|()| true)?),
    }
}

#[cfg(target_os = "linux")]
fn can_overlay(plan: &Plan, layers: &Layers) -> bool {
    crate::backend::linux::probe::layers(&plan.isolation, layers)
}

#[cfg(not(target_os = "linux"))]
fn can_overlay(_: &Plan, _: &Layers) -> bool {
    false
}

/// Gives all that is pending. If that cannot be noted now, the next call works it out.
pub fn after(places: &Places, layer: &Layer, say: Say) -> Vec<Change> {
    let progress = Progress::new("looking for changes");
    let settle = |store| layer.settle(&store, &|count| progress.show(count));
    let pending = Store::lock(places).and_then(settle);
    drop(progress);
    pending.map_err(|error| say(&unreadable(error).message)).unwrap_or_default().changes
}
