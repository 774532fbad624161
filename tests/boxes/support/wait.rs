//! Waiting for something, without a fixed sleep.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Only a hang takes this long, however busy the machine is.
const DEADLINE: Duration = Duration::from_secs(30);

/// Polls `condition`, and returns whether it came true before the deadline.
#[must_use]
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        sleep(Duration::from_millis(2));
    }
    true
}
