//! Takes what the packing box wrote into the user's repository. All of it is untrusted.

use super::{Origin, Record, git};
use anyhow::{Result, bail, ensure};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Paths are from the project's top.
pub struct Fetched {
    pub changed: Vec<PathBuf>,
    /// Hidden files that the box's commits had changed, and a last one puts back.
    pub restored: Vec<PathBuf>,
}

struct Difference {
    path: PathBuf,
    /// The old mode and object, as `update-index --index-info` takes them.
    old: String,
}

impl Origin {
    /// `parcel` holds a line with a commit's name, then a pack. `None` if there is no work in it.
    pub fn fetch(&self, parcel: &Path, record: &Record, branch: &str) -> Result<Option<Fetched>> {
        let mut pack = File::open(parcel)?;
        let mut name = vec![0; record.base.len() + 1];
        pack.read_exact(&mut name)?;
        ensure!(
            name.pop() == Some(b'\n') && name.iter().all(u8::is_ascii_hexdigit),
            "no commit was named"
        );
        let mut tip = String::from_utf8(name)?;
        if tip == record.base {
            return Ok(None);
        }
        // Unlike a fetch from a bundle, this checks each object in every version of git.
        git::output(self.git(["index-pack", "--stdin", "--strict"]).stdin(pack))?;
        ensure!(
            git::line(&mut self.git(["cat-file", "-t", &tip]))? == "commit",
            "no commit was named"
        );
        git::output(&mut self.git([
            "rev-list",
            "--objects",
            "--quiet",
            &tip,
            "--not",
            &record.base,
        ]))?;

        let hidden: HashSet<_> = record.hidden.iter().map(Path::new).collect();
        let mut restored = self.differences(&record.base, &tip)?;
        restored.retain(|difference| hidden.contains(&*difference.path));
        if !restored.is_empty() {
            tip = self.restore(&tip, &restored, parcel)?;
        }
        let paths = |list: Vec<Difference>| list.into_iter().map(|one| one.path).collect();
        let changed = paths(self.differences(&record.base, &tip)?);
        self.create_branch(branch, &tip)?;
        Ok(Some(Fetched { changed, restored: paths(restored) }))
    }

    fn git<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = self.git.at(&self.repository.work_tree);
        command.env("GIT_DIR", &self.repository.git_dir).envs(self.identity.clone()).args(args);
        command
    }

    fn differences(&self, old: &str, new: &str) -> Result<Vec<Difference>> {
        let diff = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new];
        let raw = git::output(&mut self.git(diff))?;
        let mut fields = raw.split(|&byte| byte == 0);
        let mut differences = Vec::new();
        while let Some((about, path)) = fields.next().zip(fields.next()) {
            let about = String::from_utf8_lossy(about);
            let [mode, _, object, ..] = about.split(' ').collect::<Vec<_>>()[..] else {
                bail!("cannot understand git's list of changes");
            };
            let old = format!("{} {object}\t", mode.trim_start_matches(':'));
            differences.push(Difference { path: OsStr::from_bytes(path).into(), old });
        }
        Ok(differences)
    }

    /// Gives a commit on top of `tip` that has `files` as they were. Works beside `parcel`.
    fn restore(&self, tip: &str, files: &[Difference], parcel: &Path) -> Result<String> {
        let (index, list) = (parcel.with_file_name("index"), parcel.with_file_name("entries"));
        let entries = files
            .iter()
            .flat_map(|file| [file.old.as_bytes(), file.path.as_os_str().as_bytes(), b"\0"]);
        fs::write(&list, entries.collect::<Vec<_>>().concat())?;
        git::output(self.git(["read-tree", tip]).env("GIT_INDEX_FILE", &index))?;
        let mut update = self.git(["update-index", "-z", "--index-info"]);
        git::output(update.env("GIT_INDEX_FILE", &index).stdin(File::open(list)?))?;
        let tree = git::line(self.git(["write-tree"]).env("GIT_INDEX_FILE", &index))?;
        let message = "Restore the files that were hidden from the box";
        git::line(&mut self.git(["commit-tree", "--no-gpg-sign", "-p", tip, "-m", message, &tree]))
    }

    /// Never moves a branch. One with the same files is from an attempt that was cut short.
    fn create_branch(&self, branch: &str, tip: &str) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let Err(error) = git::output(&mut self.git(["update-ref", "--no-deref", &name, tip, ""]))
        else {
            return Ok(());
        };
        match self.differences(&name, tip) {
            Ok(differences) if differences.is_empty() => Ok(()),
            _ => Err(error),
        }
    }
}
