//! The harness: a throwaway host ([`World`]) and ways to watch what runs on it.

mod git;
mod network;
mod output;
mod policy;
mod process;
mod running;
mod terminal;
mod world;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use network::{ALLOWED, FAR_FILES, Network};
pub use output::Output;
pub use policy::CONFIG;
pub use process::Process;
pub use running::RunningBox;
pub use terminal::Terminal;
pub use world::{HOME, PROJECT, SECRET, SECRET_FILE, World};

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
