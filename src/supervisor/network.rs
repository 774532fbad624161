//! Connects a box's network to its backend, and to the user.

use super::presence::Presence;
use super::witness::Witness;
use crate::backend::linux::Running;
use crate::config::{Places, host_groups};
use crate::failure::Message;
use crate::net::{self, Event, Hooks, Network};
use crate::plan::network::Network as Plan;
use anyhow::Result;
use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

/// A box decides how many hosts it tries. The log has more of them.
const MAX_TOLD: usize = 100;

pub fn open(
    plan: Plan,
    running: &Running,
    places: &Places,
    presence: &Presence,
    witness: Option<Witness>,
) -> Result<Option<Network>> {
    let (sockets, places) = (running.sockets(), places.clone());
    let (log, mailbox) = (presence.log.clone(), presence.mailbox.clone());
    let told = Mutex::new(HashSet::new());
    let report = move |event: Event| {
        log.count(&event);
        witness.iter().for_each(|witness| witness.hear(&event));
        let Some((subject, message)) = news(&event) else { return };
        let mut told = told.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() < MAX_TOLD && told.insert(subject) {
            mailbox.post(message);
            if told.len() == MAX_TOLD {
                mailbox.post(Message::new("further refusals are in `boxrun log` only"));
            }
        }
    };
    let hooks = Hooks {
        socket: Box::new(move |kind| sockets.make(kind)),
        members: Box::new(move |group| host_groups::members(group, &places)),
        report: Box::new(report),
        tables: running.network_tables(),
    };
    // If init could not make the namespaces, that is the error to give.
    Network::open(plan, hooks).or_else(|error| running.check().and(Err(error)))
}

/// What to tell the user of an event, once for each subject.
fn news(event: &Event) -> Option<(String, Message)> {
    match event {
        Event::Refused { host, port, reason } => {
            Some((host.to_string(), net::refusal(host, *port, reason)))
        }
        Event::NotPublished { port, cause } => {
            let message =
                Message::new(format!("port {port} of the box was not published: {cause}"));
            Some((
                port.to_string(),
                message.hint(format!("choose another with --publish HOST_PORT:{port}")),
            ))
        }
        _ => None,
    }
}
