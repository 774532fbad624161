//! `--session`: one box for many commands, so that what one starts is there for the next.

use super::background;
use super::console::Console;
use super::options::text;
use super::output;
use super::running::wait_until;
use crate::config::{Fingerprint, HostPaths, ResolvedPolicy, Target};
use crate::failure::Message;
use crate::os::dir::Dir;
use crate::policy::quantity::{Limit, Time};
use crate::policy::value::WorkspaceMode;
use crate::run::control::{self, RunningBox};
use crate::run::{self, Exec, Job, Keep, Reload};
use anyhow::Result;
use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

const DEFAULT_IDLE: Duration = Duration::from_secs(30 * 60);
const MAX_NAME: usize = 200;
/// A box can end between being found and being entered.
const MAX_TRIES: usize = 3;
const END_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Args {
    /// Run it in this project's box of that name, which is started if need be and then kept
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub session: Option<String>,
    /// End that box when no command has run for TIME [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = text::<Time>, requires = "session")]
    idle: Option<Time>,
    #[arg(long = background::FLAG, hide = true, value_name = "NAME")]
    pub detached_as: Option<OsString>,
}

pub fn name(text: &str) -> Result<String, String> {
    let fits = (1..=MAX_NAME).contains(&text.len());
    fits.then(|| text.into()).ok_or(format!("give a name of 1 to {MAX_NAME} bytes"))
}

impl Args {
    /// Seatbelt's rules cannot grow to protect another folder, so there each folder has its own box.
    fn name(&self, host_paths: &HostPaths) -> Option<String> {
        let (name, folder) = (self.session.clone()?, host_paths.working_directory());
        Some(match host_paths.target == Target::Macos && folder != host_paths.project {
            true => format!("{name} in {}", host_paths.show_in_project(folder)),
            false => name,
        })
    }

    /// If this process is the one that keeps the box: does so, until the box ends.
    pub fn keep(&self, job: Job, reload: Reload) -> Option<Result<u8>> {
        let (name, folder) = self.name(job.host_paths).zip(self.detached_as.as_ref())?;
        let keep = Keep { name, idle: self.idle.map_or(DEFAULT_IDLE, |time| time.0), reload };
        Some(background::supervise(job.host_paths, folder, |detached| {
            let console =
                Console { on_start: Some(&|run| detached.note_start(run)), ..Console::default() };
            run::run(Job { keep: Some(&keep), ui: &console, ..job })
        }))
    }

    /// Runs the job's command in the kept box, and gives its status and that box. `None` if the
    /// command has not run, and needs a box of its own.
    pub fn run(
        &self,
        job: Job,
        reload: Reload,
        is_quiet: bool,
    ) -> Result<Option<(u8, RunningBox)>> {
        let Job { host_paths, resolved, request, ui, .. } = job;
        let Some(name) = &self.name(host_paths).filter(|_| can_be_kept(resolved)) else {
            return Ok(None);
        };
        let mut argv = request.argv(&resolved.policy, &[], "".as_ref());
        argv.drain(..usize::from(argv[0].is_empty() && request.args.is_empty()));
        // What a folder adds to the policy is added to the box when a command enters it.
        let fingerprint = match host_paths.working_directory() == host_paths.project {
            true => Fingerprint::of(resolved),
            false => Fingerprint::of(&reload(&host_paths.project)?),
        };
        for _ in 0..MAX_TRIES {
            let Some(running) = find_or_start(host_paths, name, is_quiet) else { break };
            let (variables, policy) = (Vec::new(), Some(fingerprint.clone()));
            let exec = Exec {
                host_paths,
                running: &running,
                argv: &argv,
                variables,
                policy,
                ui,
                is_remote: false,
            };
            if let Some(status) = run::in_kept_box(job, exec)? {
                return Ok(Some((status, running)));
            }
            wait_until(END_TIMEOUT, || !running.is_running(host_paths));
        }
        ui.note(&Message::new("cannot keep a box for this session, so the command gets its own"));
        Ok(None)
    }
}

/// A review or a branch brings its work back only at its end, and a time limit is for each command.
fn can_be_kept(ResolvedPolicy { policy, .. }: &ResolvedPolicy) -> bool {
    matches!(*policy.workspace, WorkspaceMode::Live | WorkspaceMode::Readonly)
        && !matches!(*policy.timeout, Limit::At(_))
}

/// If the box cannot start, the command's own box will say why.
fn find_or_start(host_paths: &HostPaths, name: &str, is_quiet: bool) -> Option<RunningBox> {
    let is_it =
        |one: &RunningBox| one.is_of(host_paths) && one.entry.session.as_deref() == Some(name);
    let find = || control::running(host_paths).into_iter().rfind(is_it);
    find().or_else(|| {
        // Agents run commands side by side, and those must not each start a box.
        let lock = Dir::create(&host_paths.shared_state().join("sessions.lock")).ok()?;
        lock.lock().ok()?;
        find().or_else(|| {
            let start = background::start(host_paths, Stdio::null()).ok()?;
            start.outcome.ok()?;
            output::repeat(if is_quiet { &[] } else { &start.messages });
            find()
        })
    })
}
