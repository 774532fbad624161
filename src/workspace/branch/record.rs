//! What a branch run keeps in its folder: how its clone started, and later what came of it.

use crate::config::HostPaths;
use crate::os::raw_path;
use crate::workspace::{RunId, record};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

const FORMAT: &str = "boxrun branch 2";
const FIRST_FORMAT: &str = "boxrun branch 1";
pub(super) const OUTCOME: &str = "outcome";
const OUTCOME_FORMAT: &str = "boxrun branch outcome 1";

/// Paths are from the project's top.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// Each submodule comes before the repository that holds it, so the project's own is last.
    pub parts: Vec<Part>,
    /// The tracked files that the box could not see.
    pub hidden: Vec<OsString>,
    /// The overlaid folders. The clone holds only what the box wrote there.
    pub overlaid: Vec<OsString>,
    pub named: Option<Named>,
    /// The timestamp for boxrun's own commits, so that a repeated fetch produces the same ids.
    pub ended: Option<u64>,
}

/// One repository in the clone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Part {
    /// Empty for the project's own.
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    #[serde(with = "raw_path")]
    pub git_dir: PathBuf,
    /// The commit that it started from.
    pub base: String,
    /// The tree of its files at the start, if it was given uncommitted changes.
    pub uncommitted: Option<String>,
    /// What its other refs pointed to at the start. Those commits are not the box's work.
    pub given: Vec<String>,
}

/// The branch that the user asked for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    /// Whether the branch existed, so that the run started from it.
    pub existed: bool,
}

#[derive(Deserialize)]
struct FirstRecord {
    base: String,
    hidden: Vec<OsString>,
}

impl Record {
    /// Git's variables for the date of boxrun's own commits.
    pub fn dates(&self) -> Vec<(String, String)> {
        let dated = |time| {
            ["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_DATE"), format!("@{time}")))
        };
        self.ended.into_iter().flat_map(dated).collect()
    }

    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        record::save(path, FORMAT, self)
    }

    pub(super) fn load(path: &Path) -> io::Result<Option<Self>> {
        let upgrade = |FirstRecord { base, hidden }| {
            let part = Part { git_dir: ".git".into(), base, ..Part::default() };
            Self { parts: vec![part], hidden, ..Self::default() }
        };
        let read = |stored: record::Record| match stored.is(FIRST_FORMAT) {
            true => stored.value(FIRST_FORMAT).map(upgrade),
            false => stored.value(FORMAT),
        };
        record::Record::open(path)?.map(read).transpose()
    }
}

impl Part {
    pub fn is_top(&self) -> bool {
        self.path.as_os_str().is_empty()
    }
}

/// What `boxrun diff` needs of a run whose work has come back.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub branch: String,
    /// The box's own name for the branch, if that was added too.
    pub also: Option<String>,
    /// Each repository that had work, with the commit that holds it.
    pub tips: Vec<(Part, String)>,
}

impl Outcome {
    pub fn save(&self, host_paths: &HostPaths, run: &RunId) -> io::Result<()> {
        record::save(&run.folder(host_paths).join(OUTCOME), OUTCOME_FORMAT, self)
    }

    pub fn load(host_paths: &HostPaths, run: &RunId) -> io::Result<Option<Self>> {
        record::load(&run.folder(host_paths).join(OUTCOME), OUTCOME_FORMAT)
    }
}
