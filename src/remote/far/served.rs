//! What the far side keeps of a run, in `served-v1/RUN` of its state: the path of its project, and a
//! folder for each session. Its clone and its log are in that project's state, as any branch run's are.

use crate::config::{HostPaths, short_digest};
use crate::failure::Failure;
use crate::os::dir::{self, Dir};
use crate::os::remove::remove_all;
use crate::remote::wire::{Phase, SessionId};
use crate::workspace::RunId;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::DirEntry;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// In the home. Each project is an empty folder here, on which a run mounts its clone.
const PROJECTS: &str = ".local/share/boxrun/projects";
const PROJECT: &str = "project";
const OWN_SESSION: &str = "run";
const ABANDONED: Duration = Duration::from_secs(24 * 3600);
pub const SOCKET: &str = "socket";
pub const STARTED: &str = "started";
/// An `Option<Ending>`. It is written at the start too, so that a full disk has room for it.
pub const ENDING: &str = "ending";

pub struct Served {
    pub run: RunId,
    pub host_paths: HostPaths,
    folder: PathBuf,
}

/// This very program, even if an upgrade has replaced its file.
pub fn own_command(role: &str) -> Command {
    let mut command = Command::new(
        std::env::current_exe().ok().filter(|it| it.exists()).unwrap_or("/proc/self/exe".into()),
    );
    command.arg0("boxrun").args(["remote", role]);
    command
}

fn folder_of(run: &RunId) -> Result<PathBuf> {
    Ok(HostPaths::find(None)?.shared_state().join("served-v1").join(plain(run)?))
}

fn plain(id: &RunId) -> Result<String> {
    RunId::parse(&id.to_string()).map(|id| id.to_string()).context("that is no run's id")
}

impl Served {
    pub fn create(run: RunId, key: &str, name: &OsStr) -> Result<Self> {
        let name = Path::new(name).file_name().context("the project has no name")?;
        let projects = HostPaths::find(None)?.home.join(PROJECTS);
        let project = projects.join(&short_digest(key.as_bytes())[..12]).join(name);
        let record = folder_of(&run)?.join(PROJECT);
        let made =
            Dir::create(&project).and_then(|_| dir::save(&record, project.as_os_str().as_bytes()));
        made.map_err(|error| {
            Failure::new(format!("cannot make room for the run on that machine: {error}"))
                .hint("check that your home folder there is writable and has room")
        })?;
        let served = Self::find(run)?;
        served.remove_abandoned();
        crate::workspace::gc::projects::note(&served.host_paths);
        Ok(served)
    }

    /// Removes the other runs that were sent long ago, and have never been started.
    fn remove_abandoned(&self) {
        let folders = self
            .folder
            .parent()
            .and_then(|all| all.read_dir().ok())
            .into_iter()
            .flatten()
            .flatten();
        let is_old = |folder: &DirEntry| {
            let age = folder.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
            age.is_ok_and(|age| age.is_ok_and(|age| age > ABANDONED))
                && !folder.path().join(OWN_SESSION).exists()
        };
        let runs =
            folders.filter(is_old).filter_map(|folder| RunId::parse(folder.file_name().to_str()?));
        runs.flat_map(Self::find).for_each(|served| _ = served.remove());
    }

    pub fn find(run: RunId) -> Result<Self> {
        let folder = folder_of(&run)?;
        let Some(project) = dir::if_present(dir::read_file(&folder.join(PROJECT), 4096))? else {
            bail!(
                Failure::new(format!("that machine does not have run {run}"))
                    .hint("check that the address still leads to the same machine and account")
                    .hint(format!("to give up on it: boxrun stop --forget {run}"))
            );
        };
        let project = PathBuf::from(OsString::from_vec(project));
        let found = HostPaths::find(Some(&project))?;
        Ok(Self { run, host_paths: HostPaths { cwd: found.project.clone(), ..found }, folder })
    }

    pub fn session(&self, exec: Option<&RunId>) -> Result<Session> {
        Ok(Session(self.folder.join(exec.map_or(Ok(OWN_SESSION.into()), plain)?)))
    }

    pub fn phase(&self) -> Result<Phase> {
        self.session(None).map(|session| session.phase())
    }

    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    pub fn remove(&self) -> io::Result<()> {
        remove_all(&self.run.folder(&self.host_paths))?;
        remove_all(&self.folder)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ending {
    pub status: u8,
    pub has_dropped_output: bool,
}

/// A session's folder. It appears whole, and its keeper has it locked until it exits.
pub struct Session(pub PathBuf);

impl Session {
    pub fn find(SessionId { run, exec }: SessionId) -> Result<Self> {
        Served::find(run)?.session(exec.as_ref())
    }

    pub fn phase(&self) -> Phase {
        let Ok(folder) = Dir::open(&self.0) else { return Phase::Starting };
        // Shared, so that two who ask at once do not take each other for the keeper.
        if rustix::fs::flock(&folder, rustix::fs::FlockOperation::NonBlockingLockShared).is_ok() {
            return Phase::Ended(self.ending().map(|it| it.status));
        }
        if self.has_started() { Phase::Running } else { Phase::Starting }
    }

    pub fn has_started(&self) -> bool {
        self.0.join(STARTED).exists()
    }

    /// `None` if the keeper was killed.
    pub fn ending(&self) -> Option<Ending> {
        postcard::from_bytes(&std::fs::read(self.0.join(ENDING)).ok()?).ok()?
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(socket_path(&Dir::open(&self.0)?))
    }
}

/// `sun_path` holds only 108 bytes.
pub fn socket_path(folder: &Dir) -> PathBuf {
    dir::descriptor_path(std::os::fd::AsFd::as_fd(folder)).join(SOCKET)
}
