//! Writes a batch of changes into the project, so that a kill or a full disk loses nothing.
//!
//! First all contents, old and new, are in the store and the batch is in a journal. Each step
//! can then be done twice without harm, so whoever finds a journal simply runs it again.

use super::RunId;
use super::case::Twins;
use super::checkpoint::Checkpoint;
use super::item::{Change, Item};
use super::record;
use super::snapshot::Progress;
use super::store::Store;
use super::tree::Tree;
use crate::config::Places;
use crate::sys::dir::{Dir, as_mode, if_present};
use rustix::fs::{self, AtFlags, FileType};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

pub const JOURNAL: &str = "journal";
const FORMAT: &str = "boxrun journal 1";
const DRAFT: &str = ".boxrun-draft";

#[derive(serde::Serialize, serde::Deserialize)]
struct Journal {
    run: RunId,
    changes: Vec<Change>,
}

/// Makes `changes`, whose new contents must be in the store. It is a run of its own, with a
/// checkpoint, so it can be undone. Gives the paths that somebody changed in the meantime.
pub fn commit(
    places: &Places,
    store: &Store,
    changes: Vec<Change>,
    progress: Progress,
) -> io::Result<Vec<PathBuf>> {
    let tree = Tree::of(places);
    let run = RunId::new();
    // Without a record, a kill from here on would make this look like a run that may have done anything.
    Checkpoint::record(places, &run, &[])?;
    let _checkpoint = Checkpoint::take(places, store, &run, progress)?;
    for change in &changes {
        // The checkpoint leaves out build folders, and nothing may be overwritten unkept.
        if matches!(&change.old, Some(Item::File { digest, .. }) if !store.has(digest)) {
            if_present(opened(&tree, &change.path, |folder, name| {
                store.add(&folder.file_despite_mode(name)?)
            }))?;
        }
    }
    Dir::open(&store.path)?.sync_file_system()?;
    record::save(
        &store.path.join(JOURNAL),
        FORMAT,
        &Journal { run, changes: with_closed_folders(&tree, changes) },
    )?;
    resume(places, store, progress).map(Option::unwrap_or_default)
}

/// Finishes a batch that was cut short. `None` if there is none.
pub fn resume(
    places: &Places,
    store: &Store,
    progress: Progress,
) -> io::Result<Option<Vec<PathBuf>>> {
    let journal = store.path.join(JOURNAL);
    let Some(Journal { run, changes }) = record::load(&journal, FORMAT)? else { return Ok(None) };
    Checkpoint::record(places, &run, &changes)?;
    let tree = Tree::of(places);
    let named = |change: &Change, error: io::Error| {
        io::Error::new(error.kind(), format!("{}: {error}", change.path.display()))
    };
    let mut left = Vec::new();
    let twins = Twins::among(changes.iter().map(|change| &change.path));
    let is_gone = |change: &Change| change.new.is_none() && twins.is_vacant(&tree, &change.path);

    // Folders are opened up from the top, emptied from the bottom, filled from the top, and given
    // their modes from the bottom.
    for change in &changes {
        if change.old.as_ref().is_some_and(Item::is_folder) {
            let _ = Dir::holding(&tree.absolute(&change.path))
                .and_then(|(folder, name)| folder.reopen_for_owner(name));
        }
    }
    for change in changes.iter().rev().filter(|change| !is_gone(change)) {
        clear(&tree, change).map_err(|error| named(change, error))?;
    }
    for (done, change) in changes.iter().enumerate() {
        if !is_gone(change) && !place(&tree, store, change).map_err(|error| named(change, error))? {
            left.push(change.path.clone());
        }
        progress(done);
    }
    for change in changes.iter().rev().filter(|change| !is_gone(change)) {
        let mode = match (&change.new, &change.old) {
            (Some(Item::Folder { mode }), _) | (None, Some(Item::Folder { mode })) => {
                as_mode(*mode)
            }
            _ => continue,
        };
        let _ =
            opened(&tree, &change.path, |folder, name| Ok(fs::fchmod(folder.child(name)?, mode)?));
    }
    Dir::open(&tree.root)?.sync_file_system()?;
    std::fs::remove_file(journal)?;
    Ok(Some(left))
}

