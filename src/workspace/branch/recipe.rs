//! What a run's clone is to contain.

use super::names::Start;
use crate::config::HostPaths;

#[derive(Clone, Copy, PartialEq)]
pub enum History {
    Whole,
    /// A shallow clone, which is enough to plan a box without starting it.
    LastCommit,
}

/// What goes into a clone.
pub struct Recipe<'a> {
    pub host_paths: &'a HostPaths,
    pub start: &'a Start,
    pub history: History,
    pub uncommitted: bool,
    /// Whether it gets the checkout's installed dependencies, such as node_modules.
    pub dependencies: bool,
}
