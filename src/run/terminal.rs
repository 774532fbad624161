//! Relays bytes between the user's terminal and the box's.
//!
//! The box never holds the user's terminal, so it cannot type into it, or read from it while
//! suspended. In a pipeline another program may want the keyboard, so there it is taken only once
//! the command asks for it.

use super::screen::{self, Screen};
use boxrun_sandbox::TerminalSetup;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, ioctl_fionbio, read, write};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, OutputModes, SpecialCodeIndex, Termios};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

/// Ctrl-Z as the kitty and xterm keyboard protocols spell it.
const SUSPEND_SEQUENCES: [&[u8]; 2] = [b"\x1b[122;5u", b"\x1b[27;5;122~"];
/// The most that one read of a pty gives.
const PTY_BUFFER: usize = 4096;

pub struct Terminal {
    setup: TerminalSetup,
    keyboard: BorrowedFd<'static>,
    screen: BorrowedFd<'static>,
    master: Option<OwnedFd>,
    /// The termios settings to restore. `Some` while the user's terminal is in raw mode.
    saved: Option<Termios>,
    wants_keyboard: bool,
    /// Input that has not been written to the box's pty yet, because its buffer was full.
    typed: Vec<u8>,
    saw_suspend_key: bool,
    /// The state in which the box left its terminal.
    was_raw: bool,
    output: Screen,
    /// It waits for a place between two of the box's escape sequences.
    notification: Option<String>,
}

/// Which of the streams that are terminals to read from, and which to write to.
fn keyboard_and_screen(all: [BorrowedFd; 3]) -> Option<(BorrowedFd, BorrowedFd)> {
    let terminals = || all.into_iter().filter(|&fd| termios::isatty(fd));
    let open_for = |fd, not| fcntl_getfl(fd).is_ok_and(|flags| flags & OFlags::RWMODE != not);
    let any = terminals().next()?;
    let keyboard = terminals().find(|&fd| open_for(fd, OFlags::WRONLY)).unwrap_or(any);
    Some((keyboard, terminals().find(|&fd| open_for(fd, OFlags::RDONLY)).unwrap_or(any)))
}

/// A terminal for a box, like the one behind any of these streams.
pub fn setup_for(all: [BorrowedFd; 3], foreground: bool) -> Option<TerminalSetup> {
    let (keyboard, screen) = keyboard_and_screen(all)?;
    Some(TerminalSetup {
        modes: termios::tcgetattr(keyboard).ok()?,
        size: termios::tcgetwinsize(screen).ok()?,
        streams: all.map(termios::isatty),
        foreground,
    })
}

impl Terminal {
    /// The terminal behind any of the standard streams.
    pub fn find() -> Option<Self> {
        let all = [stdin(), stdout(), stderr()];
        let (keyboard, screen) = keyboard_and_screen(all)?;
        let is_interactive = termios::isatty(stdin()) && termios::isatty(stdout());
        let setup = setup_for(all, is_interactive && in_foreground(keyboard))?;
        Some(Self {
            wants_keyboard: setup.foreground,
            setup,
            keyboard,
            screen,
            master: None,
            saved: None,
            typed: Vec::new(),
            saw_suspend_key: false,
            was_raw: false,
            output: Screen::default(),
            notification: None,
        })
    }

    pub fn setup(&self) -> &TerminalSetup {
        &self.setup
    }

    pub fn connect(&mut self, master: OwnedFd) -> io::Result<()> {
        ioctl_fionbio(&master, true)?;
        self.master = Some(master);
        self.resume();
        Ok(())
    }

    pub fn has_keyboard(&self) -> bool {
        self.saved.is_some()
    }

    /// Whether a program in the box is drawing on stderr's screen, so that a message would garble it.
    /// Once the box's terminal has closed, messages wait until the screen has been reset.
    pub fn is_full_screen(&self) -> bool {
        let is_raw = |modes: Termios| !modes.local_modes.contains(termios::LocalModes::ICANON);
        let is_drawing = |master| termios::tcgetattr(master).is_ok_and(is_raw);
        self.setup.streams[2] && self.master.as_ref().map_or(self.was_raw, is_drawing)
    }

    /// Rings the bell and sends a desktop notification, without drawing on the screen.
    pub fn notify(&mut self, text: &str) {
        self.notification = Some(screen::notification(text));
        self.send_notification();
    }

    fn send_notification(&mut self) {
        if let Some(sequence) = self.notification.take_if(|_| self.output.can_be_interrupted()) {
            self.write_all(sequence.as_bytes());
        }
    }

    pub fn saw_suspend_key(&self) -> bool {
        self.saw_suspend_key
    }

    /// Puts the user's terminal in raw mode and starts to relay input. Returns false while boxrun
    /// is in the background.
    pub fn take_keyboard(&mut self) -> bool {
        self.wants_keyboard = true;
        if !in_foreground(self.keyboard) {
            self.saved = None;
            return false;
        }
        let Ok(modes) = termios::tcgetattr(self.keyboard) else { return false };
        let saved = self.saved.get_or_insert(modes);
        let mut raw = saved.clone();
        raw.make_raw();
        if !self.setup.streams[1] {
            // The end of the pipeline writes to this terminal too, and expects it as it was.
            raw.output_modes = saved.output_modes;
        }
        termios::tcsetattr(self.keyboard, OptionalActions::Now, &raw).is_ok()
    }

