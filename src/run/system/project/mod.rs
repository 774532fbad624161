//! The system that the project's own files describe: its image, its variables and its set-up.

mod build;
mod features;
mod hidden;
mod steps;

pub use build::Trusted;
pub use steps::of_policy as setup_of_policy;

use crate::config::data::SYSTEM;
use crate::config::environment::{Additions, Approvals, Base, Environment, Variables};
use crate::failure::Message;
use crate::image::{Fetch, Image, Store};
use crate::policy::Sourced;
use crate::policy::value::SystemMode;
use crate::run::job::Job;
use crate::system::Root;
use crate::system::setup::{BOX_FOLDER, Setup};
use crate::text::at_most;
use anyhow::Result;
use hidden::Hidden;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const BOX_HOME: &str = "/home/agent";
const MAX_NAMED: usize = 30;

/// All that the host has fetched and worked out for the environment.
pub struct Prepared {
    variables: Variables,
    setup: Setup,
    /// The features from registries, whose files the store keeps while these live.
    artifacts: Vec<Image>,
}

/// The image is `None` for the host's system.
/// With `clone`, the project's files are there, and not yet at its path.
pub fn prepare(
    job: Job,
    environment: &Environment,
    clone: Option<&Path>,
) -> Result<(Option<Image>, Prepared)> {
    let Job { host_paths, resolved, request, ui, .. } = job;
    let approvals = match &request.carried {
        Some(carried) => Approvals::carried(host_paths, &carried.trusted),
        None => Approvals::read(host_paths),
    };
    let hidden = &mut Hidden::of(job)?;
    hidden.refuse(&environment.file)?;
    let image = match &environment.base {
        Some(base) => Some(image(job, base, &approvals, hidden)?),
        None => super::image::sent(job)?,
    };
    let is_writable = *resolved.policy.system == SystemMode::Writable;
    let (features, artifacts) = match is_writable {
        true => features::fetch(job, (environment, clone), &approvals, hidden)?,
        false => Default::default(),
    };

    // The image comes first, then each feature, and the project's own file has the last word.
    let of_image = image.as_ref().map(|it| Additions::of_labels(&it.labels, &host_paths.project));
    let of_image = of_image.transpose()?;
    let of_features = features.iter().map(|it| &it.feature.additions);
    let all = Vec::from_iter(of_image.iter().chain(of_features).chain([&environment.additions]));

    let ignored = BTreeSet::from_iter(all.iter().flat_map(|it| &it.ignored).map(String::as_str));
    if !ignored.is_empty() {
        let file = host_paths.show_in_project(&environment.file);
        let names =
            at_most(MAX_NAMED, ignored.into_iter().map(|it| format!("{it:.100}"))).join(", ");
        let note = Message::new(format!("going on without these, which {file} asks for: {names}"));
        ui.note(&note.hint(
            "an environment gets nothing of the host's; flags such as --ro and --env grant that",
        ));
    }
    let mut variables = base_variables(image.as_ref());
    all.iter().try_for_each(|additions| variables.add(&additions.variables))?;
    let setup = steps::of_environment(job, environment, &features, &all, &variables)?;
    if !setup.terminals.is_empty() {
        variables.0.insert("TMUX_TMPDIR".into(), BOX_FOLDER.into());
    }
    Ok((image, Prepared { variables, setup, artifacts }))
}

impl Prepared {
    /// These variables rank as an image's own: below boxrun's, and below the policy's.
    pub fn add_to(self, root: &mut Root) -> Setup {
        root.variables = self.variables.0.into_iter().collect();
        root.hold(self.artifacts);
        self.setup
    }
}

fn image(
    job: Job,
    base: &Sourced<Base>,
    approvals: &Approvals,
    hidden: &mut Hidden,
) -> Result<Image> {
    match &base.value {
        Base::Build(build) => {
            Trusted::check(job.host_paths, (build, &base.source), approvals, hidden)?.image(job)
        }
        Base::Image(reference) => {
            approvals.check_pull(reference, &base.source)?;
            let store = Store::open(job.host_paths, &job.resolved.policy)?;
            store.pull(reference, Fetch::IfMissing, &*job.ui.status())
        }
    }
}

/// What `${containerEnv:NAME}` finds before the environment has set anything.
fn base_variables(image: Option<&Image>) -> Variables {
    let mut variables = BTreeMap::from([("PATH".into(), SYSTEM.bin_folders.join(":"))]);
    variables.extend(image.iter().flat_map(|it| it.variables.clone()));
    variables.insert("HOME".into(), BOX_HOME.into());
    Variables(variables)
}
