//! The file tree as a box sees it: which rule governs each path.
//!
//! The mounts are made from this tree and every verdict is read from it, so the two agree.

use super::Source;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::iter::once;
use std::ops::Bound::{Included, Unbounded};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use boxrun_sandbox::{Access, Kind};

#[derive(Debug, Clone, PartialEq)]
pub enum Node {
    /// One of the host's files or trees. `source` has no link in it.
    Host {
        source: PathBuf,
        kind: Kind,
        access: Access,
    },
    /// A part of the box's own system: an image, or a layer.
    System {
        kind: Kind,
        access: Access,
        /// Whether the host's files at this path show through. The box never writes those.
        shows_host: bool,
    },
    /// An empty stand-in for something of the host's.
    Mask(Kind),
    /// A stand-in for a hidden file that git tracks. It reads as zeros.
    Blank {
        size: u64,
        executable: bool,
    },
    /// A read-only folder that holds only the entries mounted below it.
    Empty,
    /// A writable folder that is discarded when the box exits.
    Scratch {
        mode: u32,
    },
    Link(PathBuf),
    /// A read-only file that boxrun writes.
    Generated(Vec<u8>),
    Proc,
    Terminals,
}

impl Node {
    /// The host's path that shows through this node when it is at `at`.
    fn host_source<'a>(&'a self, at: &'a Path) -> Option<(&'a Path, Access)> {
        match self {
            Self::Host { source, access, .. } => Some((source, *access)),
            Self::System { shows_host: true, .. } => Some((at, Access::Readonly)),
            _ => None,
        }
    }
}

/// A rule, as the user would write or recognise it, and where it came from.
#[derive(Debug, Clone, PartialEq)]
pub struct Reason {
    pub rule: Cow<'static, str>,
    pub source: Source,
}

impl Reason {
    pub fn new(rule: impl Into<Cow<'static, str>>, source: &Source) -> Self {
        Self { rule: rule.into(), source: source.clone() }
    }

