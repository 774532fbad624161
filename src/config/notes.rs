//! Warnings about the settings that a run ignores.

use super::HostPaths;
use crate::failure::Message;
use crate::policy::stack::{LeftOut, Obstacle};
use crate::policy::value::NetworkMode;
use crate::policy::{Policy, Source, Tier};

/// How many settings a warning names. `explain` lists the rest.
const MAX_NAMED: usize = 3;

pub fn about(
    left_out: &[LeftOut],
    lapsed: bool,
    policy: &Policy,
    host_paths: &HostPaths,
) -> Vec<Message> {
    let of = |obstacle| left_out.iter().filter(move |left| left.obstacle == obstacle);
    let mut notes = Vec::new();
    if let Some(what) = summary(of(Obstacle::Untrusted), host_paths) {
        let why = if lapsed { "has changed since it was trusted" } else { "is not trusted" };
        notes.push(format!("this project {why}, so going on without {what}; see `boxrun trust`"));
    }
    // The user knows their own files, and chose the profile.
    let projects = of(Obstacle::Strict).filter(|left| left.what.source.tier() == Tier::Project);
    if let Some(what) = summary(projects, host_paths) {
        notes.push(format!("only flags widen `strict`, so going on without {what}"));
    }
    if let Some(what) = capped(left_out, host_paths) {
        notes.push(format!("the admin's {} caps {what}", super::ceiling::PATH));
    }
    if let (NetworkMode::Host, Some(rule)) = (*policy.network, policy.deny_hosts.first()) {
        let source = host_paths.show_source(&rule.source);
        notes.push(format!("network mode `host` filters nothing, so no host is denied ({source})"));
    }
    notes.into_iter().map(Message::new).collect()
}

/// What was asked for, and the admin has taken away.
pub fn capped(left_out: &[LeftOut], host_paths: &HostPaths) -> Option<String> {
    let by_admin = left_out.iter().filter(|left| left.obstacle == Obstacle::Admin);
    summary(by_admin.filter(|left| left.what.source != Source::BuiltIn), host_paths)
}

pub fn summary<'a>(
    mut left_out: impl Iterator<Item = &'a LeftOut>,
    host_paths: &HostPaths,
) -> Option<String> {
    let name = |LeftOut { what, .. }: &LeftOut| {
        format!("{:.60} ({})", what.value, host_paths.show_source(&what.source))
    };
    let named: Vec<_> = left_out.by_ref().take(MAX_NAMED).map(name).collect();
    match left_out.count() {
        0 => (!named.is_empty()).then(|| named.join(", ")),
        more => Some(format!("{} and {more} more", named.join(", "))),
    }
}
