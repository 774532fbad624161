//! Collects what a box tries, for whoever wants to know afterwards what it missed.

use crate::backend::linux::observe;
use crate::net::Event;
use crate::plan::missed::Attempts;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

#[derive(Clone, Default)]
pub struct Witness(Arc<Mutex<Attempts>>);

impl Witness {
    /// Call once the run is over.
    pub fn take(&self) -> Attempts {
        std::mem::take(&mut self.attempts())
    }

    pub(super) fn hear(&self, event: &Event) {
        if let Event::Refused { host, port, reason } = event {
            self.attempts().note_host(host, *port, reason);
        }
    }

    /// The thread ends with the box. It notes a call before that goes on, so nobody need wait for it.
    pub(super) fn watch(&self, listener: OwnedFd) -> io::Result<()> {
        let witness = self.clone();
        let serve = move || {
            let note = |path, usage| witness.attempts().note_path(path, usage);
            if let Err(error) = observe::serve(&listener, note) {
                witness.go_blind(error.to_string());
            }
        };
        thread::Builder::new().spawn(serve).map(drop)
    }

    pub(super) fn go_blind(&self, cause: String) {
        self.attempts().blind = Some(cause);
    }

    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
