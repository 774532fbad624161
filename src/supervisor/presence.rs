//! What others see of a run: its log, its place in `boxrun ps`, and its answers to `boxrun allow`.

use super::control::{Entry, Listing, Reply, Request};
use super::log::Log;
use super::log::record::{self, Record, Start};
use super::mailbox::{Bell, Mailbox};
use crate::config::{Loaded, Places};
use crate::failure::Message;
use crate::net::Network;
use crate::policy::hosts::HostPattern;
use crate::policy::value::TextValue;
use crate::workspace::RunId;
use std::ffi::OsStr;
use std::sync::Arc;

pub struct Presence {
    pub run: RunId,
    pub log: Arc<Log>,
    pub mailbox: Arc<Mailbox>,
    listing: Option<Listing>,
}

impl Presence {
    /// Nothing here is a guarantee of the box's, so what fails only warns.
    pub fn announce(
        places: &Places,
        loaded: &Loaded,
        run: &RunId,
        program: &OsStr,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        let (run, start) = (run.clone(), Start::new(loaded, program));
        let entry = Entry {
            run: run.to_string(),
            pid: std::process::id(),
            started: record::now(),
            project: places.own_project().to_string_lossy().into(),
            profile: start.profile.clone(),
            program: start.program.clone(),
            network: loaded.policy.network.value.to_string(),
        };
        let listing = Listing::new(places, &entry).inspect_err(|error| {
            let cause = format!("`boxrun ps` and `boxrun allow` will not find this box: {error}");
            let fix = format!("check that {} is writable and has room", places.show(&places.state));
            mailbox.post(Message::new(cause).hint(fix));
        });
        let log = Arc::new(Log::new(&run, places, mailbox.clone()));
        log.record(Record::Start(start));
        Self { run, log, mailbox, listing: listing.ok() }
    }

    /// Returns when `done` rings.
    pub fn serve(&self, places: &Places, network: Option<&Network>, done: &Bell) {
        if let Some(listing) = &self.listing {
            listing.serve(places, done, |request| self.answer(request, network));
        }
    }

    fn answer(&self, request: Request, network: Option<&Network>) -> Reply {
        match request {
            Request::FlushLog => self.log.flush(),
            Request::Allow { pattern } => {
                let host = HostPattern::parse(&pattern)
                    .map_err(|invalid| Message::new(invalid.cause).hint(invalid.fix))?;
                let unfiltered = || {
                    Message::new("this box has no network filter")
                        .hint("start it again with --net allowlist")
                };
                let network = network.ok_or_else(unfiltered)?;
                network.allow(host).map_err(|failure| failure.message)?;
                self.log.record(Record::Allowed { pattern });
            }
        }
        Ok(())
    }
}
