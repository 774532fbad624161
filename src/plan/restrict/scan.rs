//! Finds what the hide and protect rules match on this host, in one pruned walk.
//!
//! It shares the limits of [`crate::os::walk`] but not its walker, which opens and lists every
//! folder. This runs at every start, so it opens as few as it can: it uses cached listings, or
//! `lstat` on just the names that the rules mention.

use super::listings::{Entries, Listings, kind_of};
use crate::os::walk::{MAX_DEPTH, MAX_ENTRIES};
use crate::plan::host::Host;
use crate::policy::mount_tree::{Kind, MountTree};
use crate::policy::pattern::{Case, Segment};
use crate::policy::restrictions::{Effect, Interest, Position, Rank, Restrictions, Rule};
use rustix::fs::{self, FileType};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// Each finding costs one mount in the box.
const MAX_FINDINGS: usize = 10_000;
/// How many levels of a protected folder are searched for symbolic links, such as a hook that links
/// to `scripts/`.
const LINK_DEPTH: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    /// Neither hidden nor protected, so its grant alone decides.
    Open,
    Protected,
    Hidden,
}

/// A path whose status differs from that of its folder, or that a rule names in a protected one.
#[derive(Debug, Clone)]
pub struct Finding {
    pub status: Status,
    pub kind: Kind,
    pub rule: Rule,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub paths: BTreeMap<PathBuf, Finding>,
    /// Folders in which a protected name could appear, or a restricted one could be removed. Bytes
    /// compare many times faster than paths.
    pub to_watch: BTreeSet<OsString>,
    /// Folders in which only a hidden name could appear.
    pub to_watch_for_hidden: Vec<OsString>,
    pub work_trees: Vec<PathBuf>,
    /// The user's own folders that could not be searched. Each is in `paths`, restricted as a
    /// whole.
    pub closed: Vec<PathBuf>,
    entries_seen: usize,
}

pub struct Scanner {
    rules: Restrictions,
    /// The box's mounts before any hide or protect rule is applied.
    pub granted: MountTree,
    folders: HashMap<OsString, Position>,
    /// Off while a box runs: by making a link, the box could otherwise get other files protected.
    pub follows_links: bool,
    /// Each link, with its target.
    followed: HashSet<(PathBuf, PathBuf)>,
    pub listings: Listings,
}

/// Is called with each writable folder in which a protected name could appear, before it is read.
pub type BeforeReading<'a> = &'a mut dyn FnMut(&Path);

/// One path that the scan has reached.
struct Visit<'a> {
    path: &'a Path,
    kind: FileType,
    position: Position,
    /// The parent's status, and how many levels above it have had the same.
    above: (Status, usize),
    is_named_above: bool,
}

impl Scanner {
    pub fn new(rules: Restrictions, granted: MountTree, listings: Listings) -> Self {
        let (folders, followed) = Default::default();
        Self { rules, granted, folders, follows_links: true, followed, listings }
    }

    pub fn rules(&self) -> &Restrictions {
        &self.rules
    }

    pub fn rules_mut(&mut self) -> &mut Restrictions {
        self.folders.clear();
        &mut self.rules
    }

    /// Whether the file `inside` the folder `top` is hidden or protected.
    pub fn is_restricted(&mut self, top: &Path, inside: &Path) -> bool {
        self.judge(&top.join(inside), Some(false)).0 != Status::Open
    }

    fn position(&mut self, path: &Path, is_folder: Option<bool>) -> Position {
        if let (Some(true), Some(known)) = (is_folder, self.folders.get(path.as_os_str())) {
            return known.clone();
        }
        let Some((folder, name)) = path.parent().zip(path.file_name()) else {
            return self.rules.root();
        };
        if !self.folders.contains_key(folder.as_os_str()) {
            let position = self.position(folder, Some(true));
            self.folders.insert(folder.into(), position);
        }
        self.rules.enter(&self.folders[folder.as_os_str()], name, is_folder)
    }

    /// The status of `path`, and the rule that decides it. `path` need not exist, and must contain
    /// no symbolic link.
    pub fn judge(&mut self, path: &Path, is_folder: Option<bool>) -> (Status, Option<&Rule>) {
        let position = self.position(path, is_folder);
        self.status(&position)
    }

    /// The rule that hides `path`, unless that is only a built-in default.
    pub fn hidden_on_purpose(&mut self, path: &Path) -> Option<&Rule> {
        let position = self.position(path, None);
        self.rules.hidden_on_purpose(&position)
    }

    /// The protect rule that a symbolic link at `path` would bypass: one for `path`, or for a path
    /// below it.
    pub fn against_link(&mut self, path: &Path) -> Option<&Rule> {
        let position = self.position(path, None);
        self.rules.protecting_through_link(&position)
    }

