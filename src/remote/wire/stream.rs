//! One stream of a link: messages and files, each after its length.

use crate::failure::{Failure, Message, status};
use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;

/// For a call and its work, which only the near side sends.
const MAX_MESSAGE: u32 = 128 << 20;
const MAX_ANSWER: u32 = 16 << 20;
const MAX_FILE: u64 = 64 << 30;
const PIECE: usize = 64 << 10;

/// The link has broken. Every call can be made again on a new one.
#[derive(Debug)]
pub struct Lost(pub String);

pub type Reply<T> = Result<T, Refusal>;

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    message: Message,
    status: u8,
}

pub struct Stream(pub UnixStream);

pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(bytes.len() - 4).ok().filter(|&length| length <= MAX_MESSAGE);
    bytes[..4].copy_from_slice(&length.ok_or_else(|| too_long(MAX_MESSAGE))?.to_le_bytes());
    Ok(bytes)
}

/// The next frame, with its length still in front.
pub fn read_frame(from: impl Read) -> io::Result<Vec<u8>> {
    read_within(MAX_MESSAGE, from)
}

fn read_within(limit: u32, mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut header = [0; 4];
    from.read_exact(&mut header)?;
    let length = Some(u32::from_le_bytes(header)).filter(|&length| length <= limit);
    let (length, mut bytes) =
        (u64::from(length.ok_or_else(|| too_long(limit))?), Vec::from(header));
    match from.take(length).read_to_end(&mut bytes)? as u64 == length {
        true => Ok(bytes),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn too_long(limit: u32) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a message is over {} MiB", limit >> 20))
}

fn lost(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::InvalidData => error.into(),
        io::ErrorKind::WouldBlock => Lost("no answer has come in time".into()).into(),
        _ => Lost("the connection has ended".into()).into(),
    }
}

impl Stream {
    pub fn send(&self, message: &impl Serialize) -> Result<()> {
        self.send_frame(&frame(message)?)
    }

    pub fn send_frame(&self, frame: &[u8]) -> Result<()> {
        (&self.0).write_all(frame).map_err(lost)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        self.receive_counted().map(|(message, _)| message)
    }

    /// Also gives how many bytes of the stream it took.
    pub fn receive_counted<T: DeserializeOwned>(&self) -> Result<(T, u64)> {
        self.receive_within(MAX_ANSWER)
    }

    pub fn receive_from_near<T: DeserializeOwned>(&self) -> Result<T> {
        self.receive_within(MAX_MESSAGE).map(|(message, _)| message)
    }

    fn receive_within<T: DeserializeOwned>(&self, limit: u32) -> Result<(T, u64)> {
        let frame = read_within(limit, &self.0).map_err(lost)?;
        let message = postcard::from_bytes(&frame[4..]).map_err(|error| {
            Failure::new(format!("cannot understand the other machine's boxrun: {error}"))
                .hint("use the same build of boxrun on both machines")
        })?;
        Ok((message, frame.len() as u64))
    }

    /// The far side sends each message with this, so that an error can stand in for any.
    pub fn answer(&self, message: &impl Serialize) -> Result<()> {
        self.send(&Reply::Ok(message))
    }

    pub fn refuse(&self, error: &anyhow::Error) -> Result<()> {
        let (message, status) = (Failure::message_of(error), status::of_error(error));
        self.send(&Reply::<()>::Err(Refusal { message, status }))
    }

    /// Receives what [`Self::answer`] or [`Self::refuse`] has sent.
    pub fn reply<T: DeserializeOwned>(&self) -> Result<T> {
        // An error must never pass for a success.
        let failure = |Refusal { message, status }| Failure { message, status: status.max(1) };
        Ok(self.receive::<Reply<T>>()?.map_err(failure)?)
    }

    /// `count` is told the size of each piece.
    pub fn send_file(&self, mut file: &File, count: &mut dyn FnMut(u64)) -> Result<()> {
        let (mut left, mut piece) = (file.metadata()?.len(), vec![0; PIECE]);
        self.send(&left)?;
        while left > 0 {
            let piece = &mut piece[..left.min(PIECE as u64) as usize];
            file.read_exact(piece)?;
            self.send_frame(piece)?;
            left -= piece.len() as u64;
            count(piece.len() as u64);
        }
        Ok(())
    }

    /// Writes what [`Self::send_file`] has sent at `path`, and opens it to be read.
    pub fn receive_file(&self, path: &Path) -> Result<File> {
        let (mut left, mut piece) = (self.receive::<u64>()?, vec![0; PIECE]);
        ensure!(left <= MAX_FILE, "a file of the run is over 64 GiB");
        let mut file = File::create(path)?;
        while left > 0 {
            let piece = &mut piece[..left.min(PIECE as u64) as usize];
            (&self.0).read_exact(piece).map_err(lost)?;
            file.write_all(piece)?;
            left -= piece.len() as u64;
        }
        Ok(File::open(path)?)
    }
}

/// Copies between two sockets until both directions have ended.
pub fn splice(one: impl AsFd + Sync, other: impl AsFd + Sync) -> io::Result<()> {
    let copy = |from: BorrowedFd, to: BorrowedFd| {
        let (from, to) = (socket2::SockRef::from(&from), socket2::SockRef::from(&to));
        let copied = io::copy(&mut &*from, &mut &*to);
        let _ = to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both });
    };
    thread::scope(|threads| {
        thread::Builder::new().spawn_scoped(threads, || copy(one.as_fd(), other.as_fd()))?;
        copy(other.as_fd(), one.as_fd());
        Ok(())
    })
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Lost {}

#[cfg(test)]
mod tests {
    use super::*;

    fn receiving(bytes: &[u8]) -> Stream {
        let (near, far) = UnixStream::pair().unwrap();
        (&far).write_all(bytes).unwrap();
        Stream(near)
    }

    #[test]
    fn a_message_that_is_cut_short_is_a_lost_link() {
        let whole = frame(&"a message").unwrap();
        assert_eq!(receiving(&whole).receive::<String>().unwrap(), "a message");
        for length in 0..whole.len() {
            assert!(receiving(&whole[..length]).receive::<String>().unwrap_err().is::<Lost>());
        }
    }

    #[test]
    fn what_is_too_large_or_malformed_is_refused_and_not_tried_again() {
        let huge_file = receiving(&frame(&(MAX_FILE + 1)).unwrap()).receive_file("/none".as_ref());
        let huge = receiving(&u32::MAX.to_le_bytes()).receive::<String>();
        let malformed = receiving(&frame(&u64::MAX).unwrap()).receive::<String>();
        let errors = [huge_file.unwrap_err(), huge.unwrap_err(), malformed.unwrap_err()];
        for (error, cause) in errors.iter().zip(["64 GiB", "16 MiB", "cannot understand"]) {
            assert!(!error.is::<Lost>() && error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn a_refusal_never_has_the_status_of_a_success() {
        let refusal = Reply::<()>::Err(Refusal { message: Message::new("no"), status: 0 });
        let error = receiving(&frame(&refusal).unwrap()).reply::<()>().unwrap_err();
        assert_eq!(status::of_error(&error), 1);
    }
}
