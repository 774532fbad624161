//! Looks into a running Linux box, and widens it.

use super::box_network::BoxNetwork;
use super::browser::Browser;
use crate::config::{HostPaths, ResolvedPolicy};
use crate::failure::Failure;
use crate::net::{Hooks, Network};
use crate::os::dir::Dir;
use crate::os::waker::Waker;
use crate::plan::{self, Request, Widening};
use crate::policy::Setting;
use crate::policy::restrictions::Restrictions;
use crate::policy::value::ProgramSpec;
use crate::protect::guard::{self, Guard};
use crate::run::home::packaged_etc;
use crate::run::platform::interface::Adjustable;
use crate::run::refusals::{Diagnosis, Refusal, why};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

pub struct Adjuster<'a> {
    pub host_paths: &'a HostPaths,
    pub request: &'a Request,
    pub diagnosis: Arc<Diagnosis>,
    pub browser: Browser<'a>,
    pub guard: Mutex<Guard<'a>>,
    /// The socket in the box, until it is served.
    pub questions: Mutex<Option<UnixListener>>,
    /// The copies of packages' settings that grants have added. Holding one keeps it on disk.
    pub etc_copies: Mutex<Vec<Dir>>,
    pub box_network: BoxNetwork,
    pub reports_listen: bool,
}

impl Adjustable for Adjuster<'_> {
    fn answer_questions(&self, done: &Waker) {
        let listener = self.questions.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(listener) = listener {
            // Without a thread the socket closes, and `boxrun why` says that it gets no answer.
            let _ = why::serve(
                listener,
                done,
                |question| self.diagnosis.answer(question),
                |address| self.browser.ask(address),
            );
        }
    }

    fn has(&self, path: &Path) -> bool {
        self.diagnosis.has(path)
    }

    fn has_program(&self, name: &str) -> bool {
        self.diagnosis.has_program(name)
    }

    fn missing_program(&self, name: &str) -> Option<Refusal> {
        self.diagnosis.missing_program(name)
    }

    fn widen(&self, wider: &ResolvedPolicy, grant: &Setting) -> Result<()> {
        let old = self.diagnosis.inventory().clone();
        if matches!(grant, Setting::Program(_)) && old.is_enforced {
            let failure = Failure::new("programs.enforce has fixed this box's programs");
            bail!(
                failure.hint("Landlock's rules cannot be widened; start the box again with --bin")
            );
        }
        let mut widening = Widening::new(self.host_paths, wider, grant, self.request, &old)?;
        if let Setting::Readonly(path) = grant {
            widening.check_readable(
                self.host_paths,
                &self.host_paths.expand(&path.0, &self.host_paths.project),
            )?;
        }
        for folder in &widening.folders {
            Dir::create(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        if let Some((path, packaged)) = &widening.etc_copy {
            let copy =
                packaged_etc::hold(path, packaged).context("cannot copy its settings in /etc")?;
            self.etc_copies.lock().unwrap_or_else(PoisonError::into_inner).push(copy);
        }
        let add = |additions: &[_]| {
            let added =
                guard::lock(&self.guard).widen(additions, widening.restricted.scanner.rules());
            added.context("cannot add that to the box")
        };
        add(&widening.additions)?;

        // The host may have installed a program that was allowed all along.
        let named = match grant {
            Setting::Program(ProgramSpec::Name(name)) => Some(OsStr::new(name)),
            _ => None,
        };
        let new = widening.inventory.programs.difference(&old.programs).map(|name| &**name);
        let launcher = |name| widening.launcher(name, |path| self.has(path));
        add(&Vec::from_iter(new.chain(named).filter_map(launcher)))?;
        self.diagnosis.set_inventory(widening.inventory);
        Ok(())
    }

    fn enter(&self, folder: &Path, rules: &Restrictions) -> Result<()> {
        let entered = guard::lock(&self.guard).enter(folder, rules);
        entered.with_context(|| format!("cannot protect the settings in {}", folder.display()))
    }

    fn forward(&self, ports: plan::network::Network, hooks: Hooks) -> Result<Option<Network>> {
        self.browser.release(&ports);
        let network = self.box_network.open(ports.clone(), self.browser.observe(hooks))?;
        self.browser.note_forwarded(&ports);
        Ok(network)
    }

    fn open_page(&self, address: &str) -> Result<()> {
        self.browser.open_approved(address)
    }

    fn is_login_port(&self, port: u16) -> bool {
        self.browser.is_login_port(port)
    }

    fn sockets(&self) -> Vec<OwnedFd> {
        self.box_network.tcp_sockets()
    }

    fn listening_ports(&self) -> BTreeSet<u16> {
        self.box_network.listening().collect()
    }

    fn reports_listen(&self) -> bool {
        self.reports_listen
    }
}
