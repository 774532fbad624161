//! `boxrun doctor`: whether boxes work on this host, and what to change if not.

mod check;
mod far;
#[cfg(target_os = "linux")]
mod kernel;
mod trial;

use super::on;
use super::output::{print_json, print_line};
use crate::config::HostPaths;
use crate::failure::status;
use anyhow::Result;
use check::{Check, Status};
use serde_json::json;

#[derive(clap::Args)]
#[command(mut_arg("on", |it| it.help("Check ssh://[USER@]HOST[:PORT], or kubernetes://CONTEXT/NAMESPACE")))]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    on: on::Args,
}

pub fn main(args: Args) -> Result<u8> {
    let host_paths = HostPaths::find(None)?;
    let place = args.on.on.as_ref().map(|destination| format!("on {destination}"));
    let (checks, agents) = match args.on.sending()? {
        Some(sending) => far::checks(&host_paths, &sending),
        None => checks_here(&host_paths),
    };
    let works = none_failed(&checks);
    if args.json {
        print_json(&json!({ "ok": works, "checks": checks, "agents": agents }));
    } else {
        for section in [&checks, &agents].into_iter().filter(|it| !it.is_empty()) {
            print(section);
            print_line("");
        }
        print_line(match works {
            true => format!("Boxes work {}.", place.as_deref().unwrap_or("on this host")),
            false => format!("Boxes do not work {} yet.", place.as_deref().unwrap_or("here")),
        });
    }
    Ok(if works { 0 } else { status::REFUSED })
}

/// Also gives a check for each agent.
fn checks_here(host_paths: &HostPaths) -> (Vec<Check>, Vec<Check>) {
    #[cfg(target_os = "linux")]
    let mut checks = kernel::checks(host_paths);
    #[cfg(not(target_os = "linux"))]
    let mut checks =
        vec![Check::required("seatbelt", "a profile applies", crate::backend::macos::probe())];
    let (whole_box, agents) = trial::checks(host_paths, none_failed(&checks));
    checks.push(whole_box);
    (checks, agents)
}

fn none_failed(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.status != Status::Failed)
}

fn print(checks: &[Check]) {
    for Check { name, status, detail, hints, .. } in checks {
        print_line(format!("{:8} {name:16} {detail}", status.word()));
        hints.iter().for_each(|hint| print_line(format!("{:11}{hint}", "")));
    }
}
