//! A branch run's folder in the project's state.

use super::record::{OUTCOME, Record};
use crate::config::HostPaths;
use crate::os::dir::{self, Dir};
use crate::os::remove::remove_all;
use crate::workspace::RunId;
use std::io;
use std::path::{Path, PathBuf};

const CLONE: &str = "clone";
/// Exists from just before a box gets the clone, until its work has been fetched.
const RECORD: &str = "branch";
/// The prefix of each scratch folder.
const SCRATCH: &str = "packing";
/// Git objects: the uncommitted changes that the clone started with.
const START: &str = "start";
/// How many finished runs `boxrun diff` can still show.
const KEPT_OUTCOMES: usize = 100;

pub struct Checkout {
    pub run: RunId,
    folder: PathBuf,
    /// The process that runs the box or fetches its work holds this folder's lock.
    handle: Dir,
}

impl Checkout {
    /// Makes and locks a new run's folder, with an empty clone.
    pub fn create(host_paths: &HostPaths) -> io::Result<Self> {
        let checkout = Self::create_for(host_paths, RunId::new())?;
        checkout.start_clone().map(|()| checkout)
    }

    /// Locks the folder of a run that has its id already, and makes that if need be.
    pub fn create_for(host_paths: &HostPaths, run: RunId) -> io::Result<Self> {
        Dir::create(&run.folder(host_paths))?;
        Self::claim(host_paths, run)
    }

    /// Makes an empty clone, in the place of any that an earlier try has left.
    pub fn start_clone(&self) -> io::Result<()> {
        [RECORD, CLONE].iter().try_for_each(|name| self.handle.remove(name.as_ref()))?;
        self.handle.make_dir(CLONE.as_ref(), 0o755)
    }

    /// Waits until no other process has the run's folder, and locks it.
    pub fn claim(host_paths: &HostPaths, run: RunId) -> io::Result<Self> {
        let checkout = Self::open(host_paths, run)?;
        checkout.handle.lock().map(|()| checkout)
    }

    /// The clones of runs that have ended, each locked.
    pub fn abandoned(host_paths: &HostPaths) -> impl Iterator<Item = Self> {
        let runs = RunId::all(host_paths).into_iter();
        runs.filter(|run| {
            [CLONE, RECORD].iter().any(|name| run.folder(host_paths).join(name).exists())
        })
        .filter_map(|run| Self::open(host_paths, run).ok())
        .filter(|checkout| checkout.handle.try_lock())
    }

    /// The branch runs that have, or may yet have, work to show. The latest comes first.
    pub fn runs(host_paths: &HostPaths) -> impl Iterator<Item = RunId> {
        let has = |run: &RunId, name| run.folder(host_paths).join(name).exists();
        RunId::all(host_paths)
            .into_iter()
            .rev()
            .filter(move |run| has(run, RECORD) || has(run, OUTCOME))
    }

    /// Takes no lock, so the run may go on, and may end at any moment.
    pub fn open(host_paths: &HostPaths, run: RunId) -> io::Result<Self> {
        let folder = run.folder(host_paths).canonicalize()?;
        Ok(Self { handle: Dir::open(&folder)?, folder, run })
    }

    pub fn is_running(&self) -> bool {
        Dir::open(&self.folder).is_ok_and(|folder| !folder.try_lock())
    }

    /// Drops the outcomes of all but the latest runs. Their branches stay.
    pub fn forget_old(host_paths: &HostPaths) {
        let old =
            Self::runs(host_paths).skip(KEPT_OUTCOMES).flat_map(|run| Self::open(host_paths, run));
        for checkout in old.filter(|checkout| !checkout.path().exists()) {
            let _ = checkout.handle.remove(OUTCOME.as_ref()).and_then(|()| checkout.remove());
        }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(CLONE)
    }

    pub fn start_objects(&self) -> PathBuf {
        self.folder.join(START)
    }

    /// Call just before a box gets the clone. From then on it is kept until its work is fetched.
    pub fn mark_in_use(&self, record: &Record) -> io::Result<()> {
        record.save(&self.folder.join(RECORD))
    }

    /// `None` if the clone holds no work, or the user has removed it.
    pub fn record(&self) -> io::Result<Option<Record>> {
        Ok(Record::load(&self.folder.join(RECORD))?.filter(|_| self.path().exists()))
    }

    /// A new, empty folder beside the clone.
    pub fn scratch(&self) -> io::Result<Scratch> {
        let name = format!("{SCRATCH}-{}", dir::unique_name());
        self.handle.make_dir(name.as_ref(), 0o700)?;
        Ok(Scratch(self.folder.join(name)))
    }

    /// Removes the record first, so that a half-removed clone is never fetched as work.
    pub fn remove(&self) -> io::Result<()> {
        let start = (!self.folder.join(OUTCOME).exists()).then_some(START);
        for name in [RECORD].into_iter().chain(start).chain([CLONE]) {
            dir::if_present(self.handle.remove(name.as_ref()))?;
        }
        for (name, _) in self.handle.entries()? {
            if name.as_encoded_bytes().starts_with(SCRATCH.as_bytes()) {
                // A `boxrun diff` may be writing here. It then removes its own files.
                let _ = self.handle.remove(&name);
            }
        }
        // This fails, as it should, if the run has other files here.
        let _ = std::fs::remove_dir(&self.folder);
        Ok(())
    }
}

/// A temporary folder that is removed on drop.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_all(&self.0);
    }
}
