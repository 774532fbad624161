//! Checks the `@group` names in a policy's host lists.

use super::HostPaths;
use super::data::HOSTS;
use crate::failure::Failure;
use crate::policy::hosts::{HostPattern, Hosts};
use crate::policy::{Policy, Source};

/// Refuses a policy that names an unknown group, which in a deny list would silently deny nothing.
pub(super) fn check(policy: &Policy, host_paths: &HostPaths) -> Result<(), Failure> {
    let lists =
        [&policy.allow_hosts, &policy.deny_hosts, &policy.allow_private, &policy.quiet_hosts];
    let own = lists.into_iter().flatten().map(|entry| (&entry.value, &entry.source));
    let caps = policy.host_ceilings.iter().flat_map(|it| it.allow.iter().chain(&it.allow_private));
    let admins = caps.flat_map(|list| list.iter().map(|pattern| (pattern, &list.source)));
    own.chain(admins).try_for_each(|(pattern, source)| check_one(pattern, source, host_paths))
}

pub fn check_one(
    pattern: &HostPattern,
    source: &Source,
    host_paths: &HostPaths,
) -> Result<(), Failure> {
    match &pattern.hosts {
        Hosts::Group(name) if !HOSTS.contains_key(name) => {
            let known: Vec<_> = HOSTS.keys().map(|name| format!("@{name}")).collect();
            let cause =
                format!("{}: there is no group of hosts `@{name}`", host_paths.show_source(source));
            Err(Failure::new(cause).suggest(&format!("@{name}"), &known))
        }
        _ => Ok(()),
    }
}
