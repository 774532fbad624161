//! Mounts that the caller puts on a path of a running sandbox, to protect or hide it.
//!
//! Each path has a base mount, which keeps the command from the host's file. A private copy may be
//! mounted on top of it. The copy can be exchanged with no moment in which the host's file is
//! exposed, since the base stays.

use super::unreachable::{Pins, UnreachableDir};
use crate::linux::Routing;
use crate::linux::tree::{INERT, READONLY, Tree};
use crate::steps::{Access, EMPTY_FILE, Kind};
use crate::sys::mount::Mount;
use nix::sched::{CloneFlags, unshare};
use rustix::fs::{self, Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use std::io;
use std::path::{Path, PathBuf};

/// Any sysctl of the loopback interface will do.
const SYSCTL: &str = "/proc/sys/net/ipv4/conf/lo/forwarding";
/// No path has more mounts on it than a base, a mask and a copy.
const MAX_PEELED: usize = 8;

/// A file's device and inode.
pub type Identity = (u64, u64);

/// The mounts that one path should have.
pub struct Cover {
    /// The path in the sandbox.
    pub at: PathBuf,
    /// Of the host's file. `None` where the sandbox has it through an overlay.
    pub host: Option<Identity>,
    /// The folders between this mount point and `at` are pinned.
    pub pinned_within: Option<PathBuf>,
    /// The lower mount.
    pub base: Base,
    /// The upper mount.
    pub top: Option<Top>,
}

/// The mount that lies directly on the host's file.
#[derive(Clone, PartialEq)]
pub enum Base {
    /// None: the sandbox has the host's file as it is.
    None,
    /// The file itself, read-only.
    Readonly,
    /// This file of the host's, for a path that lies inside a copy.
    Host(PathBuf, Access),
    /// An empty, read-only file or folder.
    Mask(Kind),
    /// A read-only file with these contents.
    Text(Vec<u8>),
}

/// The mount that lies on the base.
#[derive(Clone, PartialEq)]
pub enum Top {
    /// A private copy.
    Copy {
        /// Its path on the host.
        source: PathBuf,
        /// Tells whether it is mounted already.
        identity: Identity,
        /// What the mount allows.
        access: Access,
        /// The paths in it that go on showing what the base has there.
        apart: Vec<PathBuf>,
    },
    /// A symbolic link to a copy whose whole folder is mounted elsewhere. A program that follows
    /// the link can replace the copy by a rename, which a mounted file would refuse.
    Linked {
        /// The copy's path on the host.
        source: PathBuf,
        /// Where its folder is mounted. This is made if need be, so its parent must be writable.
        folder: PathBuf,
    },
    /// Every call on the path gives ENOENT. Only its folder's listing still has the name.
    Whiteout,
}

impl Cover {
    pub(super) fn has_host_source(&self) -> bool {
        matches!(self.base, Base::Host(..))
            || matches!(self.top, Some(Top::Copy { .. } | Top::Linked { .. }))
    }
}

/// A cover's mounts that come from the host.
pub(super) struct Sources {
    base: Option<Mount>,
    top: Option<Mount>,
}

impl Sources {
    /// A source that has gone is left out, so that only its own cover fails.
    pub fn gather(covers: &[Cover]) -> io::Result<Vec<Self>> {
        let mut host = Tree::at_root()?;
        let mut bind = |source: &Path, access| match host.bind(source, access) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                Ok(None)
            }
            outcome => outcome.map(Some),
        };
        let gather = |cover: &Cover| {
            let base = match &cover.base {
                Base::Host(source, access) => bind(source, *access)?,
                _ => None,
            };
            let top = match &cover.top {
                Some(Top::Copy { source, access, .. }) => bind(source, *access)?,
                Some(Top::Linked { source, .. }) => {
                    bind(source.parent().unwrap_or(source), Access::Writable)?
                }
                _ => None,
            };
            Ok(Self { base, top })
        };
        covers.iter().map(gather).collect()
    }
}

/// Call in the sandbox's mount namespace.
pub(super) fn place(
    covers: &[Cover],
    sources: Vec<Sources>,
    unreachable: &UnreachableDir,
) -> io::Result<Vec<io::Result<bool>>> {
    // A whiteout is a mount of a network interface's sysctl. Once the interface is renamed, that file
    // answers ENOENT to both `stat` and `open`, which no other file does. It can no longer be
    // mounted by then, so the rename comes last, in a network namespace made for the purpose.
    let has_whiteouts = covers.iter().any(|cover| cover.top == Some(Top::Whiteout));
    if has_whiteouts {
        unshare(CloneFlags::CLONE_NEWNET)?;
    }
    let mut pins = Pins::new(unreachable)?;
    let place_one = |(cover, sources)| {
        Placing { inside: Tree::at_root()?, unreachable, cover }.carry_out(sources, &mut pins)
    };
    let outcomes = covers.iter().zip(sources).map(place_one).collect();
    if has_whiteouts {
        Routing::open()?.rename_loopback()?;
    }
    Ok(outcomes)
}

