//! The box that packs up the work in a clone, so that the host's git never has to open it.
//!
//! It has the clone, an empty home and no network. Its only way out is its standard output.

use super::interface::{Prepared, Workspace};
use super::pack::{PackOrder, Parcels};
use crate::config::{self, HostPaths, ResolvedPolicy, Target};
use crate::failure::status;
use crate::plan::{Bind, Plan, Request, Variable};
use crate::policy::mount_tree::Access;
use crate::policy::quantity::{Limit, Time};
use crate::policy::value::{NetworkMode, PathSpec};
use crate::policy::{Policy, Setting, Source, Sourced};
use crate::run::job::{Job, Silent};
use crate::run::sequence;
use crate::workspace::RunId;
use crate::workspace::branch::{Checkout, Origin, Part, Record, Scratch, Start, git};
use anyhow::{Context, Result, bail};
use boxrun_sandbox::Stdio;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Where a Linux box finds the clone. A Mac's is granted it in place.
const CLONE: &str = "/clone";
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const TIMEOUT_TO_LOOK: Duration = Duration::from_secs(2 * 60);

pub struct PackingBox<'a> {
    pub host_paths: &'a HostPaths,
    pub checkout: &'a Checkout,
    pub record: &'a Record,
    /// Whether the clone must stay as it is, since its box may still be running.
    pub only_looks: bool,
}

impl Parcels for PackingBox<'_> {
    fn pack(&self, order: &PackOrder, scratch: &Scratch) -> Result<PathBuf> {
        let (parcel, errors) = (scratch.path().join("parcel"), scratch.path().join("errors"));
        let input = git::input(scratch, &order.known)?;
        let files = [input, File::create(&parcel)?, File::create(&errors)?];
        let streams = Stdio::Files(files.map(Into::into));
        let outcome =
            apart(self.host_paths, scratch.path()).and_then(|it| self.run(&it, order, streams));
        if outcome.context("packing it failed")? != 0 {
            let mut text = Vec::new();
            File::open(errors)?.take(4096).read_to_end(&mut text)?;
            bail!("packing it failed: {}", git::stderr_summary(&text));
        }
        Ok(parcel)
    }

    fn fetch_lfs(&self, origin: &Origin, part: &Part, _: &Scratch) -> Result<()> {
        if self.only_looks {
            Ok(())
        } else {
            origin.fetch_lfs(&self.checkout.path(), &part.git_dir)
        }
    }
}

impl PackingBox<'_> {
    fn clone_in_box(&self) -> PathBuf {
        match self.host_paths.target {
            Target::Linux => CLONE.into(),
            Target::Macos => self.checkout.path(),
        }
    }

    /// pack.sh says what they mean.
    fn arguments(&self, PackOrder { part, submodules, is_first, .. }: &PackOrder) -> Vec<OsString> {
        let repair = *is_first && !self.only_looks;
        let branch =
            part.is_top().then(|| Start::branch(self.record.named.as_ref(), &self.checkout.run));
        let seen_at = match self.host_paths.target {
            Target::Linux => self.host_paths.project.clone(),
            Target::Macos => self.checkout.path(),
        };
        let mut args =
            Vec::from(["/bin/sh", "-ec", include_str!("pack.sh"), "pack"].map(Into::into));
        args.extend([
            self.clone_in_box().into(),
            repair.to_string().into(),
            (&part.path).into(),
            (&part.git_dir).into(),
            (&part.base).into(),
            part.uncommitted.clone().unwrap_or_default().into(),
            format!("Keep the uncommitted work of run {}", self.checkout.run).into(),
            branch.unwrap_or_default().into(),
            seen_at.into(),
        ]);
        let overlays = self.record.overlaid.iter().map(|path| ("overlay", Path::new(path)));
        let parts = self.record.parts.iter().map(|it| ("submodule", &*it.path));
        let commits = submodules.iter().map(|(part, tip)| (&**tip, &*part.path));
        for (label, path) in overlays.chain(commits).chain(parts) {
            if let Ok(inside) = path.strip_prefix(&part.path) {
                args.push([label.as_ref(), inside.as_os_str()].join(":".as_ref()));
            }
        }
        args
    }

    fn run(&self, host_paths: &HostPaths, order: &PackOrder, streams: Stdio) -> Result<u8> {
        let clone = self.checkout.path();
        let (access, grant, timeout) = match self.only_looks {
            true => (Access::Readonly, Setting::Readonly(PathSpec(clone.clone())), TIMEOUT_TO_LOOK),
            false => (Access::Writable, Setting::Writable(PathSpec(clone.clone())), TIMEOUT),
        };
        let usual = config::load(host_paths, Some("default".as_ref()), Vec::new())?;
        let mut policy = Policy::default();
        let programs = usual.policy.settings().into_iter().map(|setting| setting.value);
        for value in programs
            .filter(|setting| matches!(setting, Setting::Program(_)))
            .chain([
                Setting::Network(NetworkMode::None),
                Setting::Timeout(Limit::At(Time(timeout))),
            ])
            .chain((host_paths.target == Target::Macos).then_some(grant))
        {
            policy.apply(Sourced { value, source: Source::BuiltIn });
        }
        let resolved = ResolvedPolicy { policy, ..usual };
        let variables = order.identity.iter().cloned().chain(self.record.dates());
        let variable =
            |(name, value): (_, String)| Variable { name, value: value.into(), private: false };
        let request = Request {
            args: self.arguments(order),
            variables: variables.map(variable).collect(),
            mount: Some(Bind { source: clone, at: CLONE.into(), access }),
            ..Request::default()
        };
        let job = Job::new(host_paths, &resolved, &request, &Silent);
        match sequence::run(&mut EmptyProject { job, run: &self.checkout.run }, streams)? {
            status::TIMED_OUT => bail!("it took over {}", Time(timeout)),
            status => Ok(status),
        }
    }
}

/// The packing box's workspace, of which nothing is kept.
struct EmptyProject<'a> {
    job: Job<'a>,
    run: &'a RunId,
}

impl Workspace for EmptyProject<'_> {
    fn job(&self) -> Job<'_> {
        self.job
    }

    fn prepare(&mut self, _: &Plan) -> Result<Prepared> {
        Ok(Prepared::plain(self.run.clone()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// With an empty project, nothing in the clone has a say in the plan.
fn apart(host_paths: &HostPaths, scratch: &Path) -> Result<HostPaths> {
    let [project, state, config] = ["project", "state", "config"].map(|name| scratch.join(name));
    fs::create_dir(&project)?;
    Ok(HostPaths { cwd: project.clone(), project, state, config, ..host_paths.clone() })
}
