//! Puts a far box's ports on this machine's loopback.

use super::peer::Peer;
use crate::failure::Failure;
use crate::os::waker::Waker;
use crate::remote::wire::{Call, splice};
use crate::run::control::{self, Readiness};
use anyhow::{Context, Result};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::Builder;

/// Dropping it closes the port. Its connections go on.
pub struct Forward(Arc<Waker>);

impl Forward {
    pub fn open(peer: &Arc<Peer>, host: u16, inside: u16) -> Result<Self, Failure> {
        let open = || {
            let forward = Self(Arc::new(Waker::new()?));
            for address in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
                match TcpListener::bind((address, host)) {
                    // This machine has no IPv6.
                    Err(error) if address.is_ipv6() && error.kind() != io::ErrorKind::AddrInUse => {
                    }
                    listener => forward.serve(listener?, peer.clone(), inside)?,
                }
            }
            io::Result::Ok(forward)
        };
        open().map_err(|error| {
            Failure::new(format!("cannot publish on this machine's port {host}: {error}"))
                .hint(format!("choose another with --publish HOST_PORT:{inside}"))
        })
    }

    fn serve(&self, listener: TcpListener, peer: Arc<Peer>, inside: u16) -> io::Result<()> {
        let closed = self.0.clone();
        let accept_all = move || {
            while control::wait(&listener, &closed, None) == Readiness::Ready {
                let (Ok((client, _)), peer) = (listener.accept(), peer.clone()) else { continue };
                let _ = Builder::new().spawn(move || relay(&client, &peer, inside));
            }
        };
        Builder::new().spawn(accept_all).map(drop)
    }
}

impl Drop for Forward {
    fn drop(&mut self) {
        self.0.wake();
    }
}

fn relay(client: &TcpStream, peer: &Peer, inside: u16) -> Result<()> {
    let stream = peer
        .live_link()
        .context("the link is down")?
        .call(&Call::Dial(peer.run.clone(), inside))?;
    if stream.reply()? {
        client.set_nodelay(true)?;
        splice(client, stream)?;
    }
    Ok(())
}
