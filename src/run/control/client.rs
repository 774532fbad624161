//! The client of the control socket, for `boxrun ps`, `exec`, `allow` and the like.

use super::connection::Connection;
use super::protocol::{MAX_ENTRY, Reply, Request, RunInfo, folder, socket_path};
use crate::config::HostPaths;
use crate::failure::{Failure, Message};
use crate::os::dir::{self, Dir};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::de::DeserializeOwned;
use socket2::{Domain, SockAddr, Socket, Type};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

/// An entry whose socket accepts no connection after this long was left by a killed run.
const ABANDONED: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct RunningBox {
    pub entry: RunInfo,
    /// For a box on another machine: opens a connection to its supervisor.
    pub far: Option<Arc<dyn Fn() -> io::Result<UnixStream>>>,
}

/// The running boxes of all projects, the oldest first. Removes what killed runs have left.
pub fn running(host_paths: &HostPaths) -> Vec<RunningBox> {
    let Ok(folder) = Dir::open(&folder(host_paths)) else { return Vec::new() };
    let mut names: Vec<_> = folder.entries().into_iter().flatten().map(|(name, _)| name).collect();
    names.sort();
    names.iter().filter_map(|name| examine(&folder, name)).collect()
}

fn examine(folder: &Dir, name: &OsStr) -> Option<RunningBox> {
    let run = name.to_str()?.strip_suffix(".json")?;
    let file = folder.file(name).ok()?;
    let bytes = dir::read_all(&file, MAX_ENTRY).unwrap_or_default();
    let entry = serde_json::from_slice::<RunInfo>(&bytes).ok();
    match connect(folder, run).map_err(|error| error.kind()) {
        Err(ErrorKind::ConnectionRefused | ErrorKind::NotFound) => {}
        _ => return entry.map(|entry| RunningBox { entry, far: None }),
    }
    // A run that is starting does not listen yet.
    let pid = entry.and_then(|entry| Pid::from_raw(entry.pid.try_into().ok()?));
    let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    if age > ABANDONED || pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
        super::protocol::remove(folder, run);
    }
    None
}

/// Never waits, even if a suspended supervisor's queue is full.
fn connect(folder: &Dir, run: &str) -> io::Result<UnixStream> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.connect(&SockAddr::unix(socket_path(folder, run)?)?)?;
    Ok(socket.into())
}

impl RunningBox {
    pub fn is_of(&self, host_paths: &HostPaths) -> bool {
        match &self.entry.state {
            Some(name) => host_paths.project_state().ends_with(name),
            None => self.entry.project == host_paths.project.to_string_lossy(),
        }
    }

    /// Sends a request, and leaves the reply to the caller.
    pub fn send(
        &self,
        host_paths: &HostPaths,
        request: &Request,
        descriptors: &[BorrowedFd],
        timeout: Duration,
    ) -> io::Result<Connection> {
        let stream = match &self.far {
            Some(connect) => connect()?,
            None => connect(&Dir::open(&folder(host_paths))?, &self.entry.run)?,
        };
        let mut connection = Connection::new(stream, timeout)?;
        connection.send(request, descriptors).map(|()| connection)
    }

    pub fn ask<T: DeserializeOwned>(
        &self,
        host_paths: &HostPaths,
        request: &Request,
        timeout: Duration,
    ) -> Result<T, Failure> {
        let sent = self.send(host_paths, request, &[], timeout);
        let reply = sent.and_then(|mut it| it.receive::<Reply<T>>(Connection::MAX_MESSAGE));
        reply.map_err(|error| self.no_answer(&error))?.0.map_err(|message| self.refused(message))
    }

    pub fn no_answer(&self, error: &io::Error) -> Failure {
        Failure::new(format!("run {} does not answer: {error}", self.entry.run))
            .hint("if it is suspended, resume it and try again")
    }

    pub fn refused(&self, Message { headline, hints }: Message) -> Failure {
        let failure = Failure::new(format!("run {}: {headline}", self.entry.run));
        hints.into_iter().fold(failure, Failure::hint)
    }

    pub fn is_running(&self, host_paths: &HostPaths) -> bool {
        let name = super::protocol::entry_name(&self.entry.run);
        Dir::open(&folder(host_paths)).is_ok_and(|folder| examine(&folder, name.as_ref()).is_some())
    }
}
