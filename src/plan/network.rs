//! The hosts and ports that a box can reach or publish.

use super::draft::Draft;
use crate::failure::{Failure, Message};
use crate::policy::hosts::HostRules;
use crate::policy::quantity::Published;
use crate::policy::value::NetworkMode;
use std::net::Ipv4Addr;

/// Where a filtered box finds its resolver and its proxy. The range is reserved for benchmarks,
/// so nothing real is there.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
/// A privileged port, so that no server in the box can have taken it.
pub const PROXY_PORT: u16 = 888;
pub const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];

#[derive(Debug, Clone, Default)]
pub struct Network {
    /// `None` unless the mode is one that filters.
    pub filter: Option<HostRules>,
    pub publish: Vec<Forward>,
    pub publish_all: bool,
    pub host_ports: Vec<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Forward {
    pub host: u16,
    pub inside: u16,
}

impl Network {
    /// It takes the place of an earlier one with the same port on the host.
    pub fn add_published(&mut self, published: Published) {
        match published {
            Published::Auto => self.publish_all = true,
            Published::Port { host, inside } => {
                self.publish.retain(|earlier| earlier.host != host.0);
                self.publish.push(Forward { host: host.0, inside: inside.0 });
            }
        }
    }

    /// A connection to a port that leads both ways would go round for ever.
    pub fn refuse_circle(&self) -> Result<(), Failure> {
        let is_published =
            |port: &&u16| self.publish.iter().any(|it| [it.host, it.inside].contains(port));
        self.host_ports.iter().find(is_published).map_or(Ok(()), |port| {
            Err(Failure::new(format!("port {port} is both published and reached"))
                .hint("it can lead one way only"))
        })
    }
}

pub fn is_filtered(mode: NetworkMode) -> bool {
    matches!(mode, NetworkMode::Allowlist | NetworkMode::Public)
}

pub(super) fn build(draft: &mut Draft) -> Network {
    let policy = draft.policy;
    let filter = is_filtered(*policy.network).then(|| HostRules::new(policy));
    let mut network = Network { filter, ..Network::default() };
    // The ports of a run that was sent here are published on the sender's machine.
    let published = policy.publish.iter().filter(|_| draft.carried.is_none());
    published.for_each(|published| network.add_published(published.value));
    network.host_ports = policy.reach_ports.iter().map(|port| port.0).collect();
    network.host_ports.sort_unstable();
    network.host_ports.dedup();
    if *policy.network != NetworkMode::Host {
        return network;
    }
    if network.publish.iter().any(|forward| forward.host != forward.inside) {
        draft.notes.push(Message::new(
            "on the host's network the box's ports are the host's, so none is renumbered",
        ));
    }
    Network::default()
}
