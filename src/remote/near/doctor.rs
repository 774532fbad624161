//! `boxrun doctor --on`: tries each step that a run would take to reach a box there.

use super::install::same_build;
use super::peer::Peer;
use super::record::{RemoteRun, Stored};
use super::sending::Sending;
use super::watchdog::Watchdog;
use crate::config::HostPaths;
use crate::failure::{Failure, Message};
use crate::policy::Policy;
use crate::remote::destination::Destination;
use crate::remote::kubernetes::JobSpec;
use crate::remote::wire::Call;
use crate::run::Ui;
use crate::workspace::RunId;
use anyhow::Result;
use std::sync::Arc;

#[derive(Default)]
pub struct Findings {
    pub checks: Vec<(&'static str, Result<String, Failure>)>,
    /// What `boxrun doctor --json` has printed there.
    pub report: Option<Vec<u8>>,
}

pub fn examine(host_paths: &HostPaths, sending: &Sending, ui: &dyn Ui) -> Findings {
    let policy = Policy::default();
    let peer =
        Peer::new(sending.destination.clone(), RunId::new(), host_paths, &policy, sending.manner);
    let mut findings = Findings::default();
    let Destination::Kubernetes(cluster) = sending.destination else {
        findings.ask(&peer, sending);
        return findings;
    };
    let found = peer.kubectl(cluster);
    let Some(kubectl) = findings.note("kubectl", found, |_| "is installed".into()) else {
        return findings;
    };
    findings.checks.extend(kubectl.checks(sending.pod_image));
    if findings.checks.iter().any(|(_, outcome)| outcome.is_err()) {
        return findings;
    }
    // With a record and a watchdog, the Job is deleted even if this process is killed.
    let stored = Stored { program: "(doctor)".into(), ..Stored::of(&peer, host_paths) };
    let peer = Arc::new(peer);
    let trial = RemoteRun { peer: peer.clone(), host_paths: host_paths.clone(), stored };
    let create = || {
        let guards = (trial.create()?, Watchdog::spawn(&trial)?);
        let run = &peer.run.to_string();
        let spec = JobSpec { run, profile: "doctor", image: sending.pod_image, policy: &policy };
        kubectl
            .create(&spec, &|note| ui.note(note))
            .inspect_err(|_| trial.discard_quickly(false, ui))?;
        Ok(guards)
    };
    if let Some(_guards) = findings.note("pod", create(), |_| "a trial Job's pod runs".into()) {
        findings.ask(&peer, sending);
        findings.note("clean-up", trial.discard(ui), |()| "the Job is deleted".into());
    }
    findings
}

impl Findings {
    fn note<T>(
        &mut self,
        name: &'static str,
        outcome: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        let failure = |error: &anyhow::Error| Failure::from(Failure::message_of(error));
        self.checks.push((name, outcome.as_ref().map(describe).map_err(failure)));
        outcome.ok()
    }

    fn ask(&mut self, peer: &Peer, sending: &Sending) -> Option<()> {
        self.note("link", peer.any_link(), |link| format!("to {}", link.greeting.platform))?;
        self.note("boxrun", same_build(peer, sending.consent), |it| it.build.clone())?;
        let asked = peer
            .call(&Call::Doctor)
            .and_then(|it| it.reply::<(Vec<u8>, Result<String, Message>)>());
        let (report, git) = self.note("calls", asked, |_| "are answered".into())?;
        self.checks.push(("git", git.map_err(Failure::from)));
        self.report = Some(report);
        Some(())
    }
}
