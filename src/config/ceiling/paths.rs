//! Intersects granted paths with the admin's, after resolving symlinks.

use super::file::Ceiling;
use crate::config::DirCache;
use crate::policy::value::{HomePath, PathSpec};
use crate::policy::{Setting, Source, Sourced};
use std::path::{Path, PathBuf};

/// What a grant lets a box do.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
}

impl Ceiling<'_> {
    /// The part of a path grant that the admin allows, or `None` if it is allowed unchanged.
    pub(super) fn path_remainder_of(&self, setting: &Sourced<Setting>) -> Option<Vec<Setting>> {
        let key = setting.key().name;
        let (written, usage) = self.granted(setting)?;
        let trees = match setting.value {
            Setting::Readonly(_) | Setting::Writable(_) => self.file_trees(usage)?,
            _ if self.has_key(key) => self.trees(key),
            // The file lists cap the other keys too, or those would bypass them. Built-in profiles
            // are exempt, since they need their few paths.
            _ if matches!(setting.source, Source::Profile(_)) => return None,
            _ => self.file_trees(usage)?,
        };
        let real = self.real_paths(&written, has_wildcards(setting));
        let inside = |path: &PathBuf| trees.iter().any(|tree| path.starts_with(tree));
        if !real.is_empty() && real.iter().all(inside) {
            return None;
        }
        let narrower = trees.iter().filter(|tree| real.iter().any(|path| tree.starts_with(path)));
        let rest = real.iter().filter(|path| inside(path)).chain(narrower);
        let mut rest: Vec<_> = rest.filter_map(|path| self.regrant(setting, path)).collect();
        rest.dedup();
        Some(rest)
    }

    /// Where the admin lets boxes read or write, if that is capped. To write is also to read.
    pub(super) fn file_trees(&self, usage: Use) -> Option<Vec<PathBuf>> {
        let (readonly, writable) = ("filesystem.readonly", "filesystem.writable");
        if usage == Use::Write && self.has_key(writable) {
            return Some(self.trees(writable));
        }
        self.has_key(readonly).then(|| [self.trees(readonly), self.trees(writable)].concat())
    }

    fn trees(&self, key: &str) -> Vec<PathBuf> {
        let mut trees = Vec::new();
        for setting in self.layer.iter().filter(|setting| setting.key().name == key) {
            let Some((written, _)) = self.granted(setting) else { continue };
            // A symlink in the project must not extend the admin's grant outside the project.
            let project = &self.host_paths.project;
            let in_project =
                self.absolute(&written).starts_with(project) && !written.starts_with("..");
            let real = self.real_paths(&written, has_wildcards(setting));
            trees.extend(real.into_iter().filter(|tree| !in_project || tree.starts_with(project)));
        }
        trees
    }

    fn absolute(&self, written: &Path) -> PathBuf {
        self.host_paths.expand(written, &self.host_paths.project)
    }

    pub(super) fn real_paths(&self, written: &Path, wildcards: bool) -> Vec<PathBuf> {
        if !(wildcards && DirCache::has_wildcard(written)) {
            return real(&self.absolute(written)).into_iter().collect();
        }
        let (base, pattern) = match written.strip_prefix("~") {
            Ok(rest) => (&self.host_paths.home, rest),
            Err(_) => (&self.host_paths.project, written),
        };
        let matches = DirCache::default().expand(base, pattern);
        let existing = matches.iter().filter(|path| path.symlink_metadata().is_ok());
        existing.filter_map(|path| real(path)).collect()
    }

    fn regrant(&self, setting: &Setting, path: &Path) -> Option<Setting> {
        let spec = PathSpec(path.into());
        let inside = path.strip_prefix(&self.host_paths.home).ok();
        let home =
            inside.filter(|rest| rest.file_name().is_some()).map(|rest| HomePath(rest.into()));
        match setting {
            Setting::Readonly(_) => Some(Setting::Readonly(spec)),
            Setting::Writable(_) => Some(Setting::Writable(spec)),
            Setting::Search(_) => Some(Setting::Search(spec)),
            Setting::Install(_) => Some(Setting::Install(spec)),
            Setting::Show(_) => home.map(Setting::Show),
            Setting::Share(_) => home.filter(|_| !path.is_file()).map(Setting::Share),
            // The others name one file, which has no narrower part.
            _ => None,
        }
    }

    fn granted(&self, setting: &Setting) -> Option<(PathBuf, Use)> {
        use Setting::*;
        // A variable such as CODEX_HOME may have moved it out of what the admin allows.
        let in_home = |path: &HomePath| {
            let host = self.host_paths.in_home(&path.0);
            host.strip_prefix(&self.host_paths.home)
                .map_or(host.clone(), |it| Path::new("~").join(it))
        };
        match setting {
            Readonly(path) | Search(path) | Install(path) => Some((path.0.clone(), Use::Read)),
            Writable(path) | Socket(path) => Some((path.0.clone(), Use::Write)),
            Copy(path) | Show(path) => Some((in_home(path), Use::Read)),
            Sync(path) | Share(path) => Some((in_home(path), Use::Write)),
            _ => None,
        }
    }
}

/// The trees that each list covers.
pub(super) fn in_both(one: &[PathBuf], other: &[PathBuf]) -> Vec<PathBuf> {
    let is_in = |list: &[PathBuf], path: &PathBuf| list.iter().any(|tree| path.starts_with(tree));
    one.iter().chain(other).filter(|path| is_in(one, path) && is_in(other, path)).cloned().collect()
}

fn has_wildcards(setting: &Setting) -> bool {
    matches!(setting, Setting::Search(_) | Setting::Install(_) | Setting::Show(_))
}

/// `path` with symlinks resolved. Its tail need not exist, but `None` if that tail has a `..`.
fn real(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    let plain = rest.iter().all(|name| name != "..");
    plain.then_some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
}
