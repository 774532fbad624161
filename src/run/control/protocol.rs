//! The files and messages that both ends know.

use crate::config::{Fingerprint, HostPaths};
use crate::failure::Message;
use crate::os::dir::Dir;
use crate::policy::value::WorkspaceMode;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

pub const MAX_ENTRY: u64 = 64 << 10;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What `boxrun ps` shows of a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunInfo {
    pub run: String,
    /// The supervisor's process ID.
    pub pid: u32,
    pub started: String,
    pub project: String,
    /// The name of the project's state folder, which a rename does not change.
    #[serde(default)]
    pub state: Option<String>,
    pub profile: String,
    pub program: String,
    pub network: String,
    /// `None` if an older boxrun started the run.
    pub workspace: Option<String>,
    /// The name that `--session` has given to a box that is kept between commands.
    #[serde(default)]
    pub session: Option<String>,
}

impl RunInfo {
    /// Whether the box writes the project itself.
    pub fn is_live(&self) -> bool {
        self.workspace.as_ref().is_none_or(|mode| *mode == WorkspaceMode::Live.to_string())
    }
}

/// The reply holds `()`, unless another type is named.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Allow {
        pattern: String,
    },
    /// Any other grant, as a policy file would have it.
    Grant {
        key: String,
        value: String,
    },
    FlushLog,
    /// A command has ended: check what it has left, as at the end of a run.
    Sweep,
    /// Gives `Vec<Waiting>`.
    Waiting,
    Deny {
        id: String,
    },
    /// Approves the request for a page.
    Open {
        id: String,
    },
    /// The three standard streams come with this. Gives [`ExecOutcome`].
    Exec(ExecRequest),
    /// Has no reply. Each of the run's messages follows as a line, until the client hangs up.
    Follow,
    /// Gives the `Missed` since the last `Exec`, if the box records accesses.
    Missed,
    /// If this port of the box is published, new TCP sockets in the box's network come with the reply:
    /// one for IPv4, and perhaps one for IPv6.
    Sockets {
        port: u16,
    },
    /// Gives the ports that the box listens on, as `BTreeSet<u16>`.
    Listening,
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExecRequest {
    /// The client speaks to the command's monitor itself, so both must be of one version.
    pub version: String,
    /// Empty for the box's shell.
    pub argv: Vec<OsString>,
    /// From the project's top. `None` for the folder in which the box started.
    pub folder: Option<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    /// Whether the command starts with the keyboard, if it has a terminal.
    pub is_foreground: bool,
    /// For a kept box: the policy that the client has just read.
    pub policy: Option<Fingerprint>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ExecOutcome {
    /// The monitor's connection comes with this, and then the terminal's master side if there is one.
    Started,
    Failed {
        message: Message,
        status: u8,
    },
    /// The box is ending, and the command has not started.
    Gone,
}

pub type Reply<T> = Result<T, Message>;

pub fn folder(host_paths: &HostPaths) -> PathBuf {
    host_paths.shared_state().join("running")
}

pub fn entry_name(run: &str) -> String {
    format!("{run}.json")
}

pub fn socket_name(run: &str) -> String {
    format!("{run}.sock")
}

/// Goes through `/proc/self/fd`, since `sun_path` holds only 108 bytes and the state folder's path
/// may be longer.
#[cfg(target_os = "linux")]
pub fn socket_path(folder: &Dir, run: &str) -> io::Result<PathBuf> {
    Ok(crate::os::dir::descriptor_path(std::os::fd::AsFd::as_fd(folder)).join(socket_name(run)))
}

#[cfg(not(target_os = "linux"))]
pub fn socket_path(folder: &Dir, run: &str) -> io::Result<PathBuf> {
    use std::os::unix::ffi::OsStringExt;
    let folder = std::ffi::OsString::from_vec(rustix::fs::getpath(folder)?.into_bytes());
    Ok(PathBuf::from(folder).join(socket_name(run)))
}

pub fn remove(folder: &Dir, run: &str) {
    for name in [socket_name(run), entry_name(run)] {
        let _ = folder.remove(name.as_ref());
    }
}
