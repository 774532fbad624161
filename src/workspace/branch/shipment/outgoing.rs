//! The sender's side: reads one repository of a clone that no box has had.

use super::manifest::{FILES, Manifest};
use crate::git::MAX_FILE;
use crate::os::dir::{self, Dir, if_present};
use crate::workspace::branch::{Checkout, Origin, Part, Scratch, git, lfs};
use anyhow::Result;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

pub struct Outgoing {
    pub manifest: Manifest,
    pub git_dir: PathBuf,
    git: git::HostGit,
    work_tree: PathBuf,
}

impl Outgoing {
    pub fn read(origin: &Origin, checkout: &Checkout, part: &Part) -> Result<Self> {
        let [work_tree, git_dir] = [&part.path, &part.git_dir].map(|it| checkout.path().join(it));
        let git = |args: &[&str]| {
            let mut git = origin.host_git.in_new_clone(&work_tree);
            git.args(args);
            git
        };
        let read = |path: PathBuf| if_present(dir::read_file(&path, MAX_FILE));
        let mut files = Vec::new();
        for name in FILES {
            files.extend(read(git_dir.join(name))?.map(|contents| (name.into(), contents)));
        }
        let plain = "--format=%(if)%(symref)%(then)%(else)create %(refname) %(objectname)%(end)";
        let refs = git::output(&mut git(&["for-each-ref", plain]))?;
        let refs = refs.split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() > 1);
        let symbolic = git::lines(&mut git(&["for-each-ref", "--format=%(refname) %(symref)"]))?;
        let symbolic = symbolic.iter().filter_map(|line| line.split_once(' '));
        let manifest = Manifest {
            part: part.clone(),
            files,
            pointer: if part.is_top() { None } else { read(work_tree.join(".git"))? },
            refs: refs.flatten().copied().collect(),
            symbolic: Vec::from_iter(
                symbolic.filter(|it| !it.1.is_empty()).map(|(name, to)| (name.into(), to.into())),
            ),
            tips: git::lines(&mut git(&["rev-parse", "HEAD", "--all"]))?,
            staged: git::line(&mut git(&["write-tree"]))?,
            is_partial: origin.at(&part.path).is_some_and(|it| it.is_partial()),
            lfs: lfs::objects(&Dir::open(&git_dir)?)?,
        };
        Ok(Self { manifest, git_dir, git: origin.host_git.clone(), work_tree })
    }

    fn git(&self) -> Command {
        self.git.in_new_clone(&self.work_tree)
    }

    /// Two packs: the history that `have` does not lead to, and the files that are not committed.
    pub fn packs(&self, have: &[String], scratch: &Scratch) -> Result<[File; 2]> {
        let Manifest { part, tips, staged, is_partial, .. } = &self.manifest;
        // The receiver's word goes to git only as an object's name.
        let is_name =
            |it: &&String| it.len() == part.base.len() && it.bytes().all(|c| c.is_ascii_hexdigit());
        let asked = String::from_iter(have.iter().filter(is_name).map(|it| format!("{it}\n")));
        let mut check = self.git();
        check.args(["cat-file", "--batch-check=^%(objectname)"]).stdin(git::input(scratch, asked)?);
        let mut history = git::lines(&mut check)?;
        history.retain(|line| line.starts_with('^'));
        history.extend(tips.iter().cloned());

        let mut files = vec![staged.clone(), format!("{}^{{tree}}", self.manifest.checked_out())];
        // The receiver may have got this commit before its files were downloaded here.
        let base = format!("{}^{{tree}}", part.base);
        files.push(if *is_partial { base } else { format!("^{base}") });
        Ok([self.pack(history, scratch)?, self.pack(files, scratch)?])
    }

    fn pack(&self, revisions: Vec<String>, scratch: &Scratch) -> Result<File> {
        let path = scratch.path().join(dir::unique_name());
        let mut git = self.git();
        git.args(["pack-objects", "-q", "--revs", "--delta-base-offset", "--stdout"]);
        git.args(self.manifest.is_partial.then_some("--missing=allow-any"));
        git.stdin(git::input(scratch, revisions.join("\n") + "\n")?).stdout(File::create(&path)?);
        git::output(&mut git)?;
        Ok(File::open(path)?)
    }
}
