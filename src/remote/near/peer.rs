//! The far side of one run, with a link to it that is made again whenever it is lost.

use super::link::{Link, Manner};
use crate::config::HostPaths;
use crate::discover::WritableTrees;
use crate::failure::{Failure, Message};
use crate::policy::Policy;
use crate::remote::destination::Destination;
use crate::remote::kubernetes::{Cluster, Kubectl, Pod};
use crate::remote::wire::{Call, Lost, PROTOCOL, Stream};
use crate::run::Ui;
use crate::workspace::RunId;
use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fmt};

const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough to type a password.
const RELINK_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a lost link is tried again.
const PERSISTENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(250);
/// How often a call may end early on a link that is up.
const MAX_CRASHES: u32 = 3;

/// The run's pod will never come back.
#[derive(Debug)]
pub struct Gone;

pub struct Peer {
    pub destination: Destination,
    pub run: RunId,
    manner: Manner,
    /// The folders of PATH that no box could write when the run began.
    pub search_path: Vec<PathBuf>,
    writable: WritableTrees,
    /// `None` until the first link.
    link: Mutex<Option<Arc<Link>>>,
}

impl Peer {
    pub fn new(
        destination: Destination,
        run: RunId,
        host_paths: &HostPaths,
        policy: &Policy,
        manner: Manner,
    ) -> Self {
        let writable = WritableTrees::of(host_paths, policy);
        let search_path = writable.search_path();
        Self { destination, run, manner, search_path, writable, link: Mutex::default() }
    }

    /// For a later command. The user may be in another project by then, with its folders on PATH.
    pub fn with_search_path(self, search_path: Vec<PathBuf>) -> Self {
        Self { search_path, ..self }
    }

    fn program(&self, name: &str) -> Result<PathBuf, Failure> {
        self.writable.program_in(&self.search_path, name).ok_or_else(|| {
            Failure::new(format!("{} needs {name}, which was not found", self.destination))
                .hint("install it where no box can write, and put its folder on PATH")
        })
    }

    /// The configs of ssh and kubectl may name programs, and a box must not be able to supply those.
    fn path_variable(&self) -> Result<OsString> {
        Ok(env::join_paths(&self.search_path)?)
    }

    pub fn ssh(&self) -> Result<Command> {
        let mut ssh = Command::new(self.program("ssh")?);
        ssh.env("PATH", self.path_variable()?).current_dir("/");
        Ok(ssh)
    }

    pub fn kubectl(&self, cluster: &Cluster) -> Result<Kubectl> {
        Ok(Kubectl::new(self.program("kubectl")?, cluster.clone())
            .with_search_path(self.path_variable()?))
    }

    fn current(&self) -> MutexGuard<'_, Option<Arc<Link>>> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a thread that leaves connecting to the main one.
    pub fn live_link(&self) -> Option<Arc<Link>> {
        self.current().clone().filter(|link| link.is_alive())
    }

    /// The link, in whichever protocol the far side speaks.
    pub fn any_link(&self) -> Result<Arc<Link>> {
        self.live_link().map_or_else(|| self.connect(), Ok)
    }

    pub fn connect(&self) -> Result<Arc<Link>> {
        let is_attended = matches!(self.manner, Manner::Attended(_));
        let timeout = match (is_attended, self.current().is_some()) {
            (false, _) => UNATTENDED_TIMEOUT,
            (true, true) => RELINK_TIMEOUT,
            (true, false) => Duration::MAX,
        };
        let command = match &self.destination {
            Destination::Ssh(host) => host.serve(self.ssh()?, is_attended),
            Destination::Kubernetes(cluster) => match self
                .kubectl(cluster)?
                .serve(&self.run.to_string())
            {
                Ok(Pod::Running(command)) => command,
                Ok(Pod::Gone(message)) => return Err(with_cause(Gone, message)),
                Ok(Pod::NotReady(message)) | Err(Failure { message, .. }) => {
                    return Err(with_cause(Lost("the run cannot be reached now".into()), message));
                }
            },
        };
        let link = Arc::new(Link::open(command, &self.destination, self.manner, timeout)?);
        *self.current() = Some(link.clone());
        Ok(link)
    }

