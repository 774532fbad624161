//! The receiver's side: keeps the history that it has been sent, and builds a clone from it.

use super::manifest::{Manifest, SHALLOW};
use crate::config::{HostPaths, short_digest};
use crate::failure::Message;
use crate::os::dir::{self, Dir};
use crate::workspace::branch::git::{self, HostGit};
use crate::workspace::branch::{Checkout, Scratch, lfs};
use anyhow::Result;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

const FOLDER: &str = "received-v1";
/// How many commits are offered as common ground, beside the tips.
const MAX_OFFERED: &str = "--max-count=5000";
/// With more files than this among its packs, a store is packed anew.
const MAX_PACK_FILES: usize = 150;

/// A bare repository with a ref for each tip whose history is whole in it.
pub struct Store<'a> {
    pub path: PathBuf,
    git: &'a HostGit,
    manifest: &'a Manifest,
}

impl<'a> Store<'a> {
    /// "Whole" means something else in a shallow or a partial clone, so those have stores of their own.
    pub fn open(host_paths: &HostPaths, git: &'a HostGit, manifest: &'a Manifest) -> Result<Self> {
        let (part, shallow) = (&manifest.part, manifest.file(SHALLOW));
        let kind = format!("\0{} {}\0", part.base.len(), manifest.is_partial);
        let key =
            [part.git_dir.as_os_str().as_bytes(), kind.as_bytes(), shallow.unwrap_or_default()];
        let path = host_paths.project_state().join(FOLDER).join(short_digest(&key.concat()));
        let store = Self { path, git, manifest };
        let lock = Dir::create(&store.path)?;
        lock.lock()?;
        git::output(store.init(&mut git.at(&store.path)).arg("--bare"))?;
        shallow.map(|list| dir::save(&store.path.join(SHALLOW), list)).transpose()?;
        Ok(store)
    }

    fn init<'c>(&self, git: &'c mut Command) -> &'c mut Command {
        let format = if self.manifest.part.base.len() == 64 { "sha256" } else { "sha1" };
        git.args(["init", "-q", "--template=", "--object-format", format])
    }

    fn git<const N: usize>(&self, args: [&str; N]) -> Command {
        let mut git = self.git.at(&self.path);
        git.env("GIT_DIR", &self.path).args(args);
        git
    }

    /// What the sender need not send, with all its history.
    pub fn have(&self) -> Result<Vec<String>> {
        let recent = git::lines(&mut self.git(["rev-list", "--all", MAX_OFFERED]))?;
        Ok([recent, git::lines(&mut self.git(["rev-parse", "--all"]))?].concat())
    }

    /// Takes the packs of `Outgoing::packs`. The repository above this one must be built already.
    pub fn build(
        &self,
        [history, files]: [File; 2],
        checkout: &Checkout,
        scratch: &Scratch,
    ) -> Result<Option<Message>> {
        let Manifest { part, pointer, refs, symbolic, staged, is_partial, .. } = self.manifest;
        let [work_tree, git_dir] = [&part.path, &part.git_dir].map(|it| checkout.path().join(it));
        let git = |args: &[&str]| {
            let mut git = self.git.in_new_clone(&work_tree);
            // A missing Git LFS object stays a pointer. This machine downloads nothing for a box.
            git.env("GIT_LFS_SKIP_SMUDGE", "1").args(args);
            git
        };
        fs::create_dir_all(&work_tree)?;
        git::output(self.init(&mut git(&[])))?;
        if let Some(pointer) = pointer {
            fs::create_dir_all(git_dir.parent().unwrap_or(&git_dir))?;
            fs::rename(work_tree.join(".git"), &git_dir)?;
            fs::write(work_tree.join(".git"), pointer)?;
        }
        for (name, contents) in &self.manifest.files {
            dir::save(&git_dir.join(name), contents)?;
        }
        // These describe the sender's file system.
        for key in ["core.ignorecase", "core.precomposeunicode", "core.filemode", "core.symlinks"] {
            let _ = git::output(&mut git(&["config", "--unset", key]));
        }
        let promisor = is_partial.then_some("--promisor");
        for pack in [self.add_and_pack(history, scratch)?, files] {
            git::output(git(&["index-pack", "--stdin"]).args(promisor).stdin(pack))?;
        }
        git::output(git(&["update-ref", "--stdin"]).stdin(git::input(scratch, refs)?))?;
        for (name, target) in symbolic {
            git::output(&mut git(&["symbolic-ref", name, target]))?;
        }

        let uses_lfs = git::output(&mut git(&["config", "filter.lfs.process"])).is_ok();
        let lacks_lfs = uses_lfs && !self.git.has_lfs();
        if lacks_lfs {
            git::output(&mut git(&["config", "--remove-section", "filter.lfs"]))?;
        }
        git::output(&mut git(&["read-tree", "--reset", "-u", self.manifest.checked_out()]))?;
        if uses_lfs && !lacks_lfs {
            let (from, to) = (Dir::open(&self.path)?, Dir::open(&git_dir)?);
            self.manifest.lfs.iter().try_for_each(|it| lfs::copy(it, &from, &to).map(drop))?;
            git::output(&mut git(&["lfs", "checkout"]))?;
        }
        git::output(&mut git(&["read-tree", "--reset", staged]))?;
        let note = || Message::new("Git LFS files are pointers, since that machine has no git-lfs");
        Ok(lacks_lfs.then(|| note().hint("install it there")))
    }

    /// Adds `history`, and gives a pack of all that the manifest's tips lead to.
    fn add_and_pack(&self, history: File, scratch: &Scratch) -> Result<File> {
        let Manifest { tips, is_partial, .. } = self.manifest;
        let lock = Dir::open(&self.path)?;
        lock.lock()?;
        let mut index = self.git(["index-pack", "--stdin"]);
        git::output(index.args(is_partial.then_some("--promisor")).stdin(history))?;

        let path = scratch.path().join(dir::unique_name());
        let mut pack =
            self.git(["pack-objects", "-q", "--revs", "--delta-base-offset", "--stdout"]);
        pack.args(is_partial.then_some("--missing=allow-any")).stdout(File::create(&path)?);
        git::output(pack.stdin(git::input(scratch, tips.join("\n") + "\n")?))?;

        // Only now is their history known to be whole.
        let tips = std::collections::BTreeSet::from_iter(tips);
        let refs =
            String::from_iter(tips.iter().map(|tip| format!("update refs/sent/{tip} {tip}\n")));
        git::output(self.git(["update-ref", "--stdin"]).stdin(git::input(scratch, refs)?))?;
        if !is_partial && self.path.join("objects/pack").read_dir()?.count() > MAX_PACK_FILES {
            git::output(&mut self.git(["gc", "-q"]))?;
        }
        Ok(File::open(path)?)
    }
}