    pub const fn built_in(rule: &'static str) -> Self {
        Self { rule: Cow::Borrowed(rule), source: Source::BuiltIn }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct MountEntry {
    pub node: Node,
    pub reason: Reason,
}

/// Entries by their path in the box. Whatever the order they came in, the longest path wins.
#[derive(Debug, Clone, Default)]
pub struct MountTree {
    /// Keyed by bytes, which compare many times faster than paths. No key has `..` or a final `/`.
    entries: BTreeMap<OsString, MountEntry>,
    /// The few trees mounted at another path than on the host, as (host path, box path).
    moved: Vec<(PathBuf, PathBuf)>,
}

impl MountTree {
    /// Puts `node` at `at`, in place of whatever was there.
    pub fn set(&mut self, at: impl Into<PathBuf>, node: Node, reason: Reason) {
        let at = at.into();
        debug_assert_eq!(at.as_os_str(), PathBuf::from_iter(at.components()).as_os_str());
        if let Node::Host { source, .. } = &node
            && source.as_os_str() != at.as_os_str()
        {
            self.moved.push((source.clone(), at.clone()));
        }
        self.entries.insert(at.into(), MountEntry { node, reason });
    }

    /// Puts `node` at `at`, unless something is there.
    pub fn offer(&mut self, at: impl Into<PathBuf>, node: Node, reason: &Reason) {
        let at = at.into();
        if !self.entries.contains_key(at.as_os_str()) {
            self.set(at, node, reason.clone());
        }
    }

    /// Shows a host path where the host has it. Of two grants for one path, the stricter stays.
    pub fn grant(&mut self, path: &Path, kind: Kind, access: Access, reason: Reason) {
        let held = self.entries.get(path.as_os_str()).map(|entry| &entry.node);
        if !matches!(held, Some(Node::Host { access: held, .. }) if *held <= access) {
            self.set(path, Node::Host { source: path.into(), kind, access }, reason);
        }
    }

    /// The entry with the longest path that contains `path`, and that entry's path.
    pub fn governing(&self, path: &Path) -> Option<(&Path, &MountEntry)> {
        let mut bound = path.as_os_str();
        loop {
            let (at, entry) =
                self.entries.range::<OsStr, _>((Unbounded, Included(bound))).next_back()?;
            if rest(path, at.as_ref()).is_some() {
                return Some((at.as_ref(), entry));
            }
            // A folder above `path` that has an entry sorts before `at`, so `at` starts with it.
            let is_shared = |folder: &&OsStr| at.as_bytes().starts_with(folder.as_bytes());
            bound = upwards(bound.as_ref()).find(is_shared)?;
        }
    }

    /// The host's path that the box finds at `path`, and how the box may use it.
    pub fn backing(&self, path: &Path) -> Option<(PathBuf, Access)> {
        let (at, entry) = self.governing(path)?;
        let (source, access) = entry.node.host_source(at)?;
        Some((rebase(path, at, source)?, access))
    }

    /// Every path in the box at which the host's `path` is visible.
    pub fn locations(&self, path: &Path) -> Vec<(PathBuf, Access)> {
        let mut locations = Vec::from_iter(self.showing(path).map(|(at, how)| (at.into(), how)));
        locations.sort();
        locations.dedup();
        locations
    }

    /// [`Self::locations`] in any order. A scan asks this of each folder, so it rarely allocates.
    fn showing<'p>(&self, path: &'p Path) -> impl Iterator<Item = (Cow<'p, Path>, Access)> {
        let elsewhere = self.moved.iter().filter_map(|(source, at)| rebase(path, source, at));
        once(Cow::Borrowed(path)).chain(elsewhere.map(Cow::Owned)).filter_map(move |box_path| {
            let (at, entry) = self.governing(&box_path)?;
            let (source, access) = entry.node.host_source(at)?;
            let is_same = rest(&box_path, at) == rest(path, source);
            is_same.then_some((box_path, access))
        })
    }

    /// Whether the box can see the host's `path` anywhere.
    pub fn is_visible(&self, path: &Path) -> bool {
        self.showing(path).next().is_some()
    }

    /// Whether the box can write the host's `path` anywhere.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.showing(path).any(|(_, access)| access == Access::Writable)
    }

    /// Each bind mount from the host: its path in the box, its source and its access.
    pub fn host_trees(&self) -> impl Iterator<Item = (&Path, &Path, Access)> {
        self.iter().filter_map(|(at, entry)| {
            entry.node.host_source(at).map(|(source, access)| (at, source, access))
        })
    }

    /// Makes the host's `path` read-only wherever the box could write it.
    pub fn protect(&mut self, path: &Path, kind: Kind, reason: &Reason) {
        for (at, _) in self.locations(path).into_iter().filter(|(_, how)| *how == Access::Writable)
        {
            let node = Node::Host { source: path.into(), kind, access: Access::Readonly };
            self.set(at, node, reason.clone());
        }
    }

    /// Covers the host's `path` wherever the box could see it.
    pub fn mask(&mut self, path: &Path, kind: Kind, reason: &Reason) {
        for (at, _) in self.locations(path) {
            self.set(at, Node::Mask(kind), reason.clone());
        }
    }

    /// Updates the entries after a rename. `at` is `[old, new]` in the box, and `source` is `[old,
    /// new]` on the host.
    pub fn relocate(&mut self, at: [&Path; 2], source: [&Path; 2]) {
        for (box_path, MountEntry { mut node, reason }) in std::mem::take(self).entries {
            if let Node::Host { source: path, .. } = &mut node {
                follow(path, source);
            }
            let mut box_path = PathBuf::from(box_path);
            follow(&mut box_path, at);
            self.set(box_path, node, reason);
        }
    }

    /// Whether the box has anything at or below `path`.
    pub fn exposes(&self, path: &Path) -> bool {
        let next = self.entries.range(path.join("").into_os_string()..).next();
        self.entries.contains_key(path.as_os_str())
            || next.is_some_and(|(at, _)| Path::new(at).starts_with(path))
            || self.backing(path).is_some()
    }

