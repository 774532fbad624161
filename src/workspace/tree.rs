//! A project's files, reached without following any link that a box may have left.

use super::item::{Digest, Item, Why};
use crate::config::Places;
use crate::git::Repository;
use crate::sys::dir::{self, Dir, if_present};
use rustix::fs::{FileType, Stat};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone)]
pub struct Tree {
    pub root: PathBuf,
    /// For a linked worktree or a submodule: the repository, which stands in for `.git`.
    pub outside_git: Option<PathBuf>,
}

impl Tree {
    pub fn of(places: &Places) -> Self {
        let root = places.project.clone();
        let outside = Repository::at(&root)
            .filter(|found| !found.common_dir.starts_with(&root) && found.points_back());
        Self { outside_git: outside.map(|repository| repository.common_dir), root }
    }

    pub fn absolute(&self, path: &Path) -> PathBuf {
        let mut absolute = self.root.clone();
        match (&self.outside_git, path.strip_prefix(".git")) {
            (Some(git), Ok(rest)) => absolute = git.iter().chain(rest).collect(),
            _ => absolute.extend(path),
        }
        absolute
    }

    /// The reverse of `absolute`.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        let in_git =
            || Some(Path::new(".git").join(path.strip_prefix(self.outside_git.as_ref()?).ok()?));
        path.strip_prefix(&self.root).ok().map(PathBuf::from).or_else(in_git)
    }

    /// The regular file at `path`, even if its mode forbids reading it.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        Dir::holding(&self.absolute(path)).and_then(|(folder, name)| folder.file_despite_mode(name))
    }

    /// What is at `path` now.
    pub fn item(&self, path: &Path) -> io::Result<Option<Item>> {
        let look = |(folder, name): (Dir, _)| {
            let stat = folder.stat(name)?;
            let is_file = FileType::from_raw_mode(stat.st_mode).is_file();
            if is_file && super::scope::is_too_large(path, stat.st_size as u64) {
                return Ok(Item::Skipped(Why::TooLarge));
            }
            describe(&folder, name, &stat, super::store::digest_of)
        };
        match if_present(Dir::holding(&self.absolute(path)).and_then(look)) {
            // A link is on the way, so nothing of the project's is there.
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => Ok(None),
            item => item,
        }
    }
}

/// `read` gives a file's digest and size.
pub fn describe(
    folder: &Dir,
    name: &OsStr,
    stat: &Stat,
    read: impl FnOnce(&File) -> io::Result<(Digest, u64)>,
) -> io::Result<Item> {
    let mode = dir::permissions(stat);
    Ok(match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Item::Folder { mode },
        FileType::Symlink => Item::Link(folder.read_link(name)?.into()),
        FileType::RegularFile => match folder.file_despite_mode(name) {
            Ok(file) => read(&file).map(|(digest, size)| Item::File { mode, size, digest })?,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Item::Skipped(Why::Unreadable)
            }
            Err(error) => return Err(error),
        },
        _ => Item::Skipped(Why::Special),
    })
}