    /// Whether the folder `from` holds something that would be protected if it were at `to`.
    pub fn would_protect(&mut self, from: &Path, to: &Path) -> bool {
        let mut pending = vec![(from.to_owned(), self.position(to, Some(true)))];
        let mut seen = 0;
        while let Some((folder, position)) = pending.pop() {
            if self.rules.pending(&position, Effect::Protect).is_none() {
                continue;
            }
            let Ok(entries) = self.entries(&folder, &position, false, &mut seen) else { continue };
            for (name, kind) in entries {
                let position = self.rules.enter(&position, &name, is_folder(kind));
                let leads_around = || self.rules.protecting_through_link(&position).is_some();
                if self.status(&position).0 == Status::Protected
                    || (kind.is_symlink() && leads_around())
                    || seen > MAX_ENTRIES
                {
                    return true;
                }
                pending.extend(kind.is_dir().then(|| (folder.join(name), position)));
            }
        }
        false
    }

    fn status(&self, position: &Position) -> (Status, Option<&Rule>) {
        match (self.rules.hidden(position), self.rules.protected(position)) {
            (Some(rule), _) => (Status::Hidden, Some(rule)),
            (_, Some(rule)) => (Status::Protected, Some(rule)),
            _ => {
                let mut exceptions = [Effect::Unprotect, Effect::Unhide].into_iter();
                (Status::Open, exceptions.find_map(|effect| self.rules.matching(position, effect)))
            }
        }
    }

    /// Adds the findings at and below `start`, and at the targets of the links that the rules
    /// match.
    pub fn scan(&mut self, start: &Path, found: &mut Findings) -> io::Result<()> {
        self.scan_with(start, found, &mut |_| ())
    }

    pub fn scan_with(
        &mut self,
        start: &Path,
        found: &mut Findings,
        before_reading: BeforeReading,
    ) -> io::Result<()> {
        let mut pending = vec![start.to_owned()];
        while let Some(path) = pending.pop() {
            let position = self.position(&path, None);
            if position.is_idle() {
                continue;
            }
            let Ok(kind) = kind_of(&path) else { continue };
            let position = self.position(&path, is_folder(kind));
            let (above, rule) =
                path.parent().map_or((Status::Open, None), |folder| self.judge(folder, Some(true)));
            let (above, is_named_above) = ((above, 0), rule.is_some_and(Rule::is_named));
            let mut links = Vec::new();
            self.visit(
                Visit { path: &path, kind, position, above, is_named_above },
                found,
                &mut links,
                before_reading,
            )?;
            for (link, position) in links {
                pending.extend(self.follow(link, &position, found));
            }
        }
        Ok(())
    }

