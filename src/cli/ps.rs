//! `boxrun ps`: the running boxes of all projects, and the runs on other machines that are not home yet.

use super::options::Project;
use super::output::{self, print_json, print_line, print_table};
use super::running::{refuse_in_box, say_unreachable};
use crate::config::HostPaths;
use crate::failure::Message;
use crate::remote::Phase;
use crate::remote::near::{Manner, RemoteRun, survey};
use crate::run::control::{self, RunInfo};
use crate::run::log::history::{self, Run};
use anyhow::Result;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Also list this project's runs that have ended
    #[arg(short, long)]
    all: bool,
    /// Print only the ids
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    project: Project,
}

pub fn main(args: Args) -> Result<u8> {
    refuse_in_box("ps")?;
    let host_paths = args.project.host_paths()?;
    let running: Vec<_> = control::running(&host_paths).into_iter().map(|one| one.entry).collect();
    let mut ended = if args.all { history::read(&host_paths)? } else { Vec::new() };
    ended.retain(|run| running.iter().all(|entry| entry.run != run.id));
    let far = RemoteRun::all(&host_paths, Manner::Unattended);
    if args.json {
        let ended = ended.iter().map(|run| ended_json(run, &host_paths));
        let running = running.iter().map(|entry| json!(entry));
        print_json(
            &ended.chain(running).chain(far.iter().zip(phases(&far)).map(far_json)).collect(),
        );
    } else if args.quiet {
        let here = ended.iter().map(|run| &run.id).chain(running.iter().map(|it| &it.run));
        here.cloned().chain(far.iter().map(|run| run.id().to_string())).for_each(print_line);
    } else if running.is_empty() && ended.is_empty() && far.is_empty() {
        print_line("No box is running.");
    } else {
        let heading = ["RUN", "PID", "STARTED", "PROFILE", "NETWORK", "PROGRAM", "PROJECT"];
        let mut rows = vec![heading.map(String::from)];
        rows.extend(ended.iter().map(|run| ended_row(run, &host_paths)));
        rows.extend(running.into_iter().map(|entry| running_row(entry, &host_paths)));
        let phases = phases(&far);
        rows.extend(far.iter().zip(&phases).map(|(run, phase)| far_row(run, *phase, &host_paths)));
        print_table(&rows);
        if phases.iter().any(|phase| matches!(phase, Some(Phase::Ended(_)))) {
            output::say(&Message::new(
                "`boxrun wait RUN` brings the work of a run that has ended home",
            ));
        }
    }
    Ok(0)
}

/// `None` for a run whose machine does not tell.
fn phases(far: &[RemoteRun]) -> Vec<Option<Phase>> {
    let answers = far.iter().zip(survey(far, RemoteRun::phase));
    answers
        .map(|(run, phase)| phase.inspect_err(|error| say_unreachable(run, error)).ok())
        .collect()
}

fn phase_name(phase: Option<Phase>) -> &'static str {
    match phase {
        None => "unreachable",
        Some(Phase::Starting) => "starting",
        Some(Phase::Running) => "running",
        Some(Phase::Ended(Some(_))) => "exited",
        Some(Phase::Ended(None)) => "killed",
    }
}

fn status_in(phase: Option<Phase>) -> Option<u8> {
    if let Some(Phase::Ended(status)) = phase { status } else { None }
}

/// How far it is, and where, stand in the place of its process.
fn far_row(run: &RemoteRun, phase: Option<Phase>, host_paths: &HostPaths) -> [String; 7] {
    let status = status_in(phase).map(|status| format!(" {status}")).unwrap_or_default();
    let mut row = running_row(run.info(), host_paths);
    row[1] = format!("{}{status} on {}", phase_name(phase), run.on());
    row
}

fn far_json((run, phase): (&RemoteRun, Option<Phase>)) -> Value {
    let mut fields = json!(run.info());
    fields["pid"] = Value::Null;
    fields["on"] = run.on().to_string().into();
    fields["phase"] = phase_name(phase).into();
    fields["status"] = status_in(phase).into();
    fields
}

fn running_row(entry: RunInfo, host_paths: &HostPaths) -> [String; 7] {
    let (pid, project) = (entry.pid.to_string(), host_paths.show(entry.project.as_ref()));
    let program = entry.session.map_or(entry.program, |name| format!("(session {name})"));
    [entry.run, pid, entry.started, entry.profile, entry.network, program, project]
}

/// How it ended stands in the place of its process.
fn ended_row(run: &Run, host_paths: &HostPaths) -> [String; 7] {
    let end = run.exit.as_ref().map_or("killed".into(), |(_, it)| format!("exited {}", it.status));
    let fields = ended_json(run, host_paths);
    let [profile, network, program] =
        ["profile", "network", "program"].map(|name| fields[name].as_str().unwrap_or("").into());
    let project = host_paths.show(&host_paths.project);
    [run.id.clone(), end, run.started.clone(), profile, network, program, project]
}

fn ended_json(run: &Run, host_paths: &HostPaths) -> Value {
    let start = run.start.as_ref();
    let network = start.and_then(|start| start.policy.iter().find(|it| it.key == "network.mode"));
    json!({
        "run": run.id,
        "pid": null,
        "started": run.started,
        "project": host_paths.project.to_string_lossy(),
        "profile": start.map(|start| &start.profile),
        "program": start.map(|start| &start.program),
        "network": network.map(|rule| &rule.value),
        "status": run.exit.as_ref().map(|(_, exit)| exit.status),
    })
}
