//! Repositories that appear during a run where the host's git would use them: as the project's
//! own, as an entry in an index, or under `.git/modules`. All that could run a program is set aside.

use super::Guard;
use super::held::writable_folder_of;
use crate::failure::{Failure, Message};
use crate::git::{self, Repository};
use crate::plan::restrict::Status;
use crate::policy::restrictions::Effect;
use crate::sys::dir::{self, Dir};
use crate::workspace::aside;
use rustix::fs::FileType;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

const MAX_REPOSITORIES: usize = 2000;
/// Setting a repository up can take several tries that are not malice.
const MAX_SET_ASIDE: usize = 50;

#[derive(Default)]
pub struct New {
    /// The name to report for each new git folder.
    git_dirs: BTreeMap<PathBuf, PathBuf>,
    /// Where a `.git` or a module could appear, and each folder on the way there.
    expected: BTreeSet<PathBuf>,
    unreadable: BTreeSet<PathBuf>,
    any_change: bool,
    set_aside: usize,
}

impl Guard<'_> {
    pub(super) fn watch_for_repositories(&mut self) -> io::Result<()> {
        let known = &self.plan.repositories;
        let work_trees = known
            .submodules
            .iter()
            .chain([&self.places.project])
            .map(|work_tree| work_tree.join(".git"));
        let between = known.checked_out.iter().flat_map(|repository| repository.modules().1);
        for path in work_trees.chain(between.map(|folder| folder.join("HEAD"))).collect::<Vec<_>>()
        {
            self.expect(&path)?;
        }
        Ok(())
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

    pub(super) fn concerns_repositories(&self, path: &Path) -> bool {
        let New { git_dirs, expected, .. } = &self.new_repositories;
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return true };
        let name = name.to_ascii_lowercase();
        let matters = ["index", "modules", "config", "config.worktree", "commondir", "hooks"]
            .iter()
            .any(|own| name == *own);
        let is_git_dir = git_dirs.contains_key(folder)
            || self.plan.repositories.git_dirs.iter().any(|known| known == folder);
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

    fn check_repositories_once(&mut self) -> io::Result<bool> {
        let mut any_new = false;
        let mut work_trees = vec![self.places.project.clone()];
        work_trees
            .extend(self.plan.repositories.checked_out.iter().map(|known| known.work_tree.clone()));
        let (mut modules, mut seen) = (Vec::new(), BTreeSet::new());
        self.new_repositories.unreadable.clear();
        while let Some(work_tree) = work_trees.pop() {
            any_new |= self.expect(&work_tree.join(".git"))?;
            let Some(work_tree) =
                work_tree.canonicalize().ok().filter(|real| seen.insert(real.clone()))
            else {
                continue;
            };
            if seen.len() > MAX_REPOSITORIES {
                return Err(io::Error::other(format!(
                    "there are more than {MAX_REPOSITORIES} repositories"
                )));
            }
            let Some(repository) = self.repository_at(&work_tree)? else { continue };
            any_new |= self.disarm(&repository.git_dir, &work_tree)?;
            match repository.submodules() {
                Ok(submodules) => work_trees.extend(submodules),
                Err(_) => {
                    _ = self.new_repositories.unreadable.insert(repository.git_dir.join("index"))
                }
            }
            modules.push(repository);
        }
        while let Some(repository) = modules.pop() {
            let (found, between) = repository.modules();
            for folder in between {
                any_new |= self.expect(&folder.join("HEAD"))?;
            }
            for git_dir in found.iter().filter_map(|git_dir| git_dir.canonicalize().ok()) {
                if seen.len() < 10 * MAX_REPOSITORIES && seen.insert(git_dir.clone()) {
                    any_new |= self.disarm(&git_dir, &git_dir)?;
                    modules.push(Repository::with(&git_dir, git_dir.clone()));
                }
            }
        }
        Ok(any_new)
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

    /// True if this git folder was not being watched.
    fn disarm(&mut self, git_dir: &Path, name: &Path) -> io::Result<bool> {
        let is_known =
            |git_dir: &Path| self.plan.repositories.git_dirs.iter().any(|known| known == git_dir);
        if is_known(git_dir) || !self.plan.scanner.granted.is_writable(git_dir) {
            return Ok(false);
        }
        let hooks = git_dir.join("hooks");
        let Some((folder, _)) = dir::if_present(writable_folder_of(&hooks))? else {
            return Ok(false);
        };
        let common = Repository::with(git_dir, git_dir.into()).common_dir;
        let leads_elsewhere = folder.stat("commondir".as_ref()).is_ok_and(|stat| stat.st_size > 0)
            && !is_known(&common)
            && (common == git_dir || !self.new_repositories.git_dirs.contains_key(&common));
        self.new_repositories.git_dirs.entry(git_dir.into()).or_insert_with(|| name.into());
        let is_new = self.watcher.add(git_dir, true)? | self.watcher.add(&hooks, false)?;

        if leads_elsewhere
            && !dir::read_file(&git_dir.join("commondir"), git::MAX_FILE)
                .is_ok_and(|text| text == b".\n")
        {
            self.set_aside(&git_dir.join("commondir"))?;
        }
        for file in ["config", "config.worktree"] {
            self.disarm_config(&folder, &git_dir.join(file))?;
        }
        match folder.kind("hooks".as_ref()) {
            None => {}
            Some(FileType::Directory) => {
                for (hook, _) in folder.reopen_for_owner("hooks".as_ref())?.entries()? {
                    if !hook.as_encoded_bytes().ends_with(b".sample") {
                        self.set_aside(&hooks.join(hook))?;
                    }
                }
            }
            Some(_) => self.set_aside(&hooks)?,
        }
        Ok(is_new)
    }

    fn disarm_config(&mut self, folder: &Dir, path: &Path) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default();
        let text =
            dir::if_present(folder.file(name).and_then(|file| dir::read_all(&file, git::MAX_FILE)));
        let (text, variables) =
            match text.map(|text| text.map(|text| (git::config::parse(&text), text))) {
                Ok(None) => return Ok(()),
                Ok(Some((Ok(variables), text))) => (text, variables),
                _ => return self.set_aside(path),
            };
        let (harmless, risky): (Vec<_>, Vec<_>) =
            variables.into_iter().partition(git::config::Variable::is_harmless);
        let Some(first) = risky.first().filter(|_| !self.is_allowed(path)) else { return Ok(()) };
        let _ = self.shelf.keep(path, &text, 0o644);
        folder
            .replace(name, &git::config::render(&harmless), 0o644)
            .or_else(|_| folder.remove(name))?;
        self.new_repositories.set_aside += 1;
        self.tell_moved(
            path,
            &format!(
                "is new, so {} and any other setting that could run a program was taken out",
                first.key()
            ),
        );
        Ok(())
    }

    fn set_aside(&mut self, path: &Path) -> io::Result<()> {
        let is_allowed = self.is_allowed(path);
        let take = |(folder, name)| self.shelf.take(&folder, name, path);
        if !is_allowed && dir::if_present(writable_folder_of(path).and_then(take))?.is_some() {
            self.new_repositories.set_aside += 1;
            self.tell_moved(path, "could make git on the host run a program, so it was moved out");
        }
        Ok(())
    }

    /// Whether the user has brought this back, or unprotected it.
    fn is_allowed(&mut self, path: &Path) -> bool {
        let (status, rule) = self.plan.scanner.judge(path, None);
        (status == Status::Open && rule.is_some_and(|rule| rule.effect == Effect::Unprotect))
            || aside::is_vouched_for(self.places, path)
    }

    pub(super) fn report_repositories(&mut self) -> io::Result<()> {
        if !self.new_repositories.any_change {
            return Ok(());
        }
        // The box could write through a hard link or a mapping, which announces nothing.
        self.check_repositories()?;
        let New { git_dirs, unreadable, .. } = &self.new_repositories;
        let made: Vec<_> = git_dirs
            .iter()
            .filter(|(git_dir, _)| git_dir.exists())
            .map(|(_, name)| name.clone())
            .collect();
        if !made.is_empty() {
            let names = self.places.show_some(&made);
            self.mailbox
                .post(Message::new(format!("a git repository was made during the run: {names}")));
        }
        for index in unreadable {
            let message = Message::new(format!(
                "{} was left unreadable, so it was not checked",
                self.places.show(index)
            ));
            self.mailbox.post(
                message.hint("remove it and run `git reset` before any other git command there"),
            );
        }
        Ok(())
    }
}
