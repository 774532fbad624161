//! What the supervisor does for a box on threads of their own, since its first may wait on the
//! terminal.

use super::home::Prepared;
use super::mailbox::Bell;
use super::presence::Presence;
use crate::config::Places;
use crate::failure::Message;
use crate::net::Network;
use std::io;
use std::thread::{Builder, Scope};

#[derive(Clone, Copy)]
pub struct Services<'a> {
    pub places: &'a Places,
    pub presence: &'a Presence,
    pub home: &'a Prepared<'a>,
    pub network: Option<&'a Network>,
    /// Ends them all.
    pub done: &'a Bell,
}

impl<'a> Services<'a> {
    pub fn start(self, threads: &'a Scope<'a, '_>) -> io::Result<()> {
        let Self { places, presence, home, network, done } = self;
        let mailbox = &presence.mailbox;
        if let Some(network) = network {
            Builder::new().spawn_scoped(threads, || {
                if let Err(error) = network.serve(done) {
                    mailbox.post(Message::new(format!("the box has lost its network: {error}")));
                }
            })?;
        }
        if home.has_logins() {
            Builder::new().spawn_scoped(threads, || home.keep_in_sync(done, mailbox))?;
        }
        Builder::new().spawn_scoped(threads, move || presence.serve(places, network, done))?;
        Ok(())
    }
}
