//! `boxrun status`: this project's boxes, and all that waits for the user.

use super::console::Console;
use super::options::Project;
use super::output::{counted, print_json, print_line};
use super::running::{self, refuse_in_box};
use super::{protected, requests};
use crate::protect::copies::Copies;
use crate::remote::near::Manner;
use crate::run::log::history;
use crate::run::review;
use crate::workspace::layer::ReviewLayer;
use anyhow::Result;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    project: Project,
}

pub fn main(args: Args) -> Result<u8> {
    refuse_in_box("status")?;
    let host_paths = args.project.host_paths()?;
    let boxes =
        Vec::from_iter(running::candidates(&host_paths, None)?.here.into_iter().map(|it| it.entry));
    let far = running::far_runs(&host_paths, None, Manner::Unattended);
    let mut asked = requests::pending_with(&host_paths, &far);
    asked.retain(|one| one.from.is_of(&host_paths));
    let in_review = match ReviewLayer::exists(&host_paths) {
        true => review::pending(&host_paths, &Console::default())?.len(),
        false => 0,
    };
    let copies = Copies::of(&host_paths).pending(None).map_err(protected::unreadable)?;
    let files = copies.into_iter().filter(|change| change.is_file_or_link());
    let protected: Vec<PathBuf> = files.map(|change| change.path).collect();
    let latest = history::read(&host_paths)?
        .into_iter()
        .rev()
        .find_map(|run| Some((run.id, run.exit?.1.status)));

    if args.json {
        print_json(&json!({
            "project": host_paths.project.to_string_lossy(),
            "running": boxes,
            "remote": Vec::from_iter(far.iter().map(|it| json!({ "run": it.id(), "on": it.on().to_string() }))),
            "requests": Vec::from_iter(asked.iter().map(requests::Pending::json)),
            "review_changes": in_review,
            "protected_changes": Vec::from_iter(protected.iter().map(|path| path.to_string_lossy())),
            "latest": latest.map(|(run, status)| json!({ "run": run, "status": status })),
        }));
        return Ok(0);
    }
    print_line(format!("Project {}", host_paths.show(&host_paths.project)));
    if boxes.is_empty() && far.is_empty() {
        print_line("No box is running.");
    }
    for entry in &boxes {
        print_line(format!(
            "Run {} is running {}, with profile {}.",
            entry.run, entry.program, entry.profile
        ));
    }
    for (run, on) in far.iter().map(|it| (it.id(), it.on())) {
        print_line(format!("Run {run} is on {on}: `boxrun wait {run}` brings its work home."));
    }
    if let Some((run, status)) = latest {
        print_line(format!(
            "The latest run that ended, {run}, had status {status}: see `boxrun log {run}`."
        ));
    }
    let next = "see `boxrun diff`, then `boxrun apply` or `boxrun discard`";
    if in_review > 0 {
        print_line(format!("The review layer holds {}: {next}.", counted(in_review, "change")));
    }
    if !protected.is_empty() {
        print_line(format!(
            "Protected changes wait in {}: {next}.",
            host_paths.show_some(&protected)
        ));
    }
    if !asked.is_empty() {
        print_line("These requests wait for `boxrun approve` or `boxrun deny`:");
        requests::print(&asked, &host_paths);
    }
    Ok(0)
}
