//! One protected or hidden path: whether a change to it can stand, and what is done if not.

use super::Guard;
use crate::backend::linux::Cover;
use crate::failure::Failure;
use crate::git;
use crate::plan::restrict::Status;
use crate::policy::view::Kind;
use crate::supervisor::linux::placeholders;
use crate::sys::dir::{self, Dir};
use crate::sys::watch::{self, Change};
use crate::workspace::aside;
use rustix::fs::FileType;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A larger file is not kept in memory, so it can be moved out but not put back.
const MAX_REMEMBERED: u64 = 1 << 20;
const MAX_MOVED_OUT: usize = 5;
/// A file that is removed and made again within this time was being saved.
const ONE_SAVE: Duration = Duration::from_secs(1);

pub struct Held {
    status: Status,
    /// The last version that the box cannot have touched.
    good: Option<Version>,
    gone_since: Option<Instant>,
    /// Whether the box may be able to write it in spite of its cover.
    exposed: bool,
}

#[derive(PartialEq)]
struct Version {
    contents: Vec<u8>,
    mode: u32,
}

impl Version {
    fn of(path: &Path) -> Option<Self> {
        let file = Dir::holding(path).and_then(|(folder, name)| folder.file(name)).ok()?;
        Some(Self {
            contents: dir::read_all(&file, MAX_REMEMBERED).ok()?,
            mode: file.metadata().ok()?.mode() & 0o777,
        })
    }
}

/// Who can have made a run of changes to a path that was covered before them.
#[derive(Debug, PartialEq)]
enum Author {
    /// While it is covered, only the host can touch it. So the change that uncovers it is the host's.
    Host,
    /// It was removed and then made once, which is how some editors save.
    MadeAnew,
    Anyone,
}

fn author(changes: &[Change], was_gone: bool, exposed: bool) -> Author {
    let uncovered = if was_gone || exposed {
        Some(0)
    } else {
        changes.iter().position(|change| change.replaces())
    };
    let changes = &changes[uncovered.unwrap_or(changes.len())..];
    let once = |rest: &[Change]| {
        !rest.iter().any(|change| change.replaces())
            && rest.iter().filter(|&&change| change == Change::Closed).count() <= 1
    };
    match changes {
        [] => Author::Host,
        [Change::MovedIn] if !was_gone && !exposed => Author::Host,
        [Change::Removed, Change::Created | Change::MovedIn, rest @ ..] if once(rest) => {
            Author::MadeAnew
        }
        [Change::Created | Change::MovedIn, rest @ ..] if was_gone && once(rest) => {
            Author::MadeAnew
        }
        _ => Author::Anyone,
    }
}

