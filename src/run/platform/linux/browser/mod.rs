//! Opens a page in the host's browser for a box.
//!
//! That browser has the user's cookies, and no filter. So a page opens unasked only if
//! `network.browser` lists it, and any other is a request.

mod automatic;
mod callback;
mod opener;

use super::box_network::BoxNetwork;
use crate::config::{self, HostPaths, ResolvedPolicy};
use crate::discover::{WritableTrees, host_groups};
use crate::failure::{Failure, Message};
use crate::net::Hooks;
use crate::plan::network::Network as Ports;
use crate::policy::hosts::{HostRules, Hosts};
use crate::policy::mount_tree::Reason;
use crate::policy::quantity::{Port, Published};
use crate::policy::value::NetworkMode;
use crate::policy::web_address::WebAddress;
use crate::policy::{Policy, Setting};
use crate::run::job::Job;
use crate::run::log::record::{self, Record};
use crate::run::network;
use crate::run::refusals::why::Opening;
use crate::run::refusals::{Importance, Kind, Refusal};
use crate::run::registration::Reports;
use anyhow::{Context, Result, bail};
use automatic::Automatic;
use callback::Callback;
use opener::Opener;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// After this many tries, even a listed page is a request. An approval starts the count again.
const MAX_UNASKED: usize = 3;
const MAX_LOGIN_PORTS: usize = 100;

pub struct Browser<'a> {
    host_paths: &'a HostPaths,
    resolved: &'a ResolvedPolicy,
    reports: &'a Reports,
    box_network: BoxNetwork,
    state: Mutex<State>,
    automatic: Arc<Automatic>,
}

#[derive(Default)]
struct State {
    unasked: usize,
    /// That of the latest login.
    callback: Option<Callback>,
    /// The ports that logins have named. The user need not be asked to publish these.
    login_ports: BTreeSet<u16>,
    /// The ports that the policy and the user's grants forward.
    forwarded: Ports,
}