    fn visit(
        &mut self,
        at: Visit,
        found: &mut Findings,
        links: &mut Vec<(PathBuf, Position)>,
        before_reading: BeforeReading,
    ) -> io::Result<()> {
        let Visit { path, kind, position, above, is_named_above } = at;
        let (status, rule) = self.status(&position);
        let is_named = rule.is_some_and(Rule::is_named);
        let differs = status != above.0 || (is_named && !is_named_above);
        if let Some(rule) = rule.filter(|_| differs).cloned() {
            // A link holds no secret. Its target is hidden instead, and the link is protected so
            // that it keeps pointing there.
            let status = if kind.is_symlink() && status == Status::Hidden {
                Status::Protected
            } else {
                status
            };
            found.add(
                path,
                Finding {
                    status,
                    kind: if kind.is_dir() { Kind::Folder } else { Kind::File },
                    rule,
                },
            )?;
        }
        if path.ends_with(".git")
            && self.rules.matching(&position, Effect::FindRepository).is_some()
        {
            found.work_trees.extend(path.parent().map(PathBuf::from));
        }
        if kind.is_symlink() && !(status == Status::Hidden && above.0 == status) {
            links.push((path.into(), position.clone()));
        }
        if !kind.is_dir() {
            return Ok(());
        }

        let inner = (status, if status == above.0 { above.1 + 1 } else { 0 });
        let seeks_links = status == Status::Protected
            && inner.1 < LINK_DEPTH
            && !self.rules.is_dependency(path.file_name().unwrap_or_default());
        let awaits_protected = status == Status::Open
            && self.rules.pending(&position, Effect::Protect).is_some()
            && self.granted.is_writable(path);
        if awaits_protected {
            before_reading(path);
        }
        let entries = match self.entries(path, &position, seeks_links, &mut found.entries_seen) {
            Ok(entries) => entries,
            // A box could `chmod 0` a folder so that the scan misses it, and undo that in its next
            // run.
            Err(rustix::io::Errno::ACCESS) if is_ours(path) => {
                return self.restrict_whole_folder(path, &position, found);
            }
            Err(_) => Vec::new(),
        };
        let levels = memchr::memchr_iter(b'/', path.as_os_str().as_encoded_bytes()).count() + 1;
        if found.entries_seen > MAX_ENTRIES || levels > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "the walk passed {MAX_ENTRIES} files or {MAX_DEPTH} levels"
            )));
        }
        if awaits_protected {
            found.to_watch.insert(path.into());
        } else if status != Status::Hidden && self.rules.awaits_hidden(&position) {
            found.to_watch_for_hidden.push(path.into());
        }
        for (name, kind) in entries {
            let position = self.rules.enter(&position, &name, is_folder(kind));
            let path = path.join(name);
            // The box's own /proc, /tmp and the like hide the host's.
            if self.granted.is_visible(&path) || self.granted.exposes(&path) {
                let (above, is_named_above) = (inner, is_named);
                self.visit(
                    Visit { path: &path, kind, position, above, is_named_above },
                    found,
                    links,
                    before_reading,
                )?;
            }
        }
        Ok(())
    }

    /// The entries of a folder that any rule could care about.
    fn entries(
        &mut self,
        folder: &Path,
        position: &Position,
        seeks_links: bool,
        seen: &mut usize,
    ) -> rustix::io::Result<Entries> {
        let (Interest::These(names), false) = (self.rules.interest(position), seeks_links) else {
            return match self.rules.case {
                Case::Exact => {
                    self.listings.read(folder, &self.rules.last_segments(position), seen)
                }
                Case::Any => self.listings.read(folder, &[&Segment::Prefix(String::new())], seen),
            };
        };
        let mut entries = Vec::new();
        for name in names {
            match kind_of(&folder.join(name)) {
                Ok(kind) => entries.push((name.into(), kind)),
                Err(error @ rustix::io::Errno::ACCESS) => return Err(error),
                Err(_) => {}
            }
        }
        Ok(entries)
    }

    fn restrict_whole_folder(
        &self,
        folder: &Path,
        position: &Position,
        found: &mut Findings,
    ) -> io::Result<()> {
        let pending = [(Effect::Hide, Status::Hidden), (Effect::Protect, Status::Protected)];
        let pending = pending
            .into_iter()
            .find_map(|(effect, status)| Some((status, self.rules.pending(position, effect)?)));
        let Some((status, rule)) = pending else { return Ok(()) };
        let mut rule = rule.clone();
        rule.reason.rule = format!("cannot be searched for {}", rule.reason.rule).into();
        rule.rank = Rank::Project;
        found.closed.push(folder.into());
        found.add(folder, Finding { status, kind: Kind::Folder, rule })
    }

    /// Extends the rules to a link's target, and returns the target if it must now be scanned.
    fn follow(
        &mut self,
        link: PathBuf,
        position: &Position,
        found: &mut Findings,
    ) -> Option<PathBuf> {
        let rule = self.rules.applying_through_link(position).next()?.0.clone();
        if !self.follows_links {
            let rule = self.rules.protecting_through_link(position)?.clone();
            found.paths.entry(link).or_insert(Finding {
                status: Status::Protected,
                kind: Kind::File,
                rule,
            });
            return None;
        }
        let target = Host::default().resolve(&link);
        if self.followed.len() >= MAX_FINDINGS || !self.followed.insert((link, target.real.clone()))
        {
            return None;
        }
        self.rules_mut().follow_link(position, &target.real);
        for hop in target.links {
            let pinned =
                Finding { status: Status::Protected, kind: Kind::File, rule: rule.clone() };
            found.paths.entry(hop.at).or_insert(pinned);
        }
        found.watch_ancestors(&target.real);
        Some(target.real)
    }
}

impl Findings {
    fn add(&mut self, path: &Path, finding: Finding) -> io::Result<()> {
        self.paths.insert(path.into(), finding);
        match self.paths.len() > MAX_FINDINGS {
            true => Err(io::Error::other(format!("they match more than {MAX_FINDINGS} paths"))),
            false => Ok(()),
        }
    }

    pub fn with(&self, status: Status) -> impl Iterator<Item = (&Path, &Finding)> {
        self.paths
            .iter()
            .filter(move |(_, finding)| finding.status == status)
            .map(|(path, finding)| (&**path, finding))
    }

    pub fn watch_ancestors(&mut self, path: &Path) {
        self.to_watch.extend(path.ancestors().skip(1).map(OsString::from));
    }
}

fn is_folder(kind: FileType) -> Option<bool> {
    (!kind.is_symlink()).then(|| kind.is_dir())
}

fn is_ours(path: &Path) -> bool {
    fs::lstat(path).is_ok_and(|stat| stat.st_uid == rustix::process::geteuid().as_raw())
}
