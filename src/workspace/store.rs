//! File contents by their digest, in the project's state folder. They are always copies.

use super::item::Digest;
use crate::config::Places;
use crate::hex::hex;
use crate::sys::dir::{self, Dir};
use sha2::{Digest as _, Sha256};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

/// Holding one is holding the lock on all of a project's checkpoints.
pub struct Store {
    pub path: PathBuf,
    folder: Dir,
}

impl Store {
    pub fn lock(places: &Places) -> io::Result<Self> {
        let path = folder_in(&places.project_state());
        let folder = Dir::create(&path)?;
        folder.lock()?;
        Ok(Self { path, folder })
    }

    pub fn path_of(&self, digest: &Digest) -> PathBuf {
        path_in(&self.path, digest)
    }

    pub fn has(&self, digest: &Digest) -> bool {
        self.path_of(digest).exists()
    }

    /// Keeps a copy of `file`, and gives its digest and size.
    pub fn add(&self, mut file: &File) -> io::Result<(Digest, u64)> {
        let known = digest_of(file)?;
        if self.has(&known.0) {
            return Ok(known);
        }
        // The file may be changing, so the copy is named for what was really copied.
        file.rewind()?;
        self.keep(file.take(known.1))
    }

    pub fn add_bytes(&self, contents: &[u8]) -> io::Result<(Digest, u64)> {
        self.keep(contents)
    }

    fn keep(&self, contents: impl Read) -> io::Result<(Digest, u64)> {
        let draft = OsStr::new("draft");
        self.folder.remove(draft)?;
        let copied =
            copy(contents, self.folder.new_file(draft, 0o400)?).and_then(|(digest, size)| {
                let path = self.path_of(&digest);
                let (folder, name) = self
                    .folder
                    .walk_to(path.strip_prefix(&self.path).unwrap_or(&path), Dir::child_or_new)?;
                self.folder.rename(draft, &folder, name).map(|()| (digest, size))
            });
        copied.inspect_err(|_| _ = self.folder.remove(draft))
    }

    pub fn open(&self, digest: &Digest) -> io::Result<File> {
        dir::open_file(&self.path_of(digest))
    }

    /// Fails if what was kept has since been damaged.
    pub fn copy_to(&self, digest: &Digest, to: &File) -> io::Result<()> {
        match copy(self.open(digest)?, to)?.0 == *digest {
            true => Ok(()),
            false => Err(io::Error::other("the copy in the checkpoint is damaged")),
        }
    }
}

/// Where the store is in a project's state folder.
pub fn folder_in(state: &Path) -> PathBuf {
    state.join("store")
}

/// Where contents are in a store's folder. They never change, so reading them needs no lock.
pub fn path_in(folder: &Path, digest: &Digest) -> PathBuf {
    let name = hex(digest);
    folder.join(&name[..2]).join(&name[2..])
}

/// Reads no further than the file reached at the start, so one that keeps growing comes to an end.
pub fn digest_of(file: &File) -> io::Result<(Digest, u64)> {
    copy(file.take(file.metadata()?.len()), io::sink())
}

fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<(Digest, u64)> {
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, [0; 32 * 1024]);
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok((hasher.finalize().into(), size));
        }
        hasher.update(&buffer[..length]);
        to.write_all(&buffer[..length])?;
        size += length as u64;
    }
}
