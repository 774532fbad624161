//! Opens a file again through a read-only mount.
//!
//! A descriptor that is open only for reading still lets the file's owner change its mode, times and
//! attributes, and truncate it by way of /proc. Only its mount can forbid that.

use crate::channel;
use crate::linux::tree::{Tree, descriptor_path};
use crate::steps::Access;
use crate::sys::fork;
use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::waitpid;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Gives a descriptor of the same regular `file`, through which nothing about it can be changed.
/// It starts at offset zero. Fails with `ESTALE` if the file is no longer at its path.
pub fn reopen_readonly(file: BorrowedFd) -> io::Result<OwnedFd> {
    let (ours, theirs) = channel::pair::<(), Result<(), i32>>()?;
    let child = fork::fork(|_| {
        let sent = match in_own_namespaces(file) {
            Ok(reopened) => theirs.send_with(&Ok(()), &[reopened.as_fd()]),
            Err(error) => theirs.send(&Err(error.raw_os_error().unwrap_or(libc::EIO))),
        };
        sent.is_err().into()
    })?;
    drop(theirs);
    let answer = ours.receive();
    let _ = waitpid(child, None);
    let (outcome, mut descriptors) = answer?.ok_or(io::ErrorKind::Interrupted)?;
    outcome.map_err(io::Error::from_raw_os_error)?;
    Ok(descriptors.pop().ok_or(Errno::MFILE)?)
}

fn in_own_namespaces(file: BorrowedFd) -> io::Result<OwnedFd> {
    let path = descriptor_path(file).read_link()?;
    // Only a mount of this process's own namespace can be bound, so the file is looked up again.
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    let mount = Tree::at_root()?.bind(&path, Access::Readonly)?;
    let identity = |file| fs::fstat(file).map(|it| (it.st_dev, it.st_ino));
    if identity(mount.as_fd())? != identity(file)? {
        return Err(Errno::STALE.into());
    }
    Ok(fs::open(descriptor_path(mount.as_fd()), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)
}
