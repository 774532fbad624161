//! `boxrun remote hold`: PID 1 of the pod's containers.

use crate::failure::status;
use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};
use rustix::process::{WaitOptions, wait};

/// Reaps orphans until SIGTERM or SIGINT. The status is not 0, so that a Job whose pod was evicted
/// counts as failed, and records why.
pub fn hold() -> Result<u8> {
    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT]);
    signals.thread_block().context("cannot block signals")?;
    loop {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        match signals.wait().context("cannot wait for a signal")? {
            Signal::SIGCHLD => {}
            signal => return Ok(status::of_signal(signal as i32)),
        }
    }
}
