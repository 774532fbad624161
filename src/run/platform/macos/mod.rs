//! A macOS box.
//!
//! Seatbelt's rules follow names, so nothing is watched while the box runs. But a folder that is
//! renamed takes its contents past the rules. A repository that comes in that way is sanitized only
//! once the command has ended, and a hidden file that the host makes mid-run can leave its rule.

mod denials;
mod scratch;

use super::interface::{Adjustable, Attended, Context, Sandbox, Spawned};
use crate::backend::macos::denials::Tag;
use crate::backend::macos::{check_status, explain};
use crate::config::HostPaths;
use crate::failure::Failure;
use crate::net::Network;
use crate::net::loopback::Proxy;
use crate::os::waker::Waker;
use crate::plan::network::PROXY_VARIABLES;
use crate::plan::restrict::Restricted;
use crate::plan::seatbelt::{Profile, Rendered, Run};
use crate::plan::{Enforcement, Plan};
use crate::protect::Said;
use crate::protect::quarantine::Quarantine;
use crate::protect::repositories::{Indexes, Inspector, Record};
use crate::run::log::Log;
use crate::run::mailbox::Mailbox;
use crate::run::network;
use anyhow::{Context as _, Result, bail};
use boxrun_sandbox::seatbelt::{self, SandboxSpec};
use boxrun_sandbox::{Command, Control, Error, Exec, Order, Streams};
use denials::Listener;
use scratch::Scratch;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

struct Macos<'a> {
    sandbox: seatbelt::Sandbox,
    /// For the first command. Each other has a terminal of its own, which its profile must allow.
    rendered: Rendered,
    profile: Profile,
    tag: Tag,
    proxy_port: Option<u16>,
    command: Command,
    network: Option<Network>,
    /// Taken by `guard`.
    denials: Mutex<Option<Listener<'a>>>,
    _scratch: Option<Scratch>,
    log: &'a Log,
    mailbox: &'a Mailbox,
    host_paths: &'a HostPaths,
    quarantine: Quarantine,
    inspected: Mutex<Inspected>,
    /// As they were at the start.
    indexes: Indexes,
}

struct Inspected {
    restricted: Restricted,
    repositories: Record,
    said: Said,
}

pub fn spawn(plan: Plan, context: Context<'_>) -> Result<Spawned<'_>> {
    let Context { job, prepared, reports, keys, stdio, .. } = context;
    let Enforcement::Seatbelt(profile) = plan.enforcement else {
        bail!("the plan is not for macOS")
    };
    let repositories = Record::new(&plan.restricted.repositories);
    let indexes = Indexes::open(&plan.restricted.repositories);

    // The temporary folder and the proxy's port exist only now, so the plan could not name them.
    let mut command = keys.with_placeholders(plan.launch.command());
    let scratch = profile.scratch().map(Scratch::claim).transpose()?;
    if let Some(scratch) = &scratch {
        set_default(&mut command, "TMPDIR", scratch.path());
    }
    let proxy = plan.network.filter.as_ref().map(|_| Proxy::bind());
    let proxy = proxy.transpose().context("cannot open the box's proxy")?;
    if let Some(proxy) = &proxy {
        PROXY_VARIABLES.iter().for_each(|name| set_default(&mut command, name, proxy.url()));
    }

    let tag = Tag::new();
    let denials = Mutex::new(Listener::open(&tag, job.accesses));
    let timeout = plan.isolation.limits.timeout.map(|time| time.0);
    let mut sandbox = seatbelt::Sandbox::spawn(&SandboxSpec { stdio, timeout }).map_err(explain)?;
    let (port, device) = (proxy.as_ref().map(|proxy| proxy.port), sandbox.terminal_path.as_deref());
    let rendered = profile.render(&Run { tag: &tag.0, proxy: port, terminal: device });
    let hooks = network::hooks(job.host_paths, &job.resolved.policy, job.accesses, reports);
    let terminal = sandbox.terminal.take();
    let macos = Macos {
        sandbox,
        rendered,
        profile,
        tag,
        proxy_port: port,
        command,
        network: proxy
            .zip(plan.network.filter)
            .map(|(proxy, rules)| proxy.open(rules, keys.intercepting(hooks))),
        denials,
        _scratch: scratch,
        log: &reports.log,
        mailbox: &reports.mailbox,
        host_paths: job.host_paths,
        quarantine: Quarantine::of(&prepared.run, job.host_paths),
        inspected: Mutex::new(Inspected {
            restricted: plan.restricted,
            repositories,
            said: Said::default(),
        }),
        indexes,
    };
    Ok((Box::new(macos), terminal))
}

/// Sets a variable, unless the policy has.
fn set_default(command: &mut Command, name: &str, value: impl Into<OsString>) {
    if command.environment.iter().all(|(known, _)| known != name) {
        command.environment.push((name.into(), value.into()));
    }
}

impl Attended for Macos<'_> {
    fn control(&self) -> &Control {
        self.sandbox.control()
    }

    fn explain(&self, error: Error) -> Failure {
        explain(error)
    }
}

impl Sandbox for Macos<'_> {
    fn network(&self) -> Option<&Network> {
        self.network.as_ref()
    }

    fn guard(&self, done: &Waker) {
        let denials = self.denials.lock().unwrap_or_else(PoisonError::into_inner).take();
        denials.into_iter().for_each(|denials| denials.record_until(done, self.log));
    }

    fn command(&self) -> &Command {
        &self.command
    }

    fn start(&self, idle: Option<Duration>) {
        match idle {
            Some(limit) => self.sandbox.start_idle(limit),
            None => self.sandbox.start(&self.rendered, &self.command),
        }
    }

    fn exec(&self, command: &Command, streams: Streams) -> Result<Exec, Error> {
        let (tag, proxy) = (&self.tag.0, self.proxy_port);
        let render = |terminal: Option<&Path>| self.profile.render(&Run { tag, proxy, terminal });
        self.sandbox.exec(render, command, streams)
    }

    fn adjustable(&self) -> Option<&dyn Adjustable> {
        None
    }

    fn sweep(&self) {
        if let Err(failure) = self.inspect() {
            self.mailbox.post(failure.message);
            self.sandbox.control().order(Order::Terminate);
        }
    }

    fn kill(&self) {
        self.sandbox.kill();
    }

    fn finish(self: Box<Self>, outcome: Result<u8>) -> Result<u8> {
        self.sandbox.kill();
        self.inspect()?;
        let status = outcome?;
        check_status(&self.rendered, status)?;
        Ok(status)
    }
}

impl Macos<'_> {
    /// An unchanged index proves nothing: a repository can be moved to where it has an entry already.
    fn inspect(&self) -> Result<(), Failure> {
        let mut inspected = self.inspected.lock().unwrap_or_else(PoisonError::into_inner);
        let Inspected { restricted, repositories, said } = &mut *inspected;
        let mut inspector = Inspector {
            host_paths: self.host_paths,
            tell: &said.only_news(self.mailbox),
            quarantine: &self.quarantine,
            plan: restricted,
            record: repositories,
            watcher: None,
            quiet_since: None,
        };
        let outcome = inspector.check(&["/".into()]).and(inspector.conclude());
        inspector.report_rebases();
        inspector.report_stale(&self.indexes);
        outcome.map_err(|error| {
            Failure::new(format!("cannot check the repositories that the box has left: {error}"))
                .hint("look at the hooks and config in each new `.git` before you run git here")
        })
    }
}
