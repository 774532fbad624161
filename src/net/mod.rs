//! The only way out of a box: its resolver, proxy and port forwarding.
//!
//! The box's network namespace has nothing but loopback. The supervisor holds a few sockets in it,
//! and makes every outside connection itself, after a verdict.

mod authority;
mod dns;
mod doors;
mod event;
mod filter;
#[cfg(test)]
mod fuzz;
mod inspect;
mod names;
mod ports;
mod proxy;
mod relay;
mod segment;
mod upstream;

pub use event::{Event, refusal};

use crate::config::host_groups::Members;
use crate::failure::Failure;
use crate::plan::network::Network as Plan;
use crate::policy::hosts::HostPattern;
use crate::sys::bell::Bell;
use anyhow::{Context, Result};
use filter::Filter;
use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};
use socket2::Socket;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{RwLock, Semaphore};

const MAX_CONNECTIONS: u64 = 4096;
/// Two sockets, and at worst a pipe each way.
const DESCRIPTORS_EACH: u64 = 6;
/// How long data that the box sent just before it ended may take to get out.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum SocketKind {
    Tcp4,
    Tcp6,
    Udp4,
    RawTcp4,
    Routing,
}

/// What the network needs from the rest of boxrun.
pub struct Hooks {
    /// Makes a socket in the box's network namespace.
    pub socket: Box<dyn Fn(SocketKind) -> io::Result<OwnedFd> + Send + Sync>,
    /// The members of a group of hosts. It may block.
    pub members: Box<dyn Fn(&str) -> Members + Send + Sync>,
    pub report: Box<dyn Fn(Event) + Send + Sync>,
    /// The /proc/net of the box's namespace.
    pub tables: std::path::PathBuf,
}

/// What all of one box's connections share.
struct Shared {
    hooks: Hooks,
    slots: Arc<Semaphore>,
    /// Each connection holds this for reading until all that the box sent has gone out.
    sending: Arc<RwLock<()>>,
    pipes: relay::Pipes,
}

/// One connection's claim on [`Shared`].
struct Slot {
    _counted: tokio::sync::OwnedSemaphorePermit,
    sending: Option<tokio::sync::OwnedRwLockReadGuard<()>>,
}

pub struct Network {
    shared: Arc<Shared>,
    filter: Option<Arc<Filter>>,
    /// Taken by `serve`.
    sockets: Mutex<Option<(Option<doors::Entry>, ports::Ports)>>,
}

impl Network {
    /// Opens every socket that must be there when the command starts. `None` if there is none.
    pub fn open(plan: Plan, hooks: Hooks) -> Result<Option<Self>> {
        if plan.filter.is_none()
            && plan.publish.is_empty()
            && plan.reach.is_empty()
            && !plan.publish_all
        {
            return Ok(None);
        }
        let shared = Arc::new(Shared {
            hooks,
            slots: Arc::new(Semaphore::new(connection_limit())),
            sending: Arc::default(),
            pipes: relay::Pipes::default(),
        });
        let ports = ports::Ports::open(&plan, &shared)?;
        let entry = plan.filter.as_ref().map(|rules| doors::Entry::open(rules, &shared));
        let entry = entry.transpose().context("cannot set up the box's network")?;
        let filter = plan.filter.map(|rules| Arc::new(Filter::new(rules, shared.clone())));
        Ok(Some(Self { shared, filter, sockets: Mutex::new(Some((entry, ports))) }))
    }

    /// Admits more hosts from now on.
    pub fn allow(&self, pattern: HostPattern) -> Result<(), Failure> {
        let filter = self.filter.as_ref().ok_or_else(|| {
            Failure::new("this box has no network filter")
                .hint("start it again with --net allowlist")
        })?;
        filter.allow(pattern)
    }

    /// Serves the box until `done` rings.
    pub fn serve(&self, done: &Bell) -> io::Result<()> {
        let Some((entry, ports)) = locked(&self.sockets).take() else { return Ok(()) };
        // Most boxes never use the network, and those need no runtime.
        if !ports.follows_listeners() {
            let sockets = entry.iter().flat_map(doors::Entry::sockets).chain(ports.sockets());
            let mut ready: Vec<_> = sockets
                .chain([done.as_fd()])
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .collect();
            if rustix::io::retry_on_intr(|| poll(&mut ready, None))? == 1
                && ready.last().is_some_and(|done| !done.revents().is_empty())
            {
                return Ok(());
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(16)
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(async {
            ports.spawn(&self.shared)?;
            if let Some((entry, filter)) = entry.zip(self.filter.clone()) {
                entry.spawn(filter)?;
            }
            let done = done.as_fd().try_clone_to_owned()?;
            let wait = move || {
                rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&done, PollFlags::IN)], None))
            };
            tokio::task::spawn_blocking(wait).await??;
            // Connections that are still waiting to be accepted get their turn first.
            tokio::task::yield_now().await;
            let _ = tokio::time::timeout(LAST_WORDS, self.shared.sending.write()).await;
            Ok(())
        });
        // A lookup that hangs must not keep boxrun from ending.
        runtime.shutdown_background();
        outcome
    }
}

impl Shared {
    fn socket_inside(&self, kind: SocketKind) -> io::Result<Socket> {
        let socket = Socket::from((self.hooks.socket)(kind)?);
        socket.set_nonblocking(true)?;
        Ok(socket)
    }

    fn report(&self, event: Event) {
        (self.hooks.report)(event);
    }

    /// The next connection, once there is room for it.
    async fn accept(&self, listener: &TcpListener) -> (TcpStream, Slot) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of descriptors, most likely. The connection waits in the queue.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            match self.slots.clone().try_acquire_owned() {
                Ok(counted) => {
                    return (
                        stream,
                        Slot {
                            _counted: counted,
                            sending: self.sending.clone().try_read_owned().ok(),
                        },
                    );
                }
                Err(_) => relay::reset(&stream),
            }
        }
    }
}

/// Raises the limit on descriptors, which init has already inherited as it was.
fn connection_limit() -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const SPARE: u64 = 512;
    let limit = getrlimit(Resource::Nofile);
    let wanted = MAX_CONNECTIONS * DESCRIPTORS_EACH + SPARE;
    let possible = limit.maximum.map_or(wanted, |maximum| maximum.min(wanted));
    if limit.current.is_some_and(|current| current < possible) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(possible), ..limit });
    }
    // Few connections hold pipes at once, so where descriptors are short, count on half.
    ((possible - SPARE.min(possible / 2)) / (DESCRIPTORS_EACH / 2)).min(MAX_CONNECTIONS) as usize
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
