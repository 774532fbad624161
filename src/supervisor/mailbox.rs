//! Messages for the user from threads that must never wait on a terminal.

use crate::failure::Message;
use rustix::event::{EventfdFlags, eventfd};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

/// A box decides how many there are, so later ones are dropped.
const MAX_WAITING: usize = 200;

/// Wakes a thread that polls it.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct Mailbox {
    pub bell: Bell,
    waiting: Mutex<Vec<Message>>,
}

impl Mailbox {
    pub fn new() -> io::Result<Self> {
        Ok(Self { bell: Bell::new()?, waiting: Mutex::default() })
    }

    pub fn post(&self, message: Message) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        if waiting.len() < MAX_WAITING {
            waiting.push(message);
        }
        self.bell.ring();
    }

    pub fn take(&self) -> Vec<Message> {
        std::mem::take(&mut self.waiting.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
