//! Reads a session's events, each once, across lost links.

use super::peer::Peer;
use crate::failure::Message;
use crate::remote::wire::{Call, Event, SessionId, Stream};
use crate::run::Ui;
use anyhow::Result;

/// The far side is told each time that this much has been shown. Less stays there for `boxrun wait`.
const RELEASE_STEP: u64 = 64 << 20;

pub struct Follower<'a> {
    peer: &'a Peer,
    session: &'a SessionId,
    stream: Option<Stream>,
    offset: u64,
    released: u64,
    /// Whether earlier events are gone, since another process has shown them.
    has_skipped: bool,
}

impl<'a> Follower<'a> {
    pub fn new(peer: &'a Peer, session: &'a SessionId) -> Self {
        Self { peer, session, stream: None, offset: 0, released: 0, has_skipped: false }
    }

    /// Readable when the next event has come, or the link is lost.
    pub fn stream(&mut self) -> Result<&Stream> {
        let stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let stream = self
                    .peer
                    .call(&Call::Follow { session: self.session.clone(), from: self.offset })?;
                let first: u64 = stream.reply()?;
                self.has_skipped |= first > self.offset;
                (self.offset, self.released) =
                    (first, self.released.max(first.saturating_sub(RELEASE_STEP)));
                stream
            }
        };
        Ok(self.stream.insert(stream))
    }

    pub fn try_next(&mut self, ui: &dyn Ui) -> Result<Event> {
        self.stream()?;
        if std::mem::take(&mut self.has_skipped) {
            ui.warn(&Message::new("the run's earlier output has been shown, and was not kept"));
            return Ok(Event::Started);
        }
        if self.offset.saturating_sub(self.released) > RELEASE_STEP {
            self.peer
                .call(&Call::Release { session: self.session.clone(), before: self.offset })?
                .reply::<()>()?;
            self.released = self.offset;
        }
        let (event, length) =
            self.stream()?.receive_counted().inspect_err(|_| self.stream = None)?;
        self.offset = self.offset.saturating_add(length);
        Ok(event)
    }

    pub fn next(&mut self, ui: &dyn Ui) -> Result<Event> {
        self.peer.persist(ui, || self.try_next(ui))
    }
}
