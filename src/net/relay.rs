//! Joins a connection of the box's to one outside, and checks the names in what the box sends.

use super::filter::{Denied, Filter};
use super::inspect::{Action, Inspector};
use super::shared::{Shared, Slot};
use super::stream::{discard, read_more, reset, write_all};
use super::{Event, response};
use crate::policy::hosts::Host;
use crate::policy::mount_tree::Reason;
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::sleep;

/// Keeps NAT and firewall state alive for a stream that is idle for hours.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// How long the box may go on sending what nobody will read, once it has been sent everything.
const LINGER: Duration = Duration::from_secs(5);

/// Joins a connection to a forwarded port.
pub async fn plain(shared: &Shared, inside: &TcpStream, outside: &TcpStream, slot: Slot) {
    let uncounted = AtomicU64::new(0);
    let send = async { shared.pipes.drain(inside, outside, &uncounted).await.or(Ok(())) };
    join(inside, outside, slot, send, shared.pipes.drain(outside, inside, &uncounted)).await;
}

/// A connection to an allowed host. Dropping it reports how much it carried.
pub struct Connection {
    pub filter: Arc<Filter>,
    pub host: Host,
    pub port: u16,
    pub sent: AtomicU64,
    pub received: AtomicU64,
}

impl Connection {
    pub fn new(filter: Arc<Filter>, host: Host, port: u16) -> Self {
        Self { filter, host, port, sent: 0.into(), received: 0.into() }
    }

    /// `early` is what has been read from the box already.
    pub async fn relay(
        self,
        inside: &TcpStream,
        outside: &TcpStream,
        slot: Slot,
        inspector: Inspector,
        early: Vec<u8>,
    ) {
        let send = async {
            // Ignore I/O errors: a server that has stopped reading may still be sending its
            // response.
            self.send(inside, outside, inspector, early).await.unwrap_or(Ok(()))
        };
        join(
            inside,
            outside,
            slot,
            send,
            self.filter.shared.pipes.drain(outside, inside, &self.received),
        )
        .await;
    }

    /// The inner error is a refusal.
    async fn send(
        &self,
        inside: &TcpStream,
        outside: &TcpStream,
        mut inspector: Inspector,
        mut held: Vec<u8>,
    ) -> io::Result<io::Result<()>> {
        let refused = || Ok(Err(io::ErrorKind::PermissionDenied.into()));
        let end = || SockRef::from(outside).shutdown(Shutdown::Write).map(Ok);
        // How much of `held` has been checked. It is sent in one write, so that it is not
        // fragmented.
        let mut ready = 0;
        loop {
            let mut action = inspector.next(&held[ready..]);
            if let Action::Pass(length, hosts) = action {
                if let Err(denied) = self.admit_all(&hosts).await {
                    if inspector.requests == 1 && self.received.load(Relaxed) == 0 {
                        response::deny(inside, &denied, self.port).await;
                    }
                    return refused();
                }
                ready += length;
                continue;
            }
            if let Action::Stream(length) = &mut action {
                let at_hand = (*length).min((held.len() - ready) as u64);
                (ready, *length) = (ready + at_hand as usize, *length - at_hand);
            }
            write_all(outside, &held[..ready]).await?;
            self.sent.fetch_add(ready as u64, Relaxed);
            held = held.split_off(std::mem::take(&mut ready));

            match action {
                Action::Stream(length) => {
                    if !self.filter.shared.pipes.pump(inside, outside, length, &self.sent).await? {
                        return end();
                    }
                }
                Action::NeedMore if !read_more(inside, &mut held).await? => return end(),
                Action::NeedMore | Action::Pass(..) => {}
                Action::End => return Ok(Ok(())),
                Action::Malformed => {
                    let reason = Reason::built_in(
                        "malformed TLS or HTTP, in which the name cannot be checked",
                    );
                    self.filter.refuse(&self.host, Some(self.port), reason);
                    return refused();
                }
            }
        }
    }

    async fn admit_all(&self, hosts: &[Host]) -> Result<(), Denied> {
        for host in hosts.iter().filter(|host| **host != self.host) {
            self.filter.admit(host, Some(self.port)).await?;
            if self.filter.shared.interceptor_for(host, self.port).is_some() {
                let reason = Reason::built_in(
                    "a host with a secret or rules must be reached by its own name",
                );
                return Err(self.filter.refuse(host, Some(self.port), reason));
            }
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (sent, received) = (self.sent.load(Relaxed), self.received.load(Relaxed));
        self.filter.shared.report(Event::Closed {
            host: self.host.clone(),
            port: self.port,
            sent,
            received,
        });
    }
}

pub fn tune(inside: &TcpStream, outside: &TcpStream) {
    for stream in [inside, outside] {
        let _ = stream.set_nodelay(true);
        let _ = SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
    }
    // A loopback has no congestion, and a host's default of BBR would pace it with timers.
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(inside).set_tcp_congestion(b"reno");
}

/// Runs both directions to EOF. If either fails, both peers get a RST instead of a FIN.
async fn join(
    inside: &TcpStream,
    outside: &TcpStream,
    mut slot: Slot,
    send: impl Future<Output = io::Result<()>>,
    receive: impl Future<Output = io::Result<()>>,
) {
    tune(inside, outside);
    let both = async {
        let received = Notify::new();
        let send = async {
            send.await?;
            slot.sending = None;
            // Sending can end before the box has, as after a proxy's one request. Closing a socket
            // with unread bytes resets it, and the box would lose the rest of the response.
            tokio::select! {
                biased;
                () = discard(inside) => {}
                () = async { received.notified().await; sleep(LINGER).await } => {}
            }
            Ok(())
        };
        tokio::try_join!(send, async { receive.await.map(|()| received.notify_one()) })
    };
    let ended_well = tokio::select! {
        biased;
        outcome = both => outcome.is_ok(),
        _ = inside.ready(Interest::ERROR) => false,
    };
    if !ended_well {
        [inside, outside].into_iter().for_each(reset);
    }
}
