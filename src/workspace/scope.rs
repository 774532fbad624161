//! Which of a project's files are worth recording.

use super::item::Why;
use super::limits::{MAX_IGNORED, is_too_large};
use super::tree::Tree;
use crate::config::data::PATHS;
use crate::git::{self, Repository, is_git_path};
use crate::os::dir;
use crate::policy::pattern::Pattern;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// Reads `.gitignore` files and indexes lazily, since only large files and build folders need them.
pub struct Scope {
    tree: Tree,
    ignore_files: HashMap<PathBuf, Vec<Pattern>>,
    /// By the top of a work tree. `None` if its index cannot be read.
    tracked: HashMap<PathBuf, Option<BTreeSet<Vec<u8>>>>,
}

impl Scope {
    pub fn new(tree: &Tree) -> Self {
        Self { tree: tree.clone(), ignore_files: HashMap::new(), tracked: HashMap::new() }
    }

    pub fn skips_file(&mut self, path: &Path, size: u64) -> Option<Why> {
        if size <= MAX_IGNORED {
            None
        } else if !is_git_path(path) && self.is_ignored(path, false) && !self.has_tracked(path) {
            Some(Why::Rebuildable)
        } else {
            is_too_large(path, size).then_some(Why::TooLarge)
        }
    }

    /// A quick check of the name alone.
    pub fn may_skip_folder(path: &Path) -> bool {
        is_among(path, &PATHS.dependencies) || is_among(path, &PATHS.build)
    }

    pub fn skips_folder(&mut self, path: &Path) -> bool {
        let is_tagged = || self.tree.absolute(path).join("CACHEDIR.TAG").exists();
        let rebuildable = is_among(path, &PATHS.dependencies)
            || (is_among(path, &PATHS.build) && (is_tagged() || self.is_ignored(path, true)));
        rebuildable && !is_git_path(path) && !self.has_tracked(path)
    }

    /// The innermost work tree that `path` is, or is in. If there is none, the project.
    fn work_tree_of<'p>(&self, path: &'p Path) -> &'p Path {
        let mut folders = path.ancestors().filter(|folder| folder.file_name().is_some());
        folders.find(|folder| self.tree.stat(&folder.join(".git")).is_ok()).unwrap_or("".as_ref())
    }

    /// Whether git tracks `path` or anything in it. True if the index cannot be read.
    fn has_tracked(&mut self, path: &Path) -> bool {
        let top = self.work_tree_of(path);
        let tracked = self.tracked.entry(top.into()).or_insert_with(|| {
            let found = Repository::at(&self.tree.absolute(top));
            let entries = found.map_or(Ok(Vec::new()), |found| found.tracked(&|_, _| true)).ok()?;
            let paths = entries.into_iter().map(|entry| top.join(entry.path));
            Some(paths.map(|path| path.into_os_string().into_encoded_bytes()).collect())
        });
        let name = path.as_os_str().as_encoded_bytes();
        let inside = [name, b"/"].concat();
        top == path
            || tracked.as_ref().is_none_or(|all| {
                let next = all.range(inside.clone()..).next();
                all.contains(name) || next.is_some_and(|next| next.starts_with(&inside))
            })
    }

    fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        let top = self.work_tree_of(path);
        let mut inside = path.ancestors().take_while(|it| *it != top);
        inside.any(|it| self.is_named_by_ignore_file(top, it, is_folder || it != path))
    }

    /// The nearest `.gitignore` with a matching pattern decides, by its last match.
    fn is_named_by_ignore_file(&mut self, top: &Path, path: &Path, is_folder: bool) -> bool {
        let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        let decision = folders.find_map(|folder| {
            let patterns = self.ignore_files.entry(folder.into()).or_insert_with(|| {
                let text = self
                    .tree
                    .open(&folder.join(".gitignore"))
                    .and_then(|file| dir::read_all(&file, git::MAX_FILE));
                let text = String::from_utf8_lossy(&text.unwrap_or_default()).into_owned();
                let lines = text
                    .trim_start_matches('\u{feff}')
                    .lines()
                    .map(str::trim_end)
                    .filter(|line| !line.starts_with('#'));
                lines.filter_map(|line| Pattern::in_project(line).ok()).collect()
            });
            let rest = path.strip_prefix(folder).ok()?;
            patterns
                .iter()
                .rfind(|pattern| pattern.matches(rest, is_folder))
                .map(|pattern| !pattern.negated)
        });
        decision.unwrap_or(false)
    }
}

/// Comparing bytes first is many times faster, and nearly always settles it.
fn is_among(path: &Path, names: &[String]) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    names.iter().any(|name| bytes.ends_with(name.as_bytes()) && path.ends_with(name))
}
