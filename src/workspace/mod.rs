//! What boxrun keeps of a project outside it.

pub mod aside;
mod run_id;

pub use run_id::RunId;
