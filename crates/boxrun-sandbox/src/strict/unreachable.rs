//! A folder in the sandbox's mount namespace that no path leads to, since another mount covers it.
//!
//! It holds the pins. A folder that is a mount point anywhere in a namespace cannot be renamed there,
//! by whatever path it is reached. So a pin is a mount in a second bind of the folder's tree, which
//! is kept here. The command itself crosses no mount at a pinned folder, and so can move files in
//! and out of it with no EXDEV.

use crate::linux::tree::{INERT, READONLY, ResolveMode, Tree};
use crate::steps::Access;
use crate::sys::mount::Mount;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

const MAX_TRIES: usize = 16;

pub struct UnreachableDir(pub(super) OwnedFd);

impl UnreachableDir {
    /// Mounts it at `at`, under an empty file system.
    pub fn new(inside: &mut Tree, at: &Path) -> io::Result<Self> {
        let folder = Mount::new("tmpfs", &[("mode", "700")], INERT)?;
        inside.attach(&folder, at)?;
        inside.attach(&Mount::new("tmpfs", &[("mode", "755")], INERT | READONLY)?, at)?;
        Ok(Self(folder.as_fd().try_clone_to_owned()?))
    }

    /// Mounts `folder` here. Gives this tree, and the mount's path in it.
    pub fn stage(&self, folder: &Mount) -> io::Result<(Tree, PathBuf)> {
        let name = unique_name();
        fs::mkdirat(self, &name, Mode::RWXU)?;
        folder.attach(self.as_fd(), name.as_ref())?;
        Ok((Tree::of(self, ResolveMode::Strict)?, Path::new("/").join(name)))
    }

    /// A read-only file with these contents, to mount.
    pub fn file(&self, contents: &[u8]) -> io::Result<Mount> {
        let (name, flags) =
            (unique_name(), OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC);
        File::from(fs::openat(self, &name, flags, Mode::from_raw_mode(0o644))?)
            .write_all(contents)?;
        Mount::bind(self.as_fd(), name.as_ref(), INERT | READONLY)
    }

    /// A link to `target`, to mount over a file.
    pub fn link(&self, target: &Path) -> io::Result<Mount> {
        let name = unique_name();
        fs::symlinkat(target, self, &name)?;
        Mount::bind(self.as_fd(), name.as_ref(), INERT | READONLY)
    }
}

/// Makes pins, and remembers which it has made.
pub struct Pins<'a> {
    unreachable: &'a UnreachableDir,
    own: Tree,
    /// The second binds and the pins in them, by their paths in `own`.
    made: HashSet<OsString>,
}

impl<'a> Pins<'a> {
    pub fn new(unreachable: &'a UnreachableDir) -> io::Result<Self> {
        let own = Tree::of(unreachable, ResolveMode::Strict)?;
        Ok(Self { unreachable, own, made: HashSet::new() })
    }

    /// Pins each folder between `top`, which is a mount point, and `path`.
    pub fn add_between(&mut self, inside: &mut Tree, top: &Path, path: &Path) -> io::Result<()> {
        let between = path.ancestors().skip(1).take_while(|folder| *folder != top);
        Vec::from_iter(between).into_iter().rev().try_for_each(|it| self.add(inside, top, it))
    }

    /// Pins `folder`, which is in the mount at `top`.
    pub fn add(&mut self, inside: &mut Tree, top: &Path, folder: &Path) -> io::Result<()> {
        let second = self.second_bind(inside, top)?;
        let at = second.join(folder.strip_prefix(top).map_err(io::Error::other)?);
        if self.made.contains(at.as_os_str()) {
            return Ok(());
        }
        // A command that is running can swap the folder until it is pinned, so look again.
        for _ in 0..MAX_TRIES {
            if self.own.is_mount(&at)? {
                self.made.insert(at.into());
                return Ok(());
            }
            let pin = self.own.bind(&at, Access::Readonly)?;
            self.own.attach(&pin, &at)?;
        }
        Err(Errno::BUSY.into())
    }

    fn second_bind(&mut self, inside: &mut Tree, top: &Path) -> io::Result<PathBuf> {
        let name = BuildHasherDefault::<DefaultHasher>::default().hash_one(top).to_string();
        let second = Path::new("/").join(&name);
        if !self.made.contains(second.as_os_str()) {
            match fs::mkdirat(self.unreachable, &name, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            if !self.own.is_mount(&second)? {
                self.own.attach(&inside.bind(top, Access::Readonly)?, &second)?;
            }
            self.made.insert(second.clone().into());
        }
        Ok(second)
    }
}

fn unique_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{now:x}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl AsFd for UnreachableDir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
