//! Gathers what a run on another machine needs from the user's account on this one.
//!
//! The planner and the home's own code decide what that is, as they would for a box here.

mod stray_keys;

use super::home::Home;
use super::job::Job;
use crate::config::environment::Approvals;
use crate::config::{HostPaths, ResolvedPolicy};
use crate::failure::{Failure, Message};
use crate::os::dir::unique_name;
use crate::plan::secrets::Secrets;
use crate::plan::{Carried, HomeFile, PolicyQuery, home};
use crate::policy::Policy;
use crate::policy::value::ProgramSpec;
use crate::secrets::{Key, Vault};
use anyhow::{Result, bail};
use std::path::Path;

/// `resolved`, without the grants that name things of the other machine's. This is the policy to query.
pub fn without_far_grants(resolved: &ResolvedPolicy) -> ResolvedPolicy {
    let Policy { system, image, ssh_agent, gpu, keychain, .. } = Policy::default();
    let mut policy = Policy { system, image, ssh_agent, gpu, keychain, ..resolved.policy.clone() };
    for paths in [&mut policy.readonly, &mut policy.writable, &mut policy.sockets] {
        paths.clear();
    }
    // These would be on the far disk, in the clear.
    policy.mcp_secrets.clear();
    policy.programs.retain(|program| match &program.value {
        ProgramSpec::All | ProgramSpec::Group(_) => true,
        ProgramSpec::Name(name) => name == "git-lfs",
        ProgramSpec::Path(_) => false,
    });
    ResolvedPolicy { policy, environment: None, ..resolved.clone() }
}

/// Refuses a key that could only work inside the box.
pub fn check_keys(query: &PolicyQuery) -> Result<()> {
    if let Some(key) = query.keys().iter().find(|key| key.is_forced) {
        bail!(
            Failure::new(format!("{} cannot stay outside the box, {}", key.key, key.detail))
                .hint("on another machine, a box gets only the keys that you name with --env")
        );
    }
    Ok(())
}

/// The box will have the project at `seen_at`.
pub fn gather(job: Job, query: &mut PolicyQuery, seen_at: &Path) -> Result<Carried> {
    let Job { host_paths, resolved, ui, .. } = job;
    let store = host_paths.shared_state().join("temporary").join(unique_name());
    let Secrets { bindings, mut logins, .. } = query.secrets().clone();
    logins.iter_mut().for_each(|login| login.is_outside = true);
    let vault = Vault::open(&bindings, &logins, &store, host_paths, &resolved.policy)?;

    let home::Home { copy, mut sync, fields, answers, mut surroundings, .. } = query.home().clone();
    let unmasked =
        sync.extract_if(.., |file| !vault.masks(&file.inside)).filter(|it| it.host.exists());
    let mut withheld = Vec::from_iter(unmasked.map(|file| format!("~/{}", file.inside.display())));
    if let Some(surroundings) = &mut surroundings {
        let inside = host_paths.working_directory().strip_prefix(&host_paths.project);
        surroundings.host_paths = HostPaths {
            cwd: seen_at.iter().chain(inside.unwrap_or("".as_ref())).collect(),
            project: seen_at.into(),
            original: Some(host_paths.project.clone()),
            ..host_paths.clone()
        };
    }
    let files = home::Home {
        store,
        temporary: true,
        copy,
        sync,
        fields,
        answers,
        surroundings,
        ..Default::default()
    };
    let mut home = masked_files(job, &files, &vault)?;
    let mut carried = query.carried();
    withheld.extend(stray_keys::take_from_files(&mut home));
    withheld.extend(stray_keys::take_from_variables(&mut carried.variables, &resolved.policy));
    if !withheld.is_empty() {
        let note = Message::new(format!(
            "not sent, since boxrun has no placeholder for them: {}",
            withheld.join(", ")
        ));
        ui.warn(
            &note.hint(
                "give the box a key with --secret NAME=HOST, or put one in it with --env NAME",
            ),
        );
    }

    // A refresh token works once, so a refresh over there would log the user out here.
    let is_lent = |key: &Key| !key.hosts.is_empty() && !logins.iter().any(|it| it.is_renewing(key));
    let (keys, kept): (Vec<Key>, _) = vault.keys().into_iter().partition(is_lent);
    if !kept.is_empty() {
        let note = Message::new("the agent's login is lent until its token expires");
        ui.note(&note.hint("for a run that may take longer, use an API key"));
    }
    let trusted = resolved.environment.as_ref().map(|_| Approvals::read(host_paths).to_carry());
    Ok(Carried { keys, home, trusted: trusted.transpose()?.unwrap_or_default(), ..carried })
}

fn masked_files(job: Job, plan: &home::Home, vault: &Vault) -> Result<Vec<HomeFile>> {
    Home::prepare(plan, vault, job.ui)?.to_carry().map_err(|error| {
        let cause = format!("cannot send the files of home.copy: {error}");
        Failure::new(cause).hint("`boxrun explain` lists them").into()
    })
}
