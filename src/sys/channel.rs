//! Typed messages, with descriptors attached, between two of boxrun's own processes.

use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const MAX_MESSAGE: usize = 16 * 1024;
const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(8));

/// One end of a connection: it sends `Out` and receives `In`.
pub struct Channel<Out, In> {
    socket: OwnedFd,
    messages: PhantomData<fn(Out) -> In>,
}

pub fn pair<A, B>() -> io::Result<(Channel<A, B>, Channel<B, A>)> {
    let (a, b) =
        net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    Ok((Channel { socket: a, messages: PhantomData }, Channel { socket: b, messages: PhantomData }))
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn send(&self, message: &Out) -> io::Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(&self, message: &Out, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let data = [IoSlice::new(&bytes)];
        retry_on_intr(|| net::sendmsg(&self.socket, &data, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// The next message, or `None` once the other end is gone and all it sent has been read.
    pub fn receive(&self) -> io::Result<Option<(In, Vec<OwnedFd>)>> {
        let mut bytes = vec![0; MAX_MESSAGE];
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let length = loop {
            let mut data = [IoSliceMut::new(&mut bytes)];
            match net::recvmsg(&self.socket, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A reset says that the peer left a message unread. Its last words follow.
                Err(rustix::io::Errno::INTR | rustix::io::Errno::CONNRESET) => {}
                result => break result?.bytes,
            }
        };
        if length == 0 {
            return Ok(None);
        }
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        Ok(Some((serde_json::from_slice(&bytes[..length])?, descriptors)))
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
