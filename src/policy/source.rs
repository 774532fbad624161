//! Where a rule came from.

use crate::os::raw_path;
use crate::text::leaked;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    BuiltIn,
    /// A profile that ships with boxrun.
    Profile(#[serde(with = "leaked")] leaked::Text),
    File {
        #[serde(with = "raw_path")]
        path: Arc<Path>,
        line: usize,
        tier: Tier,
    },
    Flag,
}

/// Who wrote a rule.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tier {
    Profile,
    User,
    Project,
    Admin,
}

impl Source {
    pub fn tier(&self) -> Tier {
        match self {
            Self::BuiltIn | Self::Profile(_) => Tier::Profile,
            Self::File { tier, .. } => *tier,
            Self::Flag => Tier::User,
        }
    }

    /// Whether both come from one file, whatever their lines.
    pub fn is_beside(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { path, .. }, Self::File { path: other, .. }) => path == other,
            _ => self == other,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built-in"),
            Self::Profile(name) => write!(f, "profile {name}"),
            Self::File { path, line, .. } => write!(f, "{}:{line}", path.display()),
            Self::Flag => f.write_str("command line"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Source,
}

impl<T> Deref for Sourced<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
