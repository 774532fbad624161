//! Finds the repositories that appear during a run where the host's git would use them: at or above
//! the working directory, as an entry in an index, or under `.git/modules` or `.git/worktrees`.

use super::Guard;
use crate::failure::{Failure, Message};
use crate::git::Repository;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

/// The most work trees and git folders that one pass looks at.
const MAX_VISITS: usize = 20_000;
/// The names in a git folder that decide what git runs, or which other repositories it enters.
const DECISIVE: [&str; 7] =
    ["index", "modules", "worktrees", "config", "config.worktree", "commondir", "hooks"];
/// Setting a repository up can take several tries that are not malice.
const MAX_SET_ASIDE: usize = 50;

#[derive(Default)]
pub struct New {
    /// The name to report for each new git folder.
    pub(super) git_dirs: BTreeMap<PathBuf, PathBuf>,
    /// Where a `.git` or a module could appear, and each folder on the way there.
    expected: BTreeSet<PathBuf>,
    unreadable: BTreeSet<PathBuf>,
    any_change: bool,
    /// Of each index that there was before the run.
    stamps: Vec<BTreeSet<(u64, i64, i64)>>,
    pub(super) set_aside: usize,
}

/// One look at every repository.
#[derive(Default)]
struct Pass {
    pending: Vec<Visit>,
    seen: BTreeSet<Visit>,
    /// Something may have been missed, as in a folder that was not being watched.
    must_repeat: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Visit {
    WorkTree(PathBuf),
    GitDir(PathBuf),
}

impl Guard<'_> {
    pub(super) fn watch_for_repositories(&mut self) -> io::Result<()> {
        let known = &self.plan.repositories;
        let submodules = known.submodules.iter().map(|(_, inner)| inner.as_path());
        let mut expected: Vec<_> =
            submodules.chain(self.places.tops()).map(|work_tree| work_tree.join(".git")).collect();
        for git_dir in &known.git_dirs {
            let between = Repository::with(git_dir, git_dir.clone()).dependents()?.between;
            expected.extend(between.iter().map(|folder| folder.join("HEAD")));
        }
        self.new_repositories.stamps = self.index_stamps();
        expected.iter().try_for_each(|path| self.expect(path).map(drop))
    }

    fn index_stamps(&self) -> Vec<BTreeSet<(u64, i64, i64)>> {
        self.plan.repositories.checked_out.iter().map(Repository::index_stamp).collect()
    }

    /// Whether this git folder is the user's own, with its hooks and settings protected.
    pub(super) fn is_known(&self, git_dir: &Path) -> bool {
        self.plan.repositories.git_dirs.contains(git_dir)
    }

    /// True if a folder on the way was not being watched.
    fn expect(&mut self, path: &Path) -> io::Result<bool> {
        let mut any_new = false;
        for path in path.ancestors() {
            let Some(folder) =
                path.parent().filter(|folder| self.plan.scanner.granted.is_writable(folder))
            else {
                break;
            };
            self.new_repositories.expected.insert(path.into());
            any_new |= self.watcher.add(folder, false)?;
        }
        Ok(any_new)
    }

    /// Like `expect`, for whatever appears in `folder`.
    pub(super) fn expect_entries(&mut self, folder: &Path) -> io::Result<bool> {
        self.expect(&folder.join("HEAD"))
    }

