//! The keeper's socket, through which a near side watches a session, feeds it and signals it.

use super::served::Session;
use super::spool::Watchers;
use super::streams;
use crate::remote::wire::{Chunk, Input, Notice, Output, Stream, Visit, splice};
use crate::workspace::RunId;
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use rustix::process::Pid;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::Builder;

pub struct Visits {
    supervisor: Pid,
    pub terminal: Option<File>,
    /// By [`Input`].
    inlets: [Mutex<Inlet>; 2],
    hung_up: Mutex<Vec<Output>>,
    watchers: Watchers,
}

struct Inlet {
    /// `None` once it is closed.
    file: Option<File>,
    /// How many bytes have come from each sender.
    received: BTreeMap<RunId, u64>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Visits {
    /// Each visit has a thread, since input may wait for as long as the command does not read.
    pub fn serve(
        listener: UnixListener,
        supervisor: Pid,
        inlets: [Option<File>; 2],
        watchers: Watchers,
    ) -> io::Result<Arc<Self>> {
        let terminal =
            inlets[Input::Keyboard as usize].as_ref().map(File::try_clone).transpose()?;
        let inlets = inlets.map(|file| Mutex::new(Inlet { file, received: BTreeMap::new() }));
        let visits =
            Arc::new(Self { supervisor, terminal, inlets, hung_up: Mutex::default(), watchers });
        let shared = visits.clone();
        Builder::new().spawn(move || {
            for visitor in listener.incoming().flatten() {
                let visits = shared.clone();
                let _ = Builder::new().spawn(move || visits.answer(Stream(visitor)));
            }
        })?;
        Ok(visits)
    }

    pub fn is_read(&self, output: Output) -> bool {
        !locked(&self.hung_up).contains(&output)
    }

    fn answer(&self, visitor: Stream) -> Result<()> {
        match visitor.receive()? {
            Visit::Watch => {
                visitor.0.set_nonblocking(true)?;
                let mut watchers = locked(&self.watchers);
                (&visitor.0).write_all(&[0])?;
                watchers.push(visitor.0);
                return Ok(());
            }
            Visit::Feed { input, sender } => self.feed(&visitor, input, sender)?,
            Visit::Tell(Notice::Signal(name)) => self.signal(name.parse()?)?,
            Visit::Tell(Notice::Resize(size)) => {
                self.terminal.iter().try_for_each(|terminal| streams::resize(terminal, size))?;
                self.signal(Signal::SIGWINCH)?;
            }
            Visit::Tell(Notice::Hangup(output)) => locked(&self.hung_up).push(output),
        }
        visitor.answer(&())
    }

    fn signal(&self, signal: Signal) -> nix::Result<()> {
        kill(nix::unistd::Pid::from_raw(self.supervisor.as_raw_pid()), signal)
    }

    /// A link that has been lost may still be delivering its last chunks, beside the new one.
    fn feed(&self, visitor: &Stream, input: Input, sender: RunId) -> Result<()> {
        let inlet = &self.inlets[input as usize];
        let count = *locked(inlet).received.entry(sender.clone()).or_default();
        visitor.answer(&count)?;
        loop {
            let Chunk { at, bytes } = visitor.receive()?;
            let Inlet { file, received } = &mut *locked(inlet);
            let count = received.entry(sender.clone()).or_default();
            let known = count.checked_sub(at).context("some input is missing")?;
            let new = bytes.get(known as usize..).unwrap_or_default();
            *count += new.len() as u64;
            if bytes.is_empty() || file.as_ref().is_none_or(|mut file| file.write_all(new).is_err())
            {
                // The keyboard has no end, since another terminal can take the session over.
                file.take_if(|_| matches!(input, Input::Stdin));
                return Ok(());
            }
        }
    }
}

/// For the process of a call.
pub fn pass_on(stream: &Stream, session: &Session, visit: &Visit) -> Result<()> {
    let keeper = Stream(session.connect().context("its command is not running")?);
    keeper.send(visit)?;
    Ok(splice(stream, keeper)?)
}

pub fn tell(session: &Session, notice: Notice) -> Result<()> {
    let keeper = Stream(session.connect()?);
    keeper.send(&Visit::Tell(notice))?;
    keeper.reply()
}
