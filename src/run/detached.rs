//! What a run in the background leaves for `boxrun wait`: its output, and its exit status.
//!
//! Each has a folder in the state, which its supervisor keeps locked until it exits.

use crate::config::HostPaths;
use crate::os::dir::{self, Dir};
use crate::workspace::RunId;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

const FORMAT: u32 = 1;
const RECORD: &str = "run.json";
const STREAMS: [&str; 2] = ["stdout", "stderr"];
/// The output of a run that has ended is removed after this long.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub run: String,
    /// How much of stderr came before the command's start. Whoever started the run has shown that.
    pub preamble: u64,
    /// `None` while the run goes on, and if it was killed.
    pub status: Option<u8>,
}

pub struct Detached {
    pub name: OsString,
    folder: Dir,
}

fn parent(host_paths: &HostPaths) -> PathBuf {
    host_paths.shared_state().join("detached")
}

impl Detached {
    /// Also gives the files for the run's stdout and stderr.
    pub fn create(host_paths: &HostPaths) -> io::Result<(Self, [File; 2])> {
        Self::all(host_paths).filter(Self::has_expired).for_each(|old| old.remove(host_paths));
        let (parent, name) =
            (Dir::create(&parent(host_paths))?, OsString::from(dir::unique_name()));
        parent.make_dir(&name, 0o700)?;
        let folder = parent.child(&name)?;
        let [out, error] = STREAMS.map(|name| {
            let file = folder.new_file(name.as_ref(), 0o600)?;
            rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
            io::Result::Ok(file)
        });
        Ok((Self { name, folder }, [out?, error?]))
    }

    /// For the supervisor. The lock lasts as long as the value.
    pub fn claim(host_paths: &HostPaths, name: &OsStr) -> io::Result<Self> {
        let folder = Dir::open(&parent(host_paths))?.child(name)?;
        folder.lock().map(|()| Self { name: name.into(), folder })
    }

    pub fn all(host_paths: &HostPaths) -> impl Iterator<Item = Self> {
        let parent = Dir::open(&parent(host_paths)).ok();
        let entries = parent.as_ref().and_then(|parent| parent.entries().ok());
        entries.into_iter().flatten().filter_map(move |(name, _)| {
            Some(Self { folder: parent.as_ref()?.child(&name).ok()?, name })
        })
    }

    pub fn remove(self, host_paths: &HostPaths) {
        let _ = Dir::open(&parent(host_paths)).and_then(|parent| parent.remove(&self.name));
    }

    fn has_expired(&self) -> bool {
        let changed = self.folder.stat(".".as_ref()).map_or(0, |it| it.st_mtime.cast_unsigned());
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.saturating_sub(Duration::from_secs(changed)) > RETENTION && self.has_ended()
    }

    /// Valid once there is a record.
    pub fn has_ended(&self) -> bool {
        self.folder.child(".".as_ref()).is_ok_and(|again| again.try_lock())
    }

    /// `None` until the command has started.
    pub fn record(&self) -> Option<Record> {
        let bytes = dir::read_all(&self.folder.file(RECORD.as_ref()).ok()?, 4096).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|record: &Record| record.format == FORMAT)
    }

    pub fn note_start(&self, run: &RunId) -> io::Result<()> {
        let preamble = self.output()?[1].metadata()?.len();
        self.save(&Record { format: FORMAT, run: run.to_string(), preamble, status: None })
    }

    pub fn note_exit(&self, status: u8) -> io::Result<()> {
        self.record().map_or(Ok(()), |record| self.save(&Record { status: Some(status), ..record }))
    }

    /// For a run on another machine, once its output has been copied here.
    pub fn note_whole(&self, run: &RunId, status: Option<u8>) -> io::Result<()> {
        self.save(&Record { format: FORMAT, run: run.to_string(), preamble: 0, status })
    }

    fn save(&self, record: &Record) -> io::Result<()> {
        self.folder.replace(RECORD.as_ref(), &serde_json::to_vec(record)?, 0o600)
    }

    /// The run's stdout and stderr, to read. The box holds them open, and so can change their mode.
    pub fn output(&self) -> io::Result<[File; 2]> {
        let [out, error] = STREAMS.map(|name| self.folder.file_despite_mode(name.as_ref()));
        Ok([out?, error?])
    }
}
