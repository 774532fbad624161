//! The name of one run.

use crate::config::HostPaths;
use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

/// The start in UTC, then the process: `20260131-093000-0f4241a2b`. Later runs sort later.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct RunId(String);

impl RunId {
    pub fn new() -> Self {
        let now = SystemTime::now();
        let stamp = humantime::format_rfc3339_seconds(now).to_string().replace(['-', ':', 'Z'], "");
        let micros = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().subsec_micros();
        Self(format!("{}-{micros:05x}{:x}", stamp.replace('T', "-"), std::process::id()))
    }

    /// `None` unless `text` could be an id, and so is safe as a file's name.
    pub fn parse(text: &str) -> Option<Self> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        (is_plain && !text.is_empty()).then(|| Self(text.into()))
    }

    /// This project's runs that left something behind, the oldest first.
    pub fn all(host_paths: &HostPaths) -> Vec<Self> {
        let folders =
            host_paths.project_state().join("runs").read_dir().into_iter().flatten().flatten();
        let mut runs: Vec<_> =
            folders.filter_map(|run| run.file_name().into_string().ok()).map(Self).collect();
        runs.sort();
        runs
    }

    /// Where this run keeps what it must keep. No box can reach it.
    pub fn folder(&self, host_paths: &HostPaths) -> PathBuf {
        host_paths.project_state().join("runs").join(&self.0)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
