//! Builds the new root and moves into it.
//!
//! Every path, on the host and in the box, is opened with links forbidden. So nothing that a box
//! left in its home or project, or changes there right now, can steer a mount.

use crate::backend::protocol::{During, Fault, Stage, label};
use crate::plan::layers::Layers;
use crate::plan::{Mounts, Op, Step, head_start};
use crate::policy::view::{Access, Kind};
use crate::sys::mount::{Attributes, Depth, Mount};
use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

const INERT: Attributes = Attributes::MOUNT_ATTR_NOSUID.union(Attributes::MOUNT_ATTR_NODEV);
const READONLY: Attributes = Attributes::MOUNT_ATTR_RDONLY;
const NO_EXEC: Attributes = Attributes::MOUNT_ATTR_NOEXEC;

pub struct Root {
    mount: Mount,
    builder: Builder,
    /// The steps that have been carried out early. `None` if one of them failed.
    done: Option<Vec<Step>>,
}

impl Root {
    pub fn new() -> io::Result<Self> {
        // Mounts that the host makes later would arrive writable, so none may arrive.
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let host = Tree::at_root()?;
        // A mount on "/" hides nothing from lookups that start at the old root.
        let mount = Mount::new("tmpfs", &[("mode", "755")], INERT)?;
        mount.attach(CWD, "/".as_ref())?;
        let inside = Tree::new(mount.as_fd().try_clone_to_owned()?);
        Ok(Self {
            mount,
            builder: Builder { host, inside, to_seal: Vec::new() },
            done: Some(Vec::new()),
        })
    }

    /// A step that fails here is reported only if the plan has it too, and it fails again.
    pub fn begin(&mut self, early: Vec<Step>, as_root: bool) {
        self.done = self.fill(&early, None, as_root).is_ok().then_some(early);
    }

    pub fn fill_and_enter(mut self, tree: &Mounts, as_root: bool) -> Result<(), Fault> {
        let layers = tree.layers.as_ref();
        // A layer changes what the host's paths lead to, so no mount may come before it.
        let done = self.done.as_ref().filter(|done| done.is_empty() || layers.is_none());
        let remaining = done.and_then(|done| head_start::remaining(&tree.steps, done));
        if remaining.is_none() {
            self = self.start_over().during(Stage::Root)?;
        }
        if let Some(layers) = layers {
            super::layers::cover_host(layers).during(Stage::Mount("the review layer".into()))?;
        }
        self.fill(remaining.unwrap_or_else(|| tree.steps.iter().collect()), layers, as_root)?;
        for mount in self.builder.to_seal.iter().chain([&self.mount]) {
            mount.restrict(READONLY, Depth::ThisMount).during(Stage::Root)?;
        }
        enter(&self.mount).during(Stage::Root)
    }

    /// Left on "/", this root would be what `enter` takes off in place of the host's.
    fn start_over(self) -> io::Result<Self> {
        rustix::process::fchdir(&self.mount)?;
        unmount(".", UnmountFlags::DETACH)?;
        Self::new()
    }

    fn fill<'s>(
        &mut self,
        steps: impl IntoIterator<Item = &'s Step>,
        layers: Option<&Layers>,
        as_root: bool,
    ) -> Result<(), Fault> {
        // The plan was made from the host's project. What a layer lacks of it needs no cover.
        let is_moot = |step: &Step, error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
                && layers.is_some_and(|layers| layers.holds(&step.at))
                && is_missing(&step.at)
        };
        for step in steps {
            let outcome = self.builder.carry_out(step);
            let outcome =
                outcome.or_else(|error| if is_moot(step, &error) { Ok(()) } else { Err(error) });
            outcome.map_err(|error| match step.op {
                Op::Proc => Fault::new(Stage::Proc, error),
                _ => Fault::new(Stage::Mount(label(&step.at)), error),
            })?;
            if step.op == Op::Proc && as_root {
                self.builder.disarm_proc(&step.at).during(Stage::Proc)?;
            }
        }
        Ok(())
    }
}

