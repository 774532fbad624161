//! The arguments of `boxrun diff`, and the choice of which changes to show.

use super::branch;
use super::print::{Form, print};
use super::subject::Subject;
use crate::cli::batch::{self, Selection};
use crate::cli::console::Console;
use crate::cli::progress::Progress;
use crate::cli::{output, protected};
use crate::config::{HostPaths, ResolvedPolicy};
use crate::failure::Failure;
use crate::run::review;
use crate::workspace::checkpoint::Checkpoint;
use crate::workspace::diff::{Contents, FileDiff};
use crate::workspace::item::Change;
use crate::workspace::layer::ReviewLayer;
use crate::workspace::{RunId, undo};
use anyhow::{Context, Result, bail};
use std::collections::HashSet;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(mut_arg("branch", |it| it.help("Show the latest run whose work is on branch NAME")))]
pub struct Args {
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    selection: Selection,
}

/// What is to be shown.
enum Choice {
    Checkpoint(RunId),
    Review,
    Branch(RunId),
    Protected,
}

pub fn main(Args { form, selection }: Args) -> Result<u8> {
    let (host_paths, resolved) = selection.options.load()?;
    let paths = selection.paths(&host_paths)?;
    let named = named_run(&host_paths, &resolved, &selection)?;
    let waiting =
        if named.is_some() { Vec::new() } else { protected::pending(&host_paths, &paths)? };
    let (mut changes, subject) =
        match named.map_or_else(|| latest(&host_paths, &paths, &waiting), Ok)? {
            Choice::Branch(run) => {
                return show_branch(&host_paths, &resolved, &run, &paths, &waiting, &form);
            }
            Choice::Checkpoint(run) => since(&host_paths, run)?,
            Choice::Review => (review::pending(&host_paths, &Console::default())?, Subject::Review),
            Choice::Protected => (Vec::new(), Subject::Protected),
        };
    let overruled = HashSet::<_>::from_iter(waiting.iter().map(|change| &change.path));
    changes.retain(|change| change.is_chosen_by(&paths) && !overruled.contains(&change.path));
    if !form.json {
        output::say(&subject.message());
    }
    print(&changes, &waiting, &Contents::of(&host_paths), &form, &subject)
}

/// The run that `--run` or `--branch` names.
fn named_run(
    host_paths: &HostPaths,
    resolved: &ResolvedPolicy,
    selection: &Selection,
) -> Result<Option<Choice>> {
    let of_branches = branch::runs(host_paths);
    if let Some(named) = &selection.run {
        let run = batch::find_run(Checkpoint::runs(host_paths).chain(of_branches.clone()), named)?;
        let choice = if of_branches.contains(&run) { Choice::Branch } else { Choice::Checkpoint };
        return Ok(Some(choice(run)));
    }
    let Some(name) = &resolved.branch.name else { return Ok(None) };
    match of_branches.into_iter().find(|run| branch::is_on(host_paths, run, name)) {
        Some(run) => Ok(Some(Choice::Branch(run))),
        None => bail!(
            Failure::new(format!("no run has put work on branch `{name}`"))
                .hint("`boxrun log --list` shows the runs; name one with --run")
        ),
    }
}

/// A review layer comes first, since it is what `apply` would write.
fn latest(host_paths: &HostPaths, paths: &[PathBuf], waiting: &[Change]) -> Result<Choice> {
    if ReviewLayer::exists(host_paths) {
        return Ok(Choice::Review);
    }
    let changed = undo::latest(host_paths, paths);
    let asks_for_waiting = !paths.is_empty() && !waiting.is_empty();
    let branch = branch::runs(host_paths).into_iter().next();
    if let Some(run) = branch.filter(|run| Some(run) > changed.as_ref() && !asks_for_waiting) {
        return Ok(Choice::Branch(run));
    }
    match changed.or_else(|| Checkpoint::runs(host_paths).next()) {
        Some(run) => Ok(Choice::Checkpoint(run)),
        None if !waiting.is_empty() => Ok(Choice::Protected),
        None => bail!(
            Failure::new("this project has no checkpoint to compare with")
                .hint("a run takes one if it has --checkpoint, as agents' profiles do")
        ),
    }
}

fn since(host_paths: &HostPaths, run: RunId) -> Result<(Vec<Change>, Subject)> {
    let progress = Progress::new("comparing");
    let changes = Checkpoint::open(host_paths, &run)
        .and_then(|checkpoint| checkpoint.changes_since(host_paths, &|count| progress.show(count)))
        .with_context(|| format!("cannot compare the project with the checkpoint of run {run}"))?;
    Ok((changes, Subject::Checkpoint { is_running: Checkpoint::is_running(host_paths, &run), run }))
}

/// Shows a branch run's work. The `waiting` changes belong to the user's checkout, so they are only
/// listed by name.
fn show_branch(
    host_paths: &HostPaths,
    resolved: &ResolvedPolicy,
    run: &RunId,
    paths: &[PathBuf],
    waiting: &[Change],
    form: &Form,
) -> Result<u8> {
    let (work, subject) = branch::work(host_paths, resolved, run, paths)?;
    let mut message = subject.message();
    if !work.submodules.is_empty() {
        let names = host_paths.show_some(&work.submodules);
        message = message.hint(format!("it also sets the commit of these submodules: {names}"));
    }
    let waiting = Vec::from_iter(FileDiff::waiting(waiting).iter().map(|file| file.path.into()));
    if !waiting.is_empty() {
        let names = host_paths.show_some(&waiting);
        message =
            message.hint(format!("other runs' changes wait; see `boxrun diff PATH`: {names}"));
    }
    if !form.json {
        output::say(&message);
    }
    let mut contents = Contents::of(host_paths);
    contents.in_memory = work.contents;
    print(&work.changes, &[], &contents, form, &subject)
}
