//! What a run needs of a sandbox, on any system.

use super::early_watch::EarlyWatch;
use crate::config::ResolvedPolicy;
use crate::failure::Failure;
use crate::net::{Hooks, Network};
use crate::os::waker::Waker;
use crate::plan;
use crate::policy::Setting;
use crate::policy::restrictions::Restrictions;
use crate::run::job::Job;
use crate::run::keys::Keys;
use crate::run::refusals::Refusal;
use crate::run::registration::Reports;
use crate::run::workspace::Prepared;
use anyhow::Result;
use boxrun_sandbox::{Command, Control, Error, Exec, Stdio, Streams};
use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

/// All that a sandbox is made from, beside the plan.
pub struct Context<'a> {
    pub job: Job<'a>,
    pub prepared: Prepared,
    pub reports: &'a Reports,
    pub keys: &'a Keys,
    pub stdio: Stdio,
    pub early_watch: EarlyWatch,
}

/// A sandbox whose command has not started, and the master side of its terminal.
pub type Spawned<'a> = (Box<dyn Sandbox + 'a>, Option<OwnedFd>);

/// A command in a box, as a session needs it.
pub trait Attended {
    fn control(&self) -> &Control;

    fn explain(&self, error: Error) -> Failure;

    /// Called before a suspended box goes on, since the supervisor was stopped too.
    fn before_resume(&self) {}
}

/// Dropping it ends the box.
pub trait Sandbox: Attended + Sync {
    /// What the supervisor must serve, if the box has a filter or ports.
    fn network(&self) -> Option<&Network>;

    /// Watches over the box until `done` is woken. This runs on a thread of its own.
    fn guard(&self, done: &Waker);

    /// The first command. Others start from its environment.
    fn command(&self) -> &Command;

    /// Starts that command, or with an `idle` limit none. If that fails, the next event says why.
    fn start(&self, idle: Option<Duration>);

    fn exec(&self, command: &Command, streams: Streams) -> Result<Exec, Error>;

    /// `None` where a sandbox is fixed once it has started, as Seatbelt's is.
    fn adjustable(&self) -> Option<&dyn Adjustable>;

    /// Makes the checks of [`Self::finish`] in a box that goes on. If one fails, the box is stopped.
    fn sweep(&self);

    /// Returns once nothing of the box is running.
    fn kill(&self);

    /// Checks what the box has left. `outcome` is how its command ended, and the result how the run did.
    fn finish(self: Box<Self>, outcome: Result<u8>) -> Result<u8>;
}

/// A sandbox that the supervisor can look into, and widen.
pub trait Adjustable: Sync {
    /// Answers `boxrun why` and `xdg-open` until `done` is woken. This runs on a thread of its own.
    fn answer_questions(&self, done: &Waker);

    /// Whether the box finds anything at `path`.
    fn has(&self, path: &Path) -> bool;

    fn has_program(&self, name: &str) -> bool;

    /// `None` unless the host has a program of this name, and the box does not.
    fn missing_program(&self, name: &str) -> Option<Refusal>;

    /// Adds the programs and read-only paths that the `wider` policy has for `grant`.
    fn widen(&self, wider: &ResolvedPolicy, grant: &Setting) -> Result<()>;

    /// Applies the `rules` of a box that starts in `folder`, since a command is about to start there.
    fn enter(&self, folder: &Path, rules: &Restrictions) -> Result<()>;

    /// Opens more ports, which the caller must then serve.
    fn forward(&self, ports: plan::network::Network, hooks: Hooks) -> Result<Option<Network>>;

    /// Opens a page in the host's browser, and lets its callback in.
    fn open_page(&self, address: &str) -> Result<()>;

    /// Whether a login has named this port for its callback.
    fn is_login_port(&self, port: u16) -> bool;

    /// New TCP sockets in the box's network: one for IPv4, and one for IPv6 if it has that.
    fn sockets(&self) -> Vec<OwnedFd>;

    fn listening_ports(&self) -> BTreeSet<u16>;

    /// Whether each `listen` is reported. Otherwise the ports must be polled.
    fn reports_listen(&self) -> bool;
}
