//! The first and the last step of the process that becomes the command.

use super::protocol::{During, Fault, Stage, label};
use super::terminal::Terminal;
use crate::plan::Launch;
use crate::sys::process;
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{self, Pid};
use std::convert::Infallible;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

/// Starts a process group, as a shell would.
pub fn lead(terminal: Option<&Terminal>) -> Result<(), Fault> {
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0)).during(Stage::Supervise)?;
    if let Some(terminal) = terminal.filter(|terminal| terminal.starts_in_foreground) {
        terminal.give_to(unistd::getpid()).during(Stage::Terminal)?;
    }
    Ok(())
}

/// Like `execvpe`, but with the box's PATH, and it never hands a file to a shell.
pub fn execute(launch: &Launch) -> Result<Infallible, Fault> {
    // Rust ignores SIGPIPE, and that would be inherited.
    process::default_action(Signal::SIGPIPE).during(Stage::Supervise)?;
    SigSet::empty().thread_set_mask().during(Stage::Supervise)?;

    let c_string = |text: &OsStr| CString::new(text.as_bytes()).unwrap_or_default();
    let argv: Vec<_> = launch.argv.iter().map(|arg| c_string(arg)).collect();
    let assignments =
        launch.environment.iter().map(|v| [v.name.as_ref(), &*v.value].join(OsStr::new("=")));
    let environment: Vec<_> = assignments.map(|assignment| c_string(&assignment)).collect();

    let mut cause = Errno::ENOENT;
    for candidate in launch.candidates() {
        match unistd::execve(&c_string(candidate.as_os_str()), &argv, &environment) {
            Err(Errno::ENOENT | Errno::ENOTDIR) => {}
            Err(Errno::EACCES) => cause = Errno::EACCES,
            Err(other) => {
                cause = other;
                break;
            }
        }
    }
    Err(cause).during(Stage::Execute(label(&launch.argv[0])))
}
