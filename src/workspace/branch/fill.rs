//! Makes a run's clone from the user's repository and its submodules.
//!
//! No box has run in the clone yet, so the host's git may work in it. The files still come from a
//! project that boxes have written, so no link among them is followed.

use super::uncommitted::{self, Destination};
use super::{Checkout, Dependencies, History, Origin, Part, Recipe, Start, git, lfs, remotes};
use crate::failure::Message;
use crate::git::config::{self, Variable};
use crate::git::settings::Settings;
use crate::git::{MAX_FILE, as_path};
use crate::os::dir::{self, Dir};
use crate::plan::{self, PolicyQuery};
use anyhow::{Context, Result};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

const SHARED_REFS: [&str; 2] = ["refs/remotes/*:refs/remotes/*", "refs/tags/*:refs/tags/*"];

#[derive(Default)]
pub struct Filled {
    /// In the order of [`super::Record::parts`].
    pub parts: Vec<Part>,
    pub dependencies: Dependencies,
    /// Warnings about what could not be put in the clone.
    pub notes: Vec<Message>,
}

struct Filler<'a, 's> {
    recipe: &'a Recipe<'a>,
    checkout: &'a Checkout,
    /// The policy as it applies to the user's checkout. Hidden files are not copied.
    query: &'a mut PolicyQuery<'s>,
    filled: Filled,
}

impl Checkout {
    pub fn fill(
        &self,
        origin: &Origin,
        recipe: &Recipe,
        query: &mut PolicyQuery,
    ) -> Result<Filled> {
        let mut filler = Filler { recipe, checkout: self, query, filled: Filled::default() };
        let base = recipe.start.commit.clone();
        filler.add(origin, Part { git_dir: ".git".into(), base, ..Part::default() })?;
        Ok(filler.filled)
    }
}

impl Filler<'_, '_> {
    fn add(&mut self, origin: &Origin, mut part: Part) -> Result<()> {
        self.init(origin, &part)?;
        self.fetch(origin, &part)?;
        self.check_out(origin, &part)?;
        part.given = git::lines(self.git(origin, &part).args(["rev-parse", "--all"]))?;
        if self.recipe.history == History::Whole {
            self.add_lfs_contents(origin, &part)?;
        }
        self.add_submodules(origin, &part)?;
        if self.recipe.uncommitted {
            part.uncommitted = Some(self.add_uncommitted(origin, &part)?);
        }
        if self.recipe.dependencies {
            self.add_dependencies(origin, &part)?;
        }
        self.filled.parts.push(part);
        Ok(())
    }

    fn in_clone(&self, path: &Path) -> PathBuf {
        self.checkout.path().join(path)
    }

    fn git(&self, origin: &Origin, part: &Part) -> Command {
        origin.host_git.in_new_clone(&self.in_clone(&part.path))
    }

    fn append(&self, part: &Part, file: &str, text: &[u8]) -> io::Result<()> {
        let path = self.in_clone(&part.git_dir).join(file);
        OpenOptions::new().append(true).open(path)?.write_all(text)
    }

    fn init(&self, origin: &Origin, part: &Part) -> Result<()> {
        let format = if part.base.len() == 64 { "sha256" } else { "sha1" };
        let init = ["init", "-q", "--template=", "--object-format", format];
        git::output(self.git(origin, part).args(init))?;
        let git_dir = self.in_clone(&part.git_dir);
        if !part.is_top() {
            // Both pointers are relative, since the box sees the clone at another path.
            let up = |from: &Path| PathBuf::from_iter(from.iter().map(|_| ".."));
            let dot_git = self.in_clone(&part.path).join(".git");
            fs::create_dir_all(git_dir.parent().unwrap_or(&git_dir))?;
            fs::rename(&dot_git, &git_dir)?;
            let there = up(&part.path).join(&part.git_dir);
            fs::write(dot_git, [b"gitdir: ", there.as_os_str().as_bytes(), b"\n"].concat())?;
            let back = up(&part.git_dir).join(&part.path);
            let back = Variable::new("core.worktree", None, back.as_os_str().as_bytes());
            self.append(part, "config", &config::render([&back]))?;
        }
        let exclude = origin.read_own("info/exclude").unwrap_or_default();
        Ok(dir::save(&git_dir.join("info/exclude"), &exclude)?)
    }

