//! Finding a profile, and following its `extends`.

use super::Places;
use super::document::{Document, Text};
use super::places::folder_name;
use crate::failure::Failure;
use crate::policy::{Layer, Source, Tier};
use anyhow::{Context, Result, bail};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 16;

macro_rules! embedded {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!("../../profiles/", $name, ".toml")))),+]
    };
}

const BUILT_IN: &[(&str, &str)] =
    embedded!("base", "default", "strict", "agent", "cursor-agent", "cursor-sandbox");

#[derive(Debug, Clone, PartialEq)]
pub enum Profile {
    BuiltIn {
        name: &'static str,
        text: &'static str,
    },
    /// One in the user's profile folder.
    User {
        name: String,
        path: PathBuf,
    },
    File(PathBuf),
}

impl Profile {
    /// `wanted` is a file, relative to `base`, if it has a slash or ends in `.toml`.
    pub fn find(wanted: &OsStr, base: &Path, places: &Places) -> Result<Self> {
        let name = wanted.to_string_lossy();
        if name.contains('/') || name.ends_with(".toml") {
            let path = match Path::new(wanted).strip_prefix("~") {
                Ok(rest) => places.home.join(rest),
                Err(_) => base.join(wanted),
            };
            return Ok(Self::File(path.canonicalize().unwrap_or(path)));
        }
        let path = places.config.join("profiles").join(format!("{name}.toml"));
        if path.symlink_metadata().is_ok() {
            return Ok(Self::User { name: name.into(), path });
        }
        Self::built_in(&name).ok_or_else(|| {
            let known: Vec<_> = Self::all(places).iter().map(Self::name).collect();
            Failure::new(format!("there is no profile `{name}`")).suggest(&name, &known).into()
        })
    }

    fn built_in(wanted: &str) -> Option<Self> {
        let &(name, text) = BUILT_IN.iter().find(|(name, _)| *name == wanted)?;
        Some(Self::BuiltIn { name, text })
    }

    /// The built-in profiles, then the user's.
    pub fn all(places: &Places) -> Vec<Self> {
        let files =
            std::fs::read_dir(places.config.join("profiles")).into_iter().flatten().flatten();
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

    /// The source of what follows from the profile as a whole.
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

    /// The settings of this profile's ancestors, then its own. Each profile counts once.
    pub fn layer(&self, places: &Places) -> Result<Layer> {
        let mut walk = Ancestry { places, open: Vec::new(), done: Vec::new(), layer: Layer::new() };
        walk.visit(self)?;
        Ok(walk.layer)
    }

    fn document(&self) -> Result<Document> {
        Document::parse(&match self {
            Self::BuiltIn { name, text } => Text::built_in(name, text),
            Self::User { path, .. } | Self::File(path) => Text::read(path, Tier::Profile)?
                .ok_or_else(|| {
                    Failure::new(format!("the profile {} does not exist", path.display()))
                        .hint("check the path, or name a built-in profile")
                })?,
        })
    }

    fn parent(&self, wanted: &str, places: &Places) -> Result<Self> {
        match self {
            // A user's `claude` that extends `claude` adds to the built-in one.
            Self::User { name, .. } if name == wanted => {
                Ok(Self::built_in(name).unwrap_or(self.clone()))
            }
            Self::User { path, .. } | Self::File(path) => {
                Self::find(wanted.as_ref(), path.parent().unwrap_or(path), places)
            }
            Self::BuiltIn { .. } => Self::built_in(wanted).context("not a built-in profile"),
        }
    }
}

struct Ancestry<'a> {
    places: &'a Places,
    open: Vec<Profile>,
    done: Vec<Profile>,
    layer: Layer,
}

impl Ancestry<'_> {
    fn visit(&mut self, profile: &Profile) -> Result<()> {
        let document = profile.document()?;
        self.open.push(profile.clone());
        for wanted in &document.extends {
            let parent =
                profile.parent(wanted, self.places).with_context(|| wanted.source.to_string())?;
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
                self.visit(&parent)?;
            }
        }
        self.done.extend(self.open.pop());
        self.layer.extend(document.layer);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_parses_and_has_built_in_parents() {
        for &(name, text) in BUILT_IN {
            let document = Profile::BuiltIn { name, text }.document().unwrap();
            assert!(!document.layer.is_empty(), "{name}");
            assert!(
                document.extends.iter().all(|parent| Profile::built_in(parent).is_some()),
                "{name}"
            );
        }
    }
}