/// Whether nothing is at `path`, short of following a link.
fn is_missing(path: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let found = fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(found, Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// Makes `root` the root, and lets go of the host's tree for good.
fn enter(root: &Mount) -> rustix::io::Result<()> {
    rustix::process::fchdir(root)?;
    // This stacks the old root on the new one, from where it can be taken off.
    rustix::process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    rustix::process::chdir("/")
}

struct Builder {
    host: Tree,
    inside: Tree,
    to_seal: Vec<Mount>,
}

impl Builder {
    fn carry_out(&mut self, step: &Step) -> io::Result<()> {
        let mount = match &step.op {
            Op::Make(_) | Op::File(_) | Op::Blank { .. } | Op::Link(_) => return self.create(step),
            Op::Bind(source, access) => self.host.bind(source, *access)?,
            Op::Rebind(source, access) => self.inside.bind(source, *access)?,
            Op::Tmpfs { mode, .. } => {
                Mount::new("tmpfs", &[("mode", &format!("{mode:o}"))], INERT)?
            }
            Op::Proc => Mount::new("proc", &[], INERT | NO_EXEC)?,
            Op::Terminals => {
                let options = [("mode", "620"), ("ptmxmode", "666")];
                Mount::new("devpts", &options, Attributes::MOUNT_ATTR_NOSUID | NO_EXEC)?
            }
        };
        self.inside.attach(&mount, &step.at)?;
        if let Op::Tmpfs { access: Access::Readonly, .. } = step.op {
            self.to_seal.push(mount);
        }
        Ok(())
    }

    fn create(&mut self, step: &Step) -> io::Result<()> {
        let (folder, name) = self.inside.parent_of(&step.at)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let new_file = |mode| {
            fs::openat(folder, name, flags, Mode::from_raw_mode(mode)).map(std::fs::File::from)
        };
        match &step.op {
            Op::Link(target) => fs::symlinkat(target, folder, name)?,
            Op::File(contents) => new_file(0o644)?.write_all(contents)?,
            Op::Blank { size, executable } => {
                new_file(if *executable { 0o755 } else { 0o644 })?.set_len(*size)?
            }
            Op::Make(Kind::File) => {
                fs::mknodat(folder, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0)?
            }
            _ => fs::mkdirat(folder, name, Mode::from_raw_mode(0o755))?,
        }
        Ok(())
    }

    /// Root owns the kernel's files in /proc, and needs no capability to use them. So those that
    /// anyone may read become read-only, and the rest are covered.
    fn disarm_proc(&mut self, proc: &Path) -> io::Result<()> {
        let listing = self.inside.open(proc, OFlags::RDONLY)?;
        for entry in fs::Dir::read_from(&listing)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy();
            let of_a_process = name.starts_with(|c: char| c == '.' || c.is_ascii_digit());
            if of_a_process || entry.file_type() == FileType::Symlink {
                continue;
            }
            let at = proc.join(&*name);
            let mode =
                Mode::from_raw_mode(fs::statat(&listing, &*name, fs::AtFlags::empty())?.st_mode);
            let op = match mode.contains(Mode::ROTH) || entry.file_type().is_dir() {
                true => Op::Rebind(at.clone(), Access::Readonly),
                false => Op::Bind("/dev/null".into(), Access::Readonly),
            };
            self.carry_out(&Step { at, op })?;
        }
        Ok(())
    }
}

/// A file tree in which no link is followed.
pub struct Tree {
    top: OwnedFd,
    /// Neighbouring steps mostly share a folder.
    last: Option<(PathBuf, OwnedFd)>,
}

impl Tree {
    fn new(top: OwnedFd) -> Self {
        Self { top, last: None }
    }

    pub fn at_root() -> io::Result<Self> {
        Ok(Self::new(fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?))
    }

    fn open(&self, folder: &Path, how: OFlags) -> io::Result<OwnedFd> {
        let flags = how | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        Ok(fs::openat2(&self.top, folder, flags, Mode::empty(), within)?)
    }

    pub fn parent_of<'p>(&mut self, path: &'p Path) -> io::Result<(BorrowedFd<'_>, &'p OsStr)> {
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let last = match self.last.take() {
            Some(last) if last.0.as_os_str() == folder.as_os_str() => last,
            _ => (folder.into(), self.open(folder, OFlags::PATH)?),
        };
        Ok((self.last.insert(last).1.as_fd(), name))
    }

    pub fn attach(&mut self, mount: &Mount, at: &Path) -> io::Result<()> {
        let (folder, name) = self.parent_of(at)?;
        mount.attach(folder, name)
    }

    pub fn bind(&mut self, source: &Path, access: Access) -> io::Result<Mount> {
        let attributes = match access {
            Access::Writable => INERT,
            Access::Readonly => INERT | READONLY,
            Access::Device => Attributes::MOUNT_ATTR_NOSUID | READONLY,
        };
        let (folder, name) = self.parent_of(source)?;
        Mount::bind(folder, name, attributes)
    }
}
