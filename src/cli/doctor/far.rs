//! `boxrun doctor --on`: the way to another machine, and that machine's own report.

use super::check::Check;
use crate::cli::console::Console;
use crate::config::HostPaths;
use crate::failure::Failure;
use crate::remote::near::{self, Findings, Sending};
use serde::Deserialize;

#[derive(Deserialize)]
struct Report {
    checks: Vec<Check>,
    agents: Vec<Check>,
}

/// Also gives a check for each agent.
pub fn checks(host_paths: &HostPaths, sending: &Sending) -> (Vec<Check>, Vec<Check>) {
    // The current folder may be the home, where the user's own kubectl is.
    let outside = HostPaths { project: host_paths.state.clone(), ..host_paths.clone() };
    let host_paths = if host_paths.check_project().is_ok() { host_paths } else { &outside };
    let Findings { checks, report } = near::examine(host_paths, sending, &Console::default());
    let of_the_way = |(name, outcome): (&str, Result<String, Failure>)| match outcome {
        Ok(works) => Check::required(name, &works, Ok(())),
        Err(failure) => Check::required(name, "", Err(failure)),
    };
    let mut checks = Vec::from_iter(checks.into_iter().map(of_the_way));
    match report.map(|printed| serde_json::from_slice::<Report>(&printed)) {
        Some(Ok(report)) => {
            ([checks, report.checks].into_iter().flatten().collect(), report.agents)
        }
        Some(Err(error)) => {
            let failure = Failure::new(format!("it has printed no report: {error}"));
            checks.push(Check::required(
                "doctor",
                "",
                Err(failure.hint("run `boxrun doctor` there")),
            ));
            (checks, Vec::new())
        }
        None => (checks, Vec::new()),
    }
}
