//! Chooses the running box that a command is about.

use super::on::ATTENDED;
use super::output;
use crate::config::HostPaths;
use crate::failure::Failure;
use crate::remote::Phase;
use crate::remote::near::{Manner, RemoteRun};
use crate::run::control::{self, RunningBox};
use std::time::{Duration, Instant};

/// Neither a run's end nor its output has an event that works on every system.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// This only gives a clear error. The real protection is that the state folder is not mounted in a
/// box.
pub fn refuse_in_box(command: &str) -> Result<(), Failure> {
    match std::env::var_os("BOXRUN") {
        Some(_) => Err(Failure::new(format!("`boxrun {command}` does not work inside a box"))
            .hint("the user can run it in another terminal, outside the box")),
        None => Ok(()),
    }
}

/// The runs that a command may be about, the latest last.
pub struct Candidates {
    pub here: Vec<RunningBox>,
    /// On other machines. They may have ended there.
    pub far: Vec<RemoteRun>,
}

/// The one run whose id starts with `run`, or else this project's.
pub fn candidates(host_paths: &HostPaths, run: Option<&str>) -> Result<Candidates, Failure> {
    let mut boxes = control::running(host_paths);
    let is_repository = host_paths.project.join(".git").exists();
    let above = host_paths.project.parent().unwrap_or(&host_paths.project);
    match run {
        Some(id) => boxes.retain(|one| one.entry.run.starts_with(id)),
        None if is_repository || boxes.iter().any(|one| one.is_of(host_paths)) => {
            boxes.retain(|one| one.is_of(host_paths));
        }
        // With no repository to mark its top, a folder of a project looks like a project itself.
        None => boxes.retain(|one| above.starts_with(&one.entry.project)),
    }
    let far = far_runs(host_paths, run, ATTENDED);
    match (run, boxes.len() + far.len()) {
        (Some(id), 0) => {
            Err(Failure::new(format!("no box {id} is running")).hint("`boxrun ps` lists them"))
        }
        (Some(id), 2..) => Err(Failure::new(format!("more than one running box starts with {id}"))
            .hint("give all of its id, from `boxrun ps`")),
        _ => Ok(Candidates { here: boxes, far }),
    }
}

/// Those whose ids start with `run`, or else this project's. No machine is asked.
pub fn far_runs(host_paths: &HostPaths, run: Option<&str>, manner: Manner) -> Vec<RemoteRun> {
    let mut runs = RemoteRun::all(host_paths, manner);
    runs.retain(|it| {
        run.map_or_else(|| it.is_of(host_paths), |id| it.id().to_string().starts_with(id))
    });
    runs
}

/// The latest whose box is running. A single one is taken on trust, since its machine will say.
pub fn latest_running(mut far: Vec<RemoteRun>) -> Option<RemoteRun> {
    match far.len() {
        1 => far.pop(),
        _ => far.into_iter().rfind(|run| run.phase().is_ok_and(|it| it == Phase::Running)),
    }
}

/// For a run that the command goes on without.
pub fn say_unreachable(run: &RemoteRun, error: &anyhow::Error) {
    let mut message = Failure::message_of(error);
    message.headline = format!("going on without run {}: {}", run.id(), message.headline);
    output::say(&message);
}

pub fn none_here(host_paths: &HostPaths) -> Failure {
    Failure::new(format!("no box is running in {}", host_paths.show(&host_paths.project)))
}

/// Returns whether `has_ended` came true in time.
pub fn wait_until(limit: Duration, mut has_ended: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !has_ended() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}
