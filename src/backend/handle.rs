//! The supervisor's end of the line to a box.

use super::protocol::{Event, Fault, Order};
use crate::failure::Failure;
use crate::sys::channel::Channel;
use anyhow::{Context, Result};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub struct Handle {
    pub(super) channel: Channel<Order, Event>,
    pub(super) explain: fn(Fault) -> Failure,
}

impl Handle {
    /// If the box is gone, the next event says so.
    pub fn order(&self, order: Order) {
        let _ = self.channel.send(&order);
    }

    /// Waits for the next event. One that reports a failure comes back as an error.
    pub fn event(&self) -> Result<(Event, Vec<OwnedFd>)> {
        self.event_or_end()?.ok_or_else(|| {
            Failure::new("the box's first process was killed")
                .hint("if nobody killed it, the machine may have run out of memory")
                .into()
        })
    }

    pub(super) fn event_or_end(&self) -> Result<Option<(Event, Vec<OwnedFd>)>> {
        match self.channel.receive().context("cannot hear from the box")? {
            Some((Event::Failed(fault), _)) => Err((self.explain)(fault).into()),
            other => Ok(other),
        }
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
