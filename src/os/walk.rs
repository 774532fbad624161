//! Walks a directory tree that a box can write, and may be changing during the walk.
//!
//! Each folder is opened relative to its parent's descriptor with `O_NOFOLLOW`, and the walk holds
//! one descriptor for each level. It makes no `stat` call for an entry unless asked to.
//!
//! `walkdir` and `ignore` cannot do this job: they open each folder by its path, so a box that
//! swaps a parent for a symbolic link in mid-walk would lead them out of the tree.

use super::dir::Dir;
use rustix::fs::{FileType, Mode, Stat};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// No walk enters a folder whose path has more components. This bounds descriptors and stack.
pub const MAX_DEPTH: usize = 200;
/// For a tree that is copied into the state folder. Its removal starts a few levels above it, and
/// must still reach the bottom.
pub const MAX_DEPTH_IN_STATE: usize = MAX_DEPTH - 10;
/// Walks of a whole project give up after this many entries.
pub const MAX_ENTRIES: usize = 5_000_000;

/// What to do about a folder of the user's own whose mode forbids entering it.
#[derive(Clone, Copy)]
pub enum ClosedFolders {
    /// Fail with `EACCES`.
    Fail,
    /// `chmod u+rx` it, and restore the mode on the way out.
    OpenTemporarily,
    /// `chmod u+rwx` it, and leave it so.
    OpenPermanently,
}

/// The settings of one walk.
pub struct Walker {
    closed_folders: ClosedFolders,
    max_depth: usize,
    is_sorted: bool,
    is_skipped: fn(&io::Error) -> bool,
    failed_at: OnceLock<PathBuf>,
}

/// One entry of a folder.
pub struct Node<'a> {
    pub parent: &'a Dir,
    pub name: &'a OsStr,
    /// For messages and matching. The walk never opens anything by it.
    pub path: &'a Path,
    /// As the listing gave it, so it may be out of date. `Unknown` from [`Walker::node`].
    pub kind: FileType,
    depth: usize,
    walker: &'a Walker,
}

/// A folder that the walk has opened.
pub struct OpenFolder<'a> {
    pub dir: &'a Dir,
    path: &'a Path,
    depth: usize,
    walker: &'a Walker,
}

impl Walker {
    pub fn new(closed_folders: ClosedFolders) -> Self {
        Self {
            closed_folders,
            max_depth: MAX_DEPTH,
            is_sorted: false,
            is_skipped: |_| false,
            failed_at: OnceLock::new(),
        }
    }

    /// Lowers the depth limit. It cannot be raised.
    pub fn max_depth(self, depth: usize) -> Self {
        Self { max_depth: depth.min(MAX_DEPTH), ..self }
    }

    /// Visits each folder's entries in the order of their names.
    pub fn sorted(self) -> Self {
        Self { is_sorted: true, ..self }
    }

    /// Goes on with the next entry when a visit fails with such an error.
    pub fn skip_errors(self, is_skipped: fn(&io::Error) -> bool) -> Self {
        Self { is_skipped, ..self }
    }

    /// Starts at `name` in `parent`. Paths below it start with `path`, and depth counts from there.
    pub fn node<'a>(&'a self, parent: &'a Dir, name: &'a OsStr, path: &'a Path) -> Node<'a> {
        let depth = path.iter().count();
        Node { parent, name, path, kind: FileType::Unknown, depth, walker: self }
    }

    /// Like [`Self::node`], for a folder that is open already.
    pub fn folder<'a>(&'a self, dir: &'a Dir, path: &'a Path) -> OpenFolder<'a> {
        OpenFolder { dir, path, depth: path.iter().count(), walker: self }
    }

    /// The entry whose visit ended the walk with an error, if there is one below the start.
    pub fn failed_at(&self) -> Option<&Path> {
        self.failed_at.get().map(PathBuf::as_path)
    }
}

