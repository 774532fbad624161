//! Picks out the changed files that the host is likely to run.

use super::{Contents, FileDiff};
use crate::config::data::RUNNABLE;
use crate::policy::pattern::Pattern;
use crate::workspace::item::Item;
use serde_json::Value;
use std::path::PathBuf;

const MAX_MANIFEST: u64 = 1 << 20;

pub fn among(files: &[FileDiff], contents: &Contents) -> Vec<PathBuf> {
    let patterns: Vec<_> =
        RUNNABLE.files.iter().flat_map(|text| Pattern::in_project(text)).collect();
    let is_runnable = |file: &&FileDiff| match file.new {
        None => false,
        Some(Item::File { mode, .. }) if mode & 0o111 != 0 => true,
        _ if RUNNABLE.manifests.iter().any(|name| file.path.ends_with(name)) => {
            keeps_scripts(file, contents) != Some(true)
        }
        _ => patterns.iter().any(|pattern| pattern.matches(file.path, false)),
    };
    files.iter().filter(is_runnable).map(|file| file.path.into()).collect()
}

/// `None` if that cannot be told.
fn keeps_scripts(file: &FileDiff, contents: &Contents) -> Option<bool> {
    let is_small = |item: &Item| matches!(item, Item::File { size: ..=MAX_MANIFEST, .. });
    let is_readable =
        file.renamed_from.is_none() && file.old.into_iter().chain(file.new).all(is_small);
    let (old, new) = is_readable.then(|| contents.sides(file))?.ok()?;
    let scripts = |text: &[u8]| match text {
        [] => Some(None),
        _ => Some(serde_json::from_slice::<Value>(text).ok()?.get("scripts").cloned()),
    };
    Some(scripts(&old)? == scripts(&new)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_parses() {
        for text in &RUNNABLE.files {
            assert!(Pattern::in_project(text).is_ok(), "{text}");
        }
    }
}
