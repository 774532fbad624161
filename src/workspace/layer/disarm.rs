//! Keeps out of a batch all that could make the host's git run a program, in any repository.

use crate::git::config::{self, Variable};
use crate::git::settings::Settings;
use crate::git::{self, Repository};
use crate::sys::dir::{self, if_present};
use crate::workspace::case::fold_path;
use crate::workspace::item::{Change, Item};
use crate::workspace::store::Store;
use crate::workspace::tree::Tree;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

const CONFIGS: [&str; 2] = ["config", "config.worktree"];

pub enum Verdict {
    Harmless,
    /// A new repository's config, with its harmless settings only.
    Reduced(Item),
    Refused,
}

pub struct Disarmer<'a> {
    tree: &'a Tree,
    store: &'a Store,
    /// All that the layer adds, chosen now or not, in lower case as some file systems see it.
    added: BTreeSet<PathBuf>,
    /// Where a relative `core.hooksPath` of the user's leads in each new work tree.
    hooks: Vec<PathBuf>,
    git_dirs: HashMap<PathBuf, bool>,
}

impl<'a> Disarmer<'a> {
    pub fn new(tree: &'a Tree, store: &'a Store, home: &Path, all: &[Change]) -> Self {
        let added: BTreeSet<_> = all
            .iter()
            .filter(|change| change.new.is_some())
            .map(|it| fold_path(&it.path))
            .collect();
        let named = Settings::read(home, None).hooks_paths("".as_ref());
        let work_trees = added.iter().filter(|path| path.ends_with(".git"));
        let hooks = work_trees
            .flat_map(|git| named.iter().map(|hooks| fold_path(&git.with_file_name(hooks))))
            .collect();
        Self { tree, store, added, hooks, git_dirs: HashMap::new() }
    }

    pub fn judge(&mut self, change: &Change) -> io::Result<Verdict> {
        let Some(new) = &change.new else { return Ok(Verdict::Harmless) };
        let path = fold_path(&change.path);
        let is_link = matches!(new, Item::Link(_));
        let is_hook =
            |hooks: &PathBuf| path.starts_with(hooks) || (is_link && hooks.starts_with(&path));
        if !new.is_folder() && (path.ends_with(".git") || self.hooks.iter().any(is_hook)) {
            return Ok(Verdict::Refused);
        }
        let mut verdict = Verdict::Harmless;
        for folder in change.path.ancestors().skip(1) {
            if !self.is_git_dir(folder) {
                continue;
            }
            let rest: PathBuf = path.iter().skip(folder.iter().count()).collect();
            let is_among = |names: &[&str]| names.iter().any(|name| rest == Path::new(name));
            let is_sample = rest.extension() == Some(OsStr::new("sample"));
            let is_refused = match new {
                _ if is_among(&["head", "objects", "refs"]) && self.would_arm(folder) => true,
                Item::Folder { .. } => false,
                _ if is_link || is_among(&["commondir"]) => true,
                _ if rest.starts_with("hooks") => !is_sample,
                _ if is_among(&["rebase-merge/git-rebase-todo"]) => {
                    self.text(new).is_none_or(|steps| git::rebase_runs_commands(&steps))
                }
                _ if is_among(&CONFIGS) => {
                    verdict = self.judge_config(change.old.as_ref(), new)?;
                    matches!(verdict, Verdict::Refused)
                }
                _ => false,
            };
            if is_refused {
                return Ok(Verdict::Refused);
            }
        }
        Ok(verdict)
    }

    /// Git takes a folder of any name for a bare repository, if it has the parts.
    pub fn is_git_dir(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.git_dirs.get(folder) {
            return known;
        }
        let has = |name| {
            self.added.contains(&fold_path(&folder.join(name))) || self.host_has(folder, name)
        };
        let is = fold_path(folder).ends_with(".git")
            || (has("HEAD") && (has("objects") || has("commondir")));
        *self.git_dirs.entry(folder.into()).or_insert(is)
    }

    fn host_has(&self, folder: &Path, name: &str) -> bool {
        self.tree.absolute(folder).join(name).symlink_metadata().is_ok()
    }

    /// Whether the host has hooks or settings there that only lack a repository around them.
    fn would_arm(&self, folder: &Path) -> bool {
        let has = |name| self.host_has(folder, name);
        let at = self.tree.absolute(folder);
        let is_whole = has("HEAD") && {
            let common = Repository::with(&at, at.clone()).common_dir;
            common.join("objects").exists() && common.join("refs").exists()
        };
        !is_whole && could_run_programs(&at)
    }

    fn judge_config(&self, old: Option<&Item>, new: &Item) -> io::Result<Verdict> {
        let parsed = self.text(new).and_then(|text| config::parse(&text).ok());
        let (Some(variables), Item::File { mode, .. }) = (parsed, new) else {
            return Ok(Verdict::Refused);
        };
        let (harmless, others): (Vec<_>, Vec<_>) =
            variables.into_iter().partition(Variable::is_harmless);
        let before = old.map_or(Some(Vec::new()), |old| risky(&self.text(old)?));
        if others.is_empty() || before.as_ref() == Some(&others) {
            return Ok(Verdict::Harmless);
        }
        // The user's own settings are not ours to take out.
        if before.is_none_or(|before| !before.is_empty()) {
            return Ok(Verdict::Refused);
        }
        let (digest, size) = self.store.add_bytes(&config::render(&harmless))?;
        Ok(Verdict::Reduced(Item::File { mode: *mode, size, digest }))
    }

    fn text(&self, item: &Item) -> Option<Vec<u8>> {
        let Item::File { digest, .. } = item else { return None };
        dir::read_all(&self.store.open(digest).ok()?, git::MAX_FILE).ok()
    }
}

/// Whether a git folder on the host has hooks, or more than harmless settings. What cannot be read
/// counts as such.
pub fn could_run_programs(git_dir: &Path) -> bool {
    let is_risky = |name: &&str| {
        let text = if_present(dir::read_file(&git_dir.join(name), git::MAX_FILE));
        let risky = text.ok().and_then(|text| risky(&text.unwrap_or_default()));
        risky.is_none_or(|risky| !risky.is_empty())
    };
    let has_hooks = if_present(git_dir.join("hooks").read_dir()).map_or(true, |hooks| {
        let mut hooks = hooks.into_iter().flatten().flatten();
        hooks.any(|hook| hook.path().extension() != Some(OsStr::new("sample")))
    });
    has_hooks
        || git_dir.join("commondir").symlink_metadata().is_ok()
        || CONFIGS.iter().any(is_risky)
}

/// `None` if it cannot be parsed.
fn risky(text: &[u8]) -> Option<Vec<Variable>> {
    Some(config::parse(text).ok()?.into_iter().filter(|it| !it.is_harmless()).collect())
}
