//! Takes a snapshot.

use super::{Progress, Snapshot, SnapshotEntry, Stamp};
use crate::git::hazards::Part;
use crate::git::layout::Role;
use crate::os::dir::{self, Dir, if_present};
use crate::os::walk::{ClosedFolders, MAX_ENTRIES, Node, OpenFolder, Walker};
use crate::workspace::changes::GitDirs;
use crate::workspace::digest;
use crate::workspace::item::{Item, Why};
use crate::workspace::limits::{MAX_IGNORED, is_too_large};
use crate::workspace::scope::Scope;
use crate::workspace::store::Store;
use crate::workspace::tree::{self, Tree};
use rustix::fs::{FileType, Stat};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use std::{io, thread};

/// A file changed again within one tick of a coarse clock would look unchanged.
const RACY_WINDOW: Duration = Duration::from_secs(2);
/// Each thread holds a descriptor for each level of the tree.
const MAX_THREADS: usize = 4;
/// Fewer entries than this are not worth a thread.
const MIN_SHARE: usize = 1000;

/// How to take a snapshot.
pub struct Walk<'a> {
    pub tree: &'a Tree,
    pub keep: Keep<'a>,
    /// An earlier snapshot, whose digests are reused. Their contents are not kept again.
    pub earlier: &'a Snapshot,
    /// Skips exactly what `earlier` skipped among the paths that it has, whatever `.gitignore` says
    /// now.
    pub same_scope: bool,
    pub progress: Progress<'a>,
}

/// Which files' contents go into a store. The others are only hashed.
#[derive(Clone, Copy)]
pub enum Keep<'a> {
    All(&'a Store),
    /// Refs, indexes and config, so that they can be parsed later as they were at this moment. A
    /// full disk is no error.
    GitState(&'a Store),
    Nothing,
}

struct Builder<'a> {
    walker: &'a Walker,
    how: &'a Walk<'a>,
    scope: Mutex<Scope>,
    /// With `same_scope`, the birth times of what was skipped, by inode.
    skipped: HashMap<u64, u128>,
    seen: AtomicUsize,
    settled_before: i64,
}

/// What the earlier snapshot has of a folder, and how many threads may walk it.
#[derive(Clone, Copy)]
struct Share<'a> {
    earlier: &'a Snapshot,
    threads: usize,
}

impl Walk<'_> {
    pub fn take(&self) -> io::Result<Snapshot> {
        let settled = (SystemTime::now() - RACY_WINDOW)
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        let mut skipped = HashMap::new();
        if self.same_scope {
            self.earlier.for_each_item(&mut |_, stamp| {
                if let Stamp::Skipped { inode, born, .. } = stamp {
                    skipped.insert(inode, born);
                }
            });
        }
        let walker = Walker::new(ClosedFolders::OpenTemporarily).sorted();
        let builder = Builder {
            walker: &walker,
            skipped,
            how: self,
            scope: Scope::new(self.tree).into(),
            seen: 0.into(),
            settled_before: settled.as_secs() as i64,
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (top, share) = (Path::new(""), Share { earlier: self.earlier, threads });
        let taken = Dir::open_parent(&self.tree.root).and_then(|(parent, name)| {
            walker.node(&parent, name, top).enter(|it| Ok(builder.list(&it, share)?.0))
        });
        taken.map_err(|error| {
            let path = self.tree.absolute(walker.failed_at().unwrap_or(top));
            io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        })
    }
}