impl Node<'_> {
    pub fn stat(&self) -> io::Result<Stat> {
        self.parent.stat(self.name)
    }

    pub fn is_too_deep(&self) -> bool {
        self.depth > self.walker.max_depth
    }

    /// Opens this entry as a folder while `inside` runs. Fails if it is a link, or too deep.
    pub fn enter<T>(&self, inside: impl FnOnce(OpenFolder) -> io::Result<T>) -> io::Result<T> {
        self.enter_as(self.walker.closed_folders, inside)
    }

    /// The same for a caller that has this entry's `stat`. That saves another, unless it is closed.
    pub fn enter_with<T>(
        &self,
        stat: &Stat,
        inside: impl FnOnce(OpenFolder) -> io::Result<T>,
    ) -> io::Result<T> {
        match Mode::from_raw_mode(stat.st_mode).contains(Mode::RWXU) {
            true => self.enter_as(ClosedFolders::Fail, inside),
            false => self.enter(inside),
        }
    }

    fn enter_as<T>(
        &self,
        closed_folders: ClosedFolders,
        inside: impl FnOnce(OpenFolder) -> io::Result<T>,
    ) -> io::Result<T> {
        let &Self { parent, name, path, depth, walker, .. } = self;
        if self.is_too_deep() {
            return Err(io::Error::other(format!("it is over {} folders deep", walker.max_depth)));
        }
        let inside = |dir: &Dir| inside(OpenFolder { dir, path, depth, walker });
        match closed_folders {
            ClosedFolders::Fail => inside(&parent.child(name)?),
            ClosedFolders::OpenTemporarily => parent.visit_despite_mode(name, inside),
            ClosedFolders::OpenPermanently => inside(&parent.reopen_for_owner(name)?),
        }
    }
}

impl OpenFolder<'_> {
    /// Visits this folder's own entries. A visit that needs a result from a subfolder, or must act
    /// after it, calls [`Node::enter`] itself.
    pub fn for_each(&self, visit: impl FnMut(&Node) -> io::Result<()>) -> io::Result<()> {
        let entries = self.entries()?;
        self.for_each_of(entries.iter().map(|(name, kind)| (&**name, *kind)), visit)
    }

    pub fn entries(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = self.dir.entries()?;
        if self.walker.is_sorted {
            entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        }
        Ok(entries)
    }

    /// Like [`Self::for_each`], for entries that the caller has listed already.
    pub fn for_each_of<'n>(
        &self,
        entries: impl Iterator<Item = (&'n OsStr, FileType)>,
        mut visit: impl FnMut(&Node) -> io::Result<()>,
    ) -> io::Result<()> {
        let (walker, depth) = (self.walker, self.depth + 1);
        let mut path = self.path.to_owned();
        for (name, kind) in entries {
            path.push(name);
            match visit(&Node { parent: self.dir, name, path: &path, kind, depth, walker }) {
                Err(error) if !(walker.is_skipped)(&error) => {
                    walker.failed_at.get_or_init(|| path);
                    return Err(error);
                }
                _ => path.pop(),
            };
        }
        Ok(())
    }

    /// Visits everything below this folder, parents first. `visit` returns true to enter an entry.
    pub fn walk(&self, visit: &mut dyn FnMut(&Node) -> io::Result<bool>) -> io::Result<()> {
        self.for_each(|node| if visit(node)? { node.enter(|it| it.walk(visit)) } else { Ok(()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::dir::is_missing;
    use std::fs;
    use std::os::unix::fs::symlink;

    /// Walks a new tree with these folders, and gives the paths seen. `meddle` gets each one's
    /// absolute path before it is entered.
    fn walk(walker: &Walker, folders: &[&str], meddle: fn(&Path)) -> io::Result<Vec<String>> {
        let top = tempfile::tempdir()?;
        folders.iter().try_for_each(|path| fs::create_dir_all(top.path().join(path)))?;
        let mut seen = Vec::new();
        walker.folder(&Dir::open(top.path())?, "".as_ref()).walk(&mut |node| {
            seen.push(node.path.display().to_string());
            meddle(&top.path().join(node.path));
            Ok(node.kind.is_dir())
        })?;
        Ok(seen)
    }

    #[test]
    fn a_walk_stops_at_its_depth_limit_and_says_where() {
        let walker = Walker::new(ClosedFolders::Fail).sorted().max_depth(2);
        assert_eq!(walk(&walker, &["b", "a/a"], |_| ()).unwrap(), ["a", "a/a", "b"]);
        let error = walk(&walker, &["a/b/c"], |_| ()).unwrap_err();
        assert_eq!(error.to_string(), "it is over 2 folders deep");
        assert_eq!(walker.failed_at(), Some("a/b/c".as_ref()));
    }

    #[test]
    fn a_folder_that_has_become_a_link_is_not_entered() {
        let swap = |path: &Path| {
            if path.ends_with("a") {
                fs::remove_dir(path).and_then(|()| symlink("b", path)).unwrap();
            }
        };
        use ClosedFolders::{Fail, OpenPermanently, OpenTemporarily};
        for closed_folders in [Fail, OpenTemporarily, OpenPermanently] {
            let walker = Walker::new(closed_folders)
                .sorted()
                .skip_errors(|it| is_missing(it) || it.raw_os_error() == Some(libc::ELOOP));
            assert_eq!(walk(&walker, &["a", "b/c"], swap).unwrap(), ["a", "b", "b/c"]);
        }
    }
}
