//! Where a repository keeps its parts.

use super::config::{self, Variable};
use super::index::{self, Entry, Filter};
use super::{MAX_FILE, as_path};
use crate::sys::dir::{self, if_present};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// How deep a submodule's name may go under `modules/`.
const MAX_MODULE_DEPTH: usize = 16;

/// All paths are absolute and have no links.
#[derive(Debug, Clone, PartialEq)]
pub struct Repository {
    pub work_tree: PathBuf,
    /// Holds HEAD and the index.
    pub git_dir: PathBuf,
    /// Holds the config, hooks and objects. For a linked worktree it is the main one's.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository that `work_tree/.git` is, or points to.
    pub fn at(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        let kind = dot_git.symlink_metadata().ok()?;
        let git_dir = match pointer(&dot_git, b"gitdir: ") {
            _ if kind.is_dir() => dot_git,
            Some(target) => target.canonicalize().ok()?,
            None => dot_git.canonicalize().ok().filter(|target| target.is_dir())?,
        };
        Some(Self::with(work_tree, git_dir))
    }

    pub fn with(work_tree: &Path, git_dir: PathBuf) -> Self {
        let common =
            pointer(&git_dir.join("commondir"), b"").and_then(|path| path.canonicalize().ok());
        Self {
            work_tree: work_tree.into(),
            common_dir: common.unwrap_or_else(|| git_dir.clone()),
            git_dir,
        }
    }

    /// Whether a git folder outside the work tree agrees that this is its work tree. Without
    /// that, a forged `.git` file would hand a box any of the user's repositories.
    pub fn points_back(&self) -> bool {
        let is =
            |path: PathBuf, wanted: &Path| path.canonicalize().is_ok_and(|path| path == wanted);
        if self.git_dir != self.common_dir {
            let registered = self.git_dir.parent() == Some(&self.common_dir.join("worktrees"));
            let back = pointer(&self.git_dir.join("gitdir"), b"")
                .and_then(|file| file.parent().map(PathBuf::from));
            return registered && back.is_some_and(|back| is(back, &self.work_tree));
        }
        let config = self.config();
        let named = config.iter().rfind(|variable| variable.is("core.worktree"));
        let named = named.and_then(|variable| variable.value.as_deref());
        named.is_some_and(|path| is(self.git_dir.join(as_path(path)), &self.work_tree))
    }

    /// The repository's own settings, without what they include.
    pub fn config(&self) -> Vec<Variable> {
        let text = dir::read_file(&self.common_dir.join("config"), MAX_FILE).unwrap_or_default();
        config::parse(&text).unwrap_or_default()
    }

    pub fn open_index(&self) -> io::Result<Option<File>> {
        if_present(dir::open_file(&self.git_dir.join("index")))
    }

    pub fn tracked(&self, wanted: Filter) -> io::Result<Vec<Entry>> {
        self.open_index()?.map_or(Ok(Vec::new()), |index| self.tracked_in(&index, wanted))
    }

    pub fn tracked_in(&self, index: &File, wanted: Filter) -> io::Result<Vec<Entry>> {
        let config = self.config();
        let format = config.iter().rfind(|variable| variable.is("extensions.objectformat"));
        let is_sha256 = format.is_some_and(|variable| variable.value.as_deref() == Some(b"sha256"));
        index::select(index, &self.git_dir, if is_sha256 { 32 } else { 20 }, wanted)
    }

    /// The folders in which the host's `git status` looks for another repository.
    pub fn submodules(&self) -> io::Result<Vec<PathBuf>> {
        let entries = self.tracked(&|_, mode| mode == index::SUBMODULE)?;
        Ok(entries.into_iter().map(|entry| self.work_tree.join(entry.path)).collect())
    }

    /// The git folders of linked worktrees.
    pub fn worktrees(&self) -> Vec<PathBuf> {
        folders_in(&self.common_dir.join("worktrees"))
    }

    /// The folders under `modules/`: those that are a submodule's git folder, and those between.
    pub fn modules(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let top = self.git_dir.join("modules");
        let (mut modules, mut between) = (Vec::new(), Vec::new());
        let mut level: Vec<_> = top.is_dir().then_some(top).into_iter().collect();
        for _ in 0..MAX_MODULE_DEPTH {
            let inner = level.iter().flat_map(|folder| folders_in(folder)).collect::<Vec<_>>();
            between.append(&mut level);
            for folder in inner {
                let is_module =
                    folder.join("HEAD").symlink_metadata().is_ok_and(|head| !head.is_dir());
                if is_module { modules.push(folder) } else { level.push(folder) }
            }
        }
        (modules, between)
    }
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

/// The path in a file that holds one, from that file's folder.
pub fn pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = dir::read_file(file, MAX_FILE).ok()?;
    let text = text.strip_prefix(prefix)?;
    let length = text.iter().rposition(|byte| !b"\r\n".contains(byte))? + 1;
    Some(file.parent()?.join(as_path(&text[..length])))
}
