//! One connection to the far side: a process of `ssh` or `kubectl`, and the streams through it.

use crate::failure::{Failure, Message};
use crate::remote::destination::Destination;
use crate::remote::wire::{Call, Greeting, Lost, Stream, mux};
use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

/// How much a login script may print before the greeting, and how much of stderr is kept.
const MAX_NOISE: usize = 64 << 10;
const MAX_HINTS: usize = 8;
/// A program that prints something and then takes this long is probably waiting for the user.
const PATIENCE: Duration = Duration::from_secs(1);
const STEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// Whether the user is there to answer a prompt of `ssh`.
#[derive(Clone, Copy)]
pub enum Manner {
    /// The function shows them a message.
    Attended(fn(&Message)),
    Unattended,
}

pub struct Link {
    pub greeting: Greeting,
    opener: mux::Opener,
    _process: Process,
}

/// Killed when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Link {
    /// If no greeting comes, the error is a [`Lost`], whose hints are what the program has said.
    pub fn open(
        mut command: Command,
        on: &Destination,
        manner: Manner,
        timeout: Duration,
    ) -> Result<Self> {
        let (own, theirs) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let program = command.get_program().display().to_string();
        let spawned = command.stderr(Stdio::piped()).spawn();
        let mut process = Process(spawned.with_context(|| format!("cannot run {program}"))?);
        drop(command);
        let mut errors = process.0.stderr.take().context("it has no stderr")?;
        rustix::io::ioctl_fionbio(&errors, true)?;

        let mut said = Vec::new();
        let greeting =
            await_greeting(&own, (&mut errors, &mut said), manner, timeout).map_err(|cause| {
                read_some(&mut errors, &mut said);
                let message =
                    Message { headline: format!("cannot reach {on}"), hints: lines(&said) };
                anyhow::Error::new(cause).context(Failure::from(message))
            })?;
        std::thread::Builder::new().spawn(move || {
            let _ = SigSet::all().thread_block();
            rustix::io::ioctl_fionbio(&errors, false)?;
            io::copy(&mut errors, &mut io::sink())
        })?;
        Ok(Self { greeting, opener: mux::Opener::new(own)?, _process: process })
    }

    pub fn is_alive(&self) -> bool {
        self.opener.is_alive()
    }

    pub fn call(&self, call: &Call) -> Result<Stream> {
        let stream = Stream(self.opener.open()?);
        stream.send(call).map(|()| stream)
    }
}

/// Reads a byte at a time, since what follows the line is not for this function.
fn await_greeting(
    mut connection: &UnixStream,
    (errors, said): (&mut ChildStderr, &mut Vec<u8>),
    manner: Manner,
    timeout: Duration,
) -> Result<Greeting, Lost> {
    let (start, mut line, mut byte, mut noise) = (Instant::now(), Vec::new(), [0], 0);
    while start.elapsed() < timeout {
        if poll(&mut [PollFd::new(&connection, PollFlags::IN)], Some(&STEP)) != Ok(1) {
            read_some(errors, said);
            // It may be asking the user to touch a key, or to open a page.
            if let Manner::Attended(say) = manner
                && start.elapsed() > PATIENCE
                && said.ends_with(b"\n")
            {
                lines(&std::mem::take(said)).into_iter().for_each(|it| say(&Message::new(it)));
            }
            continue;
        }
        noise += 1;
        match (connection.read(&mut byte), byte) {
            (Ok(0) | Err(_), _) => return Err(Lost("the connection has ended".into())),
            _ if noise > MAX_NOISE => return Err(Lost("a login script prints over 64 KiB".into())),
            (_, [b'\n']) => match Greeting::parse(&String::from_utf8_lossy(&line)) {
                Some(greeting) => return Ok(greeting),
                None => line.clear(),
            },
            _ => line.extend(byte),
        }
    }
    Err(Lost(format!("no answer has come in {} s", timeout.as_secs())))
}

fn read_some(errors: &mut ChildStderr, said: &mut Vec<u8>) {
    // The error says that there is no more for now.
    let _ = errors.take(MAX_NOISE as u64).read_to_end(said);
    said.drain(..said.len().saturating_sub(MAX_NOISE));
}

/// The last few.
fn lines(said: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(said);
    let all = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
    Vec::from_iter(
        all[all.len().saturating_sub(MAX_HINTS)..].iter().map(|line| format!("{line:.400}")),
    )
}
