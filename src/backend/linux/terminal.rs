//! The box's own pseudo-terminal. The box never holds the user's.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::{Pid, tcsetpgrp};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::{OptionalActions, Termios, Winsize, tcsetattr, tcsetwinsize};
use std::io;
use std::os::fd::OwnedFd;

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
    /// Makes a new terminal this session's own, and gives its master side.
    pub fn open(setup: &TerminalSetup) -> io::Result<(Self, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        let device = ioctl_tiocgptpeer(&master, flags)?;
        tcsetattr(&device, OptionalActions::Now, &setup.modes)?;
        tcsetwinsize(&device, setup.size)?;
        rustix::process::ioctl_tiocsctty(&device)?;
        for (replaced, put) in setup.streams.into_iter().zip([dup2_stdin, dup2_stdout, dup2_stderr])
        {
            if replaced {
                put(&device)?;
            }
        }
        Ok((Self { device, starts_in_foreground: setup.foreground }, master))
    }

    pub fn give_to(&self, job: Pid) -> io::Result<()> {
        // Asking from the background would otherwise stop the one who asks.
        let before = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let result = tcsetpgrp(&self.device, job);
        before.thread_set_mask()?;
        Ok(result?)
    }
}
