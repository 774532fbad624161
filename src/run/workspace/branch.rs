//! `--workspace branch`: a run in a disposable clone, whose work comes back as a branch.

use super::bring_back::bring_back;
use super::interface::{Prepared, Purpose, Workspace};
use crate::config::environment::{CURSOR_FILE, Environment};
use crate::config::{HostPaths, ResolvedPolicy, Target};
use crate::failure::{Failure, Message};
use crate::plan::{self, Install, Plan, PolicyQuery, Request};
use crate::run::job::Job;
use crate::workspace::branch::{
    Checkout, Dependencies, Filled, History, Mounted, Origin, Recipe, Record, Start,
};
use crate::workspace::gc::projects;
use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub struct Branch<'a> {
    job: Job<'a>,
    purpose: Purpose,
    origin: Origin,
    start: Start,
    checkout: Checkout,
    filled: Filled,
    /// On Linux, the mount that puts the clone at the project's path, and the clone's real path.
    mounted: Option<(Mounted, PathBuf)>,
    /// The job's paths, policy and request, as they are in the clone.
    host_paths: HostPaths,
    resolved: ResolvedPolicy,
    request: Request,
}

impl<'a> Branch<'a> {
    pub fn open(job: Job<'a>, purpose: Purpose) -> Result<Self> {
        let Job { host_paths, resolved, ui, .. } = job;
        let is_run = purpose == Purpose::Run;
        let origin = Origin::find(host_paths, &resolved.policy)?;
        if is_run {
            projects::note(host_paths);
            for earlier in Checkout::abandoned(host_paths) {
                bring_back(job, &origin, &earlier).unwrap_or_else(|it| ui.warn(&it.message));
            }
            Checkout::forget_old(host_paths);
        }
        let start = find_start(resolved, &origin)?;
        let request = match purpose {
            Purpose::Run | Purpose::DryRun => with_install(job)?,
            Purpose::Query => job.request.clone(),
        };
        let (checkout, filled) = if is_run {
            describe_start(job, &origin, &start)?;
            let _progress = ui.busy("cloning the project");
            make_clone(job, &origin, &start, History::Whole)?
        } else {
            make_clone(job, &origin, &start, History::LastCommit)?
        };
        let note = |note: &Message| {
            if is_run {
                ui.note(note)
            }
        };
        filled.notes.iter().for_each(note);

        let (mounted, host_paths, resolved) = match host_paths.target {
            Target::Macos => {
                (None, host_paths.in_clone(&checkout.path()), resolved.in_clone(host_paths))
            }
            Target::Linux => {
                let mounted = mount(host_paths, &checkout, &filled.dependencies, note)?;
                (Some((mounted, checkout.path())), in_mounted_clone(host_paths), resolved.clone())
            }
        };
        Ok(Self {
            job,
            purpose,
            origin,
            start,
            checkout,
            filled,
            mounted,
            host_paths,
            resolved,
            request,
        })
    }
}

