//! Widens the running box, for `boxrun allow` and `boxrun approve`.

use super::Service;
use crate::config::{self, ResolvedPolicy};
use crate::failure::{Failure, Message};
use crate::plan::network::Network as Ports;
use crate::policy::quantity::{Port, Published};
use crate::policy::value::{Invalid, Literal, NetworkMode, ProgramSpec};
use crate::policy::{KEYS, Policy, Setting};
use crate::run::log::record::Record;
use crate::run::network;
use crate::run::platform::Adjustable;
use crate::run::refusals::Refusal;
use anyhow::{Result, bail};
use std::borrow::Cow;
use std::thread::{Builder, Scope};

impl<'a> Service<'a> {
    pub(super) fn grant<'s>(
        &mut self,
        key: &str,
        value: String,
        threads: &'s Scope<'s, '_>,
    ) -> Result<()>
    where
        'a: 's,
    {
        let unknown = || Failure::new(format!("a running box cannot be given {key}"));
        let read = KEYS.iter().find(|known| known.name == key).ok_or_else(unknown)?.read;
        let grant = read(Literal::Text(value))
            .map_err(|Invalid { cause, fix }| Failure::new(cause).hint(fix))?;
        let wider = config::widen(self.host_paths, &self.resolved, &grant)?;
        let flag = match &grant {
            Setting::AllowHost(pattern) => {
                let unfiltered = || {
                    Failure::new("this box has no network filter")
                        .hint("start it again with --net allowlist")
                };
                self.sandbox.network().ok_or_else(unfiltered)?.allow(pattern.clone())?;
                ""
            }
            Setting::Program(_) => self.add_files(&wider, &grant).map(|()| "--bin ")?,
            Setting::Readonly(_) => self.add_files(&wider, &grant).map(|()| "--ro ")?,
            Setting::Publish(_) => self.add_port(&grant, threads).map(|()| "--publish ")?,
            Setting::ReachPort(_) => self.add_port(&grant, threads).map(|()| "--reach-port ")?,
            _ => bail!(unknown()),
        };
        self.resolved = Cow::Owned(wider);
        self.reports.log.record(Record::Allowed { pattern: format!("{flag}{grant}") });
        self.granted.push(grant);
        self.reports.refusals.lift(|refusal| self.is_lifted(refusal));
        Ok(())
    }

    fn adjustable(&self) -> Result<&'a dyn Adjustable, Failure> {
        self.sandbox.adjustable().ok_or_else(|| {
            Failure::new(
                "Seatbelt cannot widen a sandbox that has started, so only hosts can be added",
            )
            .hint("start the box again with that flag")
        })
    }

    fn add_files(&self, wider: &ResolvedPolicy, grant: &Setting) -> Result<()> {
        let sandbox = self.adjustable()?;
        sandbox.widen(wider, grant)?;
        match grant {
            Setting::Program(ProgramSpec::Name(name)) if !sandbox.has_program(name) => bail!(
                Failure::new(format!(
                    "`{name}` was not found on the PATH that the box started with"
                ))
                .hint("check the spelling, install it, or give its path")
            ),
            _ => Ok(()),
        }
    }

    fn add_port<'s>(&self, grant: &Setting, threads: &'s Scope<'s, '_>) -> Result<()>
    where
        'a: 's,
    {
        let policy = &self.resolved.policy;
        let has_it = policy.settings().iter().any(|setting| setting.value == *grant);
        let is_senders = self.request.carried.is_some() && matches!(grant, Setting::Publish(_));
        if has_it || is_senders || *policy.network == NetworkMode::Host {
            return Ok(());
        }
        let mut ports = Ports::default();
        match *grant {
            Setting::Publish(published) => ports.add_published(published),
            Setting::ReachPort(Port(port)) => ports.host_ports.push(port),
            _ => {}
        }
        refuse_circle(policy, &ports)?;
        let hooks = network::hooks(self.host_paths, policy, None, self.reports);
        let Some(network) = self.adjustable()?.forward(ports, hooks)? else { return Ok(()) };
        let (done, mailbox, grant) = (self.done, &self.reports.mailbox, grant.to_string());
        let lost = move |error| Message::new(format!("the box has lost port {grant}: {error}"));
        let serve = move || network.serve(done).map_err(|error| mailbox.post(lost(error)));
        Builder::new().spawn_scoped(threads, serve)?;
        Ok(())
    }

    fn is_lifted(&self, refusal: &Refusal) -> bool {
        match (refusal.grant(), self.sandbox.adjustable()) {
            (Some(Setting::AllowHost(host)), _) => {
                self.sandbox.network().is_some_and(|network| network.admits(&host))
            }
            (Some(Setting::Program(_)), Some(sandbox)) => sandbox.has_program(&refusal.target),
            (Some(Setting::Readonly(path)), Some(sandbox)) => sandbox.has(&path.0),
            (Some(Setting::Publish(Published::Port { inside, .. })), _) => {
                is_forwarded(&self.resolved.policy, inside)
            }
            _ => false,
        }
    }
}

/// Whether this port of the box leads to the host, or the host's to it.
pub(super) fn is_forwarded(policy: &Policy, port: Port) -> bool {
    *policy.network == NetworkMode::Host
        || policy.publishes(port)
        || policy.reach_ports.iter().any(|reached| reached.value == port)
}

fn refuse_circle(policy: &Policy, new: &Ports) -> Result<(), Failure> {
    let mut all = Ports { publish: new.publish.clone(), ..Ports::default() };
    policy.publish.iter().for_each(|published| all.add_published(published.value));
    all.host_ports
        .extend(policy.reach_ports.iter().map(|port| port.0).chain(new.host_ports.clone()));
    all.refuse_circle()
}
