//! What a supervisor does for other boxrun commands while its box runs. This is the control thread.

mod exec;
mod grants;
mod housekeeping;
mod timers;

use super::accesses::AccessRecorder;
use super::control::{Connection, Listing, Reply, Request};
use super::job::{Job, Keep};
use super::platform::Sandbox;
use super::refusals::{Kind, State, Waiting};
use super::registration::{Reports, RunRegistration};
use crate::config::{Fingerprint, HostPaths, ResolvedPolicy};
use crate::failure::{Failure, Message};
use crate::os::waker::Waker;
use crate::plan;
use crate::policy::Setting;
use crate::policy::quantity::Port;
use anyhow::Result;
use boxrun_sandbox::Order;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::thread::{self, Scope};
use timers::Timers;

pub struct Service<'a> {
    host_paths: &'a HostPaths,
    request: &'a plan::Request,
    accesses: Option<&'a AccessRecorder>,
    /// With the policy that held at the project's top when the box was started.
    keep: Option<(&'a Keep<'a>, Fingerprint)>,
    /// The folders that commands have started in, each with the policy that it is protected by.
    entered: HashMap<PathBuf, Fingerprint>,
    listing: Option<&'a Listing>,
    reports: &'a Reports,
    sandbox: &'a dyn Sandbox,
    done: &'a Waker,
    /// The policy with all that has been granted since.
    resolved: Cow<'a, ResolvedPolicy>,
    granted: Vec<Setting>,
    timers: Timers,
    is_ending: bool,
}

impl<'a> Service<'a> {
    pub fn new(
        job: Job<'a>,
        registration: &'a RunRegistration,
        sandbox: &'a dyn Sandbox,
        done: &'a Waker,
    ) -> Self {
        let (folder, own) = (job.host_paths.working_directory(), Fingerprint::of(job.resolved));
        let at_top = |keep: &Keep| {
            let project = Some(&job.host_paths.project).filter(|project| *project != folder)?;
            (keep.reload)(project).ok().as_ref().map(Fingerprint::of)
        };
        Self {
            host_paths: job.host_paths,
            request: job.request,
            accesses: job.accesses,
            keep: job.keep.map(|keep| (keep, at_top(keep).unwrap_or(own.clone()))),
            entered: [(folder.into(), own)].into(),
            listing: registration.listing.as_ref(),
            reports: &registration.reports,
            sandbox,
            done,
            resolved: Cow::Borrowed(job.resolved),
            granted: Vec::new(),
            timers: Timers::new(job.keep.is_some()),
            is_ending: false,
        }
    }

    /// Answers one request at a time, until `done` is woken.
    pub fn serve(mut self) {
        // Each port that is granted is served on a thread of this scope.
        thread::scope(|threads| {
            let (done, refusals, listing) = (self.done, &self.reports.refusals, self.listing);
            let mut ready =
                vec![PollFd::new(done, PollFlags::IN), PollFd::new(&refusals.waker, PollFlags::IN)];
            ready.extend(listing.map(|listing| PollFd::new(listing, PollFlags::IN)));
            loop {
                let timeout = self.timers.next().and_then(|time| Timespec::try_from(time).ok());
                let polled = rustix::io::retry_on_intr(|| poll(&mut ready, timeout.as_ref()));
                refusals.waker.reset();
                self.vet_paths();
                if polled.is_err() || !ready[0].revents().is_empty() {
                    return;
                }
                self.keep_house();
                let has_client = ready.get(2).is_some_and(|it| !it.revents().is_empty());
                let accepted = listing.filter(|_| has_client).and_then(|it| it.accept(done));
                if let Some((request, descriptors, client)) = accepted {
                    self.answer(request, descriptors, client, threads);
                }
            }
        });
    }

    fn answer<'s>(
        &mut self,
        request: Request,
        descriptors: Vec<OwnedFd>,
        mut client: Connection,
        threads: &'s Scope<'s, '_>,
    ) where
        'a: 's,
    {
        let Reports { log, mailbox, refusals } = self.reports;
        match request {
            Request::Allow { pattern } => {
                reply(client, self.grant("network.allow", pattern, threads))
            }
            Request::Grant { key, value } => reply(client, self.grant(&key, value, threads)),
            Request::FlushLog => {
                log.flush();
                reply(client, Ok(()));
            }
            Request::Sweep => {
                self.vet_paths();
                self.sandbox.sweep();
                log.flush();
                reply(client, Ok(()));
            }
            Request::Waiting => reply(client, Ok(refusals.waiting())),
            Request::Deny { id } => {
                let was_waiting = refusals.answer(&id, State::Denied);
                reply(client, was_waiting.then_some(()).ok_or_else(|| answered(&id).into()));
            }
            Request::Open { id } => reply(client, self.allow_once(&id)),
            Request::Exec(request) => self.exec(request, descriptors, client),
            Request::Follow => {
                refusals.start_command();
                mailbox.follow(client.into_stream());
            }
            Request::Missed => {
                let attempts = self.accesses.map(AccessRecorder::take).unwrap_or_default();
                let query = plan::query_of(self.host_paths, &self.resolved, self.request);
                reply(client, query.map(|mut query| query.missed(&attempts)));
            }
            Request::Sockets { port } => {
                let is_published = self.resolved.policy.publishes(Port(port));
                let sandbox = self.sandbox.adjustable().filter(|_| is_published);
                let sockets = sandbox.map(|it| it.sockets()).unwrap_or_default();
                let _ =
                    client.send(&Reply::Ok(()), &Vec::from_iter(sockets.iter().map(AsFd::as_fd)));
            }
            Request::Listening => {
                let mut ports =
                    self.sandbox.adjustable().map(|it| it.listening_ports()).unwrap_or_default();
                self.resolved.policy.reach_ports.iter().for_each(|port| _ = ports.remove(&port.0));
                reply(client, Ok(ports));
            }
            Request::Stop => {
                self.stop(None);
                reply(client, Ok(()));
            }
        }
    }

    fn allow_once(&self, id: &str) -> Result<()> {
        let refusals = &self.reports.refusals;
        let found = refusals.waiting().into_iter().find(|one| one.id == id);
        let Waiting { refusal, .. } = found.ok_or_else(|| answered(id))?;
        match (refusal.kind, self.sandbox.adjustable(), self.sandbox.network()) {
            (Kind::Url, Some(sandbox), _) => sandbox.open_page(&refusal.target)?,
            (Kind::Call, _, Some(network)) => network.approve(refusal.target),
            _ => return Err(answered(id).into()),
        }
        refusals.answer(id, State::Allowed);
        Ok(())
    }

    fn stop(&mut self, why: Option<Message>) {
        if !std::mem::replace(&mut self.is_ending, true) {
            why.into_iter().for_each(|message| self.reports.mailbox.post(message));
            self.sandbox.control().order(Order::Terminate);
        }
    }
}

fn answered(id: &str) -> Failure {
    Failure::new(format!("request {id} has been answered"))
}

/// A client that has gone needs no answer.
fn reply<T: Serialize>(mut client: Connection, outcome: Result<T>) {
    let reply: Reply<T> = outcome.map_err(|error| Failure::message_of(&error));
    let _ = client.send(&reply, &[]);
}