impl<'a> Browser<'a> {
    pub fn new(job: Job<'a>, reports: &'a Reports, box_network: BoxNetwork, ports: &Ports) -> Self {
        let Job { host_paths, resolved, .. } = job;
        let browser = Self {
            host_paths,
            resolved,
            reports,
            box_network,
            state: Mutex::default(),
            automatic: Arc::default(),
        };
        browser.note_forwarded(ports);
        browser
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers the box's `xdg-open`.
    pub fn ask(&self, text: &str) -> Opening {
        self.open_or_request(text).unwrap_or_else(|it| Opening::Failed(Failure::message_of(&it)))
    }

    fn open_or_request(&self, text: &str) -> Result<Opening> {
        let address = parse(text)?;
        let opener = self.opener()?;
        let refusal = |reason| Refusal::new(Kind::Url, text.into(), &reason);
        let note =
            |refusal| Opening::Refused(self.reports.refusals.note(refusal, Importance::Major));
        if let Some(reason) = self.prohibition(&address)? {
            return Ok(note(refusal(reason)));
        }
        let mut state = self.state();
        if state.login_ports.len() < MAX_LOGIN_PORTS && !address.is_loopback() {
            state.login_ports.extend(address.callback_port());
        }
        if let Some(reason) = self.reason_to_ask(&address, &state) {
            let mut request = Refusal { is_grantable: true, ..refusal(reason) };
            request.notes.extend(address.callback_port().map(|port| {
                format!("opening it also publishes the box's port {port} for a few minutes")
            }));
            return Ok(note(request));
        }
        state.unasked += 1;
        self.open(&address, &opener, &mut state)?;
        let page = record::clip(address.without_query());
        self.reports.mailbox.post(Message::new(format!("opened {page} in your browser")));
        Ok(Opening::Opened)
    }

    /// Opens the page of a request that the user has approved.
    pub fn open_approved(&self, text: &str) -> Result<()> {
        let mut state = self.state();
        state.unasked = 0;
        self.open(&parse(text)?, &self.opener()?, &mut state)
    }

    pub fn is_login_port(&self, port: u16) -> bool {
        self.state().login_ports.contains(&port)
    }

    /// Makes way for ports that the user grants.
    pub fn release(&self, ports: &Ports) {
        let is_wanted = |port| ports.publish_all || ports.publish.iter().any(|it| it.host == port);
        self.state().callback.take_if(|callback| is_wanted(callback.port));
    }

    pub fn note_forwarded(&self, ports: &Ports) {
        let forwarded = &mut self.state().forwarded;
        forwarded.publish.extend(&ports.publish);
        forwarded.publish_all |= ports.publish_all;
        forwarded.host_ports.extend(&ports.host_ports);
    }

    /// Pass the hooks of any network with ports through this.
    pub fn observe(&self, hooks: Hooks) -> Hooks {
        self.automatic.clone().observe(hooks)
    }

    fn opener(&self) -> Result<Opener, Failure> {
        Opener::find(&WritableTrees::of(self.host_paths, &self.resolved.policy))
    }

    /// The rule that forbids the page even if the user says yes.
    fn prohibition(&self, address: &WebAddress) -> Result<Option<Reason>> {
        let mut policy = self.resolved.policy.clone();
        if let Some(pages) = config::browser_ceiling(self.host_paths)? {
            if !pages.iter().any(|page| page.covers(address)) {
                return Ok(Some(Reason::new("not in the admin's network.browser", &pages.source)));
            }
            policy.host_ceilings.pop();
        }
        if address.is_loopback() {
            return Ok(None);
        }
        // This leaves the deny rules, the admin's hosts, and the rule against private addresses.
        policy.network.value = NetworkMode::Public;
        policy.network_defaults.value = false;
        policy.allow_hosts.retain(|pattern| !matches!(pattern.hosts, Hosts::Group(_)));
        let mut rules = HostRules::new(&policy);
        host_groups::expand(&mut rules, self.host_paths, &policy);
        Ok(rules.host(&address.host, address.port).err())
    }

    fn reason_to_ask(&self, address: &WebAddress, state: &State) -> Option<Reason> {
        let Policy { browser, network, .. } = &self.resolved.policy;
        Some(if !browser.iter().any(|page| page.covers(address)) {
            Reason::built_in("not in network.browser")
        } else if network.value == NetworkMode::None {
            Reason::new("network.mode none", &network.source)
        } else if !address.redirects_home() {
            Reason::built_in("its redirect_uri leads to another site")
        } else if state.unasked >= MAX_UNASKED {
            Reason::built_in("the box has opened several pages already")
        } else {
            return None;
        })
    }

    fn open(&self, address: &WebAddress, opener: &Opener, state: &mut State) -> Result<()> {
        if let Some(port) = address.callback_port() {
            // The earlier login may have the same port.
            state.callback = None;
            let cannot =
                || format!("the page was not opened, since it needs the box's port {port}");
            state.callback = self.publish(port, &state.forwarded).with_context(cannot)?;
        }
        opener.open(address).inspect_err(|_| state.callback = None)?;
        let (url, port) = (record::clip(address.without_query()), address.callback_port());
        self.reports.log.record(Record::Opened(record::Opened { url, port }));
        Ok(())
    }

    /// Makes the host's `port` lead to the box's. `None` if it does already. If anything else has
    /// that port, this fails: the box could otherwise aim the browser at a server of the host's.
    fn publish(&self, port: u16, forwarded: &Ports) -> Result<Option<Callback>> {
        let policy = &self.resolved.policy;
        let is_automatic = forwarded.publish_all
            && self.box_network.listens_on(port)
            && self.automatic.has_published(port);
        let is_published = forwarded.publish.iter().any(|it| [it.host, it.inside] == [port; 2]);
        if *policy.network == NetworkMode::Host || is_published || is_automatic {
            return Ok(None);
        }
        if forwarded.host_ports.contains(&port) {
            bail!("that port leads from the box to the host");
        }
        let published = Published::Port { host: Port(port), inside: Port(port) };
        config::widen(self.host_paths, self.resolved, &Setting::Publish(published))?;
        let mut ports = Ports::default();
        ports.add_published(published);
        let hooks = network::hooks(self.host_paths, policy, None, self.reports);
        let network = self.box_network.open(ports, hooks).map_err(|error| {
            Failure::new(error.to_string()).hint("stop what has it, and try again")
        })?;
        Ok(network.map(|it| Callback::serve(port, it, self.box_network.clone())).transpose()?)
    }
}

fn parse(text: &str) -> Result<WebAddress, Failure> {
    WebAddress::new(text).map_err(|invalid| Failure::new(invalid.cause))
}
