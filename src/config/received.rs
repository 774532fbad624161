//! The policy of a run that another machine has sent.
//!
//! Its files and its trust were judged there. Here only this machine's admin has a say.

use super::ceiling::{Ceiling, PATH};
use super::environment::Environment;
use super::{BranchOptions, HostPaths, Profile, ResolvedPolicy, host_groups, notes, path_rules};
use crate::failure::{Failure, Message};
use crate::policy::Policy;
use crate::policy::value::{ImageSpec, WorkspaceMode};
use anyhow::{Result, bail};
use std::sync::Arc;

pub fn received(
    host_paths: &HostPaths,
    profile: Profile,
    mut policy: Policy,
    environment: Option<Environment>,
) -> Result<ResolvedPolicy> {
    let mut left_out = Vec::new();
    if let Some(ceiling) = Ceiling::read(host_paths)? {
        // The sender's deny rules are among the path rules already.
        let spelt_out = policy.command_deny.len();
        policy = ceiling.cap(&policy, &mut left_out);
        let senders = Vec::from_iter(policy.command_deny.drain(..spelt_out));
        path_rules::enforce(&mut policy, host_paths)?;
        policy.command_deny.splice(..0, senders);
        host_groups::check(&policy, host_paths)?;
    }
    if *policy.workspace != WorkspaceMode::Branch {
        let cause = "the admin of that machine allows no branch run";
        bail!(Failure::new(cause).hint(format!("see workspace.mode in its {PATH}")));
    }
    let capped = notes::capped(&left_out, host_paths);
    let note = capped.map(|what| Message::new(format!("that machine's {PATH} caps {what}")));
    Ok(ResolvedPolicy {
        profile,
        environment: environment.filter(|_| *policy.image == ImageSpec::Project).map(Arc::new),
        literal_hide: policy.hide.clone(),
        policy,
        left_out,
        notes: note.into_iter().collect(),
        rule_notes: Vec::new(),
        unboxed: None,
        branch: BranchOptions::default(),
    })
}
