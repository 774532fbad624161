//! What `wait`, `stop`, `exec`, `log` and the grants do with a run on another machine.

use super::attend::{self, Attendant};
use super::follow::Follower;
use super::record::RemoteRun;
use super::{feed, order};
use crate::config::{self, ResolvedPolicy, short_digest};
use crate::failure::Failure;
use crate::plan::Request;
use crate::policy::pattern::Pattern;
use crate::policy::value::TextValue;
use crate::policy::{Setting, Source, Sourced};
use crate::remote::wire::{Call, Event, Output, Phase, SessionId, Work};
use crate::run::control::{self, RunningBox};
use crate::run::detached::Detached;
use crate::run::refusals::Waiting;
use crate::run::{Job, Terminal, Ui, carry};
use crate::workspace::RunId;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

const MAX_REQUESTS: usize = 1000;
const REQUESTS_TIMEOUT: Duration = Duration::from_secs(5);

impl RemoteRun {
    /// Shows the run's output until it ends, and brings its work home. `None` if another process has
    /// done that meanwhile.
    pub fn wait(&mut self, ui: &dyn Ui) -> Result<Option<u8>> {
        self.collect(true, ui)
    }

    /// Ends the run in good order, and brings its work home.
    pub fn stop(&mut self, ui: &dyn Ui) -> Result<()> {
        let ask = |call| self.peer.ask::<bool>(&call, ui).map_err(|error| self.explain(error, ui));
        if !(self.stored.may_have_started && ask(Call::Stop(self.id().clone()))?)
            && self.is_attended()
        {
            let cause = format!("run {} is still being sent", self.id());
            bail!(Failure::new(cause).hint("press Ctrl-C where it was started"));
        }
        let collected = self.collect(false, ui);
        match self.exists() {
            true => collected.and(Err(Failure::new(format!(
                "run {} has ended, but is not home",
                self.id()
            ))
            .into())),
            false => Ok(()),
        }
    }

    /// Gives up on the run and its work, even if its machine cannot be reached. Gives why the far side
    /// may still have it.
    pub fn abandon(&self, ui: &dyn Ui) -> Result<Option<anyhow::Error>> {
        let left = self.forget(ui).err();
        self.remove()?;
        Ok(left)
    }

    fn collect(&mut self, is_shown: bool, ui: &dyn Ui) -> Result<Option<u8>> {
        let Some(_lock) = self.lock()? else { return Ok(None) };
        let (run, peer, session) = (self.id(), &self.peer, &SessionId::of(self.id()));
        let has_session =
            || Ok(self.stored.may_have_started && peer.ask(&Call::HasSession(run.clone()), ui)?);
        if !has_session().map_err(|error| self.explain(error, ui))? {
            self.discard(ui)?;
            bail!(
                Failure::new(format!("run {run} never started, so it is removed"))
                    .hint("start it again")
            );
        }
        feed::end_input(self)?;
        let (ended, kept) = match is_shown && !self.stored.is_detached {
            true => {
                let terminal = self.stored.has_terminal.then(Terminal::find).flatten();
                Attendant { peer, session, terminal, ui }.take_over().map(|ended| (ended, None))
            }
            false => self.keep_output(is_shown, ui).map(|(ended, kept)| (ended, Some(kept))),
        }
        .map_err(|error| self.explain(error, ui))?;

        let (resolved, request) = (self.policy()?, Request::default());
        let outcome = self.finish(Job::new(&self.host_paths, &resolved, &request, ui), ended);
        if let Some(kept) = kept.filter(|_| !self.exists()) {
            kept.note_whole(run, outcome.as_ref().ok().copied())?;
        }
        outcome.map(Some)
    }

    /// Stores the command's output as a run in the background here would, for a later `boxrun wait`.
    fn keep_output(&self, is_shown: bool, ui: &dyn Ui) -> Result<(Option<u8>, Detached)> {
        let (kept, [mut out, mut errors]) = Detached::create(&self.host_paths)?;
        let session = SessionId::of(self.id());
        let (mut follower, mut has_started) = (Follower::new(&self.peer, &session), false);
        loop {
            match follower.next(ui)? {
                Event::Ended(status) => return Ok((status, kept)),
                Event::Started => has_started = true,
                // Whoever started the run has shown what came before.
                Event::Output(output, bytes) if has_started => {
                    if output == Output::Stderr { &mut errors } else { &mut out }
                        .write_all(&bytes)?;
                    // A reader that has gone, as `head` does, may still want the status.
                    let _ = is_shown.then(|| attend::print(output, &bytes));
                }
                _ => {}
            }
        }
    }

    /// The run's policy as this machine's files have it now, to judge its work and further grants by.
    pub fn policy(&self) -> Result<ResolvedPolicy> {
        let patterns = self.stored.restricted.iter().flat_map(|text| Pattern::parse(text));
        let flags = Vec::from_iter(
            patterns.map(|it| Sourced { value: Setting::Protect(it), source: Source::Flag }),
        );
        let load = |profile| config::load(&self.host_paths, profile, flags.clone());
        // The work must come home even if its profile has been removed.
        let resolved = load(Some(&self.stored.profile.0)).or_else(|_| load(None))?;
        Ok(carry::without_far_grants(&resolved))
    }

    pub fn exec(
        &self,
        argv: Vec<OsString>,
        variables: Vec<(OsString, OsString)>,
        quiet: bool,
        ui: &dyn Ui,
    ) -> Result<u8> {
        let (peer, terminal) = (&self.peer, Terminal::find());
        let session = &SessionId { run: self.id().clone(), exec: Some(RunId::new()) };
        let work = Work::Exec { argv, variables, folder: order::folder(&self.host_paths), quiet };
        attend::start(peer, session, terminal.as_ref(), &work, ui)?;
        let killed = || {
            Failure::new("the command was killed on that machine").hint("`boxrun ps` shows the run")
        };
        Ok(Attendant { peer, session, terminal, ui }.attend()?.ok_or_else(killed)?)
    }

    pub fn phase(&self) -> Result<Phase> {
        self.peer.call(&Call::Phase(self.id().clone()))?.reply()
    }

    /// Its lines of the far side's log.
    pub fn log(&self) -> Result<Vec<u8>> {
        self.peer.call(&Call::Log(self.id().clone()))?.reply()
    }

    /// Each with the id that the user knows it by. A box that is not running has none.
    pub fn requests(&self) -> Result<Vec<(String, Waiting)>> {
        self.peer.any_link()?;
        let all =
            self.as_running().ask(&self.host_paths, &control::Request::Waiting, REQUESTS_TIMEOUT);
        // The far side lacks the key, so it cannot put another request behind an id that the user has seen.
        let named = |one: Waiting| {
            let what = format!(
                "{} {:?} {} {}",
                self.stored.key, one.id, one.refusal.kind, one.refusal.target
            );
            (short_digest(what.as_bytes())[..8].into(), one)
        };
        Ok(Vec::into_iter(all.unwrap_or_default()).take(MAX_REQUESTS).map(named).collect())
    }

    pub fn is_linked(&self) -> bool {
        self.exists() && self.peer.live_link().is_some()
    }

    /// For requests to its supervisor.
    pub fn as_running(&self) -> RunningBox {
        let (peer, call) = (self.peer.clone(), Call::Control(self.id().clone()));
        let connect = move || {
            peer.call(&call).map(|it| it.0).map_err(|error| io::Error::other(format!("{error:#}")))
        };
        RunningBox { entry: self.info(), far: Some(Arc::new(connect)) }
    }
}
