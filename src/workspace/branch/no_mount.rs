//! Only Linux can put the clone at the project's path.

use std::io;
use std::path::Path;

pub enum Mounted {}

impl Mounted {
    pub fn new(_clone: &Path, _project: &Path) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "that takes Linux"))
    }

    pub fn end(self) -> io::Result<()> {
        match self {}
    }
}