    /// All entries, each folder before what is in it.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &MountEntry)> {
        self.entries.iter().map(|(at, entry)| (at.as_ref(), entry))
    }
}

/// A normalized `path`, then each of its ancestors except the root.
///
/// This is the hottest loop of a start, and `Path::ancestors` parses as it goes.
pub fn upwards(path: &Path) -> impl Iterator<Item = &OsStr> {
    std::iter::successors(Some(path.as_os_str()), |path| {
        let bytes = path.as_bytes();
        let end = bytes.iter().rposition(|&byte| byte == b'/').filter(|&end| end > 0)?;
        Some(OsStr::from_bytes(&bytes[..end]))
    })
}

/// `path`, with its leading `from` replaced by `to`. All three must be normalized, with no `//`.
pub fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(match rest(path, from)? {
        [] => to.into(),
        rest => to.join(OsStr::from_bytes(rest)),
    })
}

/// What follows `folder` in `path`, if `path` is at or below it.
fn rest<'p>(path: &'p Path, folder: &Path) -> Option<&'p [u8]> {
    match path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes())? {
        [] => Some(&[]),
        [b'/', rest @ ..] => Some(rest),
        _ => None,
    }
}

/// Rewrites `path` if it is in a folder that was renamed from `from` to `to`.
pub fn follow(path: &mut PathBuf, [from, to]: [&Path; 2]) {
    if let Some(moved) = rebase(path, from, to) {
        *path = moved;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mount_tree(grants: &[(&str, Access)]) -> MountTree {
        let mut mount_tree = MountTree::default();
        for (path, access) in grants {
            mount_tree.grant(Path::new(path), Kind::Folder, *access, Reason::built_in("test"));
        }
        mount_tree
    }

    #[test]
    fn the_longest_grant_wins_and_a_tie_goes_to_the_stricter_in_any_order() {
        use Access::*;
        let mut grants =
            [("/a", Writable), ("/a/b", Writable), ("/a/b", Readonly), ("/a/b/c", Writable)];
        for _ in 0..2 {
            let mount_tree = mount_tree(&grants);
            let access = |path| mount_tree.backing(Path::new(path)).map(|(_, access)| access);
            assert_eq!(access("/a/x"), Some(Writable));
            assert_eq!(access("/a/b/x"), Some(Readonly));
            assert_eq!(access("/a/b/c/x"), Some(Writable));
            assert_eq!(access("/ab"), None);
            grants.reverse();
        }
    }

    #[test]
    fn a_neighbour_that_sorts_between_a_path_and_its_grant_does_not_govern_it() {
        let grants = ["/a", "/a-b", "/a/b", "/a/b-c", "/a/b.d/e", "/a/b/c/d", "/a/bc"];
        let mount_tree = mount_tree(&grants.map(|path| (path, Access::Writable)));
        for path in ["/", "/a", "/a-", "/a/b-", "/a/b.d", "/a/b/c/e", "/a/b/z", "/a/z/z", "/b"] {
            let longest = Path::new(path).ancestors().find(|it| grants.map(Path::new).contains(it));
            assert_eq!(mount_tree.governing(path.as_ref()).map(|(at, _)| at), longest, "{path}");
        }
    }

    #[test]
    fn a_mask_covers_every_place_where_a_path_shows() {
        let mut mount_tree = mount_tree(&[("/h", Access::Readonly)]);
        let shared =
            Node::Host { source: "/h/s".into(), kind: Kind::Folder, access: Access::Writable };
        mount_tree.set("/box/s", shared, Reason::built_in("test"));
        let secret = Path::new("/h/s/key");
        assert_eq!(mount_tree.locations(secret).len(), 2);
        mount_tree.mask(secret, Kind::File, &Reason::built_in("test"));
        assert_eq!(mount_tree.locations(secret), []);
    }
}
