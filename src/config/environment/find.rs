//! Finds the file that describes a project's environment.

use super::description::{Base, Environment, FeatureId};
use super::{cursor, devcontainer, inside, json};
use crate::config::HostPaths;
use crate::failure::{Failure, Message};
use crate::os::dir;
use crate::policy::mount_tree::follow;
use std::path::{Path, PathBuf};

/// The first that exists counts.
const PLACES: [&str; 3] = [cursor::NAME, ".devcontainer/devcontainer.json", ".devcontainer.json"];
/// Exists in the project's state once the user has been told.
const TOLD: &str = "environment-notice-v1";

fn candidates(project: &Path) -> Vec<PathBuf> {
    if let Some(path) = PLACES.iter().map(|it| project.join(it)).find(|path| path.exists()) {
        return vec![path];
    }
    let folders = project.join(".devcontainer").read_dir().into_iter().flatten().flatten();
    let files = folders.map(|folder| folder.path().join("devcontainer.json"));
    let mut files = Vec::from_iter(files.filter(|path| path.exists()));
    files.sort();
    files
}

impl Environment {
    /// `None` if the project describes none.
    pub fn find(host_paths: &HostPaths) -> Result<Option<Self>, Failure> {
        Self::read(host_paths, &host_paths.project)
    }

    /// The same for a box that has the project at `seen_at`, on another machine. A build stays
    /// behind, since its image is sent instead.
    pub fn find_for_clone(host_paths: &HostPaths, seen_at: &Path) -> Result<Option<Self>, Failure> {
        let Some(mut environment) = Self::read(host_paths, seen_at)? else { return Ok(None) };
        let moved = [&*host_paths.project, seen_at];
        follow(&mut environment.file, moved);
        for feature in &mut environment.features {
            if let FeatureId::Folder(folder) = &mut feature.value.id {
                follow(folder, moved);
            }
        }
        environment.base.take_if(|base| matches!(base.value, Base::Build(_)));
        Ok(Some(environment))
    }

    fn read(host_paths: &HostPaths, seen_at: &Path) -> Result<Option<Self>, Failure> {
        let project = &host_paths.project;
        let path = match &candidates(project)[..] {
            [] => return Ok(None),
            [only] => only.clone(),
            several => {
                let cause = format!("the project has several: {}", host_paths.show_some(several));
                let first = host_paths.show_in_project(&several[0]);
                return Err(Failure::new(format!("cannot choose a devcontainer.json, as {cause}"))
                    .hint(format!("choose one with a link: ln -s {first} .devcontainer.json")));
            }
        };
        let (text, file) = inside::text(&path, project)?;
        let environment = json::read(&text, |top| match path.ends_with(cursor::NAME) {
            true => cursor::read(top, project),
            false => devcontainer::read(top, seen_at, file.parent().unwrap_or(project)),
        })?;
        Ok(Some(Self { file, ..environment }))
    }
}

/// For a box that is to start with `--image project`, in a project that describes none.
pub fn missing() -> Failure {
    Failure::new("--image project needs a file that describes the project's environment")
        .hint(format!("add one of {}", PLACES.join(", ")))
        .hint("or name an image with --image, or install on this host's system with --system writable")
}

/// Says that boxrun can use the project's file, the first time that this is called for a project
/// that has one.
pub fn notice(host_paths: &HostPaths) -> Option<Message> {
    let file = candidates(&host_paths.project).into_iter().next()?;
    let told = Some(host_paths.project_state().join(TOLD)).filter(|it| !it.exists())?;
    dir::save(&told, b"").ok()?;
    let name = host_paths.show_in_project(&file);
    let message = Message::new(format!("a box can have the environment that {name} describes"));
    Some(message.hint(r#"add --image project, or set system.image = "project" in .boxrun.toml"#))
}