/// What is topmost at a place.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Unmounted,
    Whiteout,
    Mount(Identity, Access),
}

struct Placing<'a> {
    inside: Tree,
    unreachable: &'a UnreachableDir,
    cover: &'a Cover,
}

impl Placing<'_> {
    /// True if the base was missing.
    fn carry_out(mut self, sources: Sources, pins: &mut Pins) -> io::Result<bool> {
        let Cover { at, top, pinned_within, .. } = self.cover;
        let found = self.look()?;
        let is_current = match top {
            Some(Top::Copy { identity, access, .. }) => found == Found::Mount(*identity, *access),
            Some(Top::Whiteout) => found == Found::Whiteout,
            _ => false,
        };
        let was_exposed = !is_current && self.restore_base(found, sources.base)?;
        if let Some(within) = pinned_within {
            pins.add_between(&mut self.inside, within, at)?;
        }
        if let Some(top) = top.as_ref().filter(|_| !is_current) {
            self.add_top(top, sources.top)?;
        }
        Ok(was_exposed)
    }

    fn look(&mut self) -> io::Result<Found> {
        let (folder, name) = self.inside.parent_of(&self.cover.at)?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = fs::openat(folder, name, flags, Mode::empty())?;
        let stat = match fs::fstat(&file) {
            Err(Errno::NOENT) => return Ok(Found::Whiteout),
            stat => stat?,
        };
        if !self.inside.is_mount(&self.cover.at)? {
            return Ok(Found::Unmounted);
        }
        let is_readonly = fs::fstatvfs(&file)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        let access = if is_readonly { Access::Readonly } else { Access::Writable };
        Ok(Found::Mount((stat.st_dev, stat.st_ino), access))
    }

    /// Takes off what lies on the base, and puts the base back if it has gone. True if it had.
    fn restore_base(&mut self, topmost: Found, from_host: Option<Mount>) -> io::Result<bool> {
        let Cover { at, host, base, .. } = self.cover;
        let mut is_exposed = false;
        for peeled in 0..MAX_PEELED {
            let found = if peeled == 0 { topmost } else { self.look()? };
            let (identity, access) = match found {
                Found::Unmounted => {
                    is_exposed = true;
                    break;
                }
                Found::Whiteout => {
                    self.inside.detach(at)?;
                    continue;
                }
                Found::Mount(identity, access) => (identity, access),
            };
            let is_hosts = host.map(|host| host == identity);
            match base {
                Base::Mask(_) if access == Access::Readonly && is_hosts != Some(true) => {
                    return Ok(false);
                }
                Base::Readonly if access == Access::Readonly && is_hosts != Some(false) => {
                    return Ok(false);
                }
                Base::Host(_, wanted) if access == *wanted && is_hosts != Some(false) => {
                    return Ok(false);
                }
                // The new base goes on top, so that the host's file is never exposed.
                Base::Mask(_) | Base::Readonly | Base::Text(_) if is_hosts == Some(true) => break,
                _ => self.inside.detach(at)?,
            }
        }
        let mount = match base {
            Base::None => return Ok(false),
            Base::Readonly => self.inside.bind(at, Access::Readonly)?,
            Base::Host(..) => from_host.ok_or(Errno::NOENT)?,
            Base::Mask(Kind::File) => self.inside.bind(EMPTY_FILE.as_ref(), Access::Readonly)?,
            Base::Mask(Kind::Folder) => Mount::new("tmpfs", &[("mode", "755")], INERT | READONLY)?,
            Base::Text(contents) => self.unreachable.file(contents)?,
        };
        self.inside.attach(&mount, at).map(|()| is_exposed)
    }

    fn add_top(&mut self, top: &Top, from_host: Option<Mount>) -> io::Result<()> {
        let at = &self.cover.at;
        match top {
            Top::Copy { apart, .. } => {
                // A bind only adds restrictions, so a read-only mount stays read-only.
                let kept =
                    Vec::from_iter(apart.iter().map(|it| self.inside.bind(it, Access::Writable)));
                self.inside.attach(&from_host.ok_or(Errno::NOENT)?, at)?;
                let mut inside = Tree::at_root()?;
                apart.iter().zip(kept).try_for_each(|(at, mount)| inside.attach(&mount?, at))
            }
            Top::Linked { source, folder: place } => {
                let (folder, name) = self.inside.parent_of(place)?;
                let _ = fs::mkdirat(folder, name, Mode::RWXU);
                if !self.inside.is_mount(place)? {
                    self.inside.attach(&from_host.ok_or(Errno::NOENT)?, place)?;
                }
                let link =
                    self.unreachable.link(&place.join(source.file_name().unwrap_or_default()))?;
                self.inside.attach(&link, at)
            }
            Top::Whiteout => {
                let sysctl = self.inside.bind(SYSCTL.as_ref(), Access::Readonly)?;
                self.inside.attach(&sysctl, at)
            }
        }
    }
}
