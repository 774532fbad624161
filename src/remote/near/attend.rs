//! Attends a session: relays its streams and its terminal, and passes on signals.

use super::feed;
use super::follow::Follower;
use super::peer::{Peer, Retry};
use crate::failure::{Failure, status};
use crate::remote::wire::{
    Call, Chunk, Event, Input, Lost, Notice, Output, Screen, SessionId, Size, Visit, Work,
};
use crate::run::{Signals, Terminal, Ui};
use crate::workspace::RunId;
use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal::*, raise};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::FileType;
use rustix::termios::{SpecialCodeIndex, Winsize};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

pub struct Attendant<'a> {
    pub peer: &'a Arc<Peer>,
    pub session: &'a SessionId,
    pub terminal: Option<Terminal>,
    pub ui: &'a dyn Ui,
}

/// What an attendant has while it attends.
struct Attending<'a> {
    attendant: Attendant<'a>,
    follower: Follower<'a>,
    signals: Signals,
    /// Takes the keys, once the command wants them.
    keys: Option<OwnedFd>,
    /// What the far side has not been told yet.
    notices: VecDeque<Notice>,
    unread: Vec<Output>,
}

pub fn start(
    peer: &Peer,
    session: &SessionId,
    terminal: Option<&Terminal>,
    work: &Work,
    ui: &dyn Ui,
) -> Result<()> {
    let screen = terminal.map(Terminal::setup).map(|setup| Screen {
        streams: setup.streams,
        size: size(setup.size),
        erase: setup.modes.special_codes[SpecialCodeIndex::VERASE],
    });
    peer.persist(ui, || {
        let stream = peer.call(&Call::Start(session.clone(), screen))?;
        stream.send(work)?;
        stream.reply()
    })
}

fn size(size: Winsize) -> Size {
    Size { rows: size.ws_row, columns: size.ws_col }
}

/// Whether stdin is a file or a pipe, and so not a terminal or /dev/null.
pub fn has_input() -> bool {
    let kind = rustix::fs::fstat(io::stdin()).map(|it| FileType::from_raw_mode(it.st_mode));
    kind.is_ok_and(|kind| kind != FileType::CharacterDevice)
}

pub fn own_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Closes the command's stdin, if that is a pipe.
pub fn end_input(peer: &Peer, session: &SessionId, ui: &dyn Ui) -> Result<()> {
    let call =
        Call::Visit(session.clone(), Visit::Feed { input: Input::Stdin, sender: RunId::new() });
    peer.persist(ui, || {
        let stream = peer.call(&call)?;
        let ended = stream.reply().and_then(|at| stream.send(&Chunk { at, bytes: Vec::new() }));
        unless_ended(ended.and_then(|()| stream.reply()))
    })
}

/// A visit also fails when the command has ended, and the session's events tell of that.
fn unless_ended(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.is::<Lost>() => Err(error),
        _ => Ok(()),
    }
}

impl<'a> Attendant<'a> {
    /// Gives the command's exit status, or `None` if its keeper was killed.
    pub fn attend(self) -> Result<Option<u8>> {
        let has_input = !self.terminal.as_ref().is_some_and(|it| it.setup().streams[0]);
        let attending = self.begin()?;
        let Self { peer, session, .. } = &attending.attendant;
        has_input.then(|| feed::spawn(peer, session, Input::Stdin, own_input()?)).transpose()?;
        attending.run()
    }

    /// The same for a session that another process has attended before.
    pub fn take_over(self) -> Result<Option<u8>> {
        let mut attending = self.begin()?;
        attending.connect_terminal()?;
        attending.note_size();
        attending.run()
    }

    fn begin(self) -> Result<Attending<'a>> {
        // Threads inherit what is blocked, so this comes before them.
        let signals = Signals::take().context("cannot take over signals")?;
        let (keys, typed) = UnixStream::pair()?;
        if self.terminal.is_some() {
            feed::spawn(self.peer, self.session, Input::Keyboard, OwnedFd::from(typed).into())?;
        }
        let (follower, keys) = (Follower::new(self.peer, self.session), Some(keys.into()));
        Ok(Attending {
            attendant: self,
            follower,
            signals,
            keys,
            notices: VecDeque::new(),
            unread: Vec::new(),
        })
    }
}

