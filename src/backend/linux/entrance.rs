//! The supervisor's way into a running box, to mount again what the host has knocked off.
//!
//! Init has no privilege left for this. The supervisor owns the box's user namespace, so a
//! short-lived child of it can step in.

use super::tree::Tree;
use crate::plan::EMPTY_FILE;
use crate::policy::view::{Access, Kind};
use crate::sys::mount::{Attributes, Mount};
use crate::sys::process;
use nix::sched::{CloneFlags, setns};
use nix::sys::wait::{WaitStatus, waitpid};
use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
use rustix::process::{Signal, pidfd_send_signal};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

/// The child's status when it has covered something. Any other but zero is an errno.
const COVERED_NOW: u8 = 255;

pub struct Entrance {
    pub(super) init: OwnedFd,
    pub(super) user: OwnedFd,
    pub(super) mounts: OwnedFd,
}

#[derive(Debug, Clone, Copy)]
pub enum Cover {
    Readonly,
    Mask(Kind),
}

impl Entrance {
    pub fn kill_box(&self) {
        let _ = pidfd_send_signal(&self.init, Signal::KILL);
    }

    /// Covers `at` and pins the folders between it and `top`. False if it was covered all along.
    pub fn cover(&self, top: &Path, at: &Path, cover: Cover) -> io::Result<bool> {
        let child = process::fork(|| match self.cover_from_inside(top, at, cover) {
            Ok(true) => COVERED_NOW,
            Ok(false) => 0,
            Err(error) => error.raw_os_error().unwrap_or(libc::EIO) as u8,
        })?;
        match waitpid(child, None)? {
            WaitStatus::Exited(_, 0) => Ok(false),
            WaitStatus::Exited(_, status) if status == i32::from(COVERED_NOW) => Ok(true),
            WaitStatus::Exited(_, errno) => Err(io::Error::from_raw_os_error(errno)),
            _ => Err(io::ErrorKind::Interrupted.into()),
        }
    }

    fn cover_from_inside(&self, top: &Path, at: &Path, cover: Cover) -> io::Result<bool> {
        setns(&self.user, CloneFlags::CLONE_NEWUSER)?;
        setns(&self.mounts, CloneFlags::CLONE_NEWNS)?;
        let mut tree = Tree::at_root()?;
        if is_mount(&mut tree, at)? {
            return Ok(false);
        }
        let mount = match cover {
            Cover::Readonly => tree.bind(at, Access::Readonly)?,
            Cover::Mask(Kind::File) => tree.bind(EMPTY_FILE.as_ref(), Access::Readonly)?,
            Cover::Mask(Kind::Folder) => {
                Mount::new("tmpfs", &[("mode", "755")], Attributes::MOUNT_ATTR_RDONLY)?
            }
        };
        tree.attach(&mount, at)?;
        // From the inside out, so that a process already in one of these folders sees the cover.
        for folder in at.ancestors().skip(1).take_while(|folder| *folder != top) {
            if !is_mount(&mut tree, folder)? {
                let pin = tree.bind(folder, Access::Writable)?;
                tree.attach(&pin, folder)?;
            }
        }
        Ok(true)
    }
}

fn is_mount(tree: &mut Tree, at: &Path) -> io::Result<bool> {
    let (folder, name) = tree.parent_of(at)?;
    let found = statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?;
    Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}