impl Workspace for Branch<'_> {
    fn job(&self) -> Job<'_> {
        let Self { host_paths, resolved, request, .. } = self;
        Job { host_paths, resolved, request, ..self.job }
    }

    fn mounted_clone(&self) -> Option<&Path> {
        self.mounted.as_ref().map(|(_, clone)| clone.as_path())
    }

    /// With this record, the next run can bring the work back if this one is killed.
    fn prepare(&mut self, plan: &Plan) -> Result<Prepared> {
        let record = Record {
            parts: self.filled.parts.clone(),
            hidden: from_top(&plan.restricted.tracked, &self.host_paths),
            overlaid: self
                .filled
                .dependencies
                .overlays
                .iter()
                .map(|it| (&it.path).into())
                .collect(),
            named: self.start.named.clone(),
            ended: None,
        };
        self.checkout.mark_in_use(&record).context("cannot record the run")?;
        Ok(Prepared::plain(self.checkout.run.clone()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        // While the clone is at the project's path, the host's git must not be run there.
        let unmounted = self.mounted.map(|(mounted, _)| mounted.end()).transpose();
        unmounted.context("cannot unmount the clone; the next branch run brings its work back")?;
        match self.purpose {
            Purpose::Run => Ok(bring_back(self.job, &self.origin, &self.checkout)?),
            Purpose::DryRun | Purpose::Query => {
                self.checkout.remove().context("cannot remove the clone")
            }
        }
    }
}

/// The clone lacks a folder in which nothing is tracked, so the box may have to start at the top.
pub(super) fn in_mounted_clone(host_paths: &HostPaths) -> HostPaths {
    let HostPaths { cwd, project, .. } = host_paths;
    let has_cwd = cwd.canonicalize().is_ok_and(|real| real == *cwd && real.is_dir());
    HostPaths { cwd: if has_cwd { cwd } else { project }.clone(), ..host_paths.clone() }
}

/// Those of `paths` that are in the project, as a [`Record`] has them.
pub fn from_top(paths: &[PathBuf], host_paths: &HostPaths) -> Vec<OsString> {
    paths
        .iter()
        .filter_map(|path| path.strip_prefix(&host_paths.project).ok())
        .map(Into::into)
        .collect()
}

pub fn find_start(resolved: &ResolvedPolicy, origin: &Origin) -> Result<Start> {
    let start = origin.start(resolved.branch.name.as_deref())?;
    if let Some(from) = &start.from
        && resolved.branch.uncommitted
        && start.commit != origin.head
    {
        bail!(
            Failure::new(format!("the uncommitted changes are to HEAD, and {from} is elsewhere"))
                .hint("leave out --uncommitted, or give --branch a new name")
        );
    }
    Ok(start)
}

pub fn describe_start(Job { resolved, ui, .. }: Job, origin: &Origin, start: &Start) -> Result<()> {
    if let Some(from) = &start.from {
        ui.note(&Message::new(format!("going on from branch {from}")));
    }
    if let Some(named) = &start.named
        && origin.is_checked_out(&named.name)?
    {
        let note = Message::new(format!("branch {} is checked out", named.name));
        ui.note(&note.hint("if it still is at the end, the work gets a branch of its own"));
    }
    if !resolved.branch.uncommitted
        && start.commit == origin.head
        && origin.has_uncommitted_changes()
    {
        let note =
            Message::new("the checkout has uncommitted changes, which the box's clone lacks");
        ui.note(&note.hint("add --uncommitted if the box needs them"));
    }
    Ok(())
}

fn make_clone(
    Job { host_paths, resolved, .. }: Job,
    origin: &Origin,
    start: &Start,
    history: History,
) -> Result<(Checkout, Filled)> {
    let mut query = plan::query(host_paths, resolved)?;
    let checkout = Checkout::create(host_paths).context("cannot make a folder for the clone")?;
    let uncommitted = resolved.branch.uncommitted;
    let recipe = Recipe { host_paths, start, history, uncommitted, dependencies: true };
    fill(&checkout, origin, &recipe, &mut query).map(|filled| (checkout, filled))
}

/// If this fails, the clone is gone.
pub fn fill(
    checkout: &Checkout,
    origin: &Origin,
    recipe: &Recipe,
    query: &mut PolicyQuery,
) -> Result<Filled> {
    checkout.fill(origin, recipe, query).map_err(|error| {
        let _ = checkout.remove();
        let state = recipe.host_paths.show(&recipe.host_paths.state);
        let fix = format!("check `git fsck`, and that {state} has room");
        Failure::new(format!("cannot clone the project: {error:#}")).hint(fix).into()
    })
}

/// `setup.run` if the policy has it, and otherwise the command in Cursor's file.
pub fn with_install(Job { host_paths, resolved, request, ui, .. }: Job) -> Result<Request> {
    if resolved.environment.is_some() {
        // The box's set-up has these commands among its own.
        return Ok(request.clone());
    }
    let setup = &resolved.policy.setup;
    let install = if setup.0.is_empty() {
        let (install, has_dockerfile) = Environment::cursor_install(host_paths)?;
        if has_dockerfile {
            let note = Message::new(format!("the Dockerfile in {CURSOR_FILE} is not used"));
            ui.note(&note.hint("on Linux, --image project builds it"));
        }
        install.map(|script| Install { script, source: CURSOR_FILE.into() })
    } else {
        Some(Install { script: setup.0.clone(), source: host_paths.show_source(&setup.source) })
    };
    Ok(Request { install, ..request.clone() })
}

pub(super) fn mount(
    host_paths: &HostPaths,
    checkout: &Checkout,
    Dependencies { overlays, .. }: &Dependencies,
    note: impl Fn(&Message),
) -> Result<Mounted, Failure> {
    let mounted = Mounted::new(checkout, &host_paths.project, overlays, |folder, cause| {
        folder.copy_instead(host_paths, checkout, &cause).unwrap_or_else(|message| note(&message))
    });
    mounted.map_err(|error| {
        let _ = checkout.remove();
        Failure::new(format!("cannot put the clone at the project's path: {error}"))
            .hint("run `boxrun doctor` to see whether this host allows user namespaces")
    })
}
