//! File access in a tree that a box can write.
//!
//! Every call is relative to a directory descriptor, follows no symbolic link, and never blocks on
//! a FIFO.

#[cfg_attr(target_os = "linux", path = "dir/linux.rs")]
#[cfg_attr(target_os = "macos", path = "dir/macos.rs")]
mod system;

#[cfg(target_os = "linux")]
pub use system::descriptor_path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawMode, Stat};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use system::{DIRECTORY, PathHandle};

const FILE: OFlags =
    OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub struct Dir(OwnedFd);

impl Dir {
    /// Opens a folder by its path, following links. No box may be able to change that path.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, DIRECTORY, Mode::empty())?))
    }

    /// Like `open`, but creates the folder and its parents with mode 0700 if they are missing.
    pub fn create(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::DirBuilderExt;
        Self::open(path).or_else(|_| {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            Self::open(path)
        })
    }

    /// Opens the parent of the absolute `path`, and gives the last component. Fails with `ELOOP` if
    /// any parent is a symbolic link.
    pub fn open_parent(path: &Path) -> io::Result<(Self, &OsStr)> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((Self(system::open_without_links(folder, DIRECTORY)?), name))
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?))
    }

    /// Like `child`, but creates the folder if it is missing.
    pub fn child_or_new(&self, name: &OsStr) -> io::Result<Self> {
        let made = self.make_dir(name, 0o777);
        match self.child(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => made.and(Err(error)),
            outcome => outcome,
        }
    }

    /// Opens the parent of `relative` without following links, and gives the last component.
    pub fn parent_of<'p>(&self, relative: &'p Path) -> io::Result<(Self, &'p OsStr)> {
        self.walk_to(relative, Self::child)
    }

    /// Like `parent_of`, with `step` to enter each folder on the way.
    pub fn walk_to<'p>(
        &self,
        relative: &'p Path,
        step: impl Fn(&Self, &OsStr) -> io::Result<Self>,
    ) -> io::Result<(Self, &'p OsStr)> {
        let mut names = Vec::new();
        for component in relative.components() {
            match component {
                Component::Normal(name) => names.push(name),
                _ => return Err(io::Error::other("the path leaves its folder")),
            }
        }
        let last = names.pop().ok_or_else(|| io::Error::other("the path is empty"))?;
        let start = Self(self.0.try_clone()?);
        Ok((names.into_iter().try_fold(start, |dir, name| step(&dir, name))?, last))
    }

    pub fn stat(&self, name: &OsStr) -> io::Result<Stat> {
        Ok(fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub fn kind(&self, name: &OsStr) -> Option<FileType> {
        self.stat(name).ok().map(|stat| FileType::from_raw_mode(stat.st_mode))
    }

    pub fn make_dir(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        Ok(fs::mkdirat(&self.0, name, as_mode(mode))?)
    }

    pub fn make_link(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.0, name)?)
    }

    pub fn read_link(&self, name: &OsStr) -> io::Result<PathBuf> {
        let target = fs::readlinkat(&self.0, name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Opens a regular file for reading.
    pub fn file(&self, name: &OsStr) -> io::Result<File> {
        regular(fs::openat(&self.0, name, FILE | OFlags::NOFOLLOW, Mode::empty())?)
    }

    /// Creates a file that did not exist.
    pub fn new_file(&self, name: &OsStr, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(&self.0, name, flags, as_mode(mode))?.into())
    }

    /// Creates a copy of `original` with its mode and mtime, as a reflink where that is possible.
    pub fn new_copy(&self, name: &OsStr, original: &File) -> io::Result<()> {
        let new = match system::try_clone_file(original, self.as_fd(), name) {
            true => self.file_despite_mode(name)?,
            false => {
                let new = self.new_file(name, 0o600)?;
                system::copy_contents(original, &new).map(|()| new)?
            }
        };
        let like = original.metadata()?;
        new.set_modified(like.modified()?)?;
        new.set_permissions(like.permissions())
    }

    /// Replaces `name` atomically, by renaming a temporary file over it.
    pub fn replace(&self, name: &OsStr, contents: &[u8], mode: u32) -> io::Result<()> {
        let draft = OsString::from(format!("{DRAFT_PREFIX}{}", unique_name()));
        // Close before the rename: a running supervisor attributes any write to the final name to
        // its box.
        let written = self.new_file(&draft, mode).and_then(|mut file| file.write_all(contents));
        let written = written.and_then(|()| self.rename(&draft, self, name));
        if written.is_err() {
            let _ = fs::unlinkat(&self.0, &draft, AtFlags::empty());
        }
        written
    }

    pub fn rename(&self, name: &OsStr, to: &Dir, new_name: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(&self.0, name, &to.0, new_name)?)
    }

    /// Every entry but `.` and `..`.
    pub fn entries(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Unknown => self.kind(name).unwrap_or(FileType::Unknown),
                kind => kind,
            };
            if name != "." && name != ".." {
                entries.push((name.to_owned(), kind));
            }
        }
        Ok(entries)
    }

    /// Opens a folder, after a `chmod u+rwx` if it needs one.
    pub fn reopen_for_owner(&self, name: &OsStr) -> io::Result<Self> {
        Self::reopen(&PathHandle::within(self.as_fd(), name)?)
    }

    /// Like `open_parent`, after a `chmod u+rwx` of the parent if it needs one.
    pub fn open_parent_as_owner(path: &Path) -> io::Result<(Self, &OsStr)> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((Self::reopen(&PathHandle::at(folder)?)?, name))
    }

    fn reopen(folder: &PathHandle) -> io::Result<Self> {
        let raw = folder.stat()?.st_mode;
        let mode = Mode::from_raw_mode(raw);
        if FileType::from_raw_mode(raw).is_dir() && !mode.contains(Mode::RWXU) {
            folder.set_mode(mode | Mode::RWXU)?;
        }
        folder.open_folder().map(Self)
    }

    /// Opens the user's own file even if its mode forbids that. The mode is left as it was.
    pub fn file_despite_mode(&self, name: &OsStr) -> io::Result<File> {
        match self.file(name) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.with_mode(name, Mode::RUSR, || self.file(name))
            }
            opened => opened,
        }
    }

    /// Opens the user's own folder even if its mode forbids that, and restores the mode after
    /// `visit`.
    pub fn visit_despite_mode<T>(
        &self,
        name: &OsStr,
        visit: impl FnOnce(&Self) -> io::Result<T>,
    ) -> io::Result<T> {
        self.with_mode(name, Mode::RUSR | Mode::XUSR, || visit(&self.child(name)?))
    }

    /// Runs `action` while the user's own `name` is readable, whatever its mode.
    pub fn while_readable<T>(
        &self,
        name: &OsStr,
        action: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        self.with_mode(name, Mode::RUSR, action)
    }

    fn with_mode<T>(
        &self,
        name: &OsStr,
        needed: Mode,
        action: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let stat = self.stat(name)?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        if mode.contains(needed) || stat.st_uid != rustix::process::geteuid().as_raw() {
            return action();
        }
        let file = PathHandle::within(self.as_fd(), name)?;
        file.set_mode(mode | needed)?;
        let outcome = action();
        file.set_mode(mode)?;
        outcome
    }

    /// Flushes this folder's whole file system to the disk.
    pub fn sync_file_system(&self) -> io::Result<()> {
        system::sync_file_system(self.as_fd())
    }

    /// Takes an exclusive `flock` without waiting. Closing the descriptor releases it.
    pub fn try_lock(&self) -> bool {
        fs::flock(&self.0, fs::FlockOperation::NonBlockingLockExclusive).is_ok()
    }

    pub fn lock(&self) -> io::Result<()> {
        Ok(rustix::io::retry_on_intr(|| fs::flock(&self.0, fs::FlockOperation::LockExclusive))?)
    }
}

