//! Carries out a plan. A backend knows nothing of profiles.
//!
//! On each system, one process of boxrun's starts the command and tends it. What that process does
//! alike on all of them is in this folder's own files.

mod deadline;
mod handle;
mod job;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod macos;
mod protocol;
mod tending;
mod terminal;

pub use handle::Handle;
pub use protocol::{Event, Order, Recipient};
pub use terminal::TerminalSetup;

use crate::config::Target;
use crate::plan::Isolation;

/// Whether this host lets such a box be made at all.
pub fn works(isolation: &Isolation) -> bool {
    match isolation.target {
        #[cfg(target_os = "linux")]
        Target::Linux => {
            linux::probe::fresh_proc(isolation).is_ok() && linux::probe::seccomp(isolation).is_ok()
        }
        #[cfg(not(target_os = "linux"))]
        Target::Linux => false,
        Target::Macos => macos::check_host().is_ok() && macos::probe().is_ok(),
    }
}
