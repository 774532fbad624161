//! Images in files: an OCI layout, an archive of one, or what `docker save` writes.

mod catalog;
mod files;
mod path;

pub use path::LocalPath;

use super::progress::Progress;
use super::source::Parts;
use crate::failure::Failure;
use crate::os::dir::{Dir, if_present};
use anyhow::Result;
use files::Files;
use rustix::fs::FileType;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// As in `blobs/sha256`.
const LAYOUT_DEPTH: usize = 2;

/// An image's file or folder, open but not yet read.
pub enum Local {
    Folder(Dir),
    Archive(File),
}

impl Local {
    /// Follows no link in `path`, since a box may have made one just now.
    pub fn open(path: &Path) -> Result<Self> {
        let opened = Dir::open_parent(path).and_then(|(parent, name)| match path.is_dir() {
            true => parent.child(name).map(Self::Folder),
            false => parent.file(name).map(Self::Archive),
        });
        Ok(opened.map_err(|error| {
            Failure::new(format!("cannot open {}: {error}", path.display()))
                .hint("name an OCI layout, or an archive from `docker save` or `podman save`")
        })?)
    }

    /// Changes whenever the image does. A folder's catalog names all the rest by digest, and no
    /// program can set a ctime back.
    pub fn stamp(&self) -> Result<String> {
        let stamp = |file: &File| {
            let it = file.metadata()?;
            let changed = format!("{}.{:09}", it.ctime(), it.ctime_nsec());
            anyhow::Ok(format!("inode {} size {} changed {changed}", it.ino(), it.size()))
        };
        match self {
            Self::Archive(file) => stamp(file),
            Self::Folder(folder) => {
                for name in catalog::NAMES {
                    if let Some(file) = if_present(folder.file(name.as_ref()))? {
                        return stamp(&file);
                    }
                }
                Err(catalog::missing().into())
            }
        }
    }

    /// The image as one file. A layout's is written at `spare`, and no link in it is followed.
    pub fn into_archive(self, spare: &Path) -> Result<File> {
        let top = match self {
            Self::Archive(file) => return Ok(file),
            Self::Folder(folder) => folder,
        };
        let mut archive = tar::Builder::new(File::create(spare)?);
        let mut folders = vec![(PathBuf::new(), top)];
        while let Some((path, folder)) = folders.pop() {
            for (name, kind) in folder.entries()? {
                if kind == FileType::RegularFile {
                    archive.append_file(path.join(&name), &mut folder.file(&name)?)?;
                } else if kind == FileType::Directory && path.iter().count() < LAYOUT_DEPTH {
                    folders.push((path.join(&name), folder.child(&name)?));
                }
            }
        }
        archive.finish()?;
        Ok(File::open(spare)?)
    }

    /// Finds the image with this tag, or the only one. `scratch` must outlive the result.
    pub fn read(
        self,
        tag: Option<&str>,
        scratch: &Path,
        progress: &dyn Progress,
    ) -> Result<(Files, Parts)> {
        let files = match self {
            Self::Folder(folder) => Files::Folder(folder),
            Self::Archive(file) => Files::of_archive(file, scratch, progress)?,
        };
        let parts = catalog::find(&files, tag)?;
        Ok((files, parts))
    }
}
