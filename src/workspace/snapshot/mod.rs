//! Everything in a project at one moment. `.git` is recorded like any folder, which keeps every
//! branch, stash and unpushed commit without running git or touching the user's index.

mod walk;

pub use walk::{Keep, Walk};

use super::item::{Change, Item, Why};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Called with the number of files handled so far.
pub type Progress<'a> = &'a (dyn Fn(usize) + Sync);

/// Converts a `Stat` field of nanoseconds, whose type differs between systems.
pub fn nanoseconds(raw: impl Into<i128>) -> i64 {
    raw.into() as i64
}

/// The entries of the project's top, sorted by name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Snapshot(Vec<SnapshotEntry>);

#[derive(Debug, Serialize, Deserialize)]
struct SnapshotEntry {
    name: Vec<u8>,
    item: Item,
    stamp: Stamp,
    inside: Snapshot,
}

/// Identifies the inode behind an entry. Format 1 has only the first two variants.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stamp {
    None,
    /// While the inode and its ctime stay, the file need not be read again.
    Settled {
        inode: u64,
        seconds: i64,
        nanoseconds: i64,
    },
    /// Its ctime was too recent to rule out another write in the same tick, so it must be read
    /// again.
    Fresh {
        inode: u64,
    },
    /// For a skipped entry, to recognize it after a rename. A new file may reuse a removed one's
    /// inode number, but not its birth time. That is zero if the file system has none.
    Skipped {
        inode: u64,
        born: u128,
        size: u64,
    },
    /// For a folder whose every name has an entry. While the inode and its ctime stay, it need not
    /// be listed again.
    Listed {
        inode: u64,
        seconds: i64,
        nanoseconds: i64,
    },
}

impl Stamp {
    pub fn settled(stat: &Stat) -> Self {
        let nanoseconds = nanoseconds(stat.st_ctime_nsec);
        Self::Settled { inode: stat.st_ino, seconds: stat.st_ctime, nanoseconds }
    }

    fn listed(stat: &Stat) -> Self {
        let nanoseconds = nanoseconds(stat.st_ctime_nsec);
        Self::Listed { inode: stat.st_ino, seconds: stat.st_ctime, nanoseconds }
    }

    /// That of a file, or of a skipped entry.
    pub fn inode(self) -> Option<u64> {
        match self {
            Self::None | Self::Listed { .. } => None,
            Self::Settled { inode, .. } | Self::Fresh { inode } | Self::Skipped { inode, .. } => {
                Some(inode)
            }
        }
    }
}

impl Snapshot {
    fn find(&self, name: &[u8]) -> Option<&SnapshotEntry> {
        self.0.binary_search_by(|entry| entry.name[..].cmp(name)).ok().map(|at| &self.0[at])
    }

    /// How many entries it has, at any depth.
    fn count(&self) -> usize {
        self.0.iter().map(|entry| 1 + entry.inside.count()).sum()
    }

    fn entry(&self, path: &Path) -> Option<&SnapshotEntry> {
        let mut names = path.iter().map(OsStr::as_bytes);
        let top = self.find(names.next()?)?;
        names.try_fold(top, |folder, name| folder.inside.find(name))
    }

    pub fn item(&self, path: &Path) -> Option<&Item> {
        self.entry(path).map(|entry| &entry.item)
    }

    pub fn stamp(&self, path: &Path) -> Stamp {
        self.entry(path).map_or(Stamp::None, |entry| entry.stamp)
    }

    pub fn list(&self, folder: &Path) -> impl Iterator<Item = (&OsStr, &Item)> {
        let entries = self.entry(folder).into_iter().flat_map(|folder| &folder.inside.0);
        entries.map(|entry| (OsStr::from_bytes(&entry.name), &entry.item))
    }

    /// Calls `visit` with every entry, each folder before what is in it.
    pub fn for_each(&self, visit: &mut dyn FnMut(&Path, &Item, Stamp)) {
        self.for_each_in(&mut PathBuf::new(), visit);
    }

    /// Like [`Self::for_each`] without the paths, which take most of its time.
    pub fn for_each_item(&self, visit: &mut impl FnMut(&Item, Stamp)) {
        for entry in &self.0 {
            visit(&entry.item, entry.stamp);
            entry.inside.for_each_item(visit);
        }
    }

    fn for_each_in(&self, path: &mut PathBuf, visit: &mut dyn FnMut(&Path, &Item, Stamp)) {
        for entry in &self.0 {
            path.push(OsStr::from_bytes(&entry.name));
            visit(path, &entry.item, entry.stamp);
            entry.inside.for_each_in(path, visit);
            path.pop();
        }
    }

    /// Clears the stamps of the selected items, so that the next snapshot reads them again.
    pub fn forget_stamps(&mut self, is_selected: &dyn Fn(&Item) -> bool) {
        for entry in &mut self.0 {
            if is_selected(&entry.item) {
                entry.stamp = Stamp::None;
            }
            entry.inside.forget_stamps(is_selected);
        }
    }

    /// What differs in `later`, sorted by path. What `self` skipped cannot be compared.
    pub fn changes_to(&self, later: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        self.compare(later, &mut PathBuf::new(), &mut changes);
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        changes
    }

    fn compare(&self, later: &Self, path: &mut PathBuf, changes: &mut Vec<Change>) {
        let nothing = Self::default();
        let before = self.0.iter().map(|old| (&old.name, Some(old), later.find(&old.name)));
        let added = later
            .0
            .iter()
            .filter(|new| self.find(&new.name).is_none())
            .map(|new| (&new.name, None, Some(new)));
        for (name, old, new) in before.chain(added) {
            let (old_item, new_item) = (old.map(|entry| &entry.item), new.map(|entry| &entry.item));
            let is_unknown = match old_item {
                Some(old) => matches!(old, Item::Skipped(_)),
                None => new_item == Some(&Item::Skipped(Why::Rebuildable)),
            };
            let is_leaf =
                |entry: Option<&SnapshotEntry>| entry.is_none_or(|it| it.inside.0.is_empty());
            if is_unknown || (old_item == new_item && is_leaf(old) && is_leaf(new)) {
                continue;
            }
            path.push(OsStr::from_bytes(name));
            if old_item != new_item {
                changes.push(Change {
                    path: path.clone(),
                    old: old_item.cloned(),
                    new: new_item.cloned(),
                });
            }
            old.map_or(&nothing, |old| &old.inside).compare(
                new.map_or(&nothing, |new| &new.inside),
                path,
                changes,
            );
            path.pop();
        }
    }
}