    /// Flushes the box's output and restores the terminal's modes. Returns true if the user had
    /// just pressed Ctrl-Z.
    pub fn suspend(&mut self) -> bool {
        // Everything in the box has stopped or ended, so this is a bounded amount.
        self.show_waiting(512);
        if let Some(modes) = self.saved.take().filter(|_| in_foreground(self.keyboard)) {
            let _ = termios::tcsetattr(self.keyboard, OptionalActions::Now, &modes);
        }
        std::mem::take(&mut self.saw_suspend_key)
    }

    pub fn resume(&mut self) {
        if self.wants_keyboard && self.master.is_some() {
            self.take_keyboard();
        }
        self.copy_size();
    }

    pub fn size(&self) -> Option<termios::Winsize> {
        termios::tcgetwinsize(self.screen).ok()
    }

    pub fn copy_size(&self) {
        if let (Some(master), Some(size)) = (&self.master, self.size()) {
            let _ = termios::tcsetwinsize(master, size);
        }
    }

    /// What to wait for before the next `relay`.
    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let Some(master) = &self.master else { return Vec::new() };
        if !self.typed.is_empty() {
            return vec![PollFd::new(master, PollFlags::IN | PollFlags::OUT)];
        }
        let keyboard = self.has_keyboard().then(|| PollFd::new(&self.keyboard, PollFlags::IN));
        keyboard.into_iter().chain([PollFd::new(master, PollFlags::IN)]).collect()
    }

    pub fn relay(&mut self) {
        self.show_waiting(16);
        if self.has_keyboard() && self.typed.is_empty() && self.master.is_some() {
            self.read_keys();
        }
        if let Some(master) = self.master.as_ref().filter(|_| !self.typed.is_empty()) {
            let written = write(master, &self.typed).unwrap_or(0);
            self.typed.drain(..written);
        }
    }

    fn read_keys(&mut self) {
        // The descriptor is shared with the shell, so it cannot be made non-blocking.
        let mut ready = [PollFd::new(&self.keyboard, PollFlags::IN)];
        if poll(&mut ready, Some(&Timespec::default())) != Ok(1) {
            return;
        }
        let mut keys = [0; 4096];
        match read(self.keyboard, &mut keys) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            // The user's terminal has closed. Closing the box's hangs it up in turn.
            Ok(0) | Err(_) => self.master = None,
            Ok(length) => {
                let keys = &keys[..length];
                let suspend = self.setup.modes.special_codes[SpecialCodeIndex::VSUSP];
                self.saw_suspend_key = keys.contains(&suspend)
                    || SUSPEND_SEQUENCES.iter().any(|sequence| keys.starts_with(sequence));
                self.typed.extend(keys);
            }
        }
    }

    fn show_waiting(&mut self, most_pieces: usize) {
        (0..most_pieces).find(|_| !self.show_output());
    }

    /// Copies one piece of the box's output. False if there was none.
    fn show_output(&mut self) -> bool {
        let Some(master) = &self.master else { return false };
        // Each piece is passed on at once. Gathering several stalls both ptys in turn.
        let mut buffer = [0; PTY_BUFFER];
        match read(master, &mut buffer) {
            Ok(length @ 1..) => self.show(&buffer[..length]),
            Err(Errno::AGAIN | Errno::INTR) => return false,
            Ok(0) | Err(_) => {
                self.was_raw = self.is_full_screen();
                self.master = None;
                return false;
            }
        }
        true
    }

    /// Writes what a box has printed to its own terminal.
    pub fn show(&mut self, output: &[u8]) {
        let adds_return = OutputModes::OPOST | OutputModes::ONLCR;
        if termios::tcgetattr(self.screen)
            .is_ok_and(|modes| modes.output_modes.contains(adds_return))
        {
            // Both terminals would turn a newline into CR LF.
            let kept = (0..output.len()).filter(|&at| !output[at..].starts_with(b"\r\n"));
            self.write_all(&kept.map(|at| output[at]).collect::<Vec<_>>());
        } else {
            self.write_all(output);
        }
        self.output.follow(output);
        self.send_notification();
    }

    fn write_all(&self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match write(self.screen, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::AGAIN | Errno::INTR) => {
                    let _ = poll(&mut [PollFd::new(&self.screen, PollFlags::OUT)], None);
                }
                Err(_) => return,
            }
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.suspend();
        // A program that is killed cannot leave the other screen, or show the cursor again.
        let reset = self.output.take_reset();
        self.write_all(reset.as_bytes());
    }
}

/// A terminal that is not our controlling one has no job control, so it is always ours to use.
fn in_foreground(terminal: BorrowedFd) -> bool {
    termios::tcgetpgrp(terminal).map_or(true, |job| job == rustix::process::getpgrp())
}
