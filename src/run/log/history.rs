//! Reads the log back, run by run.

use super::file::LogFile;
use super::record::{
    Decision, Denied, Exit, FORMAT, Lacked, Line, Opened, Record, Refusal, Start, Traffic,
};
use crate::config::HostPaths;
use crate::failure::Failure;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// In bytes.
const MAX_OF_A_FAR_RUN: usize = 1 << 20;
const MAX_EXIT: usize = 1 << 10;

#[derive(Default)]
pub struct Run {
    pub id: String,
    /// The time of its first record.
    pub started: String,
    /// None if it has been rotated out.
    pub start: Option<Start>,
    pub hosts: BTreeMap<(String, u16), Traffic>,
    pub refusals: BTreeMap<(String, Option<u16>), Refusal>,
    pub lacked: Vec<Lacked>,
    pub denied: Vec<Denied>,
    pub allowed: Vec<String>,
    pub requests: Vec<super::record::Request>,
    pub opened: Vec<Opened>,
    pub published: BTreeSet<u16>,
    /// With its time. None if the run goes on, or was killed.
    pub exit: Option<(String, Exit)>,
}

/// Reads all lines, skipping those that are damaged or in a newer format.
fn lines(host_paths: &HostPaths) -> Result<Vec<Line>, Failure> {
    let file = LogFile::of(host_paths);
    let bytes = file.read().map_err(|error| {
        Failure::new(format!("cannot read the log {}: {error}", host_paths.show(&file.path())))
            .hint("remove it, and the next run starts a new one")
    })?;
    let lines = bytes.split(|&byte| byte == b'\n').filter_map(parse);
    Ok(lines.filter(|line| line.format == FORMAT).collect())
}

/// This project's decisions, each with its time, the oldest first.
pub fn decisions(host_paths: &HostPaths) -> Result<Vec<(String, Decision)>, Failure> {
    let decisions = lines(host_paths)?.into_iter().filter_map(|line| match line.record {
        Record::Decision(decision) => Some((line.time, decision)),
        _ => None,
    });
    Ok(decisions.collect())
}

/// One run's lines, for [`adopt`] and [`read_with`] on the machine that has sent it.
pub fn export(host_paths: &HostPaths, run: &str) -> Result<Vec<u8>, Failure> {
    Ok(render(lines(host_paths)?.into_iter().filter(|line| line.run == run)))
}

/// Adds what another machine has logged of `run`.
pub fn adopt(host_paths: &HostPaths, run: &str, exported: &[u8]) -> io::Result<()> {
    LogFile::of(host_paths).append(&render(of_run(run, exported)))
}

/// That machine has no say about other runs, or about decisions.
fn of_run(run: &str, exported: &[u8]) -> impl Iterator<Item = Line> {
    let lines = exported.split(|&byte| byte == b'\n').filter_map(parse);
    lines.filter(move |it| {
        it.format == FORMAT && it.run == run && !matches!(it.record, Record::Decision(_))
    })
}

/// Another machine must not be able to push this one's runs out of the log. The exit always fits.
fn render(lines: impl Iterator<Item = Line>) -> Vec<u8> {
    let (mut text, mut exit) = (String::new(), String::new());
    for line in lines {
        let Ok(json) = serde_json::to_string(&line) else { continue };
        match line.record {
            Record::Exit(_) if json.len() < MAX_EXIT => exit = json + "\n",
            _ if text.len() + json.len() < MAX_OF_A_FAR_RUN => text += &(json + "\n"),
            _ => {}
        }
    }
    (text + &exit).into()
}

/// This project's runs, the oldest first.
pub fn read(host_paths: &HostPaths) -> Result<Vec<Run>, Failure> {
    read_with(host_paths, &[])
}

/// The same, with the exported lines of runs that are still on other machines.
pub fn read_with(host_paths: &HostPaths, far: &[(String, Vec<u8>)]) -> Result<Vec<Run>, Failure> {
    let far = far.iter().flat_map(|(run, exported)| of_run(run, exported));
    let of_runs = lines(host_paths)?.into_iter().chain(far).filter(|line| !line.run.is_empty());
    let mut runs = BTreeMap::<String, Run>::new();
    for Line { run: id, time, record, .. } in of_runs {
        let new = || Run { id: id.clone(), started: time.clone(), ..Run::default() };
        let run = runs.entry(id.clone()).or_insert_with(new);
        match record {
            Record::Start(start) => run.start = Some(start),
            Record::Host(row) => drop(run.hosts.insert((row.host.clone(), row.port), row)),
            Record::Refusal(row) => drop(run.refusals.insert((row.host.clone(), row.port), row)),
            Record::Lacked(lacked) => run.lacked.push(lacked),
            Record::Opened(page) => run.opened.push(page),
            Record::Request(request) => run.requests.push(request),
            Record::Denied(denied) => run.denied.push(denied),
            Record::Allowed { pattern } => run.allowed.push(pattern),
            Record::Published { port } => drop(run.published.insert(port)),
            Record::Exit(exit) => run.exit = Some((time, exit)),
            Record::Decision(_) => {}
        }
    }
    Ok(runs.into_values().collect())
}

/// A write that a full disk cut short leaves half a line in front of the next.
fn parse(line: &[u8]) -> Option<Line> {
    let start = memchr::memmem::rfind(line, br#"{"format":"#)?;
    serde_json::from_slice(&line[start..]).ok()
}
