//! The typed policy, its merge, and the verdicts that follow from it. No I/O.

pub mod pattern;
mod settings;
mod source;
pub mod value;
pub mod view;

pub use settings::{Arity, KEYS, Key, Policy, Setting};
pub use source::{Source, Sourced, Tier};

/// What one file, or the command line, says.
pub type Layer = Vec<Sourced<Setting>>;
