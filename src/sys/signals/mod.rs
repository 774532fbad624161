//! Signals that wait in a queue, whose descriptor can be polled.

#[cfg(any(not(target_os = "linux"), test))]
mod caught;
#[cfg(target_os = "linux")]
mod signalfd;

#[cfg(not(target_os = "linux"))]
pub use caught::Queue;
#[cfg(target_os = "linux")]
pub use signalfd::Queue;

use nix::sys::signal::Signal;

#[derive(Debug, PartialEq)]
pub struct Delivery {
    pub signal: Signal,
    /// As when a terminal sends it, and not another process.
    pub from_kernel: bool,
}