    /// A fetch copies only what the refs lead to, and shares no inode with the project.
    fn fetch(&mut self, origin: &Origin, part: &Part) -> Result<()> {
        let fetch = |depth: &str, more: &[&str]| {
            let mut git = self.git(origin, part);
            git.args(["fetch", "-q", "--no-tags", "--no-recurse-submodules"]);
            git.args(["--no-write-fetch-head", depth]).arg(&origin.repository.git_dir);
            git::output(git.arg(&part.base).args(more)).map(drop)
        };
        let is_partial = origin.is_partial();
        if is_partial {
            origin.check_downloaded(&part.base)?;
        }
        if self.recipe.history == History::LastCommit {
            return fetch("--depth=1", &[]);
        }
        if is_partial {
            let (git, git_dir) = (|| self.git(origin, part), self.in_clone(&part.git_dir));
            let scratch = self.checkout.scratch()?;
            origin.copy_partial([&part.base, &origin.head], (&git, &git_dir), &scratch)?;
        } else if let Err(error) =
            fetch("--update-shallow", &[&[&*origin.head], &SHARED_REFS[..]].concat())
        {
            // Damage in another branch's history need not stop the run.
            fetch("--update-shallow", &[])?;
            let note = Message::new(format!("the clone lacks tags and remote branches: {error}"));
            self.filled.notes.push(note.hint("run `git fsck` to find the damage"));
            return Ok(());
        }
        // A fetch turns `origin/HEAD` into a plain ref.
        let heads = ["for-each-ref", "--format=%(refname) %(symref)", "refs/remotes/*/HEAD"];
        for line in git::lines(&mut origin.git(heads))? {
            if let Some((name, target)) = line.split_once(' ').filter(|it| !it.1.is_empty()) {
                git::output(self.git(origin, part).args(["symbolic-ref", name, target]))?;
            }
        }
        Ok(())
    }

    fn check_out(&self, origin: &Origin, part: &Part) -> Result<()> {
        let git = || self.git(origin, part);
        let branch = Start::branch(self.recipe.start.named.as_ref(), &self.checkout.run);
        let onto = if part.is_top() { &["-b", &branch][..] } else { &["--detach"] };
        git::output(git().args(["checkout", "-q"]).args(onto).arg(&part.base))?;
        // So that `git diff main` works. This fails if the run is on that very branch.
        let current = origin.current_branch().filter(|name| {
            let name = format!("refs/heads/{name}");
            git::output(git().args(["update-ref", &name, &origin.head, ""])).is_ok()
        });
        let settings = Settings::read(&self.recipe.host_paths.home, Some(&origin.repository));
        let branches = Vec::from_iter(current.as_deref().into_iter().chain([&*branch]));
        Ok(self.append(
            part,
            "config",
            &config::render(&remotes::variables(&settings, &branches)),
        )?)
    }

    fn add_lfs_contents(&mut self, origin: &Origin, part: &Part) -> Result<()> {
        let pointers = lfs::pointers(self.git(origin, part), &self.in_clone(&part.path))?;
        if pointers.is_empty() {
            return Ok(());
        }
        // With no filter in the box, git there would commit the contents in place of the pointers.
        if !origin.host_git.has_lfs() || !self.query.program("git-lfs".as_ref()).0 {
            let note = Message::new("Git LFS files are pointers, since the box has no git-lfs");
            self.filled.notes.push(note.hint("install it, and allow it with --bin git-lfs"));
            return Ok(());
        }
        let from = Dir::open(&origin.repository.common_dir)?;
        let to = Dir::open(&self.in_clone(&part.git_dir))?;
        let mut missing = Vec::new();
        for (path, object) in pointers {
            let path = origin.repository.work_tree.join(path);
            if !self.query.is_hidden(&path, false) && !lfs::copy(&object, &from, &to)? {
                missing.push(path);
            }
        }
        self.append(part, "config", &config::render(&lfs::filter()))?;
        git::output(self.git(origin, part).args(["lfs", "checkout"]))?;
        if !missing.is_empty() {
            let names = self.recipe.host_paths.show_some(&missing);
            let note = Message::new(format!("Git LFS files that stay pointers: {names}"));
            self.filled.notes.push(note.hint("download their contents with `git lfs fetch`"));
        }
        Ok(())
    }

