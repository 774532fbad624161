//! The calls that go to a run's supervisor.

use super::served::Served;
use super::visits;
use crate::failure::{Failure, Message};
use crate::os::waker::Waker;
use crate::remote::wire::{Notice, Phase, Stream, splice};
use crate::run::control::{self, Connection, Readiness, Reply, Request, RunningBox};
use crate::run::log::history;
use crate::workspace::RunId;
use anyhow::Result;
use nix::sys::signal::Signal;
use serde_json::Value;
use socket2::Socket;
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

/// A grant may have to scan a large folder.
const TIMEOUT: Duration = Duration::from_secs(60);
const PORTS_INTERVAL: Duration = Duration::from_millis(200);
/// A run whose session has not come after this long has lost its sender.
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub fn running(Served { run, host_paths, .. }: &Served) -> Result<RunningBox, Failure> {
    let found = control::running(host_paths).into_iter().find(|it| it.entry.run == run.to_string());
    found.ok_or_else(|| {
        Failure::new("its box is not running").hint("`boxrun ps` shows how far it is")
    })
}

/// Reads the whole request first, since the supervisor waits for no slow client.
pub fn pass_on(stream: &Stream, run: RunId) -> Result<()> {
    let mut client = Connection::new(stream.0.try_clone()?, TIMEOUT)?;
    let (request, _) = client.receive::<Request>(Connection::MAX_MESSAGE)?;
    let ask = || -> Result<Reply<Value>> {
        let served = Served::find(run)?;
        let mut supervisor = running(&served)?.send(&served.host_paths, &request, &[], TIMEOUT)?;
        Ok(supervisor.receive(Connection::MAX_MESSAGE)?.0)
    };
    let reply: Result<_, Message> = ask().unwrap_or_else(|error| Err(Failure::message_of(&error)));
    Ok(client.send(&reply, &[])?)
}

pub fn dial(stream: &Stream, served: &Served, port: u16) -> Result<()> {
    let mut asked =
        running(served)?.send(&served.host_paths, &Request::Sockets { port }, &[], TIMEOUT)?;
    let (_, sockets) = asked.receive::<Reply<()>>(Connection::MAX_MESSAGE)?;
    // A server may listen on either loopback address alone.
    let loopbacks: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let server =
        sockets.into_iter().map(Socket::from).zip(loopbacks).find(|(socket, address)| {
            socket.connect(&SocketAddr::new(*address, port).into()).is_ok()
        });
    stream.answer(&server.is_some())?;
    Ok(server.map_or(Ok(()), |(server, _)| splice(stream, server))?)
}

pub fn report_ports(stream: &Stream, served: &Served) -> Result<()> {
    let (session, start, never) = (served.session(None)?, Instant::now(), Waker::new()?);
    let (mut told, mut found) = (None, None);
    loop {
        let is_late = !session.0.exists() && start.elapsed() > START_TIMEOUT;
        if is_late || !served.exists() || matches!(session.phase(), Phase::Ended(_)) {
            return stream.answer(&None::<BTreeSet<u16>>);
        }
        found = found.or_else(|| running(served).ok());
        let ask = |one: &RunningBox| one.ask(&served.host_paths, &Request::Listening, TIMEOUT).ok();
        let ports: Option<BTreeSet<u16>> = Some(found.as_ref().and_then(ask).unwrap_or_default());
        if ports != told {
            stream.answer(&ports)?;
            told = ports;
        }
        if control::wait(stream, &never, Some(PORTS_INTERVAL)) != Readiness::TimedOut {
            return Ok(());
        }
    }
}

pub fn stop(served: &Served) -> Result<bool> {
    let session = served.session(None)?;
    let has_session = session.0.exists();
    let ask = |one: RunningBox| one.ask::<()>(&served.host_paths, &Request::Stop, TIMEOUT);
    if running(served).and_then(ask).is_err() {
        // It is still getting ready, or else it has ended.
        let _ = visits::tell(&session, Notice::Signal(Signal::SIGTERM.to_string()));
    }
    Ok(has_session)
}

pub fn log(served: &Served) -> Result<Vec<u8>> {
    let flush = |one: RunningBox| {
        one.ask::<()>(&served.host_paths, &Request::FlushLog, Duration::from_secs(1))
    };
    // Without this, the totals of a running box are a little old.
    let _ = running(served).and_then(flush);
    Ok(history::export(&served.host_paths, &served.run.to_string())?)
}
