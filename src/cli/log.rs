//! `boxrun log`: what a run was allowed, and what it did.

use super::on::ATTENDED;
use super::options::Project;
use super::output::{counted, print_json, print_line, print_table, size};
use super::running::{self, refuse_in_box, say_unreachable};
use super::summary::Changed;
use crate::config::HostPaths;
use crate::failure::Failure;
use crate::policy::Source;
use crate::remote::Phase;
use crate::remote::near::{Manner, survey};
use crate::run::control::{self, Request, RunningBox};
use crate::run::log::history::{self, Run};
use crate::run::log::record::{Decision, Start};
use crate::workspace::RunId;
use crate::workspace::undo::History;
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

const LATEST_DECISIONS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or its start [default: this project's latest run]
    run: Option<String>,
    /// List this project's runs
    #[arg(long, conflicts_with = "run")]
    list: bool,
    /// List all that the gate and the hooks have decided
    #[arg(long, conflicts_with_all = ["run", "list"])]
    decisions: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    project: Project,
}

pub fn main(args: Args) -> Result<u8> {
    refuse_in_box("log")?;
    let host_paths = args.project.host_paths()?;
    let mut live = control::running(&host_paths);
    live.retain(|one| one.is_of(&host_paths));
    let is_asked_for = |id: &str| id.starts_with(args.run.as_deref().unwrap_or_default());
    if let Some(one) = live.iter().rfind(|one| !args.list && is_asked_for(&one.entry.run)) {
        // A suspended run does not answer. Its totals are then a little old.
        let _ = one.ask::<()>(&host_paths, &Request::FlushLog, Duration::from_millis(500));
    }
    let mut far =
        running::far_runs(&host_paths, None, if args.list { Manner::Unattended } else { ATTENDED });
    far.retain(|run| !args.decisions && is_asked_for(&run.id().to_string()));
    far.drain(..if args.list { 0 } else { far.len().saturating_sub(1) });
    let mut exported = Vec::new();
    for (run, answer) in far.iter().zip(survey(&far, |run| Ok((run.phase()?, run.log()?)))) {
        let Ok((phase, lines)) = answer.inspect_err(|error| say_unreachable(run, error)) else {
            continue;
        };
        live.extend((!matches!(phase, Phase::Ended(_))).then(|| run.as_running()));
        exported.push((run.id().to_string(), lines));
    }
    let runs = history::read_with(&host_paths, &exported)?;
    if args.list {
        list(&runs, &live, &host_paths, args.json);
        return Ok(0);
    }
    let run = runs.iter().rfind(|run| is_asked_for(&run.id));
    let decisions = if args.run.is_none() { history::decisions(&host_paths)? } else { Vec::new() };
    let latest = &decisions[decisions.len().saturating_sub(LATEST_DECISIONS)..];
    if args.decisions || (run.is_none() && !latest.is_empty()) {
        match (args.json, args.decisions) {
            (true, true) => print_json(&decisions_json(&decisions)),
            (true, false) => print_json(&json!({ "decisions": decisions_json(latest) })),
            (false, _) => print_table(&decision_rows(&decisions)),
        }
        return Ok(0);
    }
    let run = run.ok_or_else(|| no_such_run(args.run.as_deref(), &host_paths))?;
    if args.json {
        let mut all = in_full(run, &live);
        all["decisions"] = decisions_json(latest);
        print_json(&all);
    } else {
        show(run, &live);
        section("Latest decisions in this project", decision_rows(latest));
    }
    Ok(0)
}

fn decisions_json(decisions: &[(String, Decision)]) -> Value {
    let timed = decisions.iter().map(|(time, decision)| {
        let mut fields = json!(decision);
        fields["time"] = json!(time);
        fields
    });
    timed.collect()
}

fn decision_rows(decisions: &[(String, Decision)]) -> Vec<[String; 5]> {
    let rows = decisions.iter().cloned();
    rows.map(|(time, one)| [format!("  {time}"), one.by, one.action, one.command, one.reason])
        .collect()
}

fn no_such_run(asked: Option<&str>, host_paths: &HostPaths) -> Failure {
    let project = host_paths.show(&host_paths.project);
    match asked {
        Some(id) => Failure::new(format!("the log of {project} has no run {id}"))
            .hint("`boxrun log --list` shows its runs; name another project with -C DIR"),
        None => Failure::new(format!("the log of {project} has no run yet"))
            .hint("start a box here, or name another project with -C DIR"),
    }
}

fn state(run: &Run, live: &[RunningBox]) -> &'static str {
    match run.exit {
        Some(_) => "exited",
        None if live.iter().any(|one| one.entry.run == run.id) => "running",
        None => "killed",
    }
}

fn outcome(run: &Run, live: &[RunningBox]) -> String {
    let status = run.exit.as_ref().map(|(_, exit)| format!(" with status {}", exit.status));
    format!("{}{}", state(run, live), status.unwrap_or_default())
}

fn in_brief(run: &Run, live: &[RunningBox]) -> Value {
    json!({
        "run": run.id,
        "started": run.started,
        "ended": run.exit.as_ref().map(|(time, _)| time),
        "state": state(run, live),
        "status": run.exit.as_ref().map(|(_, exit)| exit.status),
        "profile": run.start.as_ref().map(|start| &start.profile),
        "program": run.start.as_ref().map(|start| &start.program),
    })
}

