//! Finding a profile, and following its `extends`.

use super::HostPaths;
use super::digest::folder_name;
use super::document::{Document, Role};
use super::text::Text;
use crate::failure::Failure;
use crate::os::raw_path;
use crate::policy::stack::Family;
use crate::policy::value::PathSpec;
use crate::policy::{PolicyLayer, Setting, Source, Sourced, Tier};
use crate::text::leaked;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 16;

macro_rules! embedded {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!("../../profiles/", $name, ".toml")))),+]
    };
}

const BUILT_IN: &[(&str, &str)] = embedded!(
    "base",
    "default",
    "strict",
    "agent",
    "aider",
    "claude",
    "codex",
    "copilot",
    "cursor-agent",
    "gemini",
    "opencode",
    "cursor-sandbox",
    "shared-build-cache"
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Profile {
    BuiltIn {
        #[serde(with = "leaked")]
        name: leaked::Text,
        #[serde(with = "leaked")]
        text: leaked::Text,
    },
    /// One in the user's profile folder.
    User {
        name: String,
        #[serde(with = "raw_path")]
        path: PathBuf,
    },
    File(#[serde(with = "raw_path")] PathBuf),
}

impl Profile {
    /// `wanted` is a file, relative to `base`, if it has a slash or ends in `.toml`.
    pub fn find(wanted: &OsStr, base: &Path, host_paths: &HostPaths) -> Result<Self> {
        if let Some(path) = file_named(wanted, base, host_paths) {
            return Ok(Self::File(path.canonicalize().unwrap_or(path)));
        }
        let name = wanted.to_string_lossy();
        let path = host_paths.config.join("profiles").join(format!("{name}.toml"));
        if path.symlink_metadata().is_ok() {
            return Ok(Self::User { name: name.into(), path });
        }
        Self::built_in(&name).ok_or_else(|| {
            let known: Vec<_> = Self::all(host_paths).iter().map(Self::name).collect();
            Failure::new(format!("there is no profile `{name}`")).suggest(&name, &known).into()
        })
    }

    fn built_in(wanted: &str) -> Option<Self> {
        let &(name, text) = BUILT_IN.iter().find(|(name, _)| *name == wanted)?;
        Some(Self::BuiltIn { name, text })
    }

    /// The built-in profiles, then the user's.
    pub fn all(host_paths: &HostPaths) -> Vec<Self> {
        let files =
            std::fs::read_dir(host_paths.config.join("profiles")).into_iter().flatten().flatten();
        let mut own: Vec<_> = files
            .filter_map(|file| {
                let name = file.file_name().to_str()?.strip_suffix(".toml")?.into();
                Some(Self::User { name, path: file.path() })
            })
            .collect();
        own.sort_by_key(Self::name);
        BUILT_IN.iter().map(|&(name, text)| Self::BuiltIn { name, text }).chain(own).collect()
    }

    pub fn name(&self) -> String {
        match self {
            Self::BuiltIn { name, .. } => name.to_string(),
            Self::User { name, .. } => name.clone(),
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        }
    }

    /// The source to report for rules that come from the profile as a whole.
    pub fn source(&self) -> Source {
        match self {
            Self::BuiltIn { name, .. } => Source::Profile(name),
            Self::User { path, .. } | Self::File(path) => {
                Source::File { path: path.as_path().into(), line: 1, tier: Tier::Profile }
            }
        }
    }

    /// Names this profile's homes. A file that is called `claude.toml` does not get claude's login.
    pub fn home_name(&self) -> String {
        match self {
            Self::File(path) => format!("file-{}", folder_name(path)),
            _ => self.name(),
        }
    }

    /// The settings that Cursor's `enableSharedBuildCache` stands for.
    pub(super) fn shared_build_cache() -> Result<PolicyLayer> {
        let profile = Self::built_in("shared-build-cache").context("not a built-in profile")?;
        Ok(profile.document(Tier::Profile)?.layer)
    }

    /// This profile's file, as it is written.
    pub fn text(&self) -> Result<String> {
        Ok(self.read(Tier::Profile)?.body)
    }

    fn path(&self) -> Option<&Path> {
        match self {
            Self::BuiltIn { .. } => None,
            Self::User { path, .. } | Self::File(path) => Some(path),
        }
    }

    fn read(&self, tier: Tier) -> Result<Text> {
        Ok(match self {
            Self::BuiltIn { name, text } => Text::built_in(name, text),
            Self::User { path, .. } | Self::File(path) => {
                Text::read(path, tier)?.ok_or_else(|| {
                    Failure::new(format!("the profile {} does not exist", path.display()))
                        .hint("check the path, or name a built-in profile")
                })?
            }
        })
    }

    fn document(&self, tier: Tier) -> Result<Document> {
        let role = if tier == Tier::Project { Role::ProjectProfile } else { Role::Profile };
        Document::parse(&self.read(tier)?, role)
    }

    fn parent(&self, wanted: &str, host_paths: &HostPaths) -> Result<Self> {
        match self {
            // A user's `claude` that extends `claude` adds to the built-in one.
            Self::User { name, .. } if name == wanted => {
                Ok(Self::built_in(name).unwrap_or(self.clone()))
            }
            Self::User { path, .. } | Self::File(path) => {
                Self::find(wanted.as_ref(), path.parent().unwrap_or(path), host_paths)
            }
            Self::BuiltIn { .. } => Self::built_in(wanted).context("not a built-in profile"),
        }
    }
}

fn file_named(wanted: &OsStr, base: &Path, host_paths: &HostPaths) -> Option<PathBuf> {
    let name = wanted.to_string_lossy();
    let is_file = name.contains('/') || name.ends_with(".toml");
    is_file.then(|| host_paths.expand(wanted.as_ref(), base).components().collect())
}

/// A profile with its ancestors, each counted once.
#[derive(Clone)]
pub struct Lineage {
    pub profile: Profile,
    /// The settings of the ancestors, then its own.
    pub layer: PolicyLayer,
    pub family: Family,
    pub extends: Vec<Sourced<String>>,
    /// The files that it was read from, and any links by which they were named.
    pub files: Vec<PathBuf>,
}

impl Lineage {
    /// With [`Tier::Project`], the profile files that `wanted` leads to count as the project's
    /// files.
    pub fn of(wanted: &OsStr, base: &Path, tier: Tier, host_paths: &HostPaths) -> Result<Self> {
        let profile = Profile::find(wanted, base, host_paths)?;
        let lineage = Self {
            profile: profile.clone(),
            layer: PolicyLayer::new(),
            family: Family::default(),
            extends: Vec::new(),
            files: link_named(wanted, base, host_paths).into_iter().collect(),
        };
        let mut walk = Ancestry { host_paths, open: Vec::new(), done: Vec::new(), lineage };
        walk.visit(&profile, tier)?;
        Ok(walk.lineage)
    }

    /// What a `profile` key names.
    pub fn named_in_file(
        name: &Sourced<String>,
        base: &Path,
        host_paths: &HostPaths,
    ) -> Result<Self> {
        let tier = if name.source.tier() == Tier::Project { Tier::Project } else { Tier::Profile };
        Self::of(name.value.as_ref(), base, tier, host_paths)
            .with_context(|| name.source.to_string())
    }
}

/// The profile's path as named, if it goes through a symlink. A box must not retarget that link.
fn link_named(wanted: &OsStr, base: &Path, host_paths: &HostPaths) -> Option<PathBuf> {
    let path = file_named(wanted, base, host_paths)?;
    let link = path.ancestors().find(|part| part.is_symlink())?;
    Some(link.parent()?.canonicalize().ok()?.join(path.strip_prefix(link.parent()?).ok()?))
}

/// Makes a setting look for an agent's own files where a variable such as CODEX_HOME has put them.
/// An install may be in either place, so for that this returns a second setting.
fn follow_moves(
    setting: &mut Sourced<Setting>,
    host_paths: &HostPaths,
) -> Option<Sourced<Setting>> {
    let moved = |path: &PathSpec| {
        let inside = path.0.strip_prefix("~").ok()?;
        Some(host_paths.in_home(inside))
            .filter(|it| *it != host_paths.home.join(inside))
            .map(PathSpec)
    };
    let value = match &mut setting.value {
        Setting::ResumeWhen(path) => {
            *path = moved(path)?;
            return None;
        }
        Setting::Install(path) => Setting::Install(moved(path)?),
        Setting::Search(path) => Setting::Search(moved(path)?),
        _ => return None,
    };
    Some(Sourced { value, source: setting.source.clone() })
}

struct Ancestry<'a> {
    host_paths: &'a HostPaths,
    open: Vec<Profile>,
    done: Vec<Profile>,
    lineage: Lineage,
}

impl Ancestry<'_> {
    fn visit(&mut self, profile: &Profile, tier: Tier) -> Result<()> {
        let tier = if matches!(profile, Profile::File(_)) { tier } else { Tier::Profile };
        let document = profile.document(tier)?;
        match profile {
            Profile::BuiltIn { name: "strict", .. } => self.lineage.family.strict = true,
            Profile::BuiltIn { name: "cursor-sandbox", .. } => {
                self.lineage.family.cursor_sandbox = true
            }
            _ => {}
        }
        if let Some(path) = profile.path() {
            let base = path.parent().unwrap_or(path);
            let links = document
                .extends
                .iter()
                .filter_map(|name| link_named(name.value.as_ref(), base, self.host_paths));
            self.lineage.files.extend(links.chain([path.into()]));
        }
        self.open.push(profile.clone());
        for wanted in &document.extends {
            let parent = profile
                .parent(wanted, self.host_paths)
                .with_context(|| wanted.source.to_string())?;
            if self.open.contains(&parent) {
                let names: Vec<_> = self.open.iter().chain([&parent]).map(Profile::name).collect();
                let cause =
                    format!("{}: `extends` makes a cycle: {}", wanted.source, names.join(" -> "));
                bail!(Failure::new(cause).hint("remove one of these `extends`"));
            }
            if self.open.len() == MAX_DEPTH {
                let cause = format!("{}: `extends` goes deeper than {MAX_DEPTH}", wanted.source);
                bail!(Failure::new(cause).hint("merge some of these profiles"));
            }
            if !self.done.contains(&parent) {
                self.visit(&parent, tier)?;
            }
        }
        self.done.extend(self.open.pop());
        for mut setting in document.layer {
            if matches!(profile, Profile::BuiltIn { .. }) {
                self.lineage.layer.extend(follow_moves(&mut setting, self.host_paths));
            }
            self.lineage.layer.push(setting);
        }
        self.lineage.extends.extend(document.extends);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_parses_and_has_built_in_parents() {
        for &(name, text) in BUILT_IN {
            let document = Profile::BuiltIn { name, text }.document(Tier::Profile).unwrap();
            assert!(!document.layer.is_empty(), "{name}");
            assert!(
                document.extends.iter().all(|parent| Profile::built_in(parent).is_some()),
                "{name}"
            );
        }
    }
}
