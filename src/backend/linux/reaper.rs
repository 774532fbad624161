//! An init that takes no orders. It reports the command's end, and stays while others run.

use super::{namespaces, seccomp};
use crate::backend::protocol::{During, Event, Fault, Stage, label};
use crate::backend::tending::{Supervisor, final_status};
use crate::failure::status;
use crate::sys::process;
use nix::sched::CloneFlags;
use nix::unistd::{Pid, close, getpid, getppid};
use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{WaitOptions, wait};
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;

/// Takes a shared lock on each file. The locks last as long as this process holds the result.
pub fn lock(files: &[PathBuf]) -> Result<Vec<OwnedFd>, Fault> {
    let lock = |path| -> rustix::io::Result<_> {
        let file = fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        fs::fcntl_lock(&file, FlockOperation::NonBlockingLockShared).map(|()| file)
    };
    files.iter().map(|path| lock(path).during(Stage::Lock(label(path)))).collect()
}

/// Starts `command`, and reaps until nothing is left. Until then it keeps `held` open. Gives the
/// command's status, which reaches the supervisor that way if a filter stops the message.
pub fn run<'a>(
    command: impl FnOnce() -> u8,
    supervisor: &Supervisor,
    held: impl Iterator<Item = &'a OwnedFd>,
    filters: &[Vec<u8>],
) -> Result<u8, Fault> {
    let (command, gate) = start(command, !filters.is_empty()).during(Stage::Supervise)?;
    // Whoever waits for the command to close a pipe must not have to wait for us.
    let kept = held.map(AsRawFd::as_raw_fd).chain([supervisor.as_fd().as_raw_fd()]);
    let kept = kept.chain(gate.as_ref().map(AsRawFd::as_raw_fd));
    process::close_inherited(&Vec::from_iter(kept)).during(Stage::Supervise)?;
    // The command may trace this process, so it waits until this has the same filters.
    seccomp::install_given(filters).during(Stage::Seccomp)?;
    gate.map(open).transpose().during(Stage::Supervise)?;
    let mut status = status::REFUSED;
    loop {
        match retry_on_intr(|| wait(WaitOptions::empty())) {
            Ok(Some((pid, change))) if pid.as_raw_pid() == command.as_raw() => {
                status = final_status(change);
                // The supervisor may be gone, and the box goes on without it.
                let _ = supervisor.send(&Event::Exited(status));
            }
            Ok(_) => {}
            Err(Errno::CHILD) => return Ok(status),
            Err(error) => return Err(error).during(Stage::Supervise),
        }
    }
}

/// With as few calls as it takes, since a filter may refuse any of them, or kill for it.
fn open(mut gate: PipeWriter) -> nix::Result<()> {
    if gate.write(&[0]).is_err() {
        return close(gate);
    }
    std::mem::forget(gate);
    Ok(())
}

/// A command that `must_wait` starts once the pipe that comes with it is written to, or closed.
fn start(command: impl FnOnce() -> u8, must_wait: bool) -> io::Result<(Pid, Option<PipeWriter>)> {
    if !must_wait {
        return Ok((process::fork_to_execute(command)?, None));
    }
    let ((opened, gate), reaper) = (io::pipe()?, getpid());
    let child = process::fork_into(CloneFlags::empty(), || {
        process::close_these(&[gate.as_raw_fd()]);
        let may_start = namespaces::await_input(&opened).is_ok() && getppid() == reaper;
        if may_start { command() } else { status::REFUSED }
    });
    Ok((child?, Some(gate)))
}