fn opened<T>(
    tree: &Tree,
    path: &Path,
    action: impl FnOnce(&Dir, &OsStr) -> io::Result<T>,
) -> io::Result<T> {
    match Dir::holding(&tree.absolute(path)) {
        // Nothing of the project's is behind a link.
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
            Err(io::ErrorKind::NotADirectory.into())
        }
        found => found.and_then(|(folder, name)| action(&folder, name)),
    }
}

/// Sorts the batch, and adds each read-only folder on the way, to be opened and closed again.
fn with_closed_folders(tree: &Tree, changes: Vec<Change>) -> Vec<Change> {
    let mut all: BTreeMap<_, _> =
        changes.into_iter().map(|change| (change.path.clone(), Some(change))).collect();
    for path in all.keys().cloned().collect::<Vec<_>>() {
        for folder in path.ancestors().skip(1) {
            all.entry(folder.into()).or_insert_with(|| {
                let item = tree
                    .item(folder)
                    .ok()?
                    .filter(|item| matches!(item, Item::Folder { mode } if mode & 0o700 != 0o700));
                Some(Change { path: folder.into(), new: Some(item.clone()?), old: item })
            });
        }
    }
    all.into_values().flatten().collect()
}

/// Removes the old item, where nothing takes its place or a rename could not.
fn clear(tree: &Tree, Change { path, old, new }: &Change) -> io::Result<()> {
    let Some(old) = old
        .as_ref()
        .filter(|old| new.as_ref().is_none_or(|new| new.is_folder() != old.is_folder()))
    else {
        return Ok(());
    };
    if !old.is_folder() && tree.item(path)?.as_ref() != Some(old) {
        return Ok(());
    }
    let flags = if old.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    let remove = |folder: &Dir, name: &OsStr| match fs::unlinkat(folder, name, flags) {
        // What is still in it is not ours to remove.
        Ok(()) | Err(Errno::NOTEMPTY | Errno::BUSY) => Ok(()),
        Err(error) => Err(error.into()),
    };
    if_present(opened(tree, path, remove)).map(drop)
}

/// False if what is there is neither the old item nor the new one. That is left alone.
fn place(tree: &Tree, store: &Store, Change { path, old, new }: &Change) -> io::Result<bool> {
    let now = tree.item(path)?;
    let both_folders =
        now.as_ref().is_some_and(Item::is_folder) && new.as_ref().is_none_or(Item::is_folder);
    let Some(new) = new.as_ref().filter(|_| now != *new && !both_folders) else {
        return Ok(now == *new || both_folders);
    };
    if now.is_some() && (now != *old || old.as_ref().is_some_and(Item::is_folder)) {
        return Ok(false);
    }
    let (top, rest) = match (&tree.outside_git, path.strip_prefix(".git")) {
        (Some(git), Ok(rest)) => (git, rest),
        _ => (&tree.root, path.as_path()),
    };
    let blocked = |folder: &Dir, name: &OsStr| {
        folder.kind(name).is_some_and(|kind| kind != FileType::Directory)
    };
    let step = |folder: &Dir, name: &OsStr| {
        if blocked(folder, name) { Err(Errno::NOTDIR.into()) } else { folder.child_or_new(name) }
    };
    let Some((folder, name)) = if_present(Dir::open(top)?.walk_to(rest, step))? else {
        return Ok(false);
    };

    let draft = OsStr::new(DRAFT);
    folder.remove(draft)?;
    let drafted = match new {
        Item::Folder { .. } => return folder.make_dir(name, 0o700).map(|()| true),
        Item::Skipped(_) => return Ok(false),
        Item::Link(target) => folder.make_link(draft, target.as_ref()),
        Item::File { mode, digest, .. } => folder.new_file(draft, 0o600).and_then(|file| {
            store.copy_to(digest, &file)?;
            Ok(fs::fchmod(&file, as_mode(*mode))?)
        }),
    };
    drafted
        .and_then(|()| folder.rename(draft, &folder, name))
        .inspect_err(|_| _ = folder.remove(draft))
        .map(|()| true)
}
