//! The verdict on a host: before any lookup, and on each address that a lookup gives.

use super::address::{self, Scope};
use super::{Host, HostPattern, Hosts, Ports};
use crate::policy::mount_tree::Reason;
use crate::policy::value::NetworkMode;
use crate::policy::{Policy, Sourced};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

const NOT_ALLOWED: &str = "not in network.allow";
const PRIVATE: &str = "a private address, which no rule names";
const OWN: &str = "this machine's address, which no rule names";

/// `Ok` allows and `Err` refuses. Each names the rule that decided.
pub type Verdict = Result<Reason, Reason>;

/// What the user can do about a refusal.
pub enum Remedy {
    Allow,
    AllowPrivate,
    /// A deny rule or the admin refused it, or it is link-local, which we never suggest allowing.
    None,
}

impl Remedy {
    pub fn of(host: &Host, refusal: &Reason) -> Self {
        match (&*refusal.rule, host) {
            (_, Host::Address(address)) if address::scope(*address) == Scope::LinkLocal => {
                Self::None
            }
            (NOT_ALLOWED, _) | (PRIVATE | OWN, Host::Address(_)) => Self::Allow,
            (PRIVATE | OWN, Host::Name(_)) => Self::AllowPrivate,
            _ => Self::None,
        }
    }
}

#[derive(Debug, Clone)]
struct Rule {
    pattern: HostPattern,
    reason: Reason,
    /// Whether it also allows the host at a private address.
    private: bool,
}

#[derive(Debug, Clone)]
struct Cap {
    rules: Vec<Rule>,
    refusal: Reason,
}

/// One admin's lists.
#[derive(Debug, Clone)]
struct Caps {
    public: Option<Cap>,
    private: Option<Cap>,
}

impl Caps {
    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.public.iter().chain(&self.private).flat_map(|cap| &cap.rules)
    }
}

#[derive(Debug, Clone)]
pub struct HostRules {
    mode: Sourced<NetworkMode>,
    allow: Vec<Rule>,
    deny: Vec<Rule>,
    caps: Vec<Caps>,
}

impl HostRules {
    pub fn new(policy: &Policy) -> Self {
        let rule = |key, pattern: &HostPattern, source: &_, private| Rule {
            pattern: pattern.clone(),
            reason: Reason::new(format!("network.{key} {pattern}"), source),
            private,
        };
        let rules = |key, list: &[Sourced<HostPattern>], private| -> Vec<_> {
            list.iter().map(|entry| rule(key, entry, &entry.source, private)).collect()
        };
        let cap = |key, list: &Option<Sourced<Vec<HostPattern>>>, private| {
            list.as_ref().map(|list| Cap {
                rules: list.iter().map(|entry| rule(key, entry, &list.source, private)).collect(),
                refusal: Reason::new(format!("not in the admin's network.{key}"), &list.source),
            })
        };
        let mut hosts = Self {
            mode: policy.network.clone(),
            allow: rules("allow", &policy.allow_hosts, false),
            deny: rules("deny", &policy.deny_hosts, false),
            caps: Vec::from_iter(policy.host_ceilings.iter().map(|ceiling| Caps {
                public: cap("allow", &ceiling.allow, false),
                private: cap("allow_private", &ceiling.allow_private, true),
            })),
        };
        hosts.allow.extend(rules("allow_private", &policy.allow_private, true));
        if *policy.network_defaults {
            let packages =
                HostPattern { hosts: Hosts::Group("packages".into()), ports: Ports::Unnamed };
            let reason = Reason::new("network.defaults @packages", &policy.network_defaults.source);
            hosts.allow(packages, reason, false);
        }
        hosts
    }

    /// Adds a rule. Deny rules and the admin's ceiling still beat it.
    pub fn allow(&mut self, pattern: HostPattern, reason: Reason, private_too: bool) {
        self.allow.push(Rule { pattern, reason, private: private_too });
    }

    /// The groups, without their `@`, that any list names and that are not expanded yet.
    pub fn groups(&self) -> BTreeSet<&str> {
        let caps = self.caps.iter().flat_map(Caps::rules);
        let rules = self.allow.iter().chain(&self.deny).chain(caps);
        let groups = rules.filter_map(|rule| match &rule.pattern.hosts {
            Hosts::Group(name) => Some(name.as_str()),
            _ => None,
        });
        groups.collect()
    }

    /// Whether expanding a group could turn an allowed host into a refused one.
    pub fn has_restricting_group(&self) -> bool {
        self.deny.iter().any(|rule| matches!(rule.pattern.hosts, Hosts::Group(_)))
    }

