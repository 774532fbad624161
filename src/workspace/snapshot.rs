//! Everything in a project at one moment. `.git` is recorded like any folder, which keeps every
//! branch, stash and unpushed commit without running git or touching the user's index.

use super::item::{Change, Item, Why};
use super::record;
use super::scope::{self, Scope};
use super::store::{self, Store};
use super::tree::{self, Tree};
use crate::sys::dir::{self, Dir, if_present};
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const FORMAT: &str = "boxrun snapshot 1";
const MAX_DEPTH: usize = 200;
const MAX_ENTRIES: usize = 5_000_000;
/// A file changed again within one tick of a coarse clock would look unchanged.
const SETTLING: Duration = Duration::from_secs(2);

/// Told how many files have been looked at so far.
pub type Progress<'a> = &'a dyn Fn(usize);

/// The fraction of a time in a `Stat`, whose type differs between systems.
pub(super) fn nanoseconds(raw: impl Into<i128>) -> i64 {
    raw.into() as i64
}

/// The entries of the project's top, sorted by name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Snapshot(Vec<Entry>);

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    name: Vec<u8>,
    item: Item,
    /// The inode and its ctime. While these stay, the file need not be read again.
    stamp: Option<(u64, i64, i64)>,
    inside: Snapshot,
}

/// How to take a snapshot.
pub struct Walk<'a> {
    pub tree: &'a Tree,
    /// Where to keep the contents. Without it, only their digests are taken.
    pub store: Option<&'a Store>,
    /// An earlier snapshot, whose digests are reused. With a store, it must have their contents.
    pub earlier: &'a Snapshot,
    /// Leaves out what `earlier` left out, and nothing that it had, whatever .gitignore says now.
    pub same_scope: bool,
    pub progress: Progress<'a>,
}

struct Walker<'a> {
    how: &'a Walk<'a>,
    scope: Scope<'a>,
    path: PathBuf,
    seen: usize,
    settled_before: i64,
}

impl Walk<'_> {
    pub fn take(&self) -> io::Result<Snapshot> {
        let settled = (SystemTime::now() - SETTLING)
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        let mut walker = Walker {
            how: self,
            scope: Scope::new(self.tree),
            path: PathBuf::new(),
            seen: 0,
            settled_before: settled.as_secs() as i64,
        };
        let taken = Dir::holding(&self.tree.root)
            .and_then(|(above, name)| walker.folder(&above, name, self.earlier));
        taken.map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("{}: {error}", self.tree.absolute(&walker.path).display()),
            )
        })
    }
}

