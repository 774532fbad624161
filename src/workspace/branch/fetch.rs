//! Imports the packing box's output into the user's repository. All of that output is untrusted.

use super::git::{self, Difference};
use super::{Origin, Part, Record, Scratch, lfs};
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const MAX_HEADER: u64 = 8192;
/// How far back shared history is looked for. Beyond that, the pack only gets larger.
const MAX_COMMON: &str = "--max-count=50000";
/// The longest listing of a commit's tree, enough for some two million files.
const MAX_LISTING: u64 = 256 << 20;
const RESTORED: &str = "Restore the files that were hidden from the box";
/// Selects the merge commits that pack.sh adds on top of the work, one for each other branch or
/// stash.
const EXTRA_PARENT_MERGES: [&str; 3] =
    ["--first-parent", "-F", "--grep=Keep a branch or stash of the box"];

/// One repository's work, which no ref names yet. Paths are from the project's top.
pub struct Fetched {
    pub tip: String,
    /// The branch that the box had the work on.
    pub boxs_branch: Option<String>,
    pub changed: Vec<PathBuf>,
    /// How many other branches, stashes and the like are extra parents of the tip.
    pub extra_parents: usize,
    /// Hidden files that the box's commits changed. An extra commit on top restores them.
    pub restored: Vec<PathBuf>,
}

impl Origin {
    /// Commits that the user's repository has, which the pack can leave out along with their
    /// history. Those that the clone started with are checked, since they may have been pruned.
    pub fn common_commits(&self, part: &Part, scratch: &Scratch) -> Result<Vec<String>> {
        let given = Vec::from_iter(part.given.iter().chain([&part.base]).cloned());
        if self.check_complete(&given, scratch).is_ok() {
            return Ok(given);
        }
        let recent = git::lines(&mut self.git(["rev-list", "--all", MAX_COMMON]))?;
        Ok([recent, git::lines(&mut self.git(["rev-parse", "--all"]))?].concat())
    }

    fn check_complete(&self, commits: &[String], scratch: &Scratch) -> Result<()> {
        let mut walk = self.git(["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"]);
        walk.args(self.is_partial().then_some("--missing=allow-promisor"));
        git::output(walk.stdin(git::input(scratch, commits.join("\n") + "\n")?)).map(drop)
    }

    /// Imports the objects of a parcel that holds work.
    pub fn fetch(
        &self,
        WorkPack { mut tip, branch, pack }: WorkPack,
        record: &Record,
        part: &Part,
        scratch: &Scratch,
    ) -> Result<Fetched> {
        // Unlike a fetch from a bundle, this checks each object in every version of git.
        // --strict also wants each object that the pack refers to, which a partial clone may lack.
        let check = if self.is_partial() { "--fsck-objects" } else { "--strict" };
        git::output(self.git(["index-pack", "--stdin", check]).stdin(pack))?;
        ensure!(self.commit(&tip).as_ref() == Some(&tip), "no commit was named");
        self.check_complete(&[tip.clone(), part.base.clone()], scratch)?;
        // A few trees that refer to each other many times can expand to billions of files (a git
        // bomb), and a diff would hold them all in memory.
        let mut listing = self.git(["ls-tree", "-r", "-t", "-z", &tip]);
        ensure!(!git::prints_over(&mut listing, MAX_LISTING)?, "its commit has too many files");
        let mut merges = self.git(["rev-list", &tip, &format!("^{}", part.base)]);
        let extra_parents = git::lines(merges.args(EXTRA_PARENT_MERGES))?.len();

        let hidden: HashSet<_> = record.hidden.iter().map(Path::new).collect();
        let mut restored = self.differences(&part.base, &tip)?;
        restored.retain(|difference| hidden.contains(&*part.path.join(&difference.path)));
        if !restored.is_empty() {
            tip = self.restore(&tip, &restored, record, scratch)?;
        }
        let paths =
            |list: Vec<Difference>| list.iter().map(|it| part.path.join(&it.path)).collect();
        let changed = paths(self.differences(&part.base, &tip)?);
        Ok(Fetched { tip, boxs_branch: branch, changed, extra_parents, restored: paths(restored) })
    }

    /// Whether the box's own last commit descends from `base`. The commits that boxrun added on top
    /// are skipped, since their extra parents bring history but no files.
    pub(super) fn builds_on(&self, base: &str, tip: &str) -> Result<bool> {
        let mut own = self.git(["rev-list", "-n1", "--invert-grep", "--grep", RESTORED, tip]);
        let own = git::line(own.args(EXTRA_PARENT_MERGES))?;
        Ok(git::output(&mut self.git(["merge-base", "--is-ancestor", base, &own])).is_ok())
    }

    /// Copies the Git LFS contents that the box's commits may point to, from a git folder in `clone`.
    pub fn fetch_lfs(&self, clone: &Path, git_dir: &Path) -> Result<()> {
        lfs::bring_back(clone, git_dir, &self.repository.common_dir)
    }

    /// The folder that has those contents under `lfs`.
    pub fn common_dir(&self) -> &Path {
        &self.repository.common_dir
    }

    pub(super) fn differences(&self, old: &str, new: &str) -> Result<Vec<Difference>> {
        let diff = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new];
        git::differences(&git::output(&mut self.git(diff))?)
    }

    /// Gives a commit on top of `tip` that has `files` as they were.
    fn restore(
        &self,
        tip: &str,
        files: &[Difference],
        record: &Record,
        scratch: &Scratch,
    ) -> Result<String> {
        let index = scratch.path().join("index");
        let entries = Vec::from_iter(files.iter().flat_map(|it| it.old.index_entry(&it.path)));
        git::output(self.git(["read-tree", tip]).env("GIT_INDEX_FILE", &index))?;
        let mut update = self.git(["update-index", "-z", "--index-info"]);
        git::output(update.env("GIT_INDEX_FILE", &index).stdin(git::input(scratch, entries)?))?;
        let tree = git::line(self.git(["write-tree"]).env("GIT_INDEX_FILE", &index))?;
        let commit = ["commit-tree", "--no-gpg-sign", "-p", tip, "-m", RESTORED, &tree];
        git::line(self.git(commit).envs(record.dates()))
    }
}

/// What the packing box prints: a line with a commit and perhaps its branch, then a pack.
pub struct WorkPack {
    tip: String,
    branch: Option<String>,
    pack: File,
}

impl WorkPack {
    /// `None` if there is no work in it.
    pub fn open(path: &Path, part: &Part) -> Result<Option<Self>> {
        let (mut pack, mut header) = (File::open(path)?, Vec::new());
        BufReader::new((&pack).take(MAX_HEADER)).read_until(b'\n', &mut header)?;
        pack.seek(SeekFrom::Start(header.len() as u64))?;
        let header = String::from_utf8_lossy(&header);
        let is_name =
            |tip: &str| tip.len() == part.base.len() && tip.chars().all(|c| c.is_ascii_hexdigit());
        let words = header.strip_suffix('\n').and_then(|line| line.split_once(' '));
        let (tip, branch) = words.filter(|it| is_name(it.0)).context("no commit was named")?;
        let branch = (!branch.is_empty()).then(|| branch.into());
        Ok((tip != part.base).then(|| Self { tip: tip.into(), branch, pack }))
    }
}
