//! The admin's limits on which hosts may be allowed.

use super::HostPattern;
use crate::policy::Sourced;
use serde::{Deserialize, Serialize};

/// The admin's host lists. A list that is present, even if empty, caps every allow rule.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HostCeiling {
    pub allow: Option<Sourced<Vec<HostPattern>>>,
    pub allow_private: Option<Sourced<Vec<HostPattern>>>,
}
