//! Turns a job into what the far side is told, and what this side remembers.

use super::peer::Peer;
use super::record::{RemoteRun, Stored};
use super::sending::Sending;
use crate::config::environment::Environment;
use crate::config::{HostPaths, Profile, ResolvedPolicy, Target};
use crate::plan::{Carried, Request};
use crate::policy::mount_tree::rebase;
use crate::policy::value::HomeScope;
use crate::policy::{Policy, Source, Sourced};
use crate::remote::destination::Destination;
use crate::remote::wire::{Call, Order};
use crate::run::log::record;
use crate::run::{Job, branch};
use crate::workspace::branch::Record;
use anyhow::Result;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

/// The policy is read for the far side's Linux, but this machine's files are judged as its own.
pub fn on_this_system(host_paths: &HostPaths) -> HostPaths {
    HostPaths { target: Target::HOST, ..host_paths.clone() }
}

/// The working directory, from the project's top.
pub fn folder(host_paths: &HostPaths) -> OsString {
    host_paths.working_directory().strip_prefix(&host_paths.project).unwrap_or("".as_ref()).into()
}

pub fn open(run: &RemoteRun) -> Call {
    let machine = nix::unistd::gethostname().unwrap_or_default();
    let key = format!("{} {}", machine.display(), run.host_paths.project_state().display());
    let name = run.host_paths.project.file_name().unwrap_or_default().into();
    Call::Open { run: run.id().clone(), key, name }
}

/// The box will have the project at `seen_at`.
pub fn order(job: Job, sending: &Sending, carried: Carried, seen_at: &Path) -> Result<Order> {
    let Job { host_paths, resolved, .. } = job;
    let Request { entrypoint, args, profile_named, wants_shell, install, .. } =
        branch::with_install(job)?;
    let environment =
        resolved.environment.as_ref().map(|_| Environment::find_for_clone(host_paths, seen_at));
    let mut policy = far_policy(host_paths, resolved, seen_at);
    if let Destination::Kubernetes(_) = sending.destination {
        // A pod has no cgroup to give a box, so its own limit does that.
        policy.memory = Policy::default().memory;
    }
    Ok(Order {
        profile: resolved.profile.clone(),
        policy,
        environment: environment.transpose()?.flatten(),
        entrypoint,
        args,
        profile_named,
        wants_shell,
        install,
        folder: folder(host_paths),
        carried,
        quiet: sending.quiet,
        verbose: sending.verbose,
    })
}

fn far_policy(host_paths: &HostPaths, resolved: &ResolvedPolicy, seen_at: &Path) -> Policy {
    let own = resolved.in_clone(host_paths).policy;
    let (host_ceilings, read_ceiling) = (own.host_ceilings.clone(), own.read_ceiling.clone());
    let mut policy = Policy { host_ceilings, read_ceiling, ..Policy::default() };
    for mut setting in own.settings() {
        // Messages then give the project's files by their short names.
        if let Source::File { path, .. } = &mut setting.source
            && let Some(moved) = rebase(path, &host_paths.project, seen_at)
        {
            *path = moved.into();
        }
        policy.apply(setting);
    }
    // Over there, these would name the files of another account.
    let Policy { fields, share, show, hold, browser, .. } = Policy::default();
    // A home of the profile's would be shared with that account's own boxes, and their logins.
    policy.home_scope.value = policy.home_scope.min(HomeScope::Project);
    Policy { fields, share, show, hold, browser, ..policy }
}

pub fn stored(
    job: Job,
    sending: &Sending,
    peer: &Peer,
    clone: Record,
    has_terminal: bool,
) -> Stored {
    let Job { host_paths, resolved, request, .. } = job;
    let (policy, name) = (&resolved.policy, resolved.profile.name());
    let flags = policy.hide.iter().chain(&policy.protect).filter(|it| it.source == Source::Flag);
    let argv = request.argv(policy, &[], "shell".as_ref());
    Stored {
        profile: match &resolved.profile {
            Profile::File(path) => (path.into(), name),
            _ => (name.clone().into(), name),
        },
        program: record::Start::new(resolved, &argv[0]).program,
        network: policy.network.value.to_string(),
        restricted: flags.map(|Sourced { value, .. }| value.to_string()).collect(),
        clone,
        key: RandomState::new().hash_one(()),
        is_detached: sending.detach,
        has_terminal,
        ..Stored::of(peer, host_paths)
    }
}
