//! Review where nothing can be mounted, as on macOS: the box works in a copy, at the copy's own path.

use super::interface::{Prepared, Purpose, Workspace};
use super::review::{self, cannot_prepare, copy, unreadable};
use crate::config::{HostPaths, ResolvedPolicy};
use crate::failure::{Failure, Message};
use crate::os::dir;
use crate::plan::layers::Method;
use crate::plan::{self, Plan, Request};
use crate::run::job::Job;
use crate::run::store;
use crate::workspace::RunId;
use crate::workspace::gc::projects;
use crate::workspace::layer::ReviewLayer;
use crate::workspace::tree::Tree;
use anyhow::{Context, Result, bail};

pub struct ReviewCopy<'a> {
    job: Job<'a>,
    /// The job's paths and policy, as they are in the copy.
    host_paths: HostPaths,
    resolved: ResolvedPolicy,
    said: Vec<Message>,
    ending: Ending,
}

/// What `close` does with the copy.
enum Ending {
    Settle(ReviewLayer),
    /// It was made only to be looked at.
    Discard(ReviewLayer),
    /// It was there already. The lock is missing if a box has it.
    Leave(#[expect(dead_code, reason = "held until the end")] Option<ReviewLayer>),
}

impl<'a> ReviewCopy<'a> {
    pub fn open(job: Job<'a>, purpose: Purpose) -> Result<Self> {
        let Job { host_paths, resolved, ui, .. } = job;
        let own = plan_for_project(host_paths, resolved)?;
        let ending = match review::lock(host_paths) {
            Ok(mut layer) if purpose == Purpose::Run => {
                projects::note(host_paths);
                // These say which `.env` files are hidden. They stay so if a box adds one to the index.
                for (path, contents) in &own.records {
                    let saved = dir::save(path, contents);
                    saved.with_context(|| format!("cannot write {}", path.display()))?;
                }
                own.notes.iter().for_each(|note| ui.note(note));
                ensure_copy(job, &own, &layer)?;
                layer.begin().map_err(|error| cannot_prepare(host_paths, error))?;
                Ending::Settle(layer)
            }
            Ok(layer) if ensure_copy(job, &own, &layer)? => Ending::Discard(layer),
            Ok(layer) => Ending::Leave(Some(layer)),
            Err(_) if purpose != Purpose::Run && ReviewLayer::exists(host_paths) => {
                Ending::Leave(None)
            }
            Err(error) => return Err(error),
        };
        Ok(Self {
            job,
            host_paths: host_paths.in_clone(&ReviewLayer::top(host_paths)),
            resolved: resolved.in_clone(host_paths),
            said: if purpose == Purpose::Run { own.notes } else { Vec::new() },
            ending,
        })
    }
}

impl Workspace for ReviewCopy<'_> {
    fn job(&self) -> Job<'_> {
        Job { host_paths: &self.host_paths, resolved: &self.resolved, ..self.job }
    }

    fn has_said(&self, note: &Message) -> bool {
        self.said.iter().any(|said| said.headline == note.headline)
    }

    fn prepare(&mut self, _: &Plan) -> Result<Prepared> {
        Ok(Prepared::plain(RunId::new()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        match self.ending {
            Ending::Settle(layer) => review::settle(self.job, layer),
            Ending::Discard(layer) => layer.discard().context("cannot remove the copy")?,
            Ending::Leave(_) => {}
        }
        Ok(())
    }
}

/// A plan for the project itself, which says what a copy must leave out. Refuses a project that
/// a box cannot have at another path.
fn plan_for_project(host_paths: &HostPaths, resolved: &ResolvedPolicy) -> Result<Plan> {
    let refuse = |problem: String| {
        Failure::new(format!(
            "cannot review {} on macOS: {problem}",
            host_paths.show(&host_paths.project)
        ))
    };
    if let Some(git) = Tree::of(host_paths).outside_git {
        let problem = format!("git in a copy would still write to {}", host_paths.show(&git));
        bail!(refuse(problem).hint("use --workspace branch, or review in the main work tree"));
    }
    if host_paths
        .state
        .ancestors()
        .any(|it| it.canonicalize().is_ok_and(|it| it == host_paths.project))
    {
        let fix = "set XDG_STATE_HOME to a folder outside it";
        bail!(refuse("it holds boxrun's state".into()).hint(fix));
    }
    // The real command may be in the copy alone.
    plan::build(
        host_paths,
        resolved,
        &Request { args: vec!["/bin/sh".into()], ..Request::default() },
        &mut |_| (),
    )
}

/// True if the copy is new.
fn ensure_copy(Job { host_paths, ui, .. }: Job, own: &Plan, layer: &ReviewLayer) -> Result<bool> {
    let (store, _) = store::lock(host_paths, ui)?;
    let progress = ui.progress("preparing the review layer");
    let progress = &|count| progress.show(count);
    match layer.method(&store, progress).map_err(unreadable)? {
        Some(Method::Copy) => Ok(false),
        Some(Method::Overlay) => bail!(
            Failure::new("this project's review layer is an overlay, which macOS cannot use")
                .hint("run `boxrun apply` or `boxrun discard` first")
        ),
        None => Ok(copy(host_paths, own, layer, &store, progress).map(|()| true)?),
    }
}
