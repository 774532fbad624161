//! Where a repository keeps its parts.

use super::config::{self, Variable};
use super::index::{self, Filter, IndexEntry};
use super::staging::Staging;
use super::{MAX_FILE, as_path};
use crate::os::dir::{self, if_present};
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The most folders that are searched under `modules/`.
const MAX_FOLDERS: usize = 10_000;
/// The most folders that are searched under a sparse index's directory entries.
const MAX_FOLDED: usize = 200_000;

/// The git folders nested in a repository's own. All paths are canonical.
#[derive(Debug, Default)]
pub struct Dependents {
    /// Of submodules and linked worktrees.
    pub git_dirs: Vec<PathBuf>,
    /// The folders in which a new git folder could appear.
    pub between: Vec<PathBuf>,
}

/// Where the host's `git status` may enter another repository.
#[derive(Debug, Default)]
pub struct Submodules {
    /// The submodules' work trees, whether or not they are checked out.
    pub work_trees: Vec<PathBuf>,
    /// The folders at and below a sparse index's directory entries. Git expands such an entry if it
    /// exists on disk, and only tree objects list its contents, so any repository there counts as a
    /// submodule.
    pub sparse_dirs: Vec<PathBuf>,
}

impl Submodules {
    /// `entries` are those that [`index::MAY_NEST`] picks.
    pub fn among(work_tree: &Path, entries: Vec<IndexEntry>) -> io::Result<Self> {
        let (mut found, mut pending) = (Self::default(), Vec::new());
        for entry in entries {
            let list =
                if entry.mode == index::SPARSE_DIR { &mut pending } else { &mut found.work_trees };
            list.push(work_tree.join(entry.path).components().collect::<PathBuf>());
        }
        while let Some(folder) = pending.pop() {
            if folder.is_symlink() {
                continue;
            }
            if if_present(folder.join(".git").symlink_metadata())?.is_some() {
                found.work_trees.push(folder.clone());
            }
            pending.extend(folders_in(&folder)?.into_iter().filter(|it| !it.ends_with(".git")));
            found.sparse_dirs.push(folder);
            if found.sparse_dirs.len() + pending.len() > MAX_FOLDED {
                let cause = format!("over {MAX_FOLDED} folders lie outside the sparse checkout");
                return Err(io::Error::other(cause));
            }
        }
        Ok(found)
    }
}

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

    pub fn tracked(&self, wanted: Filter) -> io::Result<Vec<IndexEntry>> {
        self.open_index()?.map_or(Ok(Vec::new()), |index| self.tracked_in(&index, wanted))
    }

    pub fn tracked_in(&self, index: &File, wanted: Filter) -> io::Result<Vec<IndexEntry>> {
        let open = |name: &str| dir::open_file(&self.git_dir.join(name));
        index::select(index, &open, index::hash_length(&self.config()), wanted)
    }

    /// Whether the index has `contents` at `inside`, a path from the top. `None` asks for no entry.
    pub fn has_staged(&self, inside: &Path, contents: Option<&[u8]>) -> bool {
        let wanted = inside.as_os_str().as_encoded_bytes();
        self.tracked(&|name, _| name == wanted).is_ok_and(|entries| match contents {
            Some(contents) => entries.iter().any(|entry| entry.holds(contents)),
            None => entries.is_empty(),
        })
    }

    /// Whether two indexes have the same entries, ignoring their cached stat data.
    pub fn same_entries(&self, indexes: [io::Result<File>; 2]) -> bool {
        let open = |name: &str| dir::open_file(&self.git_dir.join(name));
        let hash_length = index::hash_length(&self.config());
        let [one, other] = indexes.map(|index| Staging::of(&index.ok()?, &open, hash_length).ok());
        one.is_some() && one == other
    }

    pub fn submodules(&self) -> io::Result<Submodules> {
        Submodules::among(&self.work_tree, self.tracked(index::MAY_NEST)?)
    }

    /// What is under `modules/` and `worktrees/`. A submodule's name may have slashes in it.
    pub fn dependents(&self) -> io::Result<Dependents> {
        let mut found = Dependents::default();
        // Symlinks may form a cycle.
        let mut seen = HashSet::new();
        let mut first_visit =
            |path: PathBuf| real_path(&path).filter(|real| seen.insert(real.clone()));
        let mut pending = Vec::from_iter(first_visit(self.git_dir.join("modules")));
        while let Some(folder) = pending.pop() {
            for inner in folders_in(&folder)?.into_iter().filter_map(&mut first_visit) {
                let is_module =
                    inner.join("HEAD").symlink_metadata().is_ok_and(|head| !head.is_dir());
                if is_module { found.git_dirs.push(inner) } else { pending.push(inner) }
            }
            found.between.push(folder);
            if found.between.len() + pending.len() > MAX_FOLDERS {
                let modules = self.git_dir.join("modules");
                let cause = format!("{} leads to over {MAX_FOLDERS} folders", modules.display());
                return Err(io::Error::other(cause));
            }
        }
        if let Some(worktrees) = real_path(&self.git_dir.join("worktrees")) {
            let git_dirs = folders_in(&worktrees)?.into_iter();
            found.git_dirs.extend(git_dirs.filter_map(|git_dir| git_dir.canonicalize().ok()));
            found.between.push(worktrees);
        }
        Ok(found)
    }

    /// The inode and ctime of the index and of each shared index, so it changes whenever they do.
    pub fn index_stamp(&self) -> BTreeSet<(u64, i64, i64)> {
        let entries = self.git_dir.read_dir().into_iter().flatten().flatten();
        let shared = entries
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"sharedindex."));
        let parts = shared.map(|entry| entry.path()).chain([self.git_dir.join("index")]);
        let files = parts.filter_map(|part| part.metadata().ok());
        files.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())).collect()
    }
}

/// An unreadable folder is an error, not empty: git can enter it without listing it.
/// `canonicalize` makes a call for each component, even of a path that turns out to be missing.
fn real_path(path: &Path) -> Option<PathBuf> {
    path.exists().then(|| path.canonicalize().ok())?
}

fn folders_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = if_present(folder.read_dir())
        .map_err(|error| io::Error::other(format!("cannot list {}: {error}", folder.display())))?;
    let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.is_dir()).collect())
}

/// Reads a pointer file such as `.git` or `commondir`. A relative path starts at the file's folder.
pub fn pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = dir::read_file(file, MAX_FILE).ok()?;
    let text = text.strip_prefix(prefix)?;
    let length = text.iter().rposition(|byte| !b"\r\n".contains(byte))? + 1;
    Some(file.parent()?.join(as_path(&text[..length])))
}
