//! Wakes the threads that poll it.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

pub struct Bell {
    rope: UnixStream,
    ear: UnixStream,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (rope, ear) = UnixStream::pair()?;
        rope.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        Ok(Self { rope, ear })
    }

    pub fn ring(&self) {
        // With no room for another byte, it is ringing already.
        let _ = (&self.rope).write(&[0]);
    }

    pub fn silence(&self) {
        while (&self.ear).read(&mut [0; 256]).is_ok_and(|length| length > 0) {}
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ear.as_fd()
    }
}
