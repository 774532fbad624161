//! The system's `sandbox-exec`: its command line, and its failures.

use crate::failure::Failure;
use crate::plan::Launch;
use crate::plan::seatbelt::Rendered;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

const PROGRAM: &str = "/usr/bin/sandbox-exec";
pub const BAD_PROFILE: u8 = 65;
/// It could not apply the profile, or could not execute the command.
pub const CANNOT_START: u8 = 71;

/// A debug build takes any host that has the program, so that tests can put a stand-in there.
pub fn check_host() -> Result<(), Failure> {
    let has_stand_in = cfg!(debug_assertions) && Path::new(PROGRAM).exists();
    if !cfg!(target_os = "macos") && !has_stand_in {
        return Err(Failure::new("a box for macOS runs on macOS only")
            .hint("add --dry-run to see its profile, or leave out --target"));
    }
    Ok(())
}

/// The same command, started through `sandbox-exec`.
pub fn around(launch: &Launch, profile: &Rendered) -> Launch {
    let mut launch = launch.clone();
    launch.argv.splice(..0, [PROGRAM.into()].into_iter().chain(options(profile)));
    // With System Integrity Protection off, these would load code before the profile applies.
    launch.environment.retain(|variable| !variable.name.starts_with("DYLD_"));
    launch
}

fn options(Rendered { text, parameters }: &Rendered) -> Vec<OsString> {
    let definitions = parameters.iter().map(|(name, value)| {
        ["-D".as_ref(), name.as_ref(), "=".as_ref(), value.as_os_str()].join(OsStr::new(""))
    });
    ["-p".into(), text.into()].into_iter().chain(definitions).chain(["--".into()]).collect()
}

/// Whether this process can enter a sandbox.
pub fn probe() -> Result<(), Failure> {
    try_out(&Rendered { text: "(version 1)(deny default)".into(), parameters: Vec::new() })
}

/// Applies `profile` to a command that cannot exist, so nothing runs.
pub fn try_out(profile: &Rendered) -> Result<(), Failure> {
    let mut trial = Command::new(PROGRAM);
    trial.args(options(profile)).arg("/dev/null/none").env_clear().stdin(Stdio::null());
    let output = trial.output().map_err(|error| {
        Failure::new(format!("cannot start {PROGRAM}: {error}"))
            .hint("it is part of macOS, and no box can be made without it")
    })?;
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.code() == Some(BAD_PROFILE.into()) {
        let cause = said.lines().next().unwrap_or_default();
        return Err(Failure::new(format!("macOS did not accept the box's profile: {cause}"))
            .hint("nothing ran; please report this, with the output of --dry-run"));
    }
    if said.contains("sandbox_apply") {
        return Err(Failure::new("boxrun is inside a sandbox already, and Seatbelt cannot nest")
            .hint("start it from a plain terminal, or turn the outer sandbox off"));
    }
    Ok(())
}
