//! The box's own pseudo-terminal. The box never holds the user's.

use super::protocol::Event;
use super::tending::Supervisor;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::{Pid, tcsetpgrp};
use rustix::pty::{self, OpenptFlags};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::{OptionalActions, Termios, Winsize, tcsetattr, tcsetwinsize};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

/// What the box's terminal copies from the user's.
pub struct TerminalSetup {
    pub modes: Termios,
    pub size: Winsize,
    /// Which of stdin, stdout and stderr it takes the place of.
    pub streams: [bool; 3],
    /// If not, the command stops when it first needs the keyboard.
    pub foreground: bool,
}

pub struct Terminal {
    device: OwnedFd,
    pub starts_in_foreground: bool,
}

impl Terminal {
    /// Makes a new terminal this session's own, and sends its master side to the supervisor.
    pub fn open(setup: &TerminalSetup, supervisor: &Supervisor) -> io::Result<Self> {
        let (master, device) = new_pair()?;
        tcsetattr(&device, OptionalActions::Now, &setup.modes)?;
        tcsetwinsize(&device, setup.size)?;
        rustix::process::ioctl_tiocsctty(&device)?;
        for (replaced, put) in setup.streams.into_iter().zip([dup2_stdin, dup2_stdout, dup2_stderr])
        {
            if replaced {
                put(&device)?;
            }
        }
        supervisor.send_with(&Event::Terminal, &[master.as_fd()])?;
        Ok(Self { device, starts_in_foreground: setup.foreground })
    }

    pub fn path(&self) -> io::Result<PathBuf> {
        Ok(nix::unistd::ttyname(&self.device)?)
    }

    pub fn give_to(&self, job: Pid) -> io::Result<()> {
        // Asking from the background would otherwise stop the one who asks.
        let before = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let result = tcsetpgrp(&self.device, job);
        before.thread_set_mask()?;
        Ok(result?)
    }
}

#[cfg(target_os = "linux")]
fn new_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let device = pty::ioctl_tiocgptpeer(&master, flags)?;
    Ok((master, device))
}

#[cfg(not(target_os = "linux"))]
fn new_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    use rustix::fs::{Mode, OFlags};
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let device = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    Ok((master, device))
}