/// The descriptor's type is not checked here. If it is no folder, later calls fail.
impl From<OwnedFd> for Dir {
    fn from(folder: OwnedFd) -> Self {
        Self(folder)
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A file's permission bits. `st_mode` is only 16 bits wide on macOS.
pub fn permissions(stat: &Stat) -> u32 {
    (u64::from(stat.st_mode) & 0o7777) as u32
}

/// Whether this is an empty file that boxrun created as a mount point. It counts as missing. The
/// sticky bit, which means nothing on a file, tells it from the user's own.
pub fn is_placeholder(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode).is_file()
        && stat.st_size == 0
        && Mode::from_raw_mode(stat.st_mode).contains(Mode::SVTX)
}

/// Whether this folder's ctime is sure to change with its names: on ext4, XFS, Btrfs, tmpfs, ZFS and
/// F2FS.
pub fn has_reliable_ctime(folder: impl AsFd) -> bool {
    const KINDS: [i128; 6] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x2FC1_2FC1, 0xF2F5_2010];
    fs::fstatfs(folder).is_ok_and(|it| KINDS.contains(&it.f_type.into()))
}

pub fn as_mode(permissions: u32) -> Mode {
    Mode::from_raw_mode(permissions as RawMode)
}

/// A name that no other process on this host is making.
pub fn unique_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{now:x}-{:x}-{:x}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// The prefix of temporary files, such as those that [`Dir::replace`] renames into place.
pub const DRAFT_PREFIX: &str = ".boxrun-";

/// Writes one of boxrun's own files atomically, creating its folder if need be.
pub fn save(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Dir::create(folder)?.replace(name, contents, 0o600)
}

/// Whether `path` is an executable file, as a shell checks when it searches PATH.
pub fn is_program(path: &Path) -> bool {
    path.is_file() && fs::access(path, fs::Access::EXEC_OK).is_ok()
}

/// Opens a regular file, following links.
pub fn open_file(path: &Path) -> io::Result<File> {
    regular(fs::open(path, FILE, Mode::empty())?)
}

/// Reads a regular file of at most `limit` bytes, following links.
pub fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_all(&open_file(path)?, limit)
}

pub fn read_all(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    if size <= limit {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
            return Ok(bytes);
        }
    }
    let cause = format!("it is larger than the limit of {} MiB", limit >> 20);
    Err(io::Error::new(io::ErrorKind::FileTooLarge, cause))
}

fn regular(fd: OwnedFd) -> io::Result<File> {
    match FileType::from_raw_mode(fs::fstat(&fd)?.st_mode) {
        FileType::RegularFile => Ok(fd.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

/// Whether the error is `ENOENT` or `ENOTDIR`, which both mean that nothing is at the path.
pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// `None` in place of an error that [`is_missing`].
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_missing(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Resolves `.` and `..` lexically, without following symbolic links.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_is_there_fails_with_the_cause_of_opening_it() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Dir::open(scratch.path()).unwrap();
        folder.new_file("file".as_ref(), 0o600).unwrap();
        let cause = |name: &str| folder.child_or_new(name.as_ref()).err().map(|it| it.kind());
        assert_eq!([cause("new"), cause("new")], [None, None]);
        assert_eq!(cause("file"), Some(io::ErrorKind::NotADirectory));
    }
}