    pub(super) fn concerns_repositories(&self, path: &Path) -> bool {
        let New { git_dirs, expected, .. } = &self.new_repositories;
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return true };
        let name = name.to_ascii_lowercase();
        let matters = DECISIVE.iter().any(|decisive| name == *decisive);
        let is_git_dir = git_dirs.contains_key(folder) || self.is_known(folder);
        (is_git_dir && matters)
            || name == ".git"
            || expected.contains(path)
            || (!is_git_dir && expected.contains(&folder.join("HEAD")))
            || (folder.ends_with("hooks")
                && folder.parent().is_some_and(|git_dir| git_dirs.contains_key(git_dir)))
    }

    pub(super) fn check_repositories(&mut self) -> io::Result<()> {
        self.new_repositories.any_change = true;
        // Whatever a newly watched folder got before it was watched is found by the next pass.
        for _ in 0..64 {
            if !self.check_repositories_once()? {
                break;
            }
        }
        if self.new_repositories.set_aside > MAX_SET_ASIDE {
            let why = Failure::new(
                "stopped the box, which kept giving a new repository hooks or settings",
            );
            self.stop_box(why.hint("make the repository on the host, and then start the box"));
        }
        Ok(())
    }

    /// True if it must be done again. An error for one repository does not spare the others.
    fn check_repositories_once(&mut self) -> io::Result<bool> {
        let known = &self.plan.repositories;
        let work_trees = known.checked_out.iter().map(|known| known.work_tree.as_path());
        let work_trees =
            work_trees.chain(self.places.tops()).map(|top| Visit::WorkTree(top.into()));
        let git_dirs = known.git_dirs.iter().cloned().map(Visit::GitDir);
        let mut pass = Pass { pending: git_dirs.chain(work_trees).collect(), ..Pass::default() };
        self.new_repositories.unreadable.clear();
        let mut outcome = Ok(());
        while let Some(visit) = pass.pending.pop() {
            if !pass.seen.insert(visit.clone()) {
                continue;
            }
            if pass.seen.len() + pass.pending.len() > MAX_VISITS {
                return Err(io::Error::other(format!("there are over {MAX_VISITS} repositories")));
            }
            outcome = outcome.and(match visit {
                Visit::WorkTree(work_tree) => self.visit_work_tree(&work_tree, &mut pass),
                Visit::GitDir(git_dir) => self.visit_git_dir(&git_dir, &mut pass),
            });
        }
        outcome.map(|()| pass.must_repeat)
    }

    fn visit_work_tree(&mut self, work_tree: &Path, pass: &mut Pass) -> io::Result<()> {
        let watched = self.expect(&work_tree.join(".git")).map(|new| pass.must_repeat |= new);
        let Ok(work_tree) = work_tree.canonicalize() else { return watched };
        let Some(repository) = self.repository_at(&work_tree)? else { return watched };
        let mut disarmed =
            self.disarm(&repository.git_dir, &work_tree).map(|new| pass.must_repeat |= new);
        if !self.is_known(&repository.git_dir) {
            disarmed = disarmed.and(self.disarm_hooks_path(&repository));
        }
        let submodules = repository.submodules().unwrap_or_else(|_| {
            self.new_repositories.unreadable.insert(repository.git_dir.join("index"));
            Vec::new()
        });
        pass.pending.push(Visit::GitDir(repository.git_dir.clone()));
        for inner in submodules {
            pass.must_repeat |= self.doubt_if_added(&repository, &inner);
            pass.pending.push(Visit::WorkTree(inner));
        }
        disarmed.and(watched)
    }

    fn visit_git_dir(&mut self, git_dir: &Path, pass: &mut Pass) -> io::Result<()> {
        let disarmed = self.disarm(git_dir, git_dir).map(|new| pass.must_repeat |= new);
        let dependents = Repository::with(git_dir, git_dir.into()).dependents()?;
        pass.pending.extend(dependents.git_dirs.into_iter().map(Visit::GitDir));
        for folder in dependents.between {
            pass.must_repeat |= self.expect_entries(&folder)?;
        }
        disarmed
    }

    /// An earlier box may have made a repository that was in no index. So once it is added to one,
    /// it counts as new. True if `inner`, an entry in the index of `outer`, is such a repository.
    fn doubt_if_added(&mut self, outer: &Repository, inner: &Path) -> bool {
        let known = &self.plan.repositories;
        let at = |work_tree: &Path| known.checked_out.iter().find(|it| it.work_tree == work_tree);
        let was_there = self.is_known(&outer.git_dir)
            && known.submodules.contains(&(outer.work_tree.clone(), inner.into()));
        let added = inner.canonicalize().ok().and_then(|real| at(&real));
        let Some(added) = added.filter(|_| !was_there) else { return false };
        let mut doubted = BTreeSet::from([added.git_dir.clone(), added.common_dir.clone()]);
        // A linked worktree shares its hooks and settings with a repository that is in use already.
        for in_use in at(&self.places.project).into_iter().chain([outer]) {
            doubted.retain(|git_dir| ![&in_use.git_dir, &in_use.common_dir].contains(&git_dir));
        }
        let git_dirs = &mut self.plan.repositories.git_dirs;
        doubted.iter().filter(|git_dir| git_dirs.remove(*git_dir)).count() > 0
    }

    /// The repository at `work_tree`. A new `.git` that points anywhere unusual is set aside.
    fn repository_at(&mut self, work_tree: &Path) -> io::Result<Option<Repository>> {
        let known = &self.plan.repositories.checked_out;
        if let Some(known) = known.iter().find(|known| known.work_tree == work_tree) {
            return Ok(Some(known.clone()));
        }
        let dot_git = work_tree.join(".git");
        let Ok(file) = dot_git.symlink_metadata() else { return Ok(None) };
        if !self.plan.scanner.granted.is_writable(&dot_git) {
            return Ok(None);
        }
        let repository = Repository::at(work_tree).filter(|found| {
            self.plan.scanner.granted.is_writable(&found.git_dir)
                && known.iter().all(|known| known.git_dir != found.git_dir)
        });
        if !file.is_dir() {
            // A pointer is empty for a moment when git makes it, and may be rewritten later.
            self.watcher.add(work_tree, true)?;
            if repository.is_none() && file.len() > 0 {
                self.set_aside(&dot_git)?;
            }
        }
        Ok(repository)
    }

    /// Call once the box is gone.
    pub(super) fn report_repositories(&mut self) -> io::Result<()> {
        // The box could write through a hard link or a mapping, which announces nothing.
        if !self.new_repositories.any_change && self.new_repositories.stamps == self.index_stamps()
        {
            return Ok(());
        }
        let mut outcome = self.check_repositories();
        // Git may read in it what boxrun could not, such as another repository.
        for index in std::mem::take(&mut self.new_repositories.unreadable) {
            if !self.plan.scanner.granted.is_writable(&index) {
                continue;
            }
            outcome = outcome.and(self.set_aside(&index));
            let shown = self.places.show_in_project(&index);
            let message = Message::new(format!("{shown} was left unreadable"));
            self.mailbox.post(message.hint("`git reset` makes a new one"));
        }
        let is_repository = |git_dir: &PathBuf| {
            git_dir.exists() && Repository::with(git_dir, git_dir.clone()).common_dir == *git_dir
        };
        let made =
            self.new_repositories.git_dirs.iter().filter(|(git_dir, _)| is_repository(git_dir));
        let made: Vec<_> = made.map(|(_, name)| name.clone()).collect();
        if !made.is_empty() {
            let names = self.places.show_some(&made);
            self.mailbox.post(Message::new(format!(
                "a git repository was made or added during the run: {names}"
            )));
        }
        outcome
    }
}
