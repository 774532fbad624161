//! What undo needs for a run: a snapshot from before it, and the changes made during it.

use super::authorship::{SharedRecorder, guess};
use super::changes::{Changes, GitDirs, Rename, Unkept};
use super::item::{Change, Digest, Item, Why};
use super::outcome::{Doubt, Outcome, Recorded};
use super::record::{self, Record};
use super::snapshot::{Keep, Progress, Snapshot, Walk};
use super::store::Store;
use super::tree::Tree;
use super::tree_state::TreeState;
use super::{RunId, digest};
use crate::config::HostPaths;
use crate::git::Format;
use crate::git::layout::Role;
use crate::git::refs::Refs;
use crate::os::dir::Dir;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread};

/// The file in a run's folder.
pub const BEFORE: &str = "checkpoint";
/// Holds the snapshot inline. The current format lists its chunks in the store.
const FORMAT_1: &str = "boxrun snapshot 1";
const FORMAT: &str = "boxrun snapshot 2";

pub struct Checkpoint {
    pub before: Arc<Snapshot>,
    run: RunId,
    /// The lock on the run's folder, held while the run lasts.
    _running: Option<Dir>,
}

impl Checkpoint {
    pub fn take(
        host_paths: &HostPaths,
        store: &Store,
        run: &RunId,
        progress: Progress,
    ) -> io::Result<Self> {
        // The previous snapshot is only a cache of digests here, so a damaged one is ignored.
        let latest =
            Self::runs(host_paths).next().and_then(|run| Self::open(host_paths, &run).ok());
        let earlier = latest.map(|latest| latest.before).unwrap_or_default();
        let tree = Tree::of(host_paths);
        let walk = |earlier: &Snapshot| {
            Walk { tree: &tree, keep: Keep::All(store), earlier, same_scope: false, progress }
                .take()
        };
        let (mut before, damaged) = thread::scope(|threads| {
            let check =
                thread::Builder::new().spawn_scoped(threads, || damaged(&earlier, store))?;
            let before = walk(&earlier)?;
            let damaged =
                check.join().map_err(|_| io::Error::other("the check of the store failed"));
            io::Result::Ok((before, damaged?))
        })?;
        if !damaged.is_empty() {
            before.forget_stamps(&|item| item.digest().is_some_and(|it| damaged.contains(it)));
            before = walk(&before)?;
        }
        let folder = run.folder(host_paths);
        let running = Dir::create(&folder)?;
        running.lock()?;
        record::save_in_chunks(&folder.join(BEFORE), FORMAT, &before, store)?;
        Ok(Self { before: before.into(), run: run.clone(), _running: Some(running) })
    }

    /// The runs that have a checkpoint, the latest first.
    pub fn runs(host_paths: &HostPaths) -> impl Iterator<Item = RunId> {
        RunId::all(host_paths)
            .into_iter()
            .rev()
            .filter(|run| run.folder(host_paths).join(BEFORE).exists())
    }

    pub fn open(host_paths: &HostPaths, run: &RunId) -> io::Result<Self> {
        let record =
            Record::open(&run.folder(host_paths).join(BEFORE))?.ok_or(io::ErrorKind::NotFound)?;
        let before: Snapshot = match record.is(FORMAT_1) {
            true => record.value(FORMAT_1)?,
            false => record.value_in_chunks(FORMAT, &Store::unlocked(host_paths))?,
        };
        Ok(Self { before: before.into(), run: run.clone(), _running: None })
    }

    /// The objects of the store that the snapshot's record is made of.
    pub fn chunks(host_paths: &HostPaths, run: &RunId) -> io::Result<Vec<Digest>> {
        record::chunks(&run.folder(host_paths).join(BEFORE), FORMAT)
    }

    pub fn is_running(host_paths: &HostPaths, run: &RunId) -> bool {
        Dir::open(&run.folder(host_paths)).is_ok_and(|folder| !folder.try_lock())
    }

    /// Files that are worth keeping, and were not kept.
    pub fn left_out(&self) -> Vec<(PathBuf, Why)> {
        let mut left_out = Vec::new();
        self.before.for_each(&mut |path, item, _| {
            if let Item::Skipped(why @ (Why::TooLarge | Why::Unreadable)) = item {
                left_out.push((path.into(), *why));
            }
        });
        left_out
    }

    fn now(&self, tree: &Tree, keep: Keep, progress: Progress) -> io::Result<Snapshot> {
        Walk { tree, keep, earlier: &self.before, same_scope: true, progress }.take()
    }

    /// How the project differs from this checkpoint now. The new contents are in the project.
    pub fn changes_since(
        &self,
        host_paths: &HostPaths,
        progress: Progress,
    ) -> io::Result<Vec<Change>> {
        Ok(self.before.changes_to(&self.now(&Tree::of(host_paths), Keep::Nothing, progress)?))
    }

    fn unkept(
        &self,
        host_paths: &HostPaths,
        tree: &Tree,
        after: &Snapshot,
        files: &[Change],
    ) -> Unkept {
        // Use the birth time of the run's folder, which comes from the same clock as those of the
        // files.
        let started =
            self.run.folder(host_paths).metadata().and_then(|folder| folder.created()).ok();
        let is_older = |path: &Path| tree.born(path).zip(started).is_some_and(|(it, run)| it < run);
        Unkept::between(&self.before, after, files, is_older)
    }

