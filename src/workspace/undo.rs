//! Works out how to revert a run.

use super::RunId;
use super::checkpoint::Checkpoint;
use super::item::{Change, Item};
use super::snapshot::Progress;
use super::store::Store;
use super::tree::Tree;
use super::vetting::{self, IsProtected, Vetted};
use crate::config::Places;
use std::io;
use std::path::{Path, PathBuf};

pub struct Undo {
    pub run: RunId,
    pub vetted: Vetted,
    /// The run was killed, so later edits cannot be told from its own.
    pub is_uncertain: bool,
}

/// The latest run that changed any of `paths`, or may have.
pub fn latest(places: &Places, paths: &[PathBuf]) -> Option<RunId> {
    // A run that only looked, as `git status` does, still rewrites the index.
    let counts = |change: &Change| change.is_chosen_by(paths) && !change.is_index();
    Checkpoint::runs(places).find(|run| match Checkpoint::recorded(places, run) {
        Ok(Some(changes)) => changes.iter().any(counts),
        _ => true,
    })
}

pub fn prepare(
    places: &Places,
    store: &Store,
    run: RunId,
    paths: &[PathBuf],
    is_protected: IsProtected,
    progress: Progress,
) -> io::Result<Undo> {
    let recorded = Checkpoint::recorded(places, &run)?;
    let is_uncertain = recorded.is_none();
    let changes = match recorded {
        Some(changes) => changes,
        None => until_next_checkpoint(places, &run, progress)?,
    };
    // Commits made since may build on the run's objects. Unused ones are git's to collect.
    let adds_objects = |change: &Change| change.old.is_none() && in_object_store(&change.path);
    let makes_repository = |change: &&Change| change.old.is_none() && change.path.ends_with(".git");
    let tree = Tree::of(places);
    let new_repositories: Vec<_> =
        changes.iter().filter(makes_repository).map(|change| change.path.clone()).collect();
    let is_in_new = |path: &Path| new_repositories.iter().any(|git| path.starts_with(git));
    let wanted =
        changes.into_iter().filter(|change| !adds_objects(change) || is_in_new(&change.path));
    let reverts =
        wanted.map(Change::reversed).filter(|change| change.is_chosen_by(paths)).collect();

    // A repository that is gone altogether needs its config back, as it was before the run.
    let mut is_off_limits =
        |path: &Path, is_folder| match path.ancestors().find(|folder| folder.ends_with(".git")) {
            Some(git) if git.symlink_metadata().is_err() => false,
            Some(_) if path.strip_prefix(&tree.root).is_ok_and(is_in_new) => false,
            _ => is_protected(path, is_folder),
        };
    let mut vetted = vetting::vet(&tree, store, reverts, &mut is_off_limits)?;
    // A new repository that has been used since stays whole.
    let used: Vec<_> = new_repositories
        .iter()
        .filter(|git| vetted.conflicts.iter().any(|path| path.starts_with(git)))
        .collect();
    vetted.ready.retain(|change| !used.iter().any(|git| change.path.starts_with(git)));
    vetted.ready.retain(|change| !matches!(change.new, Some(Item::Skipped(_))));
    Ok(Undo { run, vetted, is_uncertain })
}

fn until_next_checkpoint(
    places: &Places,
    run: &RunId,
    progress: Progress,
) -> io::Result<Vec<Change>> {
    let checkpoint = Checkpoint::open(places, run)?;
    match Checkpoint::runs(places).take_while(|later| later > run).last() {
        Some(next) => Ok(checkpoint.before.changes_to(&Checkpoint::open(places, &next)?.before)),
        None => checkpoint.changes_since(places, progress),
    }
}

fn in_object_store(path: &Path) -> bool {
    let mut inside = path
        .iter()
        .skip_while(|name| *name != ".git")
        .take_while(|name| *name != "refs" && *name != "logs");
    inside.any(|name| name == "objects")
}
