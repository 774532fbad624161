//! Attends a running box: passes on signals, relays its terminal, and follows job control.

use super::Say;
use super::mailbox::Mailbox;
use super::terminal::Terminal;
use super::witness::Witness;
use crate::backend::linux::{Event, Order, Recipient, Running};
use crate::failure::{Message, status};
use crate::policy::quantity::Time;
use anyhow::Result;
use nix::sys::signal::{SigSet, Signal, Signal::*, killpg, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use std::io;

const TAKEN: [Signal; 10] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT];

/// From here on these signals wait in a queue, so none can end boxrun before it has tidied up.
pub fn take_signals() -> io::Result<SignalFd> {
    let signals = SigSet::from_iter(TAKEN);
    // SIGIO only has to be kept from ending us; see `has_writers`.
    (signals | SIGIO).thread_block()?;
    Ok(SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?)
}

pub struct Session<'a> {
    pub running: &'a Running,
    pub signals: SignalFd,
    pub terminal: Option<Terminal>,
    pub mailbox: &'a Mailbox,
    pub say: Say<'a>,
    pub witness: Option<&'a Witness>,
    /// Called before a suspended box goes on.
    pub on_resume: &'a dyn Fn(),
}

impl Session<'_> {
    /// Leaves the terminal as it was. After a status, only init is left of the box.
    pub fn attend(mut self) -> Result<u8> {
        loop {
            let mut ready = vec![
                PollFd::new(self.running, PollFlags::IN),
                PollFd::new(&self.signals, PollFlags::IN),
                PollFd::new(&self.mailbox.bell, PollFlags::IN),
            ];
            ready.extend(self.terminal.iter().flat_map(Terminal::interests));
            rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
            let has_event = !ready[0].revents().is_empty();

            if let Some(terminal) = &mut self.terminal {
                terminal.relay();
            }
            self.mailbox.bell.silence();
            if !self.terminal.as_ref().is_some_and(Terminal::is_full_screen) {
                self.mailbox.take().iter().for_each(self.say);
            }
            while let Some(info) = self.signals.read_signal()? {
                self.on_signal(
                    Signal::try_from(info.ssi_signo as i32)?,
                    info.ssi_code == libc::SI_KERNEL,
                );
            }
            if has_event && let Some(status) = self.on_event()? {
                return Ok(status);
            }
        }
    }

    fn on_signal(&mut self, signal: Signal, from_terminal: bool) {
        match (signal, &mut self.terminal) {
            (SIGTSTP, _) => self.running.order(Order::Suspend),
            (SIGWINCH, Some(terminal)) => terminal.copy_size(),
            (SIGCONT, Some(terminal)) => terminal.resume(),
            (SIGCONT, None) => {}
            _ => {
                // A terminal signals a whole job, and so does a shell when its terminal closes.
                let to = if from_terminal || signal == SIGHUP {
                    Recipient::Job
                } else {
                    Recipient::Command
                };
                self.running.order(Order::Signal(signal as i32, to));
            }
        }
    }

    fn on_event(&mut self) -> Result<Option<u8>> {
        let (event, mut descriptors) = self.running.event()?;
        match (event, &mut self.terminal) {
            (Event::Exited(status), _) => return Ok(Some(self.conclude(status))),
            (Event::TimedOut(time), _) => {
                let message = Message::new(format!("limits.timeout {} ended the run", Time(time)));
                self.mailbox.post(message.hint("give it longer with --timeout"));
                return Ok(Some(self.conclude(status::TIMED_OUT)));
            }
            (Event::Terminal, Some(terminal)) => terminal.connect(descriptors.pop())?,
            (Event::Stopped(libc::SIGTTIN | libc::SIGTTOU), Some(terminal)) => {
                if terminal.take_keyboard() {
                    self.running.order(Order::Foreground);
                } else {
                    // In the background, a job that needs the keyboard stops.
                    self.running.order(Order::Suspend);
                }
            }
            // Editors stop themselves on Ctrl-Z. Without the keyboard, the user did not ask.
            (Event::Stopped(signal), Some(terminal))
                if terminal.has_keyboard()
                    && (signal == libc::SIGTSTP || terminal.saw_suspend_key()) =>
            {
                self.running.order(Order::Suspend);
            }
            (Event::Observed, _) => {
                if let Some((witness, listener)) = self.witness.zip(descriptors.pop()) {
                    witness.watch(listener)?;
                }
            }
            (Event::Unobserved(cause), _) => {
                if let Some(witness) = self.witness {
                    witness.go_blind(cause);
                }
            }
            (Event::Suspended, _) => self.sleep_until_continued()?,
            _ => {}
        }
        Ok(None)
    }

    fn conclude(&self, status: u8) -> u8 {
        self.running.limits_hit(status).into_iter().for_each(|message| self.mailbox.post(message));
        status
    }

    fn sleep_until_continued(&mut self) -> io::Result<()> {
        // Ctrl-Z would have stopped our whole job, wrapper scripts too. Only the user's own key
        // press does that here, so a box cannot signal those processes by stopping itself.
        if self.terminal.as_mut().is_some_and(Terminal::suspend) {
            killpg(nix::unistd::getpgrp(), SIGTSTP)?;
        } else {
            raise(SIGTSTP)?;
        }
        let stop = SigSet::from(SIGTSTP);
        stop.thread_unblock()?;
        stop.thread_block()?;

        if let Some(terminal) = &mut self.terminal {
            terminal.resume();
        }
        (self.on_resume)();
        self.running.order(Order::Resume);
        Ok(())
    }
}
