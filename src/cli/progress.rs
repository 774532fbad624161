//! A count on the terminal, for work that turns out to be long.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const SILENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);

pub struct Progress {
    doing: &'static str,
    /// When to draw next. `None` if nobody is watching.
    due: Cell<Option<Instant>>,
    drawn: Cell<bool>,
}

impl Progress {
    pub fn new(doing: &'static str) -> Self {
        Self {
            doing,
            due: io::stderr().is_terminal().then(|| Instant::now() + SILENCE).into(),
            drawn: false.into(),
        }
    }

    /// For work that another program does. It is named from the start, as nothing counts it.
    pub fn uncounted(doing: &'static str) -> Self {
        let progress = Self::new(doing);
        if progress.due.get().is_some() {
            let _ = write!(io::stderr(), "\rboxrun: {doing}\x1b[K");
            progress.drawn.set(true);
        }
        progress
    }

    pub fn show(&self, files: usize) {
        if self.due.get().is_some_and(|due| due <= Instant::now()) {
            let _ = write!(io::stderr(), "\rboxrun: {}: {files} files\x1b[K", self.doing);
            self.due.set(Some(Instant::now() + REFRESH));
            self.drawn.set(true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn.get() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
