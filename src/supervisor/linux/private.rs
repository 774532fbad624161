//! The box's own copy of a protected folder, such as `.claude`.

use crate::plan::restrict::PrivateFolder;
use crate::supervisor::home::{make_mount_point, set_aside};
use crate::sys::dir::{self, Dir};
use crate::workspace::aside::Shelf;
use rustix::fs::FileType;
use std::io;
use std::path::PathBuf;

pub fn prepare(plan: &PrivateFolder) -> io::Result<()> {
    let (parent, name) =
        plan.store.parent().zip(plan.store.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let store = crate::supervisor::home::enter(&Dir::create(parent)?, name)?;
    for (name, kind) in &plan.mount_points {
        make_mount_point(&store, name, *kind)?;
    }
    // The host's version is the starting point, again whenever it is the newer one.
    let Ok(original) =
        Dir::holding(&plan.at.join(&plan.file)).and_then(|(folder, name)| folder.file(name))
    else {
        return Ok(());
    };
    let modified = original.metadata()?.modified()?;
    if store
        .file(&plan.file)
        .and_then(|own| own.metadata()?.modified())
        .is_ok_and(|own| own >= modified)
    {
        return Ok(());
    }
    set_aside(&store, &plan.file)?;
    store.replace(&plan.file, &dir::read_all(&original, 16 << 20)?, 0o600)?;
    store.file(&plan.file)?.set_modified(modified)
}

/// Moves out whatever else the box made there, and gives the paths that it had in the project.
pub fn clear(plan: &PrivateFolder, shelf: &Shelf) -> io::Result<Vec<PathBuf>> {
    let (parent, name) = Dir::holding(&plan.store)?;
    let store = parent.reopen_for_owner(name)?;
    let mut moved = Vec::new();
    for (name, kind) in store.entries()? {
        let path = plan.at.join(&name);
        // Another box may have the host's entry mounted on this one.
        if name == plan.file || path.symlink_metadata().is_ok() {
            continue;
        }
        let is_empty = match kind {
            FileType::Directory => store.reopen_for_owner(&name)?.entries()?.is_empty(),
            _ => store.stat(&name)?.st_size == 0,
        };
        if is_empty {
            store.remove(&name)?;
        } else {
            shelf.take(&store, &name, &path)?;
            moved.push(path);
        }
    }
    Ok(moved)
}
