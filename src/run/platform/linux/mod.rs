//! A Linux box: a strict sandbox, with a guard on the host that keeps its protected paths covered.

mod adjust;
mod box_network;
mod browser;

use super::interface::{Adjustable, Attended, Context, Sandbox, Spawned};
use crate::backend::linux::diagnose::explain;
use crate::backend::linux::limits::Enforced;
use crate::failure::Failure;
use crate::net::Network;
use crate::os::waker::Waker;
use crate::plan::layers::{Layers, Method};
use crate::plan::{Enforcement, Plan};
use crate::protect::guard::{self, Guard, Preparation};
use crate::run::mailbox::Mailbox;
use crate::run::network;
use crate::run::refusals::Diagnosis;
use adjust::Adjuster;
use anyhow::{Context as _, Result, bail};
use box_network::BoxNetwork;
use boxrun_sandbox::strict::{self, Root, SandboxSpec, Traps};
use boxrun_sandbox::{Command, Control, Error, Exec, Streams};
use browser::Browser;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// The fields are dropped in this order, so the box is gone before its guard and its cgroups are.
struct Linux<'a> {
    sandbox: strict::Sandbox,
    /// Has the guard.
    adjuster: Adjuster<'a>,
    limits: Enforced,
    network: Option<Network>,
    command: Command,
    mailbox: &'a Mailbox,
}

pub fn check_host() -> Result<(), Failure> {
    strict::probe::user_namespace().map_err(explain)
}

pub fn spawn(plan: Plan, context: Context<'_>) -> Result<Spawned<'_>> {
    let Context { job, prepared, reports, keys, stdio, early_watch } = context;
    let Enforcement::Mounts(mounts) = plan.enforcement else { bail!("the plan is not for Linux") };
    let (mailbox, nested) = (&*reports.mailbox, plan.isolation.nested);

    // The host first: mount points for protected paths that do not exist yet, and the cgroups.
    let preparation =
        Preparation::new(plan.restricted, job.host_paths, &prepared.run, early_watch.watcher)?;
    let limits = Enforced::new(&plan.isolation)?;

    let has_overlay = prepared.layers.as_ref().is_some_and(|it| it.method == Method::Overlay);
    let layers = prepared.layers.iter().flat_map(Layers::for_sandbox).collect();
    let system = job.request.system.as_ref().map(|it| it.mounts()).transpose()?;
    let traps = Traps {
        writes: mounts.traps_writes,
        renames: has_overlay,
        modes: mounts.copies_up,
        lookups: job.accesses.is_some(),
        starts: mounts.traps_starts,
    };
    let mut sandbox = strict::Sandbox::spawn(&SandboxSpec {
        namespaces: plan.isolation.namespaces(),
        root: Root {
            layers,
            system,
            steps: mounts.steps,
            volatile: mounts.volatile,
            has_socket: true,
        },
        writable: mounts.writable,
        executable: mounts.executable,
        nested,
        traps,
        limits: limits.for_sandbox()?,
        stdio,
        fresh_init: keys.stay_outside(),
    })
    .map_err(explain)?;

    let hooks = network::hooks(job.host_paths, &job.resolved.policy, job.accesses, reports);
    let box_network = BoxNetwork::of(&sandbox);
    let browser = Browser::new(job, reports, box_network.clone(), &plan.network);
    let network = box_network.open(plan.network, keys.intercepting(browser.observe(hooks)))?;

    // Protected paths depend on the trapped writes. The other traps are only a convenience.
    let listener = match sandbox.listener.take().transpose() {
        Ok(listener) => listener,
        Err(error) if traps.writes => bail!(explain(error)),
        Err(error) => {
            job.accesses.inspect(|accesses| accesses.note_unobserved(error.cause));
            None
        }
    };
    let namespaces = sandbox.namespaces.take().context("the box has no namespaces")?;
    let (root, refusals) = (namespaces.root()?, reports.refusals.clone());
    let diagnosis = Arc::new(Diagnosis::new(job.host_paths, plan.inventory, root, refusals));
    let (accesses, for_guard) = (job.accesses.cloned(), diagnosis.clone());
    let options = guard::Options {
        traps_writes: traps.writes,
        has_overlay,
        copies_up: mounts.copies_up,
        nested,
        observer: accesses.map(|it| Box::new(move |path, usage| it.note_path(path, usage)) as _),
        on_attempt: Box::new(move |attempt| for_guard.on_attempt(attempt)),
        // A box with a mount namespace of its own can give a path another meaning.
        recorder: prepared.recorder.filter(|_| traps.writes && !nested),
        home_store: plan.home.store,
    };
    // The mount steps have made protected paths read-only. The guard adds the box's copies on top.
    let reports_listen = traps.starts && listener.is_some();
    let guard = Mutex::new(preparation.start_guard(namespaces, listener, options, mailbox)?);

    let (host_paths, request, questions) = (job.host_paths, job.request, sandbox.socket.take());
    let adjuster = Adjuster {
        host_paths,
        request,
        diagnosis,
        guard,
        questions: Mutex::new(questions),
        etc_copies: Mutex::default(),
        box_network,
        browser,
        reports_listen,
    };
    let (terminal, command) =
        (sandbox.terminal.take(), keys.with_placeholders(plan.launch.command()));
    Ok((Box::new(Linux { sandbox, adjuster, limits, network, command, mailbox }), terminal))
}

impl Attended for Linux<'_> {
    fn control(&self) -> &Control {
        self.sandbox.control()
    }

    fn explain(&self, error: Error) -> Failure {
        explain(error)
    }

    fn before_resume(&self) {
        guard::lock(&self.adjuster.guard).catch_up();
    }
}

impl Sandbox for Linux<'_> {
    fn network(&self) -> Option<&Network> {
        self.network.as_ref()
    }

    fn guard(&self, done: &Waker) {
        Guard::serve(&self.adjuster.guard, done);
    }

    fn command(&self) -> &Command {
        &self.command
    }

    fn start(&self, idle: Option<Duration>) {
        match idle {
            Some(limit) => self.sandbox.start_idle(limit),
            None => self.sandbox.start(&self.command),
        }
    }

    fn exec(&self, command: &Command, streams: Streams) -> Result<Exec, Error> {
        self.sandbox.exec(command, streams)
    }

    fn adjustable(&self) -> Option<&dyn Adjustable> {
        Some(&self.adjuster)
    }

    fn sweep(&self) {
        guard::lock(&self.adjuster.guard).sweep();
    }

    fn kill(&self) {
        self.sandbox.kill();
    }

    fn finish(self: Box<Self>, outcome: Result<u8>) -> Result<u8> {
        if let Ok(status) = outcome {
            self.limits.report(status).into_iter().for_each(|message| self.mailbox.post(message));
        }
        // It holds the box's root, which the guard wants released.
        drop(self.adjuster.diagnosis);
        // If the guard has stopped the box, its reason is the error to give.
        self.adjuster.guard.into_inner().unwrap_or_else(PoisonError::into_inner).finish()?;
        outcome
    }
}
