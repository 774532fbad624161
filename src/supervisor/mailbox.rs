//! Messages for the user from threads that must never wait on a terminal.

use crate::failure::Message;
pub use crate::sys::bell::Bell;
use std::io;
use std::sync::{Mutex, PoisonError};

/// A box decides how many there are, so later ones are dropped.
const MAX_WAITING: usize = 200;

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
