//! One run, seen from outside the box: prepare the host, start the box, attend it, and tidy up.

pub mod control;
mod fields;
mod guard;
mod home;
mod live_sync;
pub mod log;
mod mailbox;
mod network;
mod pack;
mod placeholders;
mod presence;
mod private;
mod session;
mod sync;
mod terminal;
mod witness;

pub use pack::pack;
pub use witness::Witness;

use crate::backend::linux::{Order, Running};
use crate::config::{Loaded, Places};
use crate::failure::{Failure, Message, status};
use crate::plan::{Isolation, Plan, Step};
use crate::sys::dir::{self, Dir};
use crate::sys::process;
use crate::workspace::RunId;
use crate::workspace::aside::Shelf;
use anyhow::{Context, Result, bail};
use guard::Guard;
use mailbox::{Bell, Mailbox};
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use presence::Presence;
use rustix::fs::{FileType, fstat};
use session::Session;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use terminal::Terminal;

/// How the supervisor tells the user something.
pub type Say<'a> = &'a (dyn Fn(&Message) + Sync);

/// A box whose namespaces are being made, while the caller works out the plan for it.
pub struct Starting {
    running: Running,
    terminal: Option<Terminal>,
    witness: Option<Witness>,
}

impl Starting {
    /// Leaves no trace on the host until `run`.
    pub fn new(isolation: &Isolation) -> Result<Self> {
        check_streams()?;
        // If our parent ignored SIGCHLD, children would vanish without a status.
        process::default_action(Signal::SIGCHLD)?;
        let terminal = Terminal::find();
        let running = Running::create(isolation, terminal.as_ref().map(Terminal::setup))?;
        Ok(Self { running, terminal, witness: None })
    }

    /// The same box, with `witness` told of the paths that it names and the hosts that it is refused.
    pub fn witnessed(isolation: &Isolation, witness: &Witness) -> Result<Self> {
        let starting = Self::new(&Isolation { observed: true, ..*isolation })?;
        Ok(Self { witness: Some(witness.clone()), ..starting })
    }

    /// Has the box start on steps that its plan is likely to have.
    pub fn begin(&self, early: Vec<Step>) {
        self.running.order(Order::Begin(early));
    }

    /// Gives the command's exit status.
    pub fn run(
        self,
        places: &Places,
        loaded: &Loaded,
        run: &RunId,
        plan: Plan,
        say: Say,
    ) -> Result<u8> {
        let signals = session::take_signals().context("cannot take over signals")?;
        let mailbox = Arc::new(Mailbox::new()?);
        let presence = Presence::announce(places, loaded, run, &plan.launch.argv[0], mailbox);
        let outcome = self.supervise(places, plan, signals, &presence, say);
        presence.log.finish(outcome.as_ref().map_or_else(status::of_error, |&status| status));
        presence.mailbox.take().iter().for_each(say);
        outcome
    }

    fn supervise(
        self,
        places: &Places,
        plan: Plan,
        signals: SignalFd,
        presence: &Presence,
        say: Say,
    ) -> Result<u8> {
        let Self { running, terminal, witness } = self;
        let (mailbox, done) = (&presence.mailbox, Bell::new()?);
        for folder in &plan.folders {
            Dir::create(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        for (path, contents) in &plan.records {
            dir::save(path, contents)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let home = home::Prepared::new(&plan.home, say)?;
        let shelf = Shelf::of(&presence.run, places);
        let guard = Guard::new(plan.restricted, plan.isolation.nested, places, shelf, mailbox)?;
        // This needs answers from init, so it comes after all that can be done while init mounts.
        let network = network::open(plan.network, &running, places, presence, witness.clone())?;
        let crate::plan::Walls::Mounts(tree) = plan.walls else { bail!("not a Linux box") };
        running.build(tree, plan.launch)?;

        // The guard and the network have threads of their own, since this one may wait on the terminal.
        let guard = Mutex::new(guard);
        let status = thread::scope(|threads| {
            // The threads start while init mounts, but the guard waits for its way into the box.
            let mut waiting = guard::lock(&guard);
            thread::Builder::new().spawn_scoped(threads, || Guard::patrol(&guard, &done))?;
            if let Some(network) = &network {
                let serve = || {
                    network.serve(&done).map_err(|error| {
                        mailbox.post(Message::new(format!("the box has lost its network: {error}")))
                    })
                };
                thread::Builder::new().spawn_scoped(threads, serve).inspect_err(|_| done.ring())?;
            }
            if !plan.home.sync.is_empty() {
                let sync = || home.keep_in_sync(&done, mailbox);
                thread::Builder::new().spawn_scoped(threads, sync).inspect_err(|_| done.ring())?;
            }
            let answer = || presence.serve(places, network.as_ref(), &done);
            thread::Builder::new().spawn_scoped(threads, answer).inspect_err(|_| done.ring())?;
            let witness = witness.as_ref();
            let on_resume = &|| guard::lock(&guard).catch_up();
            let session =
                Session { running: &running, signals, terminal, mailbox, say, witness, on_resume };
            let built = running.entrance().map(move |entrance| waiting.attach(entrance));
            let status = built.and_then(|()| session.attend());
            if status.is_err() {
                running.end();
            }
            done.ring();
            status
        });

        // Init takes a while to go, and the tidying up need not wait for that.
        let guarded = guard.into_inner().unwrap_or_else(PoisonError::into_inner).finish();
        mailbox.take().iter().for_each(say);
        home.finish(say);
        guarded?;
        status
    }
}

/// A descriptor for a folder would be a way around the new root.
fn check_streams() -> Result<()> {
    use rustix::stdio::{stderr, stdin, stdout};
    for (name, stream) in [("input", stdin()), ("output", stdout()), ("error", stderr())] {
        if fstat(stream).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_dir()) {
            let cause = format!("standard {name} is a directory, which would lead out of the box");
            bail!(
                Failure::new(cause).hint("redirect it from a file, or grant the folder with --ro")
            );
        }
    }
    Ok(())
}
