//! `boxrun wait` and `boxrun stop`: the end of a run, from outside it.

use super::console::Console;
use super::on::ATTENDED;
use super::options::Project;
use super::output::{self, print_line};
use super::running::{self, Candidates, POLL_INTERVAL, refuse_in_box, wait_until};
use crate::config::HostPaths;
use crate::failure::{Failure, Message};
use crate::remote::near::RemoteRun;
use crate::run::control::{self, Request, RunningBox};
use crate::run::detached::Detached;
use crate::run::log::history;
use crate::workspace::checkpoint::Checkpoint;
use anyhow::{Result, bail};
use std::io::{self, Seek, SeekFrom, Write};
use std::time::Duration;

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct WaitArgs {
    /// A run's id, or its start [default: this project's latest run in the background]
    run: Option<String>,
    #[command(flatten)]
    project: Project,
}

#[derive(clap::Args)]
pub struct StopArgs {
    /// A run's id, or its start [default: this project's running box]
    run: Option<String>,
    /// Stop all of this project's boxes
    #[arg(short, long, conflicts_with = "run")]
    all: bool,
    /// Give up on a run on another machine, and on its work, even if that machine is out of reach
    #[arg(long, requires = "run")]
    forget: bool,
    #[command(flatten)]
    project: Project,
}

pub fn wait(WaitArgs { run, project }: WaitArgs) -> Result<u8> {
    refuse_in_box("wait")?;
    let host_paths = project.host_paths()?;
    let far = running::far_runs(&host_paths, run.as_deref(), ATTENDED).pop();
    wait_for(host_paths, run, far)
}

/// `far` is the latest run on another machine that may be meant.
fn wait_for(host_paths: HostPaths, run: Option<String>, far: Option<RemoteRun>) -> Result<u8> {
    let running = control::running(&host_paths);
    let mut detached =
        Vec::from_iter(Detached::all(&host_paths).filter_map(|it| Some((it.record()?, it))));
    detached.sort_by(|(one, _), (other, _)| one.run.cmp(&other.run));
    let own = Vec::from_iter(history::read(&host_paths)?.into_iter().map(|run| run.id));
    let is_meant =
        |id: &String| run.as_ref().map_or_else(|| own.contains(id), |start| id.starts_with(start));

    // Its work is not home yet, so it comes before any run that has ended here.
    let is_later = |far: &RemoteRun| {
        let mut here =
            detached.iter().filter(|(it, folder)| is_meant(&it.run) && !folder.has_ended());
        here.all(|(record, _)| record.run < far.id().to_string())
    };
    if let Some(mut far) = far.filter(is_later) {
        let status = far.wait(&Console::default())?;
        return status.map_or_else(
            || wait_for(far.host_paths.clone(), Some(far.id().to_string()), None),
            Ok,
        );
    }

    let is_kept =
        |id: &str| running.iter().any(|it| it.entry.run == id && it.entry.session.is_some());
    let mut meant = detached.iter().filter(|(record, _)| is_meant(&record.run));
    if let Some((record, detached)) = meant.rfind(|(it, _)| run.is_some() || !is_kept(&it.run)) {
        relay_output(detached, record.preamble)?;
        return Ok(detached
            .record()
            .and_then(|it| it.status)
            .ok_or_else(|| killed(&record.run))?);
    }
    // A run in the foreground has its output there, so this gives only its status.
    let (id, its_paths) = match running.iter().rfind(|one| is_meant(&one.entry.run)) {
        Some(one) => {
            wait_until(Duration::MAX, || !one.is_running(&host_paths));
            (one.entry.run.clone(), HostPaths::find(Some(one.entry.project.as_ref()))?)
        }
        None => match own.iter().rfind(|id| run.is_some() && is_meant(id)) {
            Some(id) => (id.clone(), host_paths),
            None => bail!(
                Failure::new("there is no such run to wait for")
                    .hint("`boxrun --detach COMMAND` starts one, and `boxrun ps -a` lists them")
            ),
        },
    };
    let logged = history::read(&its_paths)?.into_iter().find(|run| run.id == id);
    Ok(logged.and_then(|run| run.exit).ok_or_else(|| killed(&id))?.1.status)
}

fn killed(run: &str) -> Failure {
    Failure::new(format!("run {run} was killed before it could record its status"))
        .hint(format!("`boxrun log {run}` shows what it did"))
}

/// Copies the run's output so far, and then the rest as it comes.
fn relay_output(detached: &Detached, preamble: u64) -> io::Result<()> {
    let [mut out, mut error] = detached.output()?;
    error.seek(SeekFrom::Start(preamble))?;
    loop {
        let has_ended = detached.has_ended();
        // A reader that has gone, as `head` does, may still want the status.
        let _ = io::copy(&mut out, &mut io::stdout()).and_then(|_| io::stdout().flush());
        let _ = io::copy(&mut error, &mut io::stderr());
        if has_ended {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

pub fn stop(StopArgs { run, all, forget, project }: StopArgs) -> Result<u8> {
    refuse_in_box("stop")?;
    let host_paths = project.host_paths()?;
    let Candidates { here, mut far } = running::candidates(&host_paths, run.as_deref())?;
    match (here.len() + far.len(), &far[..]) {
        (0, _) if !all => {
            bail!(running::none_here(&host_paths).hint("`boxrun ps` lists those of other projects"))
        }
        (2.., _) if !all => bail!(
            Failure::new("more than one box is running here")
                .hint("name one from `boxrun ps`, or stop them all with --all")
        ),
        (_, [run]) if forget => return give_up(run),
        _ if forget => {
            bail!(Failure::new("--forget is for a run on another machine").hint("leave it out"))
        }
        _ => here.iter().try_for_each(|one| stop_one(one, &host_paths))?,
    }
    // One machine that is out of reach must not keep the others running.
    let stop_far = |run: &mut RemoteRun| {
        let stopped = run
            .stop(&Console::default())
            .map(|()| print_line(format!("Run {} has ended.", run.id())));
        stopped.map_or_else(output::report, |()| 0)
    };
    Ok(far.iter_mut().map(stop_far).max().unwrap_or(0))
}

fn give_up(run: &RemoteRun) -> Result<u8> {
    if let Some(error) = run.abandon(&Console::default())? {
        output::say(&Message::new(format!("{} may still have the run: {error:#}", run.on())));
    }
    print_line(format!("Run {} is forgotten.", run.id()));
    Ok(0)
}

/// Returns once the run's changes are recorded, so that `boxrun undo` can follow.
fn stop_one(one: &RunningBox, host_paths: &HostPaths) -> Result<()> {
    let run = &one.entry.run;
    if let Err(failure) = one.ask::<()>(host_paths, &Request::Stop, REPLY_TIMEOUT)
        && one.is_running(host_paths)
    {
        bail!(failure);
    }
    let detached =
        Detached::all(host_paths).find(|it| it.record().is_some_and(|it| it.run == *run));
    let checkpoint = Checkpoint::runs(host_paths).find(|id| id.to_string() == *run);
    wait_until(Duration::MAX, || {
        !one.is_running(host_paths)
            && detached.as_ref().is_none_or(Detached::has_ended)
            && !checkpoint.as_ref().is_some_and(|run| Checkpoint::is_running(host_paths, run))
    });
    print_line(format!("Run {run} has ended."));
    Ok(())
}
