//! Read-only paths that the caller adds to a running sandbox.

use super::unreachable::{Pins, UnreachableDir};
use crate::linux::tree::{INERT, READONLY, Tree};
use crate::steps::{Access, EMPTY_FILE, Kind};
use crate::sys::mount::{Attributes, Mount};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

/// A new path. The folders above it are made if need be, but only in a tmpfs of the sandbox's own.
#[derive(Debug, Clone)]
pub struct Addition {
    /// The path in the sandbox.
    pub at: PathBuf,
    /// What it is.
    pub what: Added,
    /// A writable tmpfs that holds `at`. The folders in between are pinned, so that the path stays.
    pub pinned_within: Option<PathBuf>,
}

/// What an [`Addition`] puts in the sandbox.
#[derive(Debug, Clone)]
pub enum Added {
    /// One of the host's files or trees.
    Host {
        /// Its path there, which may hold no link.
        source: PathBuf,
        /// What it is.
        kind: Kind,
        /// Paths in it, relative to its top, that are masked before any command can see the tree.
        masks: Vec<(PathBuf, Kind)>,
    },
    /// A symbolic link to this target.
    Link(PathBuf),
    /// A file with these contents, which is executable if they start with `#!`.
    File(Vec<u8>),
}

/// Call in a copy of the host's mount namespace.
pub(super) fn gather(additions: &[Addition]) -> io::Result<Vec<Option<Mount>>> {
    let mut host = Tree::at_root()?;
    let bind = |addition: &Addition| match &addition.what {
        Added::Host { source, .. } => host.bind(source, Access::Readonly).map(Some),
        Added::Link(_) | Added::File(_) => Ok(None),
    };
    additions.iter().map(bind).collect()
}

pub(super) struct Placer<'a> {
    pub unreachable: &'a UnreachableDir,
    pub own_devices: &'a [u64],
}

impl Placer<'_> {
    /// Call in the sandbox's mount namespace. What an earlier call has added is left as it is.
    pub fn place(&self, addition: &Addition, source: Option<Mount>) -> io::Result<()> {
        let Addition { at, what, pinned_within } = addition;
        let mut inside = Tree::at_root()?;
        let (_writable, folder, name) = self.make_parents(&inside, at)?;
        let create = |mode| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            Ok(File::from(fs::openat(&folder, name, flags, Mode::from_raw_mode(mode))?))
        };
        let made = match what {
            Added::Link(target) => fs::symlinkat(target, &folder, name).map_err(io::Error::from),
            Added::File(contents) => {
                create(if contents.starts_with(b"#!") { 0o755 } else { 0o644 })
                    .and_then(|mut file| file.write_all(contents))
            }
            Added::Host { kind: Kind::File, .. } => create(0o444).map(drop),
            Added::Host { kind: Kind::Folder, .. } => make_folder(&folder, name),
        };
        made.or_else(
            |it| if it.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(it) },
        )?;
        if let Some(top) = pinned_within {
            Pins::new(self.unreachable)?.add_between(&mut inside, top, at)?;
        }
        match (what, source) {
            (Added::Host { masks, .. }, Some(tree)) if !inside.is_mount(at)? => {
                let tree = if masks.is_empty() { tree } else { self.masked(&tree, masks)? };
                inside.attach(&tree, at)?;
                // A command may have renamed the mount point just before it became one.
                if inside.is_mount(at)? { Ok(()) } else { Err(Errno::BUSY.into()) }
            }
            _ => Ok(()),
        }
    }

    /// Gives the folder that holds `at`, in a writable copy of its mount that no command can reach.
    fn make_parents<'p>(
        &self,
        inside: &Tree,
        at: &'p Path,
    ) -> io::Result<(Mount, OwnedFd, &'p OsStr)> {
        let (parent, name) = at.parent().zip(at.file_name()).ok_or(Errno::INVAL)?;
        let open = |path| Some((path, inside.folder(path, OFlags::PATH).ok()?));
        let (top, existing) = parent.ancestors().find_map(open).ok_or(Errno::NOENT)?;
        if !self.own_devices.contains(&fs::fstat(&existing)?.st_dev) {
            return Err(Errno::ROFS.into());
        }
        let writable = Mount::bind(existing.as_fd(), ".".as_ref(), Attributes::empty())?;
        writable.allow_writes()?;
        let mut folder = writable.as_fd().try_clone_to_owned()?;
        for name in parent.strip_prefix(top).map_err(io::Error::other)? {
            make_folder(&folder, name)?;
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            folder = fs::openat(&folder, name, flags, Mode::empty())?;
        }
        Ok((writable, folder, name))
    }

    /// Puts the masks on `tree` where no path leads to it, and gives a copy of the whole.
    fn masked(&self, tree: &Mount, masks: &[(PathBuf, Kind)]) -> io::Result<Mount> {
        let (mut stage, top) = self.unreachable.stage(tree)?;
        let mut inside = Tree::at_root()?;
        for (path, kind) in masks {
            let mask = match kind {
                Kind::File => inside.bind(EMPTY_FILE.as_ref(), Access::Readonly)?,
                Kind::Folder => Mount::new("tmpfs", &[("mode", "755")], INERT | READONLY)?,
            };
            match stage.attach(&mask, &top.join(path)) {
                // The host has removed it since.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                outcome => outcome?,
            }
        }
        let copy = stage.bind(&top, Access::Readonly)?;
        stage.detach(&top).map(|()| copy)
    }
}

fn make_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    Ok(fs::mkdirat(parent, name, Mode::from_raw_mode(0o755))?)
}
