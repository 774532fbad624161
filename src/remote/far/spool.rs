//! A session's events, in a file. A near side that comes back goes on from its offset.

use super::served::{Ending, Session};
use crate::os::dir::{self, Dir};
use crate::remote::wire::{Event, Output, Stream, Visit, frame, read_frame};
use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FallocateFlags, fallocate};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const EVENTS: &str = "events";
/// The offset of the first event that is still there.
const RELEASED: &str = "released";
/// With this much output that nobody has read, the command waits.
const MAX_UNREAD: u64 = 1 << 30;
const PAUSE: Duration = Duration::from_millis(100);

/// Each gets a byte when there are new events.
pub type Watchers = Arc<Mutex<Vec<UnixStream>>>;

pub struct Spool {
    file: File,
    length: u64,
    released: u64,
    pub has_dropped: bool,
    pub watchers: Watchers,
}

impl Spool {
    pub fn create(folder: &Dir) -> io::Result<Self> {
        let file = folder.new_file(EVENTS.as_ref(), 0o600)?;
        Ok(Self { file, length: 0, released: 0, has_dropped: false, watchers: Watchers::default() })
    }

    /// Waits while too much is unread. It fails only once the session is removed.
    pub fn append(&mut self, session: &Session, event: &Event) -> Result<()> {
        let frame = frame(event)?;
        while self.is_full(session) {
            ensure!(self.file.metadata()?.nlink() > 0, "the session has been removed");
            std::thread::sleep(PAUSE);
        }
        // To wait for a full disk would keep the run from ever ending.
        if self.file.write_all_at(&frame, self.length).is_err() {
            self.has_dropped = true;
            return Ok(self.file.set_len(self.length)?);
        }
        self.length += frame.len() as u64;
        // One whose buffer is full has enough to wake it.
        let is_there =
            |sent: io::Result<usize>| !sent.is_err_and(|it| it.kind() != io::ErrorKind::WouldBlock);
        let mut watchers = self.watchers.lock().unwrap_or_else(PoisonError::into_inner);
        watchers.retain(|mut watcher| is_there(watcher.write(&[0])));
        Ok(())
    }

    fn is_full(&mut self, session: &Session) -> bool {
        let is_over = |released| self.length.saturating_sub(released) > MAX_UNREAD;
        if is_over(self.released) {
            self.released = released(session);
        }
        is_over(self.released)
    }
}

fn released(session: &Session) -> u64 {
    std::fs::read_to_string(session.0.join(RELEASED))
        .ok()
        .and_then(|it| it.parse().ok())
        .unwrap_or(0)
}

pub fn release(session: &Session, before: u64) -> Result<()> {
    dir::save(&session.0.join(RELEASED), before.to_string().as_bytes())?;
    let file = File::options().write(true).open(session.0.join(EVENTS))?;
    // Where the file system has no holes, the room is free only at the run's end.
    let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, before);
    Ok(())
}

/// Sends each event from `from` on, until the session or the stream ends.
pub fn follow(stream: &Stream, session: &Session, from: u64) -> Result<()> {
    let (mut file, mut offset) = (File::open(session.0.join(EVENTS))?, from.max(released(session)));
    // The keeper's first byte says that it will tell of all further events.
    let watch = |keeper: &Stream| {
        keeper.send(&Visit::Watch).is_ok() && (&keeper.0).read_exact(&mut [0]).is_ok()
    };
    let mut keeper = session.connect().ok().map(Stream).filter(watch);
    stream.answer(&offset)?;
    loop {
        file.seek(SeekFrom::Start(offset))?;
        // The last one may not be whole yet.
        while let Ok(frame) = read_frame(&file) {
            stream.send_frame(&frame)?;
            offset += frame.len() as u64;
        }
        let Some(watched) = &keeper else { return send_end(stream, session.ending()) };
        let mut ready = [PollFd::new(watched, PollFlags::IN), PollFd::new(stream, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
        if !ready[1].revents().is_empty() {
            return Ok(());
        }
        keeper.take_if(|it| !(&it.0).read(&mut [0; 4096]).is_ok_and(|length| length > 0));
    }
}

fn send_end(stream: &Stream, ending: Option<Ending>) -> Result<()> {
    if ending.is_some_and(|it| it.has_dropped_output) {
        let note = "boxrun: some output is missing, since that machine's disk was full\n  free some room there\n";
        stream.send(&Event::Output(Output::Stderr, note.into()))?;
    }
    stream.send(&Event::Ended(ending.map(|it| it.status)))
}
