//! Finds what the hide and protect rules match on this host, in one pruned walk.

use super::listings::{Entries, Listings, kind_of};
use crate::plan::host::Host;
use crate::policy::pattern::{Case, Segment};
use crate::policy::restrictions::{Effect, Interest, Position, Rank, Restrictions, Rule};
use crate::policy::view::{Kind, View};
use rustix::fs::{self, FileType};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 5_000_000;
const MAX_DEPTH: usize = 200;
/// Each finding is a mount.
const MAX_FINDINGS: usize = 10_000;
/// How far into a protected folder links are looked for, such as a hook that lives in `scripts/`.
const LINK_DEPTH: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    /// As its grant has it.
    Open,
    Protected,
    Hidden,
}

/// A path whose status differs from that of its folder.
#[derive(Debug, Clone)]
pub struct Finding {
    pub status: Status,
    pub kind: Kind,
    pub rule: Rule,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub paths: BTreeMap<PathBuf, Finding>,
    /// Folders in which a protected name could appear.
    pub to_watch: BTreeSet<PathBuf>,
    pub work_trees: Vec<PathBuf>,
    /// The user's own folders that could not be searched. Each is among `paths`, covered whole.
    pub closed: Vec<PathBuf>,
    entries_seen: usize,
}

pub struct Scanner {
    rules: Restrictions,
    /// The box as the grants alone would have it.
    pub granted: View,
    folders: HashMap<OsString, Position>,
    /// `None` once links are no longer followed.
    followed: Option<HashSet<PathBuf>>,
    pub listings: Listings,
}

/// Where the walk is.
struct Visit<'a> {
    path: &'a Path,
    kind: FileType,
    position: Position,
    /// The status of the folder above, and for how many levels it has held.
    above: (Status, usize),
}

impl Scanner {
    pub fn new(rules: Restrictions, granted: View, listings: Listings) -> Self {
        Self { rules, granted, folders: HashMap::new(), followed: Some(HashSet::new()), listings }
    }

    pub fn rules(&self) -> &Restrictions {
        &self.rules
    }

    pub fn rules_mut(&mut self) -> &mut Restrictions {
        self.folders.clear();
        &mut self.rules
    }

    /// A link that a running box makes must not turn other files into protected ones.
    pub fn stop_following_links(&mut self) {
        self.followed = None;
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

    /// What the rules say of a path without links, which need not exist.
    pub fn judge(&mut self, path: &Path, is_folder: Option<bool>) -> (Status, Option<&Rule>) {
        let position = self.position(path, is_folder);
        self.status(&position)
    }

    /// The rule that hides a file, if it is more than one of boxrun's defaults.
    pub fn hidden_on_purpose(&mut self, path: &Path) -> Option<&Rule> {
        let position = self.position(path, None);
        self.rules.hidden_on_purpose(&position)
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

    /// Adds the findings at and below `start`, and behind the links that the rules lead through.
    pub fn scan(&mut self, start: &Path, found: &mut Findings) -> io::Result<()> {
        let mut pending = vec![start.to_owned()];
        while let Some(path) = pending.pop() {
            let position = self.position(&path, None);
            if position.is_idle() {
                continue;
            }
            let Ok(kind) = kind_of(&path) else { continue };
            let position = self.position(&path, is_folder(kind));
            let above =
                path.parent().map_or(Status::Open, |folder| self.judge(folder, Some(true)).0);
            let mut links = Vec::new();
            self.visit(
                Visit { path: &path, kind, position, above: (above, 0) },
                found,
                &mut links,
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
    ) -> io::Result<()> {
        let Visit { path, kind, position, above } = at;
        let (status, rule) = self.status(&position);
        if let Some(rule) = rule.filter(|_| status != above.0).cloned() {
            // A link holds no secret. It only has to keep leading to what is hidden in its place.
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
        let entries = match self.entries(path, &position, seeks_links, &mut found.entries_seen) {
            Ok(entries) => entries,
            // A box could open this folder again, having closed it to keep the walk out.
            Err(rustix::io::Errno::ACCESS) if is_ours(path) => {
                return self.cover_whole(path, &position, found);
            }
            Err(_) => Vec::new(),
        };
        if found.entries_seen > MAX_ENTRIES || path.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "the walk passed {MAX_ENTRIES} files or {MAX_DEPTH} levels"
            )));
        }
        if status == Status::Open && self.expects_more(path, &position) {
            found.to_watch.insert(path.into());
        }
        for (name, kind) in entries {
            let position = self.rules.enter(&position, &name, is_folder(kind));
            let path = path.join(name);
            // The box's own /proc, /tmp and the like hide the host's.
            if self.granted.reaches(&path) || !self.granted.places(&path).is_empty() {
                self.visit(Visit { path: &path, kind, position, above: inner }, found, links)?;
            }
        }
        Ok(())
    }

    /// Whether something could appear in this folder that has to be moved out, or covered.
    fn expects_more(&self, folder: &Path, position: &Position) -> bool {
        match self.granted.is_writable(folder) {
            true => self.rules.pending(position, Effect::Protect).is_some(),
            false => self
                .rules
                .pending(position, Effect::Hide)
                .is_some_and(|rule| rule.rank > Rank::Project),
        }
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

    fn cover_whole(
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

    /// Extends the rules to where a link leads, and gives that place if it must now be scanned.
    fn follow(
        &mut self,
        link: PathBuf,
        position: &Position,
        found: &mut Findings,
    ) -> Option<PathBuf> {
        let rule = self.rules.applying_through_link(position).next()?.0.clone();
        let followed = self.followed.as_mut()?;
        if followed.len() >= MAX_FINDINGS || !followed.insert(link.clone()) {
            return None;
        }
        let target = Host::default().resolve(&link);
        self.rules_mut().follow_link(position, &target.real);
        for hop in target.links {
            let pinned =
                Finding { status: Status::Protected, kind: Kind::File, rule: rule.clone() };
            found.paths.entry(hop.at).or_insert(pinned);
        }
        found.watch_way_to(&target.real);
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

    pub fn watch_way_to(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            self.to_watch.insert(folder.into());
        }
    }
}

fn is_folder(kind: FileType) -> Option<bool> {
    (!kind.is_symlink()).then(|| kind.is_dir())
}

fn is_ours(path: &Path) -> bool {
    fs::lstat(path).is_ok_and(|stat| stat.st_uid == rustix::process::geteuid().as_raw())
}
