//! Has the user's own podman, buildah or docker build the project's Dockerfile.
//!
//! The builder never sees the project. It gets a copy of the trusted inputs, without what a box hides.

use super::hidden::Hidden;
use crate::config::HostPaths;
use crate::config::environment::{Approvals, Build, BuildInputs};
use crate::discover::WritableTrees;
use crate::failure::{Failure, Message};
use crate::image::{Image, Store};
use crate::os::dir::{self, Dir};
use crate::policy::Source;
use crate::run::carry::without_far_grants;
use crate::run::job::Job;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

/// The first that is installed builds.
const BUILDERS: [&str; 3] = ["podman", "buildah", "docker"];
/// In the folder where the builder runs.
const DOCKERFILE: &str = "Dockerfile";
const CONTEXT: &str = "context";
const ARCHIVE: &str = "image.tar";

/// A build that the user trusts.
pub struct Trusted<'a> {
    inputs: BuildInputs<'a>,
    /// The inputs that a box may not read.
    left_out: Vec<PathBuf>,
    pub name: String,
}

impl<'a> Trusted<'a> {
    pub(super) fn check(
        host_paths: &HostPaths,
        (build, source): (&'a Build, &Source),
        approvals: &Approvals,
        hidden: &mut Hidden,
    ) -> Result<Self> {
        let mut inputs = BuildInputs::read(build, &host_paths.project)?;
        approvals.check_build(&inputs, source)?;
        // A box reads all of its image, so no hidden file may get into that.
        inputs.dockerfile_path.iter().try_for_each(|path| hidden.refuse(path))?;
        let left_out = inputs.leave_out(|path, is_folder| hidden.has(path, is_folder));
        let file = inputs.dockerfile_path.as_ref();
        let name =
            file.map_or("the project's Dockerfile".into(), |it| host_paths.show_in_project(it));
        Ok(Self { inputs, left_out, name })
    }

    pub fn for_another_machine(job: Job, build: &'a Build, source: &Source) -> Result<Self> {
        let resolved = &without_far_grants(job.resolved);
        let hidden = &mut Hidden::of(Job { resolved, ..job })?;
        Self::check(job.host_paths, (build, source), &Approvals::read(job.host_paths), hidden)
    }

    pub fn key(&self) -> String {
        self.inputs.digest()
    }

    /// From the store, or else built now.
    pub(super) fn image(&self, job: Job) -> Result<Image> {
        let Job { host_paths, resolved, ui, .. } = job;
        let (store, key, name) =
            (Store::open(host_paths, &resolved.policy)?, self.key(), &self.name);
        if let Some(image) = store.built(&key, name)? {
            return Ok(image);
        }
        // Two builds would give two images, and each of those a layer of its own.
        let lock = Dir::create(&host_paths.project_state().join("build.lock"))?;
        lock.lock()?;
        if let Some(image) = store.built(&key, name)? {
            return Ok(image);
        }
        let scratch = store.scratch()?;
        store.import_built(&key, name, (&self.archive(job, scratch.path())?, None), &*ui.status())
    }

    /// Builds in the empty `folder`, and gives the path of the image's archive.
    pub fn archive(&self, job: Job, folder: &Path) -> Result<PathBuf> {
        let (Job { host_paths, resolved, ui, .. }, Self { inputs, left_out, name }) = (job, self);
        let builder = Builder::find(WritableTrees::of(host_paths, &resolved.policy), name)?;
        let mut note = Message::new(format!("building {name} with {}", builder.name));
        if !left_out.is_empty() {
            note = note.hint(format!("the build does not get {}", host_paths.show_some(left_out)));
        }
        ui.note(&note);
        fs::write(folder.join(DOCKERFILE), &inputs.dockerfile)?;
        inputs.copy_context(&folder.join(CONTEXT)).context("cannot copy the build's context")?;
        builder.build(inputs.build, folder, name)?;
        Ok(folder.join(ARCHIVE))
    }
}

struct Builder {
    name: &'static str,
    program: PathBuf,
    writable: WritableTrees,
}

impl Builder {
    fn find(writable: WritableTrees, dockerfile: &str) -> Result<Self, Failure> {
        let found = BUILDERS.into_iter().find_map(|name| Some((name, writable.program(name)?)));
        let Some((name, program)) = found else {
            let cause = format!("building {dockerfile} needs podman, buildah or docker");
            return Err(Failure::new(cause)
                .hint("install one, as with `sudo apt-get install podman`, outside the folders that a box can write")
                .hint("or install on this host's system, with --image host --system writable"));
        };
        Ok(Self { name, program, writable })
    }

    /// Leaves the image as an archive in `folder`, and not in the builder's own store.
    fn build(&self, build: &Build, folder: &Path, dockerfile: &str) -> Result<()> {
        let tag = format!("localhost/boxrun-build:{}", dir::unique_name());
        let mut command = self.command(folder)?;
        command.args(["build", "--file", DOCKERFILE, "--tag", &tag]);
        // Their own format has no SHELL instruction.
        command.args((self.name != "docker").then_some("--format=docker"));
        command.args(build.args.iter().map(|(name, value)| format!("--build-arg={name}={value}")));
        command.args(build.target.iter().map(|target| format!("--target={target}")));
        self.run(command.arg(CONTEXT), &format!("build {dockerfile}"))?;

        let mut export = self.command(folder)?;
        match self.name {
            "buildah" => {
                export.args(["push", "--quiet", &tag, &format!("docker-archive:{ARCHIVE}")])
            }
            _ => export.args(["save", "--output", ARCHIVE, &tag]),
        };
        let exported = self.run(&mut export, "save the image");
        // If this fails, the builder says so, and only its disk space is lost.
        let _ = self.command(folder)?.args(["rmi", &tag]).stdout(Stdio::null()).status();
        exported
    }

    fn command(&self, folder: &Path) -> Result<Command> {
        let mut command = Command::new(&self.program);
        command.env("PATH", env::join_paths(self.writable.search_path())?).current_dir(folder);
        command.stdin(Stdio::null()).stdout(io::stderr());
        Ok(command)
    }

    fn run(&self, command: &mut Command, action: &str) -> Result<()> {
        let end =
            command.status().with_context(|| format!("cannot run {}", self.program.display()))?;
        if !end.success() {
            bail!(
                Failure::new(format!("{} could not {action} ({end})", self.name))
                    .hint("its own messages are above")
                    .hint(
                        "a build gets only the files that it names and a box may read, and no .git"
                    )
            );
        }
        Ok(())
    }
}
