//! Makes a new clone again on another machine, from as few objects as possible.
//!
//! The sender makes the clone as for a run of its own. The receiver keeps the history that it has been
//! sent in a [`Store`], which no box can reach, and builds each run's clone from that.

mod manifest;
mod outgoing;
mod store;

pub use manifest::Manifest;
pub use outgoing::Outgoing;
pub use store::Store;
