//! Makes a plan's sandbox on the system that it was planned for.

mod early_watch;
mod interface;
#[cfg(target_os = "linux")]
mod linux;
mod macos;

pub use early_watch::EarlyWatch;
pub use interface::{Adjustable, Attended, Context, Sandbox};

use crate::backend;
use crate::config::Target;
use crate::failure::Failure;
use crate::plan::{Enforcement, Plan};
use anyhow::Result;
use boxrun_sandbox::Stdio;
use interface::Spawned;

/// Refuses a box that cannot start here, before anything is stored for it.
pub fn check(target: Target, stdio: &Stdio) -> Result<(), Failure> {
    stdio.check().map_err(|error| backend::errors::explain(&error))?;
    match target {
        #[cfg(target_os = "linux")]
        Target::Linux => linux::check_host(),
        #[cfg(not(target_os = "linux"))]
        Target::Linux => Err(needs_linux()),
        Target::Macos => backend::macos::check_host(),
    }
}

/// The cause and the fix for an error of a sandbox on this system.
pub fn explain(error: boxrun_sandbox::Error) -> Failure {
    #[cfg(target_os = "linux")]
    return backend::linux::diagnose::explain(error);
    #[cfg(not(target_os = "linux"))]
    return backend::macos::explain(error);
}

pub fn spawn(plan: Plan, context: Context<'_>) -> Result<Spawned<'_>> {
    if plan.inventory.runs_agent {
        context.reports.refusals.expect_probes(plan.inventory.probed_hosts);
    }
    match plan.enforcement {
        #[cfg(target_os = "linux")]
        Enforcement::Mounts(_) => linux::spawn(plan, context),
        #[cfg(not(target_os = "linux"))]
        Enforcement::Mounts(_) => Err(needs_linux().into()),
        Enforcement::Seatbelt(_) => macos::spawn(plan, context),
    }
}

#[cfg(not(target_os = "linux"))]
fn needs_linux() -> Failure {
    Failure::new("a box for Linux runs on Linux only").hint("leave out --target")
}
