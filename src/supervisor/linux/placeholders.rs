//! Empty folders, and files inside `.git`, that hold the place of missing protected paths.
//!
//! Removing one would unmount it in every box that uses it. So each box keeps a shared lock on
//! it, and the last to leave removes it. The sticky bit tells it from the user's own, which needs
//! no record and lets any later run clean up after a killed one.

use crate::plan::restrict::Placeholder;
use crate::sys::dir::{self, Dir};
use rustix::fs::{self, AtFlags, FileType, FlockOperation, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

/// A box that is leaving holds the exclusive lock for a moment only.
const ATTEMPTS: u32 = 2000;

/// As many as `Lock::remove` has open at once.
const SPARE: usize = 3;

#[derive(Default)]
pub struct Placeholders {
    locks: Vec<Lock>,
    /// Closed before the removals, so that those work at the descriptor limit too.
    spare: Vec<OwnedFd>,
}

struct Lock {
    path: PathBuf,
    text: Option<&'static str>,
    handle: OwnedFd,
}

impl Placeholders {
    pub fn hold(&mut self, Placeholder { top, path, text }: &Placeholder) -> io::Result<()> {
        let between: Vec<_> = path.ancestors().skip(1).take_while(|folder| folder != top).collect();
        between.into_iter().rev().try_for_each(|folder| self.hold_one(folder, None))?;
        self.hold_one(path, *text)
    }

    fn hold_one(&mut self, path: &Path, text: Option<&'static str>) -> io::Result<()> {
        let (folder, name) = Dir::holding(path)?;
        // Fails before anything is made that there would be no descriptor left to remove.
        if self.spare.is_empty() {
            self.spare = (0..SPARE)
                .map(|_| folder.as_fd().try_clone_to_owned())
                .collect::<io::Result<_>>()?;
        }
        drop(folder.as_fd().try_clone_to_owned()?);
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        for _ in 0..ATTEMPTS {
            let made = match folder.stat(name) {
                Ok(stat) if !is_marked(stat.st_mode) => return Ok(()),
                Ok(_) => false,
                Err(_) => create(&folder, name, text)?,
            };
            let opened = fs::openat(&folder, name, flags, Mode::empty()).map_err(Into::into);
            let Some(handle) = dir::if_present(opened)? else { continue };
            let is_locked =
                fs::flock(&handle, FlockOperation::NonBlockingLockShared) != Err(Errno::WOULDBLOCK);
            let stat = fs::fstat(&handle)?;
            if is_locked && stat.st_nlink > 0 {
                if made || is_marked(stat.st_mode) {
                    self.locks.push(Lock { path: path.into(), text, handle });
                }
                return Ok(());
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Err(io::Error::other("another process keeps it locked"))
    }

    /// Removes those that no other box holds, and gives their handles.
    pub fn release(&mut self) -> Vec<OwnedFd> {
        self.spare.clear();
        let release = |lock: Lock| {
            // Letting go first means that of two boxes which leave together, one gets the lock.
            let _ = fs::flock(&lock.handle, FlockOperation::Unlock);
            if fs::flock(&lock.handle, FlockOperation::NonBlockingLockExclusive).is_ok() {
                let _ = lock.remove();
                let _ = fs::flock(&lock.handle, FlockOperation::Unlock);
            }
            lock.handle
        };
        self.locks.drain(..).rev().map(release).collect()
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        self.release();
    }
}

impl Lock {
    fn remove(&self) -> io::Result<()> {
        let (folder, name) = Dir::holding(&self.path)?;
        let stat = fs::fstat(&self.handle)?;
        if folder.stat(name)?.st_ino != stat.st_ino {
            return Ok(());
        }
        let removed = match self.text {
            _ if FileType::from_raw_mode(stat.st_mode).is_dir() => {
                fs::unlinkat(&folder, name, AtFlags::REMOVEDIR)
            }
            Some(text) if dir::read_all(&folder.file(name)?, 1 << 20)? == text.as_bytes() => {
                fs::unlinkat(&folder, name, AtFlags::empty())
            }
            _ => Err(Errno::NOTEMPTY),
        };
        let holds_only_placeholders = || {
            let inner = folder.child(name)?;
            io::Result::Ok(
                inner
                    .entries()?
                    .iter()
                    // One that is gone was another box's, which is leaving too.
                    .all(|(name, _)| {
                        inner.stat(name).ok().is_none_or(|stat| is_marked(stat.st_mode))
                    }),
            )
        };
        if removed == Err(Errno::NOTEMPTY) && !holds_only_placeholders().unwrap_or(false) {
            // Somebody has put it to use, so it is theirs now.
            fs::fchmod(&self.handle, Mode::from_raw_mode(stat.st_mode) - Mode::SVTX)?;
        }
        Ok(())
    }
}

pub fn is_marked(mode: u32) -> bool {
    Mode::from_raw_mode(mode).contains(Mode::SVTX)
}

/// The file has no name until it is written, so a kill leaves nothing.
fn link_whole(folder: &Dir, name: &OsStr, text: &str) -> io::Result<()> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mode = Mode::SVTX | Mode::from_raw_mode(0o666);
    let mut file = std::fs::File::from(fs::openat(folder, ".", flags, mode)?);
    file.write_all(text.as_bytes())?;
    let path = dir::descriptor_path(file.as_fd());
    Ok(fs::linkat(fs::CWD, &path, folder, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// False if another box was first.
fn create(folder: &Dir, name: &OsStr, text: Option<&str>) -> io::Result<bool> {
    let sticky = Mode::SVTX.bits();
    let made = match text {
        None => folder.make_dir(name, sticky | 0o777),
        Some("") => folder.new_file(name, sticky | 0o666).map(drop),
        // Git must never see this one half written.
        Some(text) => link_whole(folder, name, text).or_else(|error| {
            if error.kind() == io::ErrorKind::AlreadyExists {
                return Err(error);
            }
            // Not every file system has nameless files.
            let draft = OsString::from(format!(".boxrun-{}", dir::unique_name()));
            let placed = folder
                .new_file(&draft, sticky | 0o666)?
                .write_all(text.as_bytes())
                .and_then(|()| {
                    match fs::renameat_with(folder, &draft, folder, name, RenameFlags::NOREPLACE) {
                        // Network file systems lack that flag.
                        Err(Errno::INVAL) => folder.rename(&draft, folder, name),
                        result => Ok(result?),
                    }
                });
            placed.inspect_err(|_| drop(folder.remove(&draft)))
        }),
    };
    match made {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        made => made.map(|()| true),
    }
}
