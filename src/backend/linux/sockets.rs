//! Sockets in the box's network namespace, made by init for the supervisor.
//!
//! A socket stays in the namespace where it was made, whoever then holds it.

use crate::net::namespace::SocketKind;
use crate::sys::channel::{self, Channel};
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, socket_with};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The answer is an errno, or else comes with the socket.
pub struct Sockets(Mutex<Asking>);
pub struct Maker(Channel<Option<i32>, SocketKind>);

struct Asking {
    channel: Channel<SocketKind, Option<i32>>,
    /// Asked for, in this order, and not yet fetched.
    ordered: VecDeque<SocketKind>,
}

pub fn pair() -> io::Result<(Sockets, Maker)> {
    let (channel, making) = channel::pair()?;
    Ok((Sockets(Asking { channel, ordered: VecDeque::new() }.into()), Maker(making)))
}

impl Sockets {
    fn lock(&self) -> MutexGuard<'_, Asking> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn descriptor(&self) -> RawFd {
        self.lock().channel.as_fd().as_raw_fd()
    }

    /// Has init make these as soon as it can, so that `make` need not wait for it.
    pub fn order(&self, kinds: &[SocketKind]) {
        let Asking { channel, ordered } = &mut *self.lock();
        ordered.extend(kinds.iter().take_while(|kind| channel.send(kind).is_ok()));
    }

    pub fn make(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        let Asking { channel, ordered } = &mut *self.lock();
        if !ordered.contains(&kind) {
            channel.send(&kind)?;
            ordered.push_back(kind);
        }
        loop {
            let (errno, mut socket) = channel.receive()?.ok_or(io::ErrorKind::BrokenPipe)?;
            if ordered.pop_front().is_none_or(|answered| answered == kind) {
                let failure = io::Error::from_raw_os_error(errno.unwrap_or(libc::EMFILE));
                return socket.pop().ok_or(failure);
            }
        }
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
