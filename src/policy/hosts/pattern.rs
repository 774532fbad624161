//! One entry of a list of hosts.

use super::{Host, address};
use crate::policy::quantity::Port;
use crate::policy::value::{Invalid, TextValue};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::IpAddr;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hosts {
    /// `*`
    Any,
    Name(String),
    /// `*.example.com`: any depth, and the bare domain.
    Domain(String),
    /// A range, or one address.
    Range(IpNet),
    /// `@packages`. It matches nothing until it is expanded.
    Group(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ports {
    /// No port was written: 80 and 443 in an allow rule, every port in a deny rule.
    Unnamed,
    One(u16),
    All,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostPattern {
    pub hosts: Hosts,
    pub ports: Ports,
}

impl HostPattern {
    /// The same hosts, on `ports` unless this names its own.
    pub fn or_ports(self, ports: Ports) -> Self {
        if self.ports == Ports::Unnamed { Self { ports, ..self } } else { self }
    }

    /// The one host that this names, if it is no wider.
    pub fn single_host(&self) -> Option<Host> {
        match &self.hosts {
            Hosts::Name(name) => Some(Host::Name(name.clone())),
            Hosts::Range(range) if range.prefix_len() == range.max_prefix_len() => {
                Some(Host::Address(range.addr()))
            }
            _ => None,
        }
    }

    /// With no `port`: whether it allows some port of `host`.
    pub fn allows(&self, host: &Host, port: Option<u16>) -> bool {
        let on_port = port.is_none_or(|port| match self.ports {
            Ports::Unnamed => matches!(port, 80 | 443),
            Ports::One(named) => named == port,
            Ports::All => true,
        });
        on_port && self.covers(host)
    }

    /// With no `port`: whether it denies every port of `host`.
    pub(super) fn denies(&self, host: &Host, port: Option<u16>) -> bool {
        let on_port = !matches!(self.ports, Ports::One(named) if Some(named) != port);
        let as_spelt = matches!((&self.hosts, host),
            (Hosts::Range(range), Host::Address(address)) if range.contains(address));
        on_port && (as_spelt || self.covers(host))
    }

    fn covers(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (Hosts::Any, _) => true,
            (Hosts::Name(wanted), Host::Name(name)) => wanted == name,
            (Hosts::Domain(domain), _) => host.is_within(domain),
            (Hosts::Range(range), Host::Address(to)) => range.contains(&address::destination(*to)),
            _ => false,
        }
    }
}

impl TextValue for HostPattern {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let (hosts, port) = split_port(authority(text.trim()));
        let ports = match port {
            None => Ports::Unnamed,
            Some("*") => Ports::All,
            Some(port) => Ports::One(Port::parse(port)?.0),
        };
        Ok(Self { hosts: Hosts::parse(hosts)?, ports })
    }
}

/// The host and port of a pasted URL. The slash in a CIDR range does not start a path.
fn authority(text: &str) -> &str {
    let is_range = text.split_once('/').is_some_and(|(before, after)| {
        !after.is_empty()
            && matches!(Host::parse(before.trim_start_matches('[')), Ok(Host::Address(_)))
    });
    if is_range || text.starts_with('@') {
        return text;
    }
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    let rest = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme));
    let rest = rest.map_or(text, |(_, rest)| rest);
    let authority = rest.split(['/', '\\', '?', '#']).next().unwrap_or(rest);
    authority.rsplit('@').next().unwrap_or(authority)
}

fn split_port(text: &str) -> (&str, Option<&str>) {
    let (hosts, port) = match text.rsplit_once(':') {
        Some((hosts, port))
            if !hosts.contains(':') || hosts.ends_with(']') || hosts.contains('/') =>
        {
            (hosts, Some(port))
        }
        _ => (text, None),
    };
    (hosts.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(hosts), port)
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let refuse = |what, fix| Invalid::new(format!("`{text}` is not {what}"), fix);
        if text == "*" {
            Ok(Self::Any)
        } else if let Some(group) = text.strip_prefix('@') {
            let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
            let is_name = !group.is_empty() && group.chars().all(plain);
            is_name
                .then(|| Self::Group(group.into()))
                .ok_or_else(|| refuse("a group", "write it like @packages"))
        } else if text.contains('/') {
            let range = text.parse().map_err(|_| refuse("a range", "write it like 10.1.0.0/16"))?;
            Ok(Self::Range(destination_range(range)))
        } else {
            let domain = text.strip_prefix("*.");
            match (Host::parse(domain.unwrap_or(text))?, domain) {
                (Host::Name(name), None) => Ok(Self::Name(name)),
                (Host::Name(name), Some(_)) => Ok(Self::Domain(name)),
                (Host::Address(one), None) => Ok(Self::Range(address::destination(one).into())),
                (Host::Address(_), Some(_)) => {
                    Err(refuse("a domain", "write a range like 10.1.0.0/16"))
                }
            }
        }
    }
}

/// Converts a range of IPv4-mapped (or NAT64, 6to4) addresses to the IPv4 range.
fn destination_range(range: IpNet) -> IpNet {
    let ends = [range.network(), range.broadcast()].map(address::destination);
    let [IpAddr::V4(first), IpAddr::V4(last)] = ends else { return range.trunc() };
    let prefix = (first.to_bits() ^ last.to_bits()).leading_zeros() as u8;
    IpNet::new(first.into(), prefix).unwrap_or(range)
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = match &self.hosts {
            Hosts::Any => "*".into(),
            Hosts::Name(name) => name.clone(),
            Hosts::Domain(domain) => format!("*.{domain}"),
            Hosts::Range(range) => {
                self.single_host().map_or(range.to_string(), |one| one.to_string())
            }
            Hosts::Group(group) => format!("@{group}"),
        };
        let port = match self.ports {
            Ports::Unnamed => return f.write_str(&hosts),
            Ports::One(port) => port.to_string(),
            Ports::All => "*".into(),
        };
        if hosts.contains(':') {
            write!(f, "[{hosts}]:{port}")
        } else {
            write!(f, "{hosts}:{port}")
        }
    }
}
