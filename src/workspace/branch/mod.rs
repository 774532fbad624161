//! A disposable clone for one run, and the branch that its work comes back as.
//!
//! Once a box has run in the clone, the host's git never opens it again. A second box packs the
//! work, and the host's git reads only that pack.

mod changes;
mod checkout;
mod dependencies;
mod fetch;
mod fill;
pub mod git;
pub mod lfs;
#[cfg_attr(not(target_os = "linux"), path = "no_mount.rs")]
mod mount;
mod names;
mod origin;
#[cfg(target_os = "linux")]
mod overlay;
mod partial;
mod recipe;
mod record;
mod remotes;
pub mod shipment;
pub mod timed;
mod uncommitted;

pub use changes::Work;
pub use checkout::{Checkout, Scratch};
pub use dependencies::Dependencies;
pub use fetch::{Fetched, WorkPack};
pub use fill::Filled;
pub use mount::Mounted;
pub use names::{Landing, Start};
pub use origin::{Origin, identity};
#[cfg(target_os = "linux")]
pub use overlay::Overlay;
pub use recipe::{History, Recipe};
pub use record::{Named, Outcome, Part, Record};
