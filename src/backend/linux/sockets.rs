//! Sockets in the box's network namespace, made by init for the supervisor.
//!
//! A socket stays in the namespace where it was made, whoever then holds it.

use crate::net::namespace::SocketKind;
use crate::sys::channel::{self, Channel};
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, socket_with};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, PoisonError};

/// The answer is an errno, or else comes with the socket.
pub struct Sockets(Mutex<Channel<SocketKind, Option<i32>>>);
pub struct Maker(Channel<Option<i32>, SocketKind>);

pub fn pair() -> io::Result<(Sockets, Maker)> {
    channel::pair().map(|(asking, making)| (Sockets(asking.into()), Maker(making)))
}

impl Sockets {
    pub fn descriptor(&self) -> RawFd {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_fd().as_raw_fd()
    }

    pub fn make(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        let channel = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        channel.send(&kind)?;
        let (errno, mut socket) = channel.receive()?.ok_or(io::ErrorKind::BrokenPipe)?;
        socket.pop().ok_or(io::Error::from_raw_os_error(errno.unwrap_or(libc::EMFILE)))
    }
}

impl Maker {
    /// Answers one request.
    pub fn serve(&self) -> io::Result<()> {
        let (kind, _) = self.0.receive()?.ok_or(io::ErrorKind::BrokenPipe)?;
        let (family, style, protocol) = match kind {
            SocketKind::Tcp4 => (AddressFamily::INET, SocketType::STREAM, None),
            SocketKind::Tcp6 => (AddressFamily::INET6, SocketType::STREAM, None),
            SocketKind::Udp4 => (AddressFamily::INET, SocketType::DGRAM, None),
            SocketKind::RawTcp4 => (AddressFamily::INET, SocketType::RAW, Some(ipproto::TCP)),
            SocketKind::Routing => (AddressFamily::NETLINK, SocketType::RAW, None),
        };
        match socket_with(family, style, SocketFlags::CLOEXEC, protocol) {
            Ok(socket) => self.0.send_with(&None, &[socket.as_fd()])?,
            Err(error) => self.0.send(&Some(error.raw_os_error()))?,
        }
        Ok(())
    }
}

impl AsFd for Maker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
