//! Hidden and protected paths: finds them, masks them or makes them read-only in the mount tree,
//! and lists what must be watched while the box runs. `apply.rs` has the steps.

mod apply;
pub mod dotenv;
mod listings;
mod repositories;
mod restricted;
mod rules;
mod scan;
mod tracked;

pub(super) use apply::apply;
pub use repositories::{Repositories, grant_git_dir};
pub use restricted::{IgnoreList, Restricted, how_to_unhide};
pub use scan::{BeforeReading, Finding, Findings, Scanner, Status};
