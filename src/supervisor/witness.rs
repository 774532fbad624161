//! Collects what a box tries, for whoever wants to know afterwards what it missed.

use crate::net::Event;
use crate::plan::missed::{Attempts, Use};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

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

    pub(super) fn see(&self, path: PathBuf, usage: Use) {
        self.attempts().note_path(path, usage);
    }

    /// The thread ends with the box. It notes a call before that goes on, so nobody need wait for it.
    #[cfg(target_os = "linux")]
    pub(super) fn watch(&self, listener: std::os::fd::OwnedFd) -> std::io::Result<()> {
        let witness = self.clone();
        let serve = move || {
            let note = |path, usage| witness.see(path, usage);
            if let Err(error) = crate::backend::linux::observe::serve(&listener, note) {
                witness.go_blind(error.to_string());
            }
        };
        std::thread::Builder::new().spawn(serve).map(drop)
    }

    pub(super) fn go_blind(&self, cause: String) {
        self.attempts().blind = Some(cause);
    }

    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
