//! Fetches a devcontainer's features, with those that they depend on, and puts them in order.

use super::hidden::Hidden;
use crate::config::environment::{Approvals, Environment, Feature, FeatureId, FeatureRequest};
use crate::failure::Failure;
use crate::image::{Fetch, Image, Store};
use crate::policy::Sourced;
use crate::run::job::Job;
use anyhow::{Context, Result, bail};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

pub struct Fetched {
    pub request: Sourced<FeatureRequest>,
    pub feature: Feature,
    /// On the host.
    pub folder: PathBuf,
}

/// In the order of installing. Also gives the artifacts that hold the pulled ones.
pub fn fetch(
    Job { host_paths, resolved, ui, .. }: Job,
    (environment, clone): (&Environment, Option<&Path>),
    approvals: &Approvals,
    hidden: &mut Hidden,
) -> Result<(Vec<Fetched>, Vec<Image>)> {
    let (project, mut all, mut artifacts) = (&host_paths.project, Vec::new(), Vec::new());
    // Each is with whether a file in the project names it. What a trusted feature from a registry
    // depends on is its author's choice, and no box's.
    let mut waiting = VecDeque::from_iter(environment.features.iter().map(|it| (it.clone(), true)));
    while let Some((request, is_projects)) = waiting.pop_front() {
        if all.iter().any(|it: &Fetched| it.request.value == request.value) {
            continue;
        }
        if all.len() == Feature::MAX_COUNT {
            bail!(Feature::too_many());
        }
        let (feature, folder) = match &request.id {
            FeatureId::Folder(folder) => {
                let feature =
                    Feature::in_clone(folder, environment, [project, clone.unwrap_or(project)])?;
                hidden.refuse(&feature.file)?;
                (feature, folder.clone())
            }
            FeatureId::Registry(reference) => {
                if is_projects {
                    approvals.check_pull(reference, &request.source)?;
                }
                let store = Store::open(host_paths, &resolved.policy)?;
                let artifact = store.artifact(reference, Fetch::IfMissing, &*ui.status())?;
                let folder = artifact.layers.first().context("the feature has no files")?.clone();
                artifacts.push(artifact);
                let mut feature = Feature::pulled(&folder, environment, project)
                    .with_context(|| format!("cannot use the feature {reference}"))?;
                feature.attribute_to(&request.source);
                (feature, folder)
            }
        };
        let is_local = matches!(request.id, FeatureId::Folder(_));
        waiting.extend(feature.depends_on.iter().map(|it| (it.clone(), is_local)));
        all.push(Fetched { request, feature, folder });
    }
    Ok((in_order(all, &environment.feature_order)?, artifacts))
}

/// The specification's rounds. Of the features that wait for no other, each takes those that come
/// earliest in `first`, or else all, by name.
fn in_order(mut waiting: Vec<Fetched>, first: &[String]) -> Result<Vec<Fetched>, Failure> {
    waiting.sort_by_key(|it| it.request.id.to_string());
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let rank = |one: &Fetched| {
            let name = one.request.id.name();
            let is_ready = !waiting.iter().any(|other| waits_for(one, other));
            is_ready.then(|| first.iter().position(|it| *it == name).unwrap_or(first.len()))
        };
        let ranks = Vec::from_iter(waiting.iter().map(rank));
        let Some(best) = ranks.iter().flatten().min().copied() else {
            let names = Vec::from_iter(waiting.iter().map(|it| it.request.id.to_string()));
            return Err(Failure::new(format!(
                "these features wait for each other: {}",
                names.join(", ")
            ))
            .hint("remove one, or correct its dependsOn or installsAfter"));
        };
        let mut ranks = ranks.into_iter();
        ordered.extend(waiting.extract_if(.., |_| ranks.next() == Some(Some(best))));
    }
    Ok(ordered)
}

fn waits_for(one: &Fetched, other: &Fetched) -> bool {
    let name = other.request.id.name();
    one.feature.depends_on.iter().any(|it| it.value == other.request.value)
        || (one.feature.installs_after.contains(&name) && name != one.request.id.name())
}
