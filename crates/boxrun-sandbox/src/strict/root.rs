//! Builds a strict sandbox's root and moves into it.

use super::layers;
use super::spec::Root;
use super::unreachable::{Pins, UnreachableDir};
use crate::error::{During, Result, Stage};
use crate::linux::builder::{Builder, step_error};
use crate::linux::tree::{READONLY, ResolveMode};
use crate::steps::{Access, EMPTY_FILE, Kind, OWN_FOLDER, Op, SOCKET, Step};
use crate::sys::mount::Depth;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::umask;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

const UNREACHABLE: &str = "/.boxrun/unreachable";

/// What the caller needs of a finished root.
pub struct Built {
    /// The folder that holds the pins.
    pub unreachable: UnreachableDir,
    /// Listens at [`SOCKET`].
    pub socket: Option<OwnedFd>,
    pub own_devices: Vec<u64>,
}

pub fn build_and_enter(root: &Root, is_host_root: bool) -> Result<Built> {
    let callers_umask = umask(Mode::empty());
    let (mut builder, unreachable) = start().during(Stage::Root)?;
    layers::cover_host(&root.layers).during(Stage::Layers)?;
    let stage = |tree: &OwnedFd| unreachable.stage(&tree.try_clone()?.into());
    let mut system = root.system.as_ref().map(stage).transpose().during(Stage::Root)?;
    let mut pins = Pins::new(&unreachable).during(Stage::Root)?;
    for step in &root.steps {
        let outcome = match &step.op {
            Op::Pin(top) => pins.add(&mut builder.inside, top, &step.at),
            Op::System => {
                system.as_mut().ok_or(io::ErrorKind::InvalidInput.into()).and_then(|(tree, top)| {
                    let source = PathBuf::from_iter(top.iter().chain(step.at.iter().skip(1)));
                    let mount = tree.bind(&source, Access::Writable);
                    mount.and_then(|mount| builder.inside.attach(&mount, &step.at))
                })
            }
            _ => builder.carry_out(step),
        };
        if let Err(error) = outcome
            && !may_skip(root, step, &error)
        {
            return Err(step_error(step, error));
        }
        if step.op == Op::Proc && is_host_root {
            protect_proc(&mut builder, &step.at).during(Stage::Proc)?;
        }
    }
    let socket = root.has_socket.then(|| listen(&mut builder)).transpose().during(Stage::Root)?;
    let own_devices = std::mem::take(&mut builder.own_devices);
    builder.root.restrict(READONLY, Depth::ThisMount).during(Stage::Root)?;
    builder.enter().during(Stage::Root)?;
    umask(callers_umask);
    Ok(Built { unreachable, socket, own_devices })
}

fn listen(builder: &mut Builder) -> io::Result<OwnedFd> {
    let (folder, name) = builder.inside.parent_of(SOCKET.as_ref())?;
    rustix::process::fchdir(folder)?;
    UnixListener::bind(name).map(OwnedFd::from)
}

/// A root with nothing but the sandbox's own folder.
pub fn start() -> io::Result<(Builder, UnreachableDir)> {
    // A mount that the host makes later would arrive writable, so none may propagate.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let mut builder = Builder::new(ResolveMode::Strict)?;
    let empty = Op::Make(Kind::File, 0o644);
    for (at, op) in [(OWN_FOLDER, Op::FOLDER), (EMPTY_FILE, empty), (UNREACHABLE, Op::FOLDER)] {
        builder.carry_out(&Step { at: at.into(), op })?;
    }
    let unreachable = UnreachableDir::new(&mut builder.inside, UNREACHABLE.as_ref())?;
    Ok((builder, unreachable))
}

/// Whether a step has failed only because its file is missing, where the spec expects that.
fn may_skip(root: &Root, Step { at, op }: &Step, error: &io::Error) -> bool {
    let is_volatile = match op {
        // A pin serves the paths below it.
        Op::Pin(_) => {
            let next = root.volatile.range(at.join("").into_os_string()..).next();
            next.is_some_and(|inner| Path::new(inner).starts_with(at))
        }
        _ => at.ancestors().any(|path| root.volatile.contains(path.as_os_str())),
    };
    let layer_lacks_it = || root.layers.iter().any(|it| at.starts_with(&it.at)) && is_missing(at);
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
        && (is_volatile || layer_lacks_it())
}

/// Whether nothing is at `path`, short of following a link.
fn is_missing(path: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let found = fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(found, Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// The host's root owns the kernel's files in /proc, and needs no capability to use them. So those
/// that anyone may read become read-only, and the rest are covered.
fn protect_proc(builder: &mut Builder, proc: &Path) -> io::Result<()> {
    let listing = builder.inside.folder(proc, OFlags::RDONLY)?;
    for entry in fs::Dir::read_from(&listing)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy();
        let of_a_process = name.starts_with(|c: char| c == '.' || c.is_ascii_digit());
        if of_a_process || entry.file_type() == FileType::Symlink {
            continue;
        }
        let at = proc.join(&*name);
        let mode = Mode::from_raw_mode(fs::statat(&listing, &*name, AtFlags::empty())?.st_mode);
        let op = match mode.contains(Mode::ROTH) || entry.file_type().is_dir() {
            true => Op::Rebind(at.clone(), Access::Readonly),
            false => Op::Bind("/dev/null".into(), Access::Readonly),
        };
        builder.carry_out(&Step { at, op })?;
    }
    Ok(())
}
