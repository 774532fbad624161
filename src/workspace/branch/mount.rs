//! Puts the clone at the project's path, for this process and its boxes alone.
//!
//! The planner and the guard then find the clone wherever they would find the project, so each
//! rule of a live box holds for it with no second implementation.

use caps::{CapSet, Capability};
use nix::sched::{CloneFlags, unshare};
use rustix::mount::{UnmountFlags, mount_bind, unmount};
use rustix::process::{getegid, geteuid};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[must_use = "the project stays covered until `end`"]
pub struct Mounted(PathBuf);

impl Mounted {
    /// Call this before starting any thread.
    pub fn new(clone: &Path, project: &Path) -> io::Result<Self> {
        let (uid, gid) = (geteuid(), getegid().as_raw());
        // With a new user namespace, no mount made here spreads to the host.
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", uid.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
        mount_bind(clone, project)?;
        if !uid.is_root() {
            // The planner must meet the same permissions as the box.
            caps::clear(None, CapSet::Effective).map_err(io::Error::other)?;
        }
        Ok(Self(project.into()))
    }

    /// Uncovers the user's checkout.
    pub fn end(self) -> io::Result<()> {
        caps::raise(None, CapSet::Effective, Capability::CAP_SYS_ADMIN)
            .map_err(io::Error::other)?;
        Ok(unmount(&self.0, UnmountFlags::DETACH)?)
    }
}
