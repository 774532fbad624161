//! What a project's environment is, whichever format describes it.

use crate::policy::{PolicyLayer, Source, Sourced};
use crate::text::leaked;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Environment {
    pub file: PathBuf,
    /// `None` for the host's system.
    pub base: Option<Sourced<Base>>,
    pub features: Vec<Sourced<FeatureRequest>>,
    /// The names of the features to install first.
    pub feature_order: Vec<String>,
    /// Ports to publish and hosts to allow.
    #[serde(skip)]
    pub grants: PolicyLayer,
    pub additions: Additions,
}

impl Environment {
    /// Whether its own file starts anything beside the box's command.
    pub fn has_background(&self) -> bool {
        let Additions { hooks, terminals, .. } = &self.additions;
        !terminals.is_empty() || hooks.iter().any(|hook| hook.stage >= Stage::Start)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Base {
    /// A registry reference.
    Image(String),
    Build(Build),
}

/// The paths are absolute, and may lead anywhere. `BuildInputs` checks them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Build {
    pub dockerfile: Dockerfile,
    pub context: PathBuf,
    pub args: BTreeMap<String, String>,
    pub target: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Dockerfile {
    At(PathBuf),
    Inline(String),
}

/// What the project's file, a feature and an image's label can each add to a box.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Additions {
    /// In order. A value may refer to earlier ones, and `None` unsets.
    pub variables: Vec<(String, Option<String>)>,
    pub hooks: Vec<Hook>,
    pub terminals: Vec<Terminal>,
    /// The names of what is asked for and not done.
    pub ignored: Vec<String>,
}

/// When a hook runs. The stages are in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    OnCreate,
    UpdateContent,
    PostCreate,
    /// Cursor's `start`, for which nothing waits.
    Start,
    PostStart,
    PostAttach,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hook {
    pub stage: Stage,
    /// Its key in the file.
    #[serde(with = "leaked")]
    pub name: leaked::Text,
    /// Programs with their arguments, which run at the same time.
    pub commands: Vec<Vec<String>>,
    pub source: Source,
}

impl Hook {
    pub fn of_script(stage: Stage, name: &'static str, script: String, source: Source) -> Self {
        Self { stage, name, commands: vec![in_shell(script)], source }
    }
}

pub fn in_shell(script: String) -> Vec<String> {
    vec!["/bin/sh".into(), "-c".into(), "--".into(), script]
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Terminal {
    pub name: String,
    pub command: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FeatureRequest {
    pub id: FeatureId,
    pub options: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FeatureId {
    Registry(String),
    Folder(PathBuf),
}

impl FeatureId {
    /// Without a version, as install orders name it.
    pub fn name(&self) -> String {
        match self {
            Self::Folder(_) => self.to_string(),
            Self::Registry(reference) => {
                let (namespace, last) = reference.rsplit_once('/').unwrap_or(("", reference));
                let last = last.split([':', '@']).next().unwrap_or(last);
                format!("{namespace}/{last}").to_lowercase()
            }
        }
    }
}

impl fmt::Display for FeatureId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(reference) => f.write_str(reference),
            Self::Folder(path) => path.display().fmt(f),
        }
    }
}
