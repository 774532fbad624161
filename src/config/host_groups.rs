//! The members of `@packages`, `@github` and the other groups of hosts.

use super::Places;
use crate::policy::hosts::HostPattern;

#[derive(Debug, Default)]
pub struct Members {
    pub public: Vec<HostPattern>,
    /// The user's own mirrors, which may have private addresses.
    pub private_too: Vec<HostPattern>,
}

/// May run the user's package managers, so it can take seconds.
pub fn members(_group: &str, _places: &Places) -> Members {
    Members::default()
}