fn in_full(run: &Run, live: &[RunningBox]) -> Value {
    let mut all = in_brief(run, live);
    all["policy"] = json!(run.start.as_ref().map(|start| &start.policy));
    all["hosts"] = json!(Vec::from_iter(run.hosts.values()));
    all["refusals"] = json!(Vec::from_iter(run.refusals.values()));
    all["lacked"] = json!(run.lacked);
    all["denied"] = json!(run.denied);
    all["allowed"] = json!(run.allowed);
    all["opened"] = json!(run.opened);
    all["requests"] = json!(run.requests);
    all["published"] = json!(run.published);
    all["events_omitted"] = json!(run.exit.as_ref().map(|(_, exit)| exit.events_omitted));
    all
}

fn list(runs: &[Run], live: &[RunningBox], host_paths: &HostPaths, as_json: bool) {
    let (history, folders) = (History::of(host_paths), RunId::all(host_paths));
    let on_branch =
        |id: &str| Changed::on_branch(host_paths, folders.iter().find(|it| it.to_string() == id)?);
    let changed = |id: &str| history.find(id).and_then(Changed::by).or_else(|| on_branch(id));
    if as_json {
        let with_changes = |run: &Run| {
            let mut brief = in_brief(run, live);
            brief["changed"] = json!(changed(&run.id));
            brief
        };
        return print_json(&runs.iter().map(with_changes).collect());
    }
    let heading = ["RUN", "PROFILE", "PROGRAM", "HOSTS", "REFUSED", "STATE", "CHANGED"];
    let mut rows = vec![heading.map(String::from)];
    rows.extend(runs.iter().map(|run| {
        let start = run.start.as_ref().map(|start| (start.profile.clone(), start.program.clone()));
        let (profile, program) = start.unwrap_or_default();
        let (hosts, refused) =
            (run.hosts.len().to_string(), (run.refusals.len() + run.lacked.len()).to_string());
        let changed = changed(&run.id).map(|it| it.to_string()).unwrap_or_default();
        [run.id.clone(), profile, program, hosts, refused, outcome(run, live), changed]
    }));
    print_table(&rows);
}

fn show(run: &Run, live: &[RunningBox]) {
    print_line(format!("Run {}, started {}: {}", run.id, run.started, outcome(run, live)));
    if let Some(start) = &run.start {
        print_line(format!("Program {}, profile {}", start.program, start.profile));
        section("Policy", policy_rows(start));
    }
    section("Allowed while it ran", run.allowed.iter().map(|host| [format!("  {host}")]));
    let pages = run.opened.iter().map(|page| {
        let port = page.port.map(|port| format!("with the box's port {port}"));
        [format!("  {}", page.url), port.unwrap_or_default()]
    });
    section("Opened in the browser", pages);
    let requests = run
        .requests
        .iter()
        .map(|it| [format!("  {}", it.verdict), format!("{} {}{}", it.method, it.host, it.path)]);
    section("Requests that boxrun read", requests);
    section("Published ports", run.published.iter().map(|port| [format!("  {port}")]));
    section(
        "Hosts",
        run.hosts.values().map(|row| {
            let failed =
                row.last_failure.as_ref().map(|why| format!("{} failed: {why}", row.failures));
            [
                target(&row.host, Some(row.port)),
                counted(row.connections, "connection"),
                format!("{} sent", size(row.sent)),
                format!("{} received", size(row.received)),
                failed.unwrap_or_default(),
            ]
        }),
    );
    let hosts = run.refusals.values().map(|row| {
        let rule = format!("{} ({})", row.rule, row.source);
        [target(&row.host, row.port), counted(row.count, "time"), rule]
    });
    let others = run.lacked.iter().map(|row| {
        [format!("  {}", row.target), row.what.clone(), format!("{} ({})", row.rule, row.source)]
    });
    section("Refused", hosts.chain(others));
    let denied = run.denied.iter().map(|one| [format!("  {}", one.operation), one.target.clone()]);
    section("Denied by Seatbelt", denied);
    if let Some((_, exit)) = run.exit.as_ref().filter(|(_, exit)| exit.events_omitted > 0) {
        print_line("");
        print_line(format!("Past the log's cap: {}", counted(exit.events_omitted, "event")));
    }
}

/// One row for each key and source. Built-in defaults are left to `--json`.
fn policy_rows(start: &Start) -> Vec<[String; 3]> {
    let built_in = Source::BuiltIn.to_string();
    let set =
        start.policy.iter().filter(|rule| rule.source != built_in || rule.key == "network.mode");
    let set: Vec<_> = set.collect();
    let groups = set.chunk_by(|one, next| (&one.key, &one.source) == (&next.key, &next.source));
    let rows = groups.flat_map(|group| group.chunks(4)).map(|rules| {
        let values: Vec<_> = rules.iter().map(|rule| rule.value.as_str()).collect();
        [format!("  {}", rules[0].key), values.join(", "), rules[0].source.clone()]
    });
    let more = Some(start.rules_omitted).filter(|&count| count > 0);
    rows.chain(more.map(|count| [format!("  and {count} more"), String::new(), String::new()]))
        .collect()
}

fn section<const N: usize>(heading: &str, rows: impl IntoIterator<Item = [String; N]>) {
    let rows = Vec::from_iter(rows);
    if !rows.is_empty() {
        print_line("");
        print_line(heading);
        print_table(&rows);
    }
}

fn target(host: &str, port: Option<u16>) -> String {
    match port {
        Some(port) if host.contains(':') => format!("  [{host}]:{port}"),
        Some(port) => format!("  {host}:{port}"),
        None => format!("  {host}"),
    }
}