impl Guard<'_> {
    /// Takes `path`, as it is now, for the user's own.
    pub(super) fn adopt(&mut self, path: PathBuf, status: Status, kind: Kind) -> io::Result<()> {
        let is_at_risk = kind == Kind::File && self.plan.scanner.granted.is_writable(&path);
        if let Some(folder) = path.parent().filter(|_| is_at_risk) {
            self.watcher.add(folder, true)?;
        }
        let good = is_at_risk.then(|| Version::of(&path)).flatten();
        let exposed = self.nested && self.entrance.is_some();
        self.held.insert(path, Held { status, good, gone_since: None, exposed });
        Ok(())
    }

    /// A protected path has appeared.
    pub(super) fn check_new(&mut self, path: &Path, kind: Kind) -> io::Result<()> {
        // One that came with its cover on was moved here by the host.
        let came_covered = !self.cover(path, Cover::Readonly)?;
        if came_covered
            || (!is_shared(path) && aside::is_vouched_for(self.places, path))
            || (path.symlink_metadata().is_ok_and(|file| placeholders::is_marked(file.mode()))
                && self.is_placeholder(path))
        {
            return self.adopt(path.into(), Status::Protected, kind);
        }
        self.move_out(path)
    }

    pub(super) fn check_held(&mut self, path: &Path) -> io::Result<()> {
        let mut changes = self.changes.remove(path).unwrap_or_default();
        let Some(&Held { status, gone_since, exposed, .. }) = self.held.get(path) else {
            return Ok(());
        };
        if !exposed && !changes.iter().any(|change| change.replaces()) {
            // The host wrote it in place, under its cover.
            let version = Version::of(path);
            self.read_changes()?;
            if let Some(held) = self.held.get_mut(path).filter(|_| !self.changes.contains_key(path))
            {
                held.good = version;
            }
            return Ok(());
        }

        // The cover goes on first. Only then is the list of changes to judge complete.
        let mut lost_cover = false;
        let (kind, version) = loop {
            let kind = kind_of(path);
            if let Some(kind) = kind {
                lost_cover |= self.cover(
                    path,
                    if status == Status::Hidden { Cover::Mask(kind) } else { Cover::Readonly },
                )?;
            }
            let version = Version::of(path);
            self.read_changes()?;
            match self.changes.remove(path) {
                Some(more) if changes.len() < 1000 => changes.extend(more),
                Some(_) => {
                    return Err(io::Error::other(format!(
                        "{} never stops changing",
                        path.display()
                    )));
                }
                None => break (kind, version),
            }
        };
        let Some(kind) = kind else { return self.on_gone(path) };
        if !lost_cover && !exposed && gone_since.is_none() {
            return Ok(());
        }

        let good = self.held.get_mut(path).and_then(|held| held.good.take());
        let author = author(&changes, gone_since.is_some(), exposed);
        let can_stand = match author {
            _ if !self.plan.scanner.granted.is_writable(path) => true,
            Author::MadeAnew if status == Status::Hidden => true,
            _ if is_shared(path) => false,
            Author::Host => true,
            _ if kind == Kind::Folder && self.is_placeholder(path) => true,
            _ => {
                (version.is_some() && version == good)
                    || differs_harmlessly(path, good.as_ref(), version.as_ref())
                    || aside::is_vouched_for(self.places, path)
            }
        };
        if can_stand {
            self.adopt(path.into(), status, kind)?;
            // It may have changed again since it was judged.
            self.held.entry(path.into()).and_modify(|held| held.good = version);
            return Ok(());
        }

        let was_being_saved = gone_since.is_none_or(|since| since.elapsed() < ONE_SAVE);
        if author != Author::MadeAnew && gone_since.is_none() && kind == Kind::File {
            let shown = self.places.show_in_project(path);
            let why = Failure::new(format!(
                "stopped the box: {shown} was written just after the host replaced it"
            ));
            self.stop_box(
                why.hint(
                    "the box could have done that, so the change was reverted; start it again",
                ),
            );
        }
        match good.filter(|_| was_being_saved) {
            Some(good) => self.revert(path, status, good),
            None => self.move_out(path),
        }
    }

    fn on_gone(&mut self, path: &Path) -> io::Result<()> {
        self.held
            .entry(path.into())
            .and_modify(|held| _ = held.gone_since.get_or_insert_with(Instant::now));
        // Inside `.git` it would be in the way of a user who is deleting the repository.
        let mut placeholders =
            self.plan.placeholders.iter().filter(|_| path.iter().all(|name| name != ".git"));
        if let Some(placeholder) = placeholders.find(|placeholder| placeholder.path == path)
            && self.placeholders.hold(placeholder).is_ok()
        {
            // Its folder may be new as well, in which case no change was seen for it.
            self.watcher.add(path.parent().unwrap_or(path), false)?;
            self.changes.entry(path.into()).or_default().push(Change::Created);
        }
        Ok(())
    }

    /// Whether `path` is an empty folder, which is then watched to stay one.
    fn is_placeholder(&mut self, path: &Path) -> bool {
        let entries = self
            .watcher
            .add(path, false)
            .and_then(|_| Dir::holding(path))
            .and_then(|(at, name)| at.child(name)?.entries());
        let is_empty = entries.is_ok_and(|entries| entries.is_empty());
        if is_empty {
            self.entered.insert(path.into());
        }
        is_empty
    }

    fn revert(&mut self, path: &Path, status: Status, good: Version) -> io::Result<()> {
        let (folder, name) = Dir::reclaim_holding(path)?;
        // A full disk must not keep the bad version in place.
        match folder.file(name).and_then(|file| dir::read_all(&file, 64 << 20)) {
            Ok(contents) => drop(self.shelf.keep(path, &contents, good.mode)),
            Err(_) => drop(self.shelf.take(&folder, name, path)),
        }
        let restored = folder
            .replace(name, &good.contents, good.mode)
            .or_else(|error| folder.remove(name).and(Err(error)));
        self.held.insert(
            path.into(),
            Held { status, good: Some(good), gone_since: None, exposed: self.nested },
        );
        self.tell_moved(
            path,
            "was changed while the box could write it, and is now as it was before",
        );
        self.count_attempt();
        restored
    }

    pub(super) fn move_out(&mut self, path: &Path) -> io::Result<()> {
        let Some((folder, name)) = dir::if_present(Dir::reclaim_holding(path))? else {
            return Ok(());
        };
        if folder.kind(name).is_none()
            || (self.entered.contains(path.parent().unwrap_or(path))
                && aside::is_vouched_for(self.places, path))
        {
            return Ok(());
        }
        // Another box's supervisor may be quicker.
        if dir::if_present(self.shelf.take(&folder, name, path))?.is_some() {
            self.tell_moved(path, "is protected, so it was moved out of the project");
            self.count_attempt();
        }
        self.held
            .entry(path.into())
            .and_modify(|held| (held.good, held.gone_since) = (None, Some(Instant::now())));
        Ok(())
    }

    fn count_attempt(&mut self) {
        self.moved_out += 1;
        if self.moved_out == MAX_MOVED_OUT {
            let why = Failure::new("stopped the box, which kept creating protected files");
            self.stop_box(why.hint("to let it write one, start it with --unprotect PATH"));
        }
    }
}

