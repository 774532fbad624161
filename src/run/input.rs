//! Keeps a box from changing a file that is redirected to its input.

use crate::failure::Failure;
use rustix::fs::{self, FileType, Mode, OFlags, SeekFrom};
use rustix::stdio::{dup2_stdin, stdin};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

/// While this lives, stdin is the same file on a read-only mount.
pub struct ReadonlyInput {
    original: OwnedFd,
}

impl ReadonlyInput {
    /// `None` unless stdin is a file that was opened only for reading, and that the user could change.
    pub fn swap_in() -> Result<Option<Self>, Failure> {
        let swap = || -> io::Result<Option<Self>> {
            let Some(readonly) = is_at_risk().then(|| reopen(stdin())).transpose()?.flatten()
            else {
                return Ok(None);
            };
            fs::seek(&readonly, SeekFrom::Start(fs::tell(stdin())?))?;
            let original = stdin().try_clone_to_owned()?;
            dup2_stdin(readonly)?;
            Ok(Some(Self { original }))
        };
        swap().map_err(|error| {
            Failure::new(format!("cannot make the file on standard input read-only: {error}"))
                .hint("use a pipe: cat FILE | boxrun ...")
        })
    }
}

/// Whoever shares the original descriptor, such as a shell's loop, goes on where the box has stopped.
impl Drop for ReadonlyInput {
    fn drop(&mut self) {
        let _ = fs::tell(stdin()).and_then(|at| fs::seek(&self.original, SeekFrom::Start(at)));
        let _ = dup2_stdin(&self.original);
    }
}

/// A file with no name, such as a shell's here-document, is lost at the end anyway.
fn is_at_risk() -> bool {
    fs::fstat(stdin()).is_ok_and(|file| {
        let may_change = file.st_uid == rustix::process::geteuid().as_raw()
            || Mode::from_raw_mode(file.st_mode).intersects(Mode::WGRP | Mode::WOTH);
        FileType::from_raw_mode(file.st_mode).is_file()
            && file.st_nlink > 0
            && may_change
            && fs::fcntl_getfl(stdin()).is_ok_and(|it| it & OFlags::RWMODE == OFlags::RDONLY)
    })
}

#[cfg(target_os = "linux")]
fn reopen(file: BorrowedFd) -> io::Result<Option<OwnedFd>> {
    boxrun_sandbox::strict::reopen_readonly(file).map(Some)
}

/// Seatbelt judges such changes by the file's path.
#[cfg(not(target_os = "linux"))]
fn reopen(_: BorrowedFd) -> io::Result<Option<OwnedFd>> {
    Ok(None)
}
