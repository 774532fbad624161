//! What the near side keeps of a run until its work is home, in `remote/RUN` of its state.
//!
//! It is written before the far side hears of the run. Whoever attends the run has the folder locked.

use super::link::Manner;
use super::peer::Peer;
use crate::config::HostPaths;
use crate::discover::WritableTrees;
use crate::os::dir::Dir;
use crate::os::raw_path;
use crate::os::remove::remove_all;
use crate::policy::Policy;
use crate::remote::destination::Destination;
use crate::run::control::RunInfo;
use crate::run::log;
use crate::workspace::branch::{Record, Start};
use crate::workspace::{RunId, record};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

const FORMAT: &str = "boxrun remote run 1";
const RECORD: &str = "record";

#[derive(Default, Serialize, Deserialize)]
pub struct Stored {
    pub destination: String,
    #[serde(with = "raw_path")]
    pub project: PathBuf,
    /// The name of the project's state folder, which a rename does not change.
    pub state: Option<String>,
    /// Where to look for ssh or kubectl.
    pub search_path: Vec<OsString>,
    pub started: String,
    /// As `--profile` takes it, and as it is shown.
    pub profile: (OsString, String),
    pub program: String,
    pub network: String,
    /// The patterns that flags have hidden or protected.
    pub restricted: Vec<String>,
    pub clone: Record,
    /// Random, for the ids of its requests.
    pub key: u64,
    pub is_detached: bool,
    pub has_terminal: bool,
    /// Until this is set, the far side has nothing that is worth keeping.
    pub may_have_started: bool,
}

impl Stored {
    /// All that is needed to reach the far side again.
    pub fn of(peer: &Peer, host_paths: &HostPaths) -> Self {
        Self {
            destination: peer.destination.to_string(),
            project: host_paths.project.clone(),
            state: host_paths.project_state().file_name().map(|it| it.to_string_lossy().into()),
            search_path: peer.search_path.iter().map(Into::into).collect(),
            started: log::record::now(),
            ..Self::default()
        }
    }
}

pub struct RemoteRun {
    pub peer: Arc<Peer>,
    /// Its project's.
    pub host_paths: HostPaths,
    pub(super) stored: Stored,
}

fn parent(host_paths: &HostPaths) -> PathBuf {
    host_paths.shared_state().join("remote")
}

impl RemoteRun {
    /// The runs of all projects whose work has not come home, the oldest first.
    pub fn all(here: &HostPaths, manner: Manner) -> Vec<Self> {
        let folders = parent(here).read_dir().into_iter().flatten().flatten();
        let mut runs =
            Vec::from_iter(folders.filter_map(|it| RunId::parse(it.file_name().to_str()?)));
        runs.sort();
        runs.into_iter().filter_map(|run| Self::load(here, run, manner).ok().flatten()).collect()
    }

    pub fn load(here: &HostPaths, run: RunId, manner: Manner) -> Result<Option<Self>> {
        let path = parent(here).join(run.to_string()).join(RECORD);
        let Some(stored) = record::load::<Stored>(&path, FORMAT)? else { return Ok(None) };
        let is_here =
            stored.state.as_ref().is_some_and(|name| here.project_state().ends_with(name));
        // A project that has gone still has its runs listed.
        let elsewhere = || {
            let gone = |_| HostPaths { project: stored.project.clone(), ..here.clone() };
            HostPaths::find(Some(&stored.project)).unwrap_or_else(gone)
        };
        let host_paths = if is_here { here.clone() } else { elsewhere() };
        let destination = Destination::parse(&stored.destination)?;
        let mut search_path = Vec::from_iter(stored.search_path.iter().map(PathBuf::from));
        if here.check_project().is_ok() {
            let writable = WritableTrees::of(here, &Policy::default());
            search_path.retain(|folder| !writable.holds(folder));
        }
        let peer = Peer::new(destination, run, &host_paths, &Policy::default(), manner)
            .with_search_path(search_path);
        Ok(Some(Self { peer: Arc::new(peer), host_paths, stored }))
    }

    pub fn id(&self) -> &RunId {
        &self.peer.run
    }

    pub fn on(&self) -> &Destination {
        &self.peer.destination
    }

    /// The branch that is meant to get its work.
    pub fn branch(&self) -> String {
        Start::branch(self.stored.clone.named.as_ref(), self.id())
    }

    pub fn is_of(&self, host_paths: &HostPaths) -> bool {
        self.host_paths.project == host_paths.project
    }

    /// All of it is this machine's own knowledge.
    pub fn info(&self) -> RunInfo {
        let Stored { state, started, profile, program, network, .. } = &self.stored;
        RunInfo {
            run: self.id().to_string(),
            pid: 0,
            started: started.clone(),
            project: self.host_paths.project.to_string_lossy().into(),
            state: state.clone(),
            profile: profile.1.clone(),
            program: program.clone(),
            network: network.clone(),
            workspace: Some("branch".into()),
            session: None,
        }
    }

    fn folder(&self) -> PathBuf {
        parent(&self.host_paths).join(self.id().to_string())
    }

    /// Git objects: the uncommitted changes that the clone started with.
    pub fn start_objects(&self) -> PathBuf {
        self.folder().join("start")
    }

    /// The process that feeds a detached run its input has this locked.
    pub(super) fn feeding(&self) -> io::Result<Dir> {
        Dir::open(&self.folder())?.child_or_new("feeding".as_ref())
    }

    /// Makes the folder, and gives its lock.
    pub(super) fn create(&self) -> Result<Dir> {
        let lock = Dir::create(&self.folder()).and_then(|it| it.lock().map(|()| it));
        lock.map_err(Into::into).and_then(|lock| self.save().map(|()| lock))
    }

    /// Returns once the record is on the disk.
    pub(super) fn save(&self) -> Result<()> {
        let path = self.folder().join(RECORD);
        let sync =
            |()| path.ancestors().take(3).try_for_each(|it| std::fs::File::open(it)?.sync_all());
        record::save(&path, FORMAT, &self.stored).and_then(sync).context("cannot record the run")
    }

    pub(super) fn exists(&self) -> bool {
        self.folder().join(RECORD).exists()
    }

    /// Waits until nobody else attends the run, and reads its record again. `None` if they have
    /// brought it home.
    pub(super) fn lock(&mut self) -> Result<Option<Dir>> {
        let Ok(folder) = Dir::open(&self.folder()) else { return Ok(None) };
        folder.lock()?;
        let Some(stored) = record::load(&self.folder().join(RECORD), FORMAT)? else {
            return Ok(None);
        };
        self.stored = stored;
        Ok(Some(folder))
    }

    pub(super) fn is_attended(&self) -> bool {
        Dir::open(&self.folder()).is_ok_and(|folder| !folder.try_lock())
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        remove_all(&self.folder())
    }
}
