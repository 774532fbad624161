//! The projects that have state, and what in it only the user may drop.

use super::usage::children;
use crate::config::Places;
use crate::sys::dir::{self, if_present};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Holds the project's path, of which the state folder's name has only a digest.
const ORIGIN: &str = "origin";

pub struct ProjectState {
    pub folder: PathBuf,
    /// `None` if no run has noted which project this is.
    pub places: Option<Places>,
}

#[derive(Clone, Copy)]
pub enum Keepsake {
    Layer,
    Clone,
    Home,
}

/// If this fails, the project is left out of `boxrun gc` until a later run.
pub fn note(places: &Places) {
    let origin = places.project_state().join(ORIGIN);
    if !origin.exists() {
        let _ = dir::save(&origin, places.project.as_os_str().as_encoded_bytes());
    }
}

pub fn all(here: &Places) -> Vec<ProjectState> {
    let mut folders: Vec<_> = children(&here.shared_state().join("projects")).collect();
    folders.sort();
    let identify = |folder: PathBuf| {
        let noted = dir::read_file(&folder.join(ORIGIN), 1 << 20).map(OsString::from_vec);
        let project = noted.map_or_else(|_| here.project.clone(), PathBuf::from);
        let places = Places { project, ..here.clone() };
        ProjectState { places: (places.project_state() == folder).then_some(places), folder }
    };
    folders.into_iter().map(identify).collect()
}

impl ProjectState {
    /// A folder that merely cannot be reached is not gone.
    pub fn is_gone(&self) -> bool {
        let look = |places: &Places| if_present(places.project.symlink_metadata());
        matches!(self.places.as_ref().map(look), Some(Ok(None)))
    }
}

/// What is in a project's state, or in the shared state, that may exist nowhere else.
pub fn keepsakes(state: &Path) -> Vec<(Keepsake, PathBuf)> {
    let mut found = vec![(Keepsake::Layer, state.join("layer"))];
    found.extend(children(&state.join("runs")).map(|run| (Keepsake::Clone, run.join("clone"))));
    found.extend(children(&state.join("homes")).map(|home| (Keepsake::Home, home)));
    found.retain(|(_, path)| path.exists());
    found
}