    /// Records what the run has changed, so that undo can tell it from others' changes, then or
    /// later. Returns all changes, whoever made them.
    pub fn finish(
        &self,
        host_paths: &HostPaths,
        recorder: &SharedRecorder,
        progress: Progress,
    ) -> io::Result<Vec<Change>> {
        let (tree, store) = (&Tree::of(host_paths), &Store::unlocked(host_paths));
        let after = self.now(tree, Keep::GitState(store), progress)?;
        let files = self.before.changes_to(&after);
        let unkept = self.unkept(host_paths, tree, &after, &files);
        let states = (
            &TreeState::of(tree, store, Some(&self.before)),
            &TreeState::of(tree, store, Some(&after)),
        );
        let recorded = recorder.lock().outcome(states, &after, &files, &unkept);
        let outcome = recorded
            .unwrap_or_else(|| guess::outcome(tree, states, &files, unkept, Doubt::Unwatched));
        outcome.save(host_paths, store, &self.run).map(|()| files)
    }

    /// The changes of a run that has ended. They are recomputed if its record is missing or in
    /// format 1.
    pub fn outcome(
        host_paths: &HostPaths,
        store: &Store,
        run: &RunId,
        progress: Progress,
    ) -> io::Result<Outcome> {
        let recorded = match Recorded::load(host_paths, run) {
            Ok(Some(Recorded::Outcome(outcome))) => return Ok(*outcome),
            Ok(Some(Recorded::Files(files))) => Some(files),
            Ok(None) | Err(_) => None,
        };
        let (tree, checkpoint) = (&Tree::of(host_paths), Self::open(host_paths, run)?);
        let next = Self::runs(host_paths).take_while(|later| later > run).last();
        let after = match next.filter(|_| recorded.is_none()) {
            Some(next) => Self::open(host_paths, &next)?.before,
            None => checkpoint.now(tree, Keep::Nothing, progress)?.into(),
        };
        let doubt = if recorded.is_some() { Doubt::Unwatched } else { Doubt::Killed };
        let files = recorded.unwrap_or_else(|| checkpoint.before.changes_to(&after));
        recover_loose_refs(tree, store, &files)?;
        let old = || TreeState::of(tree, store, Some(&checkpoint.before));
        let unkept = checkpoint.unkept(host_paths, tree, &after, &files);
        Ok(guess::outcome(tree, (&old(), &old().after(&files)), &files, unkept, doubt))
    }

    /// The outcome of an undo or apply that has written the given changes. Git folders are compared
    /// anew, since git wrote files there too. If that fails, only `written` is recorded.
    pub fn outcome_of_batch(
        host_paths: &HostPaths,
        store: &Store,
        run: &RunId,
        (written, renames): (&[&Change], &[Rename]),
        progress: Progress,
    ) -> Outcome {
        let tree = &Tree::of(host_paths);
        let written = written.iter().filter(|change| change.old != change.new).copied().cloned();
        let look = || {
            let checkpoint = Self::open(host_paths, run)?;
            let after = checkpoint.now(tree, Keep::GitState(store), progress)?;
            let seen = checkpoint.before.changes_to(&after);
            let git_dirs = GitDirs::new(tree, &seen);
            let is_git_path = |change: &Change| git_dirs.of(&change.path).is_some();
            let gits = seen.into_iter().filter(is_git_path);
            let mut files =
                Vec::from_iter(written.clone().filter(|it| !is_git_path(it)).chain(gits));
            files.sort_by(|one, other| one.path.cmp(&other.path));
            let (old, new) = (
                TreeState::of(tree, store, Some(&checkpoint.before)),
                TreeState::of(tree, store, Some(&after)),
            );
            io::Result::Ok(Changes::between(&old, &new, &files, Unkept::default()))
        };
        let mut own = look().unwrap_or_else(|_| Changes::of_files(written.collect()));
        own.unkept.renames = renames.into();
        Outcome { own, ..Outcome::default() }
    }
}

/// The digests in `snapshot` whose contents are missing from the store, or damaged.
fn damaged(snapshot: &Snapshot, store: &Store) -> HashSet<Digest> {
    let mut damaged = HashSet::new();
    snapshot.for_each_item(&mut |item, _| damaged.extend(item.digest()));
    damaged.retain(|digest| !store.has(digest));
    damaged
}

/// Format 1 recorded only the digest of a loose ref's file. If git has packed that ref since,
/// rebuild the file from the ref's target and add it to the store.
fn recover_loose_refs(tree: &Tree, store: &Store, files: &[Change]) -> io::Result<()> {
    let git_dirs = GitDirs::new(tree, files);
    let with_refs =
        files.iter().flat_map(|change| git_dirs.of(&change.path)).filter(|it| it.1 == Role::Refs);
    let wanted =
        HashSet::<_>::from_iter(files.iter().flat_map(|change| change.new.as_ref()?.digest()));
    for (git_dir, _) in BTreeSet::from_iter(with_refs) {
        let refs = Format::of(tree, git_dir).and_then(|format| Refs::read(tree, git_dir, format));
        for target in refs.unwrap_or_default().targets.values() {
            let text = format!("{target}\n");
            if wanted.contains(&digest::of_bytes(text.as_bytes())) {
                store.add_bytes(text.as_bytes())?;
            }
        }
    }
    Ok(())
}