impl Builder<'_> {
    /// Also says whether each of the folder's names has an entry.
    fn list(&self, folder: &OpenFolder, share: Share) -> io::Result<(Snapshot, bool)> {
        let listed = folder.entries()?;
        let names = Vec::from_iter(listed.iter().map(|(name, _)| &**name));
        let entries = self.entries(folder, &names, share)?;
        let is_whole = entries.len() == names.len() && dir::has_reliable_ctime(folder.dir);
        Ok((Snapshot(entries), is_whole))
    }

    /// The same for a folder that still has the names of the earlier snapshot.
    fn revisit(&self, folder: &OpenFolder, share: Share) -> io::Result<(Snapshot, bool)> {
        let names = Vec::from_iter(share.earlier.0.iter().map(|it| OsStr::from_bytes(&it.name)));
        let entries = self.entries(folder, &names, share)?;
        let is_whole = entries.len() == names.len();
        Ok((Snapshot(entries), is_whole))
    }

    /// Gives part of the work to another thread, where it can be divided about evenly.
    fn entries(
        &self,
        folder: &OpenFolder,
        names: &[&OsStr],
        share: Share,
    ) -> io::Result<Vec<SnapshotEntry>> {
        let Some(middle) = share.middle(names) else { return self.in_turn(folder, names, share) };
        let half = Share { threads: share.threads / 2, ..share };
        let [first, second] = [&names[..middle], &names[middle..]];
        thread::scope(|threads| {
            let other = thread::Builder::new()
                .spawn_scoped(threads, || self.entries(folder, second, half))?;
            let mut entries = self.entries(folder, first, half)?;
            entries.extend(other.join().map_err(|_| io::Error::other("the walk failed"))??);
            Ok(entries)
        })
    }

    fn in_turn(
        &self,
        folder: &OpenFolder,
        names: &[&OsStr],
        Share { earlier, threads }: Share,
    ) -> io::Result<Vec<SnapshotEntry>> {
        if self.seen.load(Relaxed) > MAX_ENTRIES {
            return Err(io::Error::other(format!("there are more than {MAX_ENTRIES} files")));
        }
        let mut entries = Vec::with_capacity(names.len());
        let add = |child: &Node| {
            let (name, path) = (child.name.as_bytes(), child.path);
            let earlier = earlier.find(name);
            let outside = self.how.tree.outside_git.as_ref().filter(|_| path == Path::new(".git"));
            let entry = match outside {
                Some(git) => Dir::open_parent(git).and_then(|(parent, real)| {
                    self.entry(&self.walker.node(&parent, real, path), earlier, threads)
                }),
                None => self.entry(child, earlier, threads),
            };
            // It may have gone since the folder was listed.
            if let Some(entry) = if_present(entry)?.filter(|entry| !entry.is_placeholder(path)) {
                entries.push(SnapshotEntry { name: name.into(), ..entry });
            }
            (self.how.progress)(self.seen.fetch_add(1, Relaxed) + 1);
            Ok(())
        };
        folder.for_each_of(names.iter().map(|name| (*name, FileType::Unknown)), add)?;
        Ok(entries)
    }

    fn entry(
        &self,
        node: &Node,
        earlier: Option<&SnapshotEntry>,
        threads: usize,
    ) -> io::Result<SnapshotEntry> {
        let (path, stat) = (node.path, node.stat()?);
        let leaf = |item, stamp| {
            Ok(SnapshotEntry { name: Vec::new(), item, stamp, inside: Snapshot::default() })
        };
        if let Some(why) = self.skips(path, &stat, earlier) {
            let (inode, size) = (stat.st_ino, stat.st_size as u64);
            return leaf(Item::Skipped(why), Stamp::Skipped { inode, born: self.born(path), size });
        }
        let is_settled = stat.st_ctime < self.settled_before;
        if FileType::from_raw_mode(stat.st_mode).is_dir() {
            // An error here would let a box make its run impossible to undo.
            if node.is_too_deep() {
                return leaf(Item::Skipped(Why::Unreadable), Stamp::None);
            }
            let (nothing, stamp) = (Snapshot::default(), Stamp::listed(&stat));
            let share = Share { earlier: earlier.map_or(&nothing, |it| &it.inside), threads };
            let inside = node.enter_with(&stat, |folder| match earlier {
                Some(earlier) if earlier.stamp == stamp => self.revisit(&folder, share),
                _ => self.list(&folder, share),
            });
            return match inside {
                // Only if this folder itself is closed, and not something in it.
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && self.walker.failed_at().is_none() =>
                {
                    leaf(Item::Skipped(Why::Unreadable), Stamp::None)
                }
                inside => inside.map(|(inside, is_whole)| SnapshotEntry {
                    name: Vec::new(),
                    item: Item::Folder { mode: dir::permissions(&stat) },
                    stamp: if is_settled && is_whole { stamp } else { Stamp::None },
                    inside,
                }),
            };
        }
        let stamp = Stamp::settled(&stat);
        if let Some(unchanged) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return leaf(unchanged.item.clone(), stamp);
        }
        let read = |file: &_| match self.how.keep {
            Keep::All(store) => store.add(file),
            Keep::GitState(store) if self.is_git_state(path) => {
                store.add(file).or_else(|_| digest::of_file(file))
            }
            _ => digest::of_file(file),
        };
        let stamp = if is_settled { stamp } else { Stamp::Fresh { inode: stat.st_ino } };
        leaf(tree::describe(node.parent, node.name, &stat, read)?, stamp)
    }

    fn is_git_state(&self, path: &Path) -> bool {
        let found = GitDirs::new(self.how.tree, &[]).of(path);
        let is_settings =
            |git_dir| path.strip_prefix(git_dir).ok().and_then(Part::of) == Some(Part::Settings);
        found.is_some_and(|(git_dir, role)| {
            matches!(role, Role::Refs | Role::Index) || is_settings(git_dir)
        })
    }

    fn born(&self, path: &Path) -> u128 {
        let born = self.how.tree.born(path);
        born.and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok())
            .unwrap_or_default()
            .as_nanos()
    }

    fn skips(&self, path: &Path, stat: &Stat, earlier: Option<&SnapshotEntry>) -> Option<Why> {
        let (kind, size) = (FileType::from_raw_mode(stat.st_mode), stat.st_size as u64);
        let scope = || self.scope.lock().unwrap_or_else(PoisonError::into_inner);
        match earlier.filter(|_| self.how.same_scope).map(|earlier| &earlier.item) {
            Some(Item::Skipped(why)) => Some(*why),
            // It has only been renamed.
            _ if self
                .skipped
                .get(&stat.st_ino)
                .is_some_and(|&it| it != 0 && it == self.born(path)) =>
            {
                Some(Why::Rebuildable)
            }
            Some(_) => is_too_large(path, size).then_some(Why::TooLarge),
            None if kind.is_dir() => (Scope::may_skip_folder(path) && scope().skips_folder(path))
                .then_some(Why::Rebuildable),
            None if size <= MAX_IGNORED => None,
            None => scope().skips_file(path, size),
        }
    }
}

