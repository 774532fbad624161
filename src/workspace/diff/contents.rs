//! Reads both sides of a change.

use super::FileDiff;
use crate::config::Places;
use crate::sys::dir::{self, if_present};
use crate::workspace::item::{Item, Why};
use crate::workspace::scope::MAX_FILE;
use crate::workspace::store;
use crate::workspace::tree::Tree;
use sha2::{Digest, Sha256};
use std::io;
use std::path::{Path, PathBuf};

/// It takes no lock, so a pager holds up no run: what is in the store never changes.
pub struct Contents {
    store: PathBuf,
    pub(super) tree: Tree,
}

impl Contents {
    pub fn of(places: &Places) -> Self {
        Self { store: store::folder_in(&places.project_state()), tree: Tree::of(places) }
    }

    /// The old bytes and the new. A link's are its target, and a missing side's are none.
    pub fn sides(&self, file: &FileDiff) -> io::Result<(Vec<u8>, Vec<u8>)> {
        Ok((self.old(file.old_path(), file.old)?, self.latest(file.path, file.new)?))
    }

    /// Fails unless the bytes are exactly the item's.
    pub fn old(&self, path: &Path, item: Option<&Item>) -> io::Result<Vec<u8>> {
        let bytes = self.latest(path, item)?;
        match item {
            Some(Item::File { digest, .. }) if Sha256::digest(&bytes)[..] != digest[..] => {
                Err(io::Error::other("its earlier contents are damaged, or were not kept"))
            }
            _ => Ok(bytes),
        }
    }

    /// What the store lacks is read from the project, where a running box may have written more.
    pub fn latest(&self, path: &Path, item: Option<&Item>) -> io::Result<Vec<u8>> {
        match item {
            None | Some(Item::Folder { .. }) => Ok(Vec::new()),
            Some(Item::Link(target)) => Ok(target.as_encoded_bytes().into()),
            Some(Item::File { digest, .. }) => {
                let kept = dir::open_file(&store::path_in(&self.store, digest));
                let file = if_present(kept)?.map_or_else(|| self.tree.open(path), Ok)?;
                dir::read_all(&file, MAX_FILE)
            }
            Some(Item::Skipped(why)) => Err(io::Error::other(match why {
                Why::Rebuildable => "it is build output or a dependency",
                Why::TooLarge => "it is over 100 MiB",
                Why::Unreadable => "it is unreadable",
                Why::Special => "it is a socket, a FIFO or a device",
            })),
        }
    }
}