    pub fn call(&self, call: &Call) -> Result<Stream> {
        let link = self.any_link()?;
        if link.greeting.protocol != PROTOCOL {
            let on = &self.destination;
            let cause = format!("{on} has no boxrun that speaks this one's protocol ({PROTOCOL})");
            bail!(Failure::new(cause).hint(format!("see `boxrun doctor --on {on}`")));
        }
        let stream = link.call(call)?;
        // A far side that is stuck may still have a heartbeat.
        let is_attended = matches!(self.manner, Manner::Attended(_));
        stream.0.set_read_timeout((!is_attended).then_some(UNATTENDED_TIMEOUT))?;
        Ok(stream)
    }

    /// Makes a call that has one reply, again if need be.
    pub fn ask<T: DeserializeOwned>(&self, call: &Call, ui: &dyn Ui) -> Result<T> {
        self.persist(ui, || self.call(call)?.reply())
    }

    /// Repeats `attempt` for as long as [`Retry`] allows.
    pub fn persist<T>(&self, ui: &dyn Ui, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut retry = Retry::new(self, ui);
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => retry.after(error)?,
            }
        }
    }
}

fn with_cause(
    cause: impl std::error::Error + Send + Sync + 'static,
    message: Message,
) -> anyhow::Error {
    anyhow::Error::new(cause).context(Failure::from(message))
}

/// Decides whether to go on after an error.
pub struct Retry<'a> {
    peer: &'a Peer,
    ui: &'a dyn Ui,
    /// Whether the user need not hear of the next break, if one try mends it.
    pub is_expected: bool,
    has_told: bool,
    crashes: u32,
    /// Breaks that follow each other closely count as one.
    first_and_last_break: Option<[Instant; 2]>,
}

impl<'a> Retry<'a> {
    pub fn new(peer: &'a Peer, ui: &'a dyn Ui) -> Self {
        Self {
            peer,
            ui,
            is_expected: false,
            has_told: false,
            crashes: 0,
            first_and_last_break: None,
        }
    }

    /// Returns after a pause if the link was lost, and otherwise gives `error` back. A machine that was
    /// never reached is not tried again, since its address or the login is probably wrong.
    pub fn after(&mut self, error: anyhow::Error) -> Result<()> {
        let Self { peer, ui, .. } = *self;
        if !error.is::<Lost>() || peer.current().is_none() {
            return Err(error);
        }
        std::thread::sleep(PAUSE);
        if peer.live_link().is_some() {
            self.crashes += 1;
            let cause = format!("boxrun on {} has ended without an answer", peer.destination);
            let failure =
                Failure::new(cause).hint("that machine may be out of memory, or of processes");
            return if self.crashes < MAX_CRASHES { Ok(()) } else { Err(failure.into()) };
        }
        let now = Instant::now();
        let ongoing = self.first_and_last_break.filter(|[_, last]| now - *last < PERSISTENCE);
        if !std::mem::take(&mut self.is_expected) && !std::mem::replace(&mut self.has_told, true) {
            ui.note(&Message::new(format!(
                "the link to {} is lost; trying again",
                peer.destination
            )));
        }
        let first = ongoing.map_or(now, |[first, _]| first);
        self.first_and_last_break = Some([first, now]);
        if now - first > PERSISTENCE {
            return Err(error);
        }
        // Each try may be a failed login, which a server counts.
        std::thread::sleep(((now - first) / 2).min(UNATTENDED_TIMEOUT));
        Ok(())
    }

    /// Something has come through, so the next break is a new one.
    pub fn reset(&mut self) {
        *self = Self::new(self.peer, self.ui);
    }
}

impl fmt::Display for Gone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its work is lost")
    }
}

impl std::error::Error for Gone {}
