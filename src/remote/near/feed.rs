//! Sends input to a session, each byte once, across lost links.

use super::peer::Peer;
use super::record::RemoteRun;
use crate::remote::wire::{Call, Chunk, Input, SessionId, Stream, Visit};
use crate::workspace::RunId;
use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags, poll};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// More than all the buffers on the way can hold.
const KEPT: usize = 8 << 20;
const PIECE: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(100);

struct Feeder {
    source: File,
    /// The latest of the bytes that have been read.
    recent: VecDeque<u8>,
    read: u64,
    has_ended: bool,
}

/// The thread ends when all of `source` has arrived, or no more is wanted.
pub fn spawn(
    peer: &Arc<Peer>,
    session: &SessionId,
    input: Input,
    source: File,
) -> io::Result<JoinHandle<()>> {
    let call = Call::Visit(session.clone(), Visit::Feed { input, sender: RunId::new() });
    let (peer, mut feeder) =
        (peer.clone(), Feeder { source, recent: VecDeque::new(), read: 0, has_ended: false });
    thread::Builder::new().spawn(move || {
        while peer
            .live_link()
            .is_none_or(|link| link.call(&call).and_then(|it| feeder.feed(&it)).is_err())
        {
            thread::sleep(PAUSE);
        }
    })
}

/// Ends the command's stdin, once no other process feeds it. The end may have to wait behind input
/// that the command has not read, so this has a thread too.
pub fn end_input(run: &RemoteRun) -> io::Result<()> {
    let (peer, feeding) = (run.peer.clone(), run.feeding()?);
    let end = move || {
        let _ = SigSet::all().thread_block();
        feeding.lock()?;
        spawn(&peer, &SessionId::of(&peer.run), Input::Stdin, File::open("/dev/null")?)
    };
    thread::Builder::new().spawn(end).map(drop)
}

impl Feeder {
    fn feed(&mut self, stream: &Stream) -> Result<()> {
        let at: u64 = stream.reply()?;
        let missed = self.read.checked_sub(at).and_then(|it| usize::try_from(it).ok());
        let known =
            missed.and_then(|it| self.recent.len().checked_sub(it)).context("input was lost")?;
        if known < self.recent.len() {
            stream.send(&Chunk { at, bytes: self.recent.range(known..).copied().collect() })?;
        }
        let mut piece = vec![0; PIECE];
        while !self.has_ended {
            let mut ready =
                [PollFd::new(stream, PollFlags::IN), PollFd::new(&self.source, PollFlags::IN)];
            poll(&mut ready, None)?;
            if !ready[0].revents().is_empty() {
                return stream.reply();
            }
            match self.source.read(&mut piece) {
                Ok(length @ 1..) => self.send(stream, &piece[..length])?,
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock
                    ) => {}
                Ok(0) | Err(_) => self.has_ended = true,
            }
        }
        stream.send(&Chunk { at: self.read, bytes: Vec::new() })?;
        stream.reply()
    }

    fn send(&mut self, stream: &Stream, bytes: &[u8]) -> Result<()> {
        let chunk = Chunk { at: self.read, bytes: bytes.into() };
        self.recent.extend(bytes);
        self.recent.drain(..self.recent.len().saturating_sub(KEPT));
        self.read += bytes.len() as u64;
        stream.send(&chunk)
    }
}
