//! Attends a running box: passes on signals, relays its terminal, and follows job control.

use super::job::Ui;
use super::mailbox::Mailbox;
use super::platform::Attended;
use super::terminal::Terminal;
use crate::failure::{Message, status};
use crate::policy::quantity::Time;
use anyhow::Result;
use boxrun_sandbox::sys::signals::{self, Delivery, Queue};
use boxrun_sandbox::{Control, Event, Order, Recipient};
use nix::sys::signal::{SigSet, Signal, Signal::*, killpg, raise};
use rustix::event::{PollFd, PollFlags, poll};
use std::io;

const TAKEN: [Signal; 10] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT];

/// The guard takes file leases, and a lease that is broken sends SIGIO, which would end boxrun.
pub fn block_sigio() -> io::Result<()> {
    Ok(SigSet::from(SIGIO).thread_block()?)
}

/// The signals that wait in a queue while a box runs. Once this is dropped, the user can end boxrun
/// again, as in the long steps that may follow a run.
pub struct Signals(pub Queue);

impl Signals {
    pub fn take() -> io::Result<Self> {
        Queue::take(&TAKEN).map(Self)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let _ = signals::release(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
    }
}

pub struct Session<'a> {
    pub signals: Option<&'a Signals>,
    pub terminal: Option<Terminal>,
    pub mailbox: &'a Mailbox,
    pub ui: &'a dyn Ui,
    /// Whether the user's terminal is on another machine, so that its signals come from a process.
    pub is_remote: bool,
}

impl Session<'_> {
    /// Leaves the terminal as it was. After a status, the box's processes have ended.
    pub fn attend(mut self, sandbox: &dyn Attended) -> Result<u8> {
        let (control, queue) = (sandbox.control(), self.signals.map(|signals| &signals.0));
        loop {
            let mut ready = vec![
                PollFd::new(control, PollFlags::IN),
                PollFd::new(&self.mailbox.waker, PollFlags::IN),
            ];
            ready.extend(queue.map(|queue| PollFd::new(queue, PollFlags::IN)));
            ready.extend(self.terminal.iter().flat_map(Terminal::interests));
            rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
            let [has_event, has_mail] = [0, 1].map(|at| !ready[at].revents().is_empty());

            if let Some(terminal) = &mut self.terminal {
                terminal.relay();
            }
            if has_mail {
                self.mailbox.waker.reset();
            }
            let is_full_screen = self.terminal.as_ref().is_some_and(Terminal::is_full_screen);
            let is_terminal = self.terminal.as_ref().is_some_and(|it| it.setup().streams[2]);
            let (messages, bell) = self.mailbox.take_due(is_terminal, is_full_screen);
            self.terminal.iter_mut().zip(bell).for_each(|(terminal, text)| terminal.notify(&text));
            messages.iter().for_each(|message| self.ui.note(message));
            while let Some(delivery) = queue.map(Queue::next).transpose()?.flatten() {
                self.on_signal(control, delivery);
            }
            if has_event && let Some(status) = self.on_event(sandbox)? {
                return Ok(status);
            }
        }
    }

    fn on_signal(&mut self, control: &Control, Delivery { signal, from_kernel }: Delivery) {
        match (signal, &mut self.terminal) {
            (SIGTSTP, _) => control.order(Order::Suspend),
            (SIGWINCH, Some(terminal)) => terminal.copy_size(),
            (SIGCONT, Some(terminal)) => terminal.resume(),
            (SIGCONT, None) => {}
            _ => {
                // A terminal signals a whole job, and so does a shell when its terminal closes.
                let is_typed =
                    from_kernel || (self.is_remote && matches!(signal, SIGINT | SIGQUIT));
                let to =
                    if is_typed || signal == SIGHUP { Recipient::Job } else { Recipient::Command };
                control.order(Order::Signal(signal as i32, to));
            }
        }
    }

    fn on_event(&mut self, sandbox: &dyn Attended) -> Result<Option<u8>> {
        let control = sandbox.control();
        let event = control.event().map_err(|error| sandbox.explain(error))?;
        match (event, &mut self.terminal) {
            (Event::Exited(status), _) => return Ok(Some(status)),
            (Event::TimedOut(time), _) => {
                let message = Message::new(format!("limits.timeout {} ended the run", Time(time)));
                self.mailbox.post(message.hint("give it longer with --timeout"));
                return Ok(Some(status::TIMED_OUT));
            }
            (Event::Stopped(libc::SIGTTIN | libc::SIGTTOU), Some(terminal)) => {
                if terminal.take_keyboard() {
                    control.order(Order::Foreground);
                } else {
                    // In the background, a job that needs the keyboard stops.
                    control.order(Order::Suspend);
                }
            }
            // An editor stops itself on Ctrl-Z. If the box lacks the keyboard, that was not the user.
            (Event::Stopped(signal), Some(terminal))
                if terminal.has_keyboard()
                    && (signal == libc::SIGTSTP || terminal.saw_suspend_key()) =>
            {
                control.order(Order::Suspend);
            }
            (Event::Suspended, _) => {
                self.sleep_until_continued()?;
                sandbox.before_resume();
                control.order(Order::Resume);
            }
            _ => {}
        }
        Ok(None)
    }

    fn sleep_until_continued(&mut self) -> io::Result<()> {
        // Ctrl-Z would have stopped our whole job, wrapper scripts too. Only the user's own key
        // press does that here, so a box cannot signal those processes by stopping itself.
        let whole_job = self.terminal.as_mut().is_some_and(Terminal::suspend);
        let stop = || match whole_job {
            true => killpg(nix::unistd::getpgrp(), SIGTSTP),
            false => raise(SIGTSTP),
        };
        self.signals.map(|signals| signals.0.let_through(SIGTSTP, stop)).transpose()?;
        self.terminal.iter_mut().for_each(Terminal::resume);
        Ok(())
    }
}