    /// Where to listen for connections straight to an allowed IPv6 address. `::` is any.
    pub fn ipv6_endpoints(&self) -> Vec<SocketAddr> {
        let any = IpAddr::from(Ipv6Addr::UNSPECIFIED);
        let ranges = self.allow.iter().filter_map(|rule| {
            match (&rule.pattern.hosts, rule.pattern.single_host()) {
                (_, Some(Host::Address(address @ IpAddr::V6(_)))) => {
                    Some((address, rule.pattern.ports))
                }
                (Hosts::Range(ipnet::IpNet::V6(_)) | Hosts::Any, _) => {
                    Some((any, rule.pattern.ports))
                }
                _ => None,
            }
        });
        let public = (*self.mode == NetworkMode::Public).then_some((any, Ports::All));
        let endpoints = ranges
            .chain(public)
            .filter(|(address, _)| !address.is_loopback())
            .flat_map(|(address, ports)| {
                let ports = if let Ports::One(port) = ports { vec![port] } else { vec![80, 443] };
                ports.into_iter().map(move |port| SocketAddr::new(address, port))
            });
        // Sorted so that `::` comes first: its listener makes the others on that port unnecessary.
        endpoints.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Replaces `@group` with its members in every list, including the admin's.
    pub fn expand(&mut self, group: &str, public: &[HostPattern], private_too: &[HostPattern]) {
        let caps = self.caps.iter_mut().flat_map(|it| it.public.iter_mut().chain(&mut it.private));
        let caps = caps.map(|cap| &mut cap.rules);
        let group = Hosts::Group(group.into());
        for rules in caps.chain([&mut self.allow, &mut self.deny]) {
            let named: Vec<_> = rules.extract_if(.., |rule| rule.pattern.hosts == group).collect();
            for rule in named {
                let members = public.iter().map(|member| (member, false));
                let members = members.chain(private_too.iter().map(|member| (member, true)));
                rules.extend(members.map(|(member, private_too)| Rule {
                    pattern: member.clone().or_ports(rule.pattern.ports),
                    reason: rule.reason.clone(),
                    private: rule.private || private_too,
                }));
            }
        }
    }

    /// The verdict before DNS. Each address must also pass [`Self::address`] before connecting.
    pub fn host(&self, host: &Host, port: u16) -> Verdict {
        match host {
            Host::Address(address) => self.address(host, *address, port, &[]),
            _ if host.is_within("localhost") => {
                self.address(host, Ipv4Addr::LOCALHOST.into(), port, &[])
            }
            _ => self.named(host, Some(port)),
        }
    }

    /// Whether a name may be looked up at all: some port of it is allowed.
    pub fn lookup(&self, host: &Host) -> Verdict {
        self.named(host, None)
    }

    /// The verdict on one address of `host`. `own` are this machine's addresses.
    pub fn address(&self, host: &Host, address: IpAddr, port: u16, own: &[IpAddr]) -> Verdict {
        let allowed = self.named(host, Some(port))?;
        if *self.mode == NetworkMode::Host {
            return Ok(allowed);
        }
        let literal = Host::Address(address);
        self.check_denied(&literal, Some(port))?;
        let is_own =
            own.iter().any(|own| address::destination(*own) == address::destination(address));
        let (scope, refusal) = match address::scope(address) {
            Scope::LinkLocal => {
                (Scope::LinkLocal, "a link-local address, which no rule names exactly")
            }
            Scope::Private => (Scope::Private, PRIVATE),
            Scope::Public if is_own => (Scope::Private, OWN),
            Scope::Public => return Ok(allowed),
        };
        let names_it = |rule: &&Rule| match &rule.pattern.hosts {
            Hosts::Range(range) => {
                let narrow = match scope {
                    Scope::LinkLocal => range.prefix_len() == range.max_prefix_len(),
                    _ => rule.private || range.prefix_len() > 0,
                };
                narrow && rule.pattern.allows(&literal, Some(port))
            }
            _ => scope == Scope::Private && rule.private && rule.pattern.allows(host, Some(port)),
        };
        let rule = self.allow.iter().find(names_it).ok_or(Reason::built_in(refusal))?;
        let mut unlisted = self.caps.iter().filter(|caps| !caps.rules().any(|it| names_it(&it)));
        let cap = unlisted.find_map(|caps| caps.private.as_ref());
        cap.map_or_else(|| Ok(rule.reason.clone()), |cap| Err(cap.refusal.clone()))
    }

    fn named(&self, host: &Host, port: Option<u16>) -> Verdict {
        let by_mode = || Reason::new(format!("network.mode {}", *self.mode), &self.mode.source);
        if *self.mode == NetworkMode::Host {
            return Ok(by_mode());
        }
        self.check_denied(host, port)?;
        let allows = |rule: &&Rule| rule.pattern.allows(host, port);
        let reason = match (*self.mode, self.allow.iter().find(allows)) {
            (NetworkMode::None, _) => return Err(by_mode()),
            (_, Some(rule)) => rule.reason.clone(),
            (NetworkMode::Public, None) => by_mode(),
            (_, None) => return Err(Reason::new(NOT_ALLOWED, &self.mode.source)),
        };
        let mut unlisted = self.caps.iter().filter(|caps| !caps.rules().any(|it| allows(&it)));
        let cap = unlisted.find_map(|caps| caps.public.as_ref());
        cap.map_or(Ok(reason), |cap| Err(cap.refusal.clone()))
    }

    /// The verdict of the deny rules alone.
    pub fn check_denied(&self, host: &Host, port: Option<u16>) -> Result<(), Reason> {
        let denial = self.deny.iter().find(|rule| rule.pattern.denies(host, port));
        denial.map_or(Ok(()), |rule| Err(rule.reason.clone()))
    }
}
