//! Which branches, tags and stashes a batch of changes moves, read without running git.

use super::Contents;
use crate::git::MAX_FILE;
use crate::sys::dir;
use crate::workspace::item::{Change, Item};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const PACKED: &str = ".git/packed-refs";
const MAX_LOOSE: u64 = 4096;

/// Each side is an object's id, or the name of another ref.
#[derive(Debug, serde::Serialize)]
pub struct Movement {
    /// `HEAD`, or a full name such as `refs/heads/main`.
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

type Refs = BTreeMap<PathBuf, String>;

/// Those of the project's own repository. A ref that was only packed has not moved.
pub fn movements(changes: &[Change], contents: &Contents) -> Vec<Movement> {
    let sides = |change: &Change, limit: u64| {
        let fits = |item: &&Item| matches!(item, Item::File { size, .. } if *size <= limit);
        let old = contents.old(&change.path, change.old.as_ref().filter(fits));
        let new = contents.latest(&change.path, change.new.as_ref().filter(fits));
        [old, new].map(Result::unwrap_or_default)
    };
    let loose: BTreeMap<_, _> = changes
        .iter()
        .filter(|change| is_ref(&change.path))
        .map(|change| (&change.path, sides(change, MAX_LOOSE).map(|text| target(&text))))
        .collect();
    let [old_packed, new_packed] = match changes.iter().find(|change| change.path == *PACKED) {
        Some(change) => sides(change, MAX_FILE).map(|text| unpack(&text)),
        None if loose.is_empty() => return Vec::new(),
        None => {
            let file = contents.tree.open(PACKED.as_ref());
            let refs =
                unpack(&file.and_then(|file| dir::read_all(&file, MAX_FILE)).unwrap_or_default());
            [refs.clone(), refs]
        }
    };

    let repacked = old_packed
        .keys()
        .chain(new_packed.keys())
        .filter(|path| old_packed.get(*path) != new_packed.get(*path))
        // A loose ref stands in front of a packed one.
        .filter(|path| contents.tree.open(path).is_err());
    let paths: BTreeSet<_> = repacked.chain(loose.keys().copied()).collect();
    let movement = |path: &PathBuf| {
        let [old, new] = loose.get(path).cloned().unwrap_or_default();
        let old = old.or_else(|| old_packed.get(path).cloned());
        let new = new.or_else(|| new_packed.get(path).cloned());
        let name = path.strip_prefix(".git").ok()?.to_string_lossy().into();
        (old != new).then_some(Movement { name, old, new })
    };
    paths.into_iter().filter_map(movement).collect()
}

fn is_ref(path: &Path) -> bool {
    let is_lock = path.extension().is_some_and(|extension| extension == "lock");
    let leaves = path.iter().any(|name| name == "..");
    (path == Path::new(".git/HEAD") || path.starts_with(".git/refs")) && !is_lock && !leaves
}

fn target(text: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(text);
    let target = text.lines().next()?.trim_start_matches("ref:").trim();
    (!target.is_empty()).then(|| target.into())
}

fn unpack(text: &[u8]) -> Refs {
    let text = String::from_utf8_lossy(text);
    let lines = text.lines().filter_map(|line| line.split_once(' '));
    let refs = lines.map(|(id, name)| (PathBuf::from(format!(".git/{name}")), id.into()));
    refs.filter(|(path, _)| is_ref(path)).collect()
}