    /// Adds the submodules that the user has checked out.
    fn add_submodules(&mut self, origin: &Origin, parent: &Part) -> Result<()> {
        let top = Dir::open(&self.in_clone(&parent.path))?;
        let text = top.file(".gitmodules".as_ref()).and_then(|it| dir::read_all(&it, MAX_FILE));
        let declared = config::parse(&text.unwrap_or_default()).unwrap_or_default();
        for variable in declared.iter().filter(|variable| variable.is("submodule.path")) {
            let (Some(name), Some(path)) = (&variable.subsection, &variable.value) else {
                continue;
            };
            let (name, path) = (as_path(name), as_path(path));
            let modules = parent.git_dir.join("modules");
            let folder = top.parent_of(path).and_then(|(above, name)| above.child(name)?.entries());
            if !folder.is_ok_and(|entries| entries.is_empty())
                || !is_free_module_name(&self.in_clone(&modules), name)
                || self.query.is_hidden(&origin.repository.work_tree.join(path), true)
            {
                continue;
            }
            let Some(source) = origin.at(path) else { continue };
            let mut pinned = self.git(origin, parent);
            pinned.args(["rev-parse", "-q", "--verify"]);
            pinned.arg(as_path(&[b"HEAD:", path.as_os_str().as_bytes()].concat()));
            let Ok(pinned) = git::line(&mut pinned) else { continue };
            let base = if self.recipe.uncommitted { source.head.clone() } else { pinned };
            let path = PathBuf::from_iter(parent.path.iter().chain(path));
            if source.commit(&base).is_none() {
                let note = format!("submodule {} is empty: it lacks commit {base}", path.display());
                self.filled.notes.push(Message::new(note).hint("run `git submodule update`"));
                continue;
            }
            let context = format!("in submodule {}", path.display());
            let git_dir = PathBuf::from_iter(modules.iter().chain(name));
            self.add(&source, Part { path, git_dir, base, ..Part::default() }).context(context)?;
        }
        Ok(())
    }

    fn add_uncommitted(&mut self, origin: &Origin, part: &Part) -> Result<String> {
        let (work_tree, scratch) = (self.in_clone(&part.path), self.checkout.scratch()?);
        let git = || origin.host_git.in_new_clone(&work_tree);
        let to = Destination { work_tree: &work_tree, git: &git, scratch: &scratch };
        let is_hidden =
            |path: &Path| self.query.is_hidden(&origin.repository.work_tree.join(path), false);
        uncommitted::copy(origin, &to, is_hidden)?;
        let objects = self.checkout.start_objects();
        uncommitted::snapshot(&to, &self.in_clone(&part.git_dir), &part.base, &objects)
    }

    fn add_dependencies(&mut self, origin: &Origin, part: &Part) -> Result<()> {
        let mut folders = Dependencies::find(origin, &self.in_clone(&part.path))?;
        folders.retain(|it| !self.query.is_hidden(&origin.repository.work_tree.join(it), true));
        if folders.is_empty() {
            return Ok(());
        }
        self.keep_ignored(origin, part, &folders)?;
        let Filled { dependencies, notes, .. } = &mut self.filled;
        for folder in folders.iter().map(|folder| part.path.join(folder)) {
            notes.extend(dependencies.add(self.recipe, self.checkout, self.query, &folder).err());
        }
        Ok(())
    }

    /// Adds an `info/exclude` rule for each folder that the clone would not ignore. The user's rule
    /// may be uncommitted, or in a `.gitignore` inside an overlay, which the packing box does not
    /// see.
    fn keep_ignored(&self, origin: &Origin, part: &Part, folders: &[PathBuf]) -> Result<()> {
        let asked = folders.iter().map(|it| [b"./", it.as_os_str().as_bytes(), b"/\0"].concat());
        let scratch = self.checkout.scratch()?;
        let mut check = self.git(origin, part);
        check.args(["check-ignore", "-z", "--stdin"]);
        check.stdin(git::input(&scratch, Vec::from_iter(asked.flatten()))?);
        // `git check-ignore` exits with 1 if no path is ignored.
        let ignored = git::paths(&git::output(&mut check).unwrap_or_default());
        let others = folders.iter().filter(|it| !ignored.contains(&Path::new(".").join(it)));
        let lines = [b'\n'].into_iter().chain(others.flat_map(|it| plan::ignore_line(it)));
        Ok(self.append(part, "info/exclude", &Vec::from_iter(lines))?)
    }
}

/// A submodule name that escapes `modules`, or leads into another git folder, could plant settings
/// there.
fn is_free_module_name(modules: &Path, name: &Path) -> bool {
    let git_dir = modules.join(name);
    let mut above = git_dir.ancestors().take_while(|folder| *folder != modules);
    name.file_name().is_some()
        && name.components().all(|part| matches!(part, Component::Normal(_)))
        && !git_dir.exists()
        && !above.any(|folder| folder.join("HEAD").exists())
}
