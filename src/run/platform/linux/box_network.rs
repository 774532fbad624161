//! The supervisor's way into a box's network namespace.

use crate::net::namespace::{self, Namespace};
use crate::net::{Hooks, Network};
use crate::plan;
use anyhow::Result;
use boxrun_sandbox::strict::{Sandbox, SocketKind, Sockets};
use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct BoxNetwork {
    /// Init opens each socket in the namespace, and passes it out.
    sockets: Arc<Sockets>,
    /// The box's /proc/net.
    tables: PathBuf,
    forwarded: Arc<Mutex<BTreeSet<u16>>>,
}

impl BoxNetwork {
    pub fn of(sandbox: &Sandbox) -> Self {
        let tables = format!("/proc/{}/net", sandbox.pid()).into();
        Self { sockets: sandbox.sockets.clone(), tables, forwarded: Arc::default() }
    }

    /// Opens a filter or ports, which the caller must then serve.
    pub fn open(&self, plan: plan::network::Network, hooks: Hooks) -> Result<Option<Network>> {
        let Self { sockets, tables, forwarded } = self.clone();
        let make_socket = Box::new(move |kind| sockets.open(kind));
        namespace::open(plan, hooks, Namespace { make_socket, tables, forwarded })
    }

    pub fn tcp_sockets(&self) -> Vec<OwnedFd> {
        let kinds = [SocketKind::Tcp4, SocketKind::Tcp6].into_iter();
        kinds.map_while(|kind| self.sockets.open(kind).ok()).collect()
    }

    pub fn listening(&self) -> impl Iterator<Item = u16> {
        namespace::listening(&self.tables)
    }

    pub fn listens_on(&self, port: u16) -> bool {
        self.listening().any(|open| open == port)
    }
}
