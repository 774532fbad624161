//! An init that takes no orders. It reports the command's end, and stays while others run.

use super::seccomp;
use crate::backend::protocol::{During, Event, Fault, Stage, label};
use crate::backend::tending::{Supervisor, final_status};
use crate::sys::process;
use nix::unistd::Pid;
use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::retry_on_intr;
use rustix::process::{WaitOptions, wait};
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

pub fn stay<'a>(
    command: Pid,
    supervisor: &Supervisor,
    held: impl Iterator<Item = &'a OwnedFd>,
    filters: &[Vec<u8>],
) -> Result<(), Fault> {
    // Whoever waits for the command to close a pipe must not have to wait for us.
    let kept = held.map(AsRawFd::as_raw_fd).chain([supervisor.as_fd().as_raw_fd()]);
    process::close_inherited(&Vec::from_iter(kept)).during(Stage::Supervise)?;
    // The command may trace this process, so it gets the same filters.
    seccomp::install_given(filters).during(Stage::Seccomp)?;
    while let Ok(Some((pid, change))) = retry_on_intr(|| wait(WaitOptions::empty())) {
        if pid.as_raw_pid() == command.as_raw() {
            // The supervisor may be gone, and the box goes on without it.
            let _ = supervisor.send(&Event::Exited(final_status(change)));
        }
    }
    Ok(())
}
