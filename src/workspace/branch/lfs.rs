//! Copies Git LFS objects into a clone and back. Each is verified against the SHA-256 in its name.

use super::git;
use crate::git::config::Variable;
use crate::hex::hex;
use crate::os::dir::{self, Dir, if_present};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const OBJECTS: &str = "lfs/objects";
const MAX_POINTER: u64 = 1024;
/// An object's length may be at most its size on disk times `MAX_COMPRESSION`, plus `MAX_HOLES`.
const MAX_COMPRESSION: u64 = 100;
const MAX_HOLES: u64 = 1 << 30;

/// What `git lfs install` writes.
pub fn filter() -> Vec<Variable> {
    let filter = [
        ("filter.clean", "git-lfs clean -- %f"),
        ("filter.smudge", "git-lfs smudge -- %f"),
        ("filter.process", "git-lfs filter-process"),
        ("filter.required", "true"),
    ];
    filter.map(|(key, value)| Variable::new(key, Some(b"lfs"), value)).into()
}

/// The files of a new clone that are pointers, each with the object that it names.
pub fn pointers(mut git: Command, work_tree: &Path) -> Result<Vec<(PathBuf, String)>> {
    let listed = git::output(git.args(["ls-files", "-z", "--", ":(attr:filter=lfs)"]))?;
    let top = Dir::open(work_tree)?;
    let pointer = |path: PathBuf| {
        let file = top.parent_of(&path).and_then(|(folder, name)| folder.file(name)).ok()?;
        let text = String::from_utf8(dir::read_all(&file, MAX_POINTER).ok()?).ok()?;
        let object = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        is_object_name(object).then(|| (path, object.into()))
    };
    Ok(git::paths(&listed).into_iter().filter_map(pointer).collect())
}

/// Copies one object between git folders, unless `to` has it. False if `from` has no good copy.
pub fn copy(object: &str, from: &Dir, to: &Dir) -> io::Result<bool> {
    if open(object, to).is_ok() {
        return Ok(true);
    }
    let (Ok(path), Ok(original)) = (path_of(object), open(object, from)) else { return Ok(false) };
    refuse_sparse(&original, object)?;
    let (folder, name) = to.walk_to(&path, Dir::child_or_new)?;
    let draft = format!("{}{}", dir::DRAFT_PREFIX, dir::unique_name());
    let copied = folder.new_copy(draft.as_ref(), &original).and_then(|()| {
        let file = folder.file(draft.as_ref())?;
        rustix::fs::fchmod(&file, dir::as_mode(0o644))?;
        let is_good = name_of(&file)? == object;
        is_good.then(|| folder.rename(draft.as_ref(), &folder, name)).transpose()
    });
    folder.remove(draft.as_ref())?;
    Ok(copied?.is_some())
}

/// Where a git folder has the object.
pub fn path_of(object: &str) -> io::Result<PathBuf> {
    match is_object_name(object) {
        true => Ok(Path::new(OBJECTS).join(&object[..2]).join(&object[2..4]).join(object)),
        false => Err(io::Error::other("that is no Git LFS object's name")),
    }
}

pub fn open(object: &str, git_dir: &Dir) -> io::Result<File> {
    git_dir.parent_of(&path_of(object)?).and_then(|(folder, name)| folder.file(name))
}

/// Like [`open`], for a file that is about to be read to its end.
pub fn open_whole(object: &str, git_dir: &Dir) -> io::Result<File> {
    let file = open(object, git_dir)?;
    refuse_sparse(&file, object).map(|()| file)
}

/// A sparse file of any size costs a box nothing, and its digest would take hours.
fn refuse_sparse(file: &File, object: &str) -> io::Result<()> {
    let about = file.metadata()?;
    let most = about.blocks().saturating_mul(512 * MAX_COMPRESSION).saturating_add(MAX_HOLES);
    match about.len() > most {
        true => {
            Err(io::Error::other(format!("{} is a huge sparse file", path_of(object)?.display())))
        }
        false => Ok(()),
    }
}

/// The folder at `path` below `top`, if there is one. No link is followed.
pub fn enter(top: &Dir, path: &Path) -> io::Result<Option<Dir>> {
    if_present(top.parent_of(path).and_then(|(folder, name)| folder.child(name)))
}

/// The names of all that a git folder has.
pub fn objects(git_dir: &Dir) -> io::Result<Vec<String>> {
    let (mut all, mut pending) = (Vec::new(), vec![(PathBuf::from(OBJECTS), 0)]);
    while let Some((path, depth)) = pending.pop() {
        let entries = enter(git_dir, &path)?.map(|folder| folder.entries()).transpose()?;
        for (name, _) in entries.unwrap_or_default() {
            if depth < 2 {
                pending.push((path.join(name), depth + 1));
            } else {
                all.extend(name.into_string().ok().filter(|name| is_object_name(name)));
            }
        }
    }
    Ok(all)
}

/// Copies the objects that a box added. `git_dir` is from the clone's top; no link is followed.
pub fn bring_back(clone: &Path, git_dir: &Path, origin: &Path) -> Result<()> {
    let copy_all = || -> io::Result<()> {
        let Some(from) = enter(&Dir::open(clone)?, git_dir)? else { return Ok(()) };
        let to = Dir::open(origin)?;
        objects(&from)?.iter().try_for_each(|object| copy(object, &from, &to).map(drop))
    };
    copy_all().context("cannot copy its Git LFS contents")
}

fn name_of(mut file: &File) -> io::Result<String> {
    let (mut hasher, mut block) = (Sha256::new(), vec![0; 256 << 10]);
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hex(&hasher.finalize())),
            length => hasher.update(&block[..length]),
        }
    }
}

fn is_object_name(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
