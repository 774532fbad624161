//! The layer around a run in review.

use super::batch;
use super::progress::Progress;
use crate::config::Places;
use crate::failure::{Failure, Message};
use crate::plan::Plan;
use crate::plan::layers::{Layers, Method};
use crate::plan::restrict::Status;
use crate::supervisor::Say;
use crate::workspace::item::Change;
use crate::workspace::layer::Layer;
use crate::workspace::store::Store;
use anyhow::{Context, Result};
use std::io;

/// The closing hint for a run in review.
pub const SEE_OR_APPLY: &str =
    "it waits for review: see it with `boxrun diff`, then `boxrun apply` or `boxrun discard`";

pub fn lock(places: &Places) -> Result<Layer> {
    let layer = Layer::lock(places).context("cannot lock the review layer")?;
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
    let cannot = |error| {
        Failure::new(format!("cannot prepare the review layer: {error}"))
            .hint(format!("check the space and the permissions in {}", places.show(&places.state)))
    };

    let mut layers = Layers::in_review(places);
    if earlier != Some(Method::Copy) {
        layer.prepare_overlay(&plan.layer_holds).map_err(cannot)?;
    }
    layers.method = match earlier {
        Some(method) => method,
        None if !layers.holds(&layers.state) && can_overlay(plan, &layers) => Method::Overlay,
        None => {
            say(&Message::new("overlayfs cannot be used for this project, so the box gets a copy"));
            let hidden = plan.restricted.found.with(Status::Hidden).map(|(path, _)| path);
            let hidden = hidden.chain([&*layers.state]).collect();
            let copied = layer.prepare_copy(&store, &plan.layer_holds, &hidden, progress);
            copied.inspect_err(|_| _ = layer.discard()).map_err(cannot)?;
            Method::Copy
        }
    };
    layer.begin().map_err(cannot)?;
    if let Some(tree) = plan.mounts() {
        tree.layers = Some(layers);
    }
    Ok(layer)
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