impl Share<'_> {
    /// Where to divide `names` between two threads. `None` if one would get under a quarter of the work.
    fn middle(self, names: &[&OsStr]) -> Option<usize> {
        if self.threads < 2 {
            return None;
        }
        let mut total = 0;
        let so_far = Vec::from_iter(names.iter().map(|name| {
            total += 1 + self.earlier.find(name.as_bytes()).map_or(0, |it| it.inside.count());
            total
        }));
        let smaller = |&at: &usize| so_far[at - 1].min(total - so_far[at - 1]);
        (1..names.len()).max_by_key(smaller).filter(|at| smaller(at) >= MIN_SHARE.max(total / 4))
    }
}

impl SnapshotEntry {
    /// Whether this is a mount point that boxrun created for a missing protected path. Those have
    /// the sticky bit, and are no part of the project.
    fn is_placeholder(&self, path: &Path) -> bool {
        const STICKY: u32 = 0o1000;
        match self.item {
            Item::Folder { mode } => mode & STICKY != 0 && self.inside.0.is_empty(),
            // A box can set the bit too, and must not hide a file of its own that way.
            Item::File { mode, size, digest } if mode & STICKY != 0 => match size {
                0 => crate::git::is_git_path(path) || path.ends_with("config.worktree"),
                _ => path.ends_with("commondir") && digest == digest::of_bytes(b".\n"),
            },
            _ => false,
        }
    }
}