impl Attending<'_> {
    fn run(mut self) -> Result<Option<u8>> {
        let mut retry = Retry::new(self.attendant.peer, self.attendant.ui);
        loop {
            let error = match self.step() {
                Ok(Some(Event::Ended(status))) => return Ok(status),
                Ok(_) => {
                    retry.reset();
                    continue;
                }
                Err(error) => error,
            };
            // Ctrl-C also ends ssh. That is no news, and the signal is for the command.
            self.read_signals()?;
            retry.is_expected = self.notices.iter().any(|it| matches!(it, Notice::Signal(_)));
            // ssh may have to ask for a password.
            self.attendant.terminal.iter_mut().for_each(|terminal| _ = terminal.suspend());
            self.reconnect(&mut retry, error)?;
            self.attendant.terminal.iter_mut().for_each(Terminal::resume);
        }
    }

    fn reconnect(&mut self, retry: &mut Retry, mut error: anyhow::Error) -> Result<()> {
        loop {
            retry.after(error)?;
            error = match self.follower.stream() {
                Ok(_) => return Ok(()),
                Err(error) => error,
            };
            // With no link to pass it on, a signal to end is for this process.
            while let Some(delivery) = self.signals.0.next()? {
                if let signal @ (SIGINT | SIGTERM | SIGHUP | SIGQUIT) = delivery.signal {
                    bail!(
                        Failure::new("the link is still down")
                            .status(status::of_signal(signal as i32))
                    );
                }
            }
        }
    }

    /// Waits for anything to happen, and gives the event if it was one.
    fn step(&mut self) -> Result<Option<Event>> {
        let Attendant { peer, session, ui, .. } = self.attendant;
        while let Some(notice) = self.notices.front() {
            let told = peer.call(&Call::Visit(session.clone(), Visit::Tell(notice.clone())));
            unless_ended(told?.reply())?;
            self.notices.pop_front();
        }
        let mut ready = vec![
            PollFd::new(self.follower.stream()?, PollFlags::IN),
            PollFd::new(&self.signals.0, PollFlags::IN),
        ];
        ready.extend(self.attendant.terminal.iter().flat_map(Terminal::interests));
        rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
        let has_event = !ready[0].revents().is_empty();

        self.attendant.terminal.iter_mut().for_each(Terminal::relay);
        self.read_signals()?;
        let event = has_event.then(|| self.follower.try_next(ui)).transpose()?;
        match &event {
            Some(Event::Output(output, bytes)) => self.show(*output, bytes),
            Some(Event::Keyboard) => {
                self.connect_terminal()?;
                self.attendant.terminal.iter_mut().for_each(|it| _ = it.take_keyboard());
            }
            _ => {}
        }
        Ok(event)
    }

    fn connect_terminal(&mut self) -> io::Result<()> {
        let both = self.attendant.terminal.as_mut().and_then(|it| Some((it, self.keys.take()?)));
        both.map_or(Ok(()), |(terminal, keys)| terminal.connect(keys))
    }

    fn show(&mut self, output: Output, bytes: &[u8]) {
        if let Some(terminal) =
            self.attendant.terminal.as_mut().filter(|_| output == Output::Terminal)
        {
            terminal.show(bytes);
        } else if !self.unread.contains(&output) && print(output, bytes).is_err() {
            // As `head` does. The command then gets SIGPIPE, as it would here.
            self.unread.push(output);
            self.notices.extend((output != Output::Terminal).then_some(Notice::Hangup(output)));
        }
    }

    fn note_size(&mut self) {
        let now = self.attendant.terminal.as_ref().and_then(Terminal::size);
        self.notices.extend(now.map(size).map(Notice::Resize));
    }

    fn read_signals(&mut self) -> Result<()> {
        while let Some(delivery) = self.signals.0.next()? {
            match delivery.signal {
                SIGWINCH => self.note_size(),
                // The far box goes on meanwhile.
                SIGTSTP => {
                    self.attendant.terminal.iter_mut().for_each(|terminal| _ = terminal.suspend());
                    self.signals.0.let_through(SIGTSTP, || raise(SIGTSTP))?;
                    self.attendant.terminal.iter_mut().for_each(Terminal::resume);
                }
                SIGCONT => self.attendant.terminal.iter_mut().for_each(Terminal::resume),
                other => self.notices.push_back(Notice::Signal(other.to_string())),
            }
        }
        Ok(())
    }
}

pub fn print(output: Output, bytes: &[u8]) -> io::Result<()> {
    match output {
        Output::Stderr => io::stderr().write_all(bytes),
        Output::Stdout | Output::Terminal => {
            io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
        }
    }
}