impl Walker<'_> {
    fn folder(&mut self, above: &Dir, name: &OsStr, earlier: &Snapshot) -> io::Result<Snapshot> {
        if self.seen > MAX_ENTRIES {
            return Err(io::Error::other(format!("there are more than {MAX_ENTRIES} files")));
        }
        above.visit_despite_mode(name, |folder| {
            let mut names = folder.entries()?;
            names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            let mut entries = Vec::with_capacity(names.len());
            for (name, _) in names {
                self.path.push(&name);
                let earlier = earlier.find(name.as_bytes());
                let outside =
                    self.how.tree.outside_git.as_ref().filter(|_| self.path == Path::new(".git"));
                let entry = match outside {
                    Some(git) => Dir::holding(git)
                        .and_then(|(above, real)| self.entry(&above, real, earlier)),
                    None => self.entry(folder, &name, earlier),
                };
                // It may have gone since the folder was listed.
                if let Some(entry) =
                    if_present(entry)?.filter(|entry| !entry.is_placeholder(&self.path))
                {
                    entries.push(Entry { name: name.into_encoded_bytes(), ..entry });
                }
                self.path.pop();
            }
            self.seen += entries.len();
            (self.how.progress)(self.seen);
            Ok(Snapshot(entries))
        })
    }

    fn entry(&mut self, folder: &Dir, name: &OsStr, earlier: Option<&Entry>) -> io::Result<Entry> {
        let stat = folder.stat(name)?;
        let leaf =
            |item, stamp| Ok(Entry { name: Vec::new(), item, stamp, inside: Snapshot::default() });
        if let Some(why) = self.skips(&stat, earlier) {
            return leaf(Item::Skipped(why), None);
        }
        if FileType::from_raw_mode(stat.st_mode).is_dir() {
            let (nothing, item) =
                (Snapshot::default(), Item::Folder { mode: dir::permissions(&stat) });
            let depth = self.path.iter().count();
            // An error here would let a box make its run impossible to undo.
            if depth > MAX_DEPTH {
                return leaf(Item::Skipped(Why::Unreadable), None);
            }
            return match self.folder(
                folder,
                name,
                earlier.map_or(&nothing, |earlier| &earlier.inside),
            ) {
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && self.path.iter().count() == depth =>
                {
                    leaf(Item::Skipped(Why::Unreadable), None)
                }
                inside => Ok(Entry { name: Vec::new(), item, stamp: None, inside: inside? }),
            };
        }
        let stamp = Some((stat.st_ino, stat.st_ctime, nanoseconds(stat.st_ctime_nsec)));
        if let Some(unchanged) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return leaf(unchanged.item.clone(), stamp);
        }
        let read = |file: &_| {
            self.how.store.map_or_else(|| store::digest_of(file), |store| store.add(file))
        };
        leaf(
            tree::describe(folder, name, &stat, read)?,
            stamp.filter(|_| stat.st_ctime < self.settled_before),
        )
    }

    fn skips(&mut self, stat: &Stat, earlier: Option<&Entry>) -> Option<Why> {
        let (kind, size) = (FileType::from_raw_mode(stat.st_mode), stat.st_size as u64);
        match earlier.filter(|_| self.how.same_scope).map(|earlier| &earlier.item) {
            Some(Item::Skipped(why)) => Some(*why),
            Some(_) => scope::is_too_large(&self.path, size).then_some(Why::TooLarge),
            None if kind.is_dir() => {
                self.scope.skips_folder(&self.path).then_some(Why::Rebuildable)
            }
            None => self.scope.skips_file(&self.path, size),
        }
    }
}

impl Entry {
    /// What holds a protected path's place for some box comes and goes, and is no part of the project.
    fn is_placeholder(&self, path: &Path) -> bool {
        const STICKY: u32 = 0o1000;
        match self.item {
            Item::Folder { mode } => mode & STICKY != 0 && self.inside.0.is_empty(),
            // A box can set the bit too, and must not hide a file of its own that way.
            Item::File { mode, size, digest } if mode & STICKY != 0 => match size {
                0 => crate::git::is_gits(path) || path.ends_with("config.worktree"),
                _ => path.ends_with("commondir") && digest[..] == Sha256::digest(".\n")[..],
            },
            _ => false,
        }
    }
}

impl Snapshot {
    pub fn load(path: &Path) -> io::Result<Option<Self>> {
        record::load(path, FORMAT)
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        record::save(path, FORMAT, self)
    }

    fn find(&self, name: &[u8]) -> Option<&Entry> {
        self.0.binary_search_by(|entry| entry.name[..].cmp(name)).ok().map(|at| &self.0[at])
    }

    /// Calls `visit` with every path and item, each folder before what is in it.
    pub fn for_each(&self, visit: &mut dyn FnMut(&Path, &Item)) {
        self.for_each_in(&mut PathBuf::new(), visit);
    }

    fn for_each_in(&self, path: &mut PathBuf, visit: &mut dyn FnMut(&Path, &Item)) {
        for entry in &self.0 {
            path.push(OsStr::from_bytes(&entry.name));
            visit(path, &entry.item);
            entry.inside.for_each_in(path, visit);
            path.pop();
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
            if is_unknown {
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