fn kind_of(path: &Path) -> Option<Kind> {
    let kind = Dir::holding(path).ok().and_then(|(folder, name)| folder.kind(name))?;
    Some(if kind == FileType::Directory { Kind::Folder } else { Kind::File })
}

/// Whether the file can be written past its cover: by an open descriptor, or under another name.
fn is_shared(path: &Path) -> bool {
    let file = Dir::holding(path).and_then(|(folder, name)| folder.file(name));
    file.is_ok_and(|file| {
        watch::has_writers(&file) || file.metadata().is_ok_and(|file| file.nlink() > 1)
    })
}

/// Git rewrites its config several times in a row, as in `push -u`, faster than it can be covered.
fn differs_harmlessly(path: &Path, before: Option<&Version>, after: Option<&Version>) -> bool {
    let is_git_config = ["config", "config.worktree"].iter().any(|name| path.ends_with(name))
        && path.with_file_name("HEAD").symlink_metadata().is_ok();
    let risky = |contents: &[u8]| {
        git::config::parse(contents)
            .ok()
            .map(|all| all.into_iter().filter(|v| !v.is_harmless()).collect::<Vec<_>>())
    };
    let before = risky(before.map_or(&[], |version| &version.contents));
    is_git_config && before.is_some() && after.is_some_and(|after| risky(&after.contents) == before)
}

#[cfg(test)]
mod tests {
    use super::Change::*;
    use super::*;

    #[test]
    fn only_the_change_that_uncovers_a_path_is_surely_the_hosts() {
        assert_eq!(author(&[Written, Closed, MovedIn], false, false), Author::Host);
        assert_eq!(author(&[MovedIn, Written], false, false), Author::Anyone);
        assert_eq!(author(&[MovedIn, MovedIn], false, false), Author::Anyone);
        assert_eq!(author(&[Unknown], false, false), Author::Anyone);
        assert_eq!(author(&[Written], false, true), Author::Anyone);
        assert_eq!(author(&[MovedIn], true, false), Author::MadeAnew);
        assert_eq!(author(&[Removed, Created, Written, Closed], false, false), Author::MadeAnew);
        assert_eq!(
            author(&[Removed, Created, Closed, Written, Closed], false, false),
            Author::Anyone
        );
    }
}
