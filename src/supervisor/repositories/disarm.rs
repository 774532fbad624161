//! Takes out of a new git folder all that could make the host's git run a program.

use super::Inspector;
use crate::git::settings::Settings;
use crate::git::{self, Repository};
use crate::plan::restrict::Status;
use crate::policy::Source;
use crate::policy::restrictions::Effect;
use crate::supervisor::moved_out;
use crate::sys::dir::{self, Dir};
use crate::workspace::aside;
use rustix::fs::FileType;
use std::io;
use std::path::Path;

impl Inspector<'_> {
    /// True if this git folder is seen for the first time, or was not being watched.
    pub(super) fn disarm(&mut self, git_dir: &Path, name: &Path) -> io::Result<bool> {
        if self.is_known(git_dir) || !self.plan.scanner.granted.is_writable(git_dir) {
            return Ok(false);
        }
        let hooks = git_dir.join("hooks");
        let Some((folder, _)) = dir::if_present(Dir::reclaim_holding(&hooks))? else {
            return Ok(false);
        };
        // Once it is disarmed it may read differently, so it gets a second look.
        let is_first = !self.record.git_dirs.contains_key(git_dir);
        self.record.git_dirs.entry(git_dir.into()).or_insert_with(|| name.into());
        let watched = self.watch(git_dir, true);
        let watched =
            watched.and_then(|is_new| Ok(is_first | is_new | self.watch(&hooks, false)?));
        // Each step is taken, whatever came of those before it.
        self.disarm_commondir(&folder, git_dir)
            .and(self.disarm_config(&folder, &git_dir.join("config")))
            .and(self.disarm_config(&folder, &git_dir.join("config.worktree")))
            .and(self.disarm_hooks(&hooks))
            .and(watched)
    }

    /// It may lead only to a git folder that is protected, or disarmed too.
    fn disarm_commondir(&mut self, folder: &Dir, git_dir: &Path) -> io::Result<()> {
        let path = git_dir.join("commondir");
        // It is empty for a moment when git makes it.
        if !folder.stat("commondir".as_ref()).is_ok_and(|stat| stat.st_size > 0) {
            return Ok(());
        }
        let common = Repository::with(git_dir, git_dir.into()).common_dir;
        let is_safe = match common == git_dir {
            true => dir::read_file(&path, git::MAX_FILE).is_ok_and(|text| text == b".\n"),
            false => self.is_known(&common) || self.record.git_dirs.contains_key(&common),
        };
        if is_safe { Ok(()) } else { self.set_aside(&path) }
    }

    /// A relative `core.hooksPath` of the user's names another folder in each new work tree.
    pub(super) fn disarm_hooks_path(&mut self, new: &Repository) -> io::Result<()> {
        let shared = Repository::with(&new.work_tree, new.common_dir.clone());
        let shared = Some(&shared).filter(|shared| self.is_known(&shared.git_dir));
        let settings = Settings::read(&self.places.home, shared);
        for hooks in settings.hooks_paths("".as_ref()) {
            let is_inside = hooks.is_relative() && hooks.iter().all(|name| name != "..");
            let hooks = new.work_tree.join(hooks);
            if !is_inside
                || hooks == new.work_tree
                || !self.plan.scanner.granted.is_writable(&hooks)
            {
                continue;
            }
            self.expect_entries(&hooks)?;
            match hooks.ancestors().filter(|folder| folder.is_symlink()).last() {
                Some(link) => self.set_aside(link)?,
                None => self.disarm_hooks(&hooks)?,
            }
        }
        Ok(())
    }

    fn disarm_hooks(&mut self, hooks: &Path) -> io::Result<()> {
        let Some((folder, name)) = dir::if_present(Dir::reclaim_holding(hooks))? else {
            return Ok(());
        };
        match folder.kind(name) {
            None => return Ok(()),
            Some(FileType::Directory) => {}
            Some(_) => return self.set_aside(hooks),
        }
        let entries = folder.reopen_for_owner(name).and_then(|hooks| hooks.entries());
        let mut outcome = Ok(());
        for (hook, _) in dir::if_present(entries)?.unwrap_or_default() {
            if !hook.as_encoded_bytes().ends_with(b".sample") {
                outcome = outcome.and(self.set_aside(&hooks.join(hook)));
            }
        }
        outcome
    }

    fn disarm_config(&mut self, folder: &Dir, path: &Path) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default();
        let text = folder.file(name).and_then(|file| dir::read_all(&file, git::MAX_FILE));
        let Some(text) = dir::if_present(text).transpose() else { return Ok(()) };
        let parsed = text.ok().and_then(|text| Some((git::config::parse(&text).ok()?, text)));
        let Some((variables, text)) = parsed else { return self.set_aside(path) };
        let (harmless, risky): (Vec<_>, Vec<_>) =
            variables.into_iter().partition(git::config::Variable::is_harmless);
        let Some(first) = risky.first().filter(|_| !self.is_allowed(path)) else { return Ok(()) };
        let _ = self.shelf.keep(path, &text, 0o644);
        aside::write_own(self.places, path, &git::config::render(&harmless))
            .or_else(|_| folder.remove(name))?;
        self.tell_moved(
            path,
            &format!(
                "is of a new repository, so {} and any other setting that could run a program was taken out",
                first.key()
            ),
        );
        Ok(())
    }

    pub(super) fn set_aside(&mut self, path: &Path) -> io::Result<()> {
        let is_allowed = self.is_allowed(path);
        let take = |(folder, name)| self.shelf.take(&folder, name, path);
        if !is_allowed && dir::if_present(Dir::reclaim_holding(path).and_then(take))?.is_some() {
            self.tell_moved(path, "could make git on the host run a program, so it was moved out");
        }
        Ok(())
    }

    fn tell_moved(&mut self, path: &Path, what: &str) {
        self.record.set_aside += 1;
        self.mailbox.post(moved_out(self.places, path, what));
    }

    /// Whether the user has brought this back, or unprotected it.
    fn is_allowed(&mut self, path: &Path) -> bool {
        let (status, rule) = self.plan.scanner.judge(path, None);
        let rule = rule.filter(|it| it.reason.source != Source::BuiltIn);
        (status == Status::Open && rule.is_some_and(|rule| rule.effect == Effect::Unprotect))
            || aside::is_vouched_for(self.places, path)
    }
}
