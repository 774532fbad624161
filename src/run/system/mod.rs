//! Gets a run's own system ready: the image, if it has one, and the mounts.

mod image;
mod outgoing;
mod project;

pub use outgoing::OutgoingImage;

use super::job::Job;
use crate::config::environment;
use crate::failure::Message;
use crate::image::Image;
use crate::plan::Request;
use crate::policy::value::ImageSpec;
use crate::system::setup::Setup;
use crate::system::{self, Layer, Root};
use anyhow::Result;
use std::path::Path;
use std::sync::Arc;

/// The job's request with its system mounted. `None` for a box that has the host's as it is.
///
/// With `clone`, the project's files are there, and not yet at its path.
pub fn open(job: Job, clone: Option<&Path>) -> Result<Option<Request>> {
    let Job { host_paths, resolved, request, ui, .. } = job;
    if !resolved.policy.has_own_system() {
        return Ok(None);
    }
    system::check_target(host_paths.target)?;
    host_paths.check_project()?;
    let (image, prepared) = match (&*resolved.policy.image, &resolved.environment) {
        (ImageSpec::Host, _) => (None, None),
        (ImageSpec::Named(written), _) => (Some(image::named(job, written)?), None),
        (ImageSpec::Project, environment) => {
            let environment = environment.as_ref().ok_or_else(environment::missing)?;
            project::prepare(job, environment, clone).map(|(image, rest)| (image, Some(rest)))?
        }
    };
    let layer = Layer::over(host_paths, image.as_ref());
    let mut root = mount(job, image)?;
    let setup = prepared.map_or_else(|| project::setup_of_policy(job), |it| it.add_to(&mut root));
    let setup =
        (!setup.is_empty()).then(|| Arc::new(Setup { is_over_image: root.is_image, ..setup }));
    if layer.is_stale() {
        let note =
            Message::new("this host's packages have changed beneath the project's system layer");
        ui.warn(&note.hint(
            "`boxrun system rebuild` installs the layer's packages again, over the new ones",
        ));
    }
    Ok(Some(Request { system: Some(Arc::new(root)), setup, ..request.clone() }))
}

#[cfg(target_os = "linux")]
fn mount(Job { host_paths, resolved, ui, .. }: Job, image: Option<Image>) -> Result<Root> {
    use crate::backend::linux::diagnose::explain;
    crate::workspace::gc::projects::note(host_paths);
    let mut progress = None;
    let on_long_step =
        &mut || _ = progress.get_or_insert_with(|| ui.progress("preparing the system layer"));
    let root = system::mount(host_paths, &resolved.policy, image, on_long_step);
    root.map_err(|error| error.downcast().map_or_else(|other| other, |it| explain(it).into()))
}

#[cfg(not(target_os = "linux"))]
fn mount(_: Job, _: Option<Image>) -> Result<Root> {
    anyhow::bail!("only Linux can mount a system")
}
