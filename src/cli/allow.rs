//! `boxrun allow`: widens a running box, and can keep the grant for later ones.

use super::on::ATTENDED;
use super::options::{List, Project, list, programs, text};
use super::output::{self, print_line};
use super::running::{self, Candidates, refuse_in_box};
use crate::config::{self, HostPaths, PROJECT_FILE, amend, host_groups};
use crate::failure::{Failure, Message};
use crate::os::dir::without_dots;
use crate::plan::network::is_filtered;
use crate::policy::hosts::HostPattern;
use crate::policy::quantity::{Port, Published};
use crate::policy::value::{NetworkMode, PathSpec, ProgramSpec, TextValue};
use crate::policy::{Setting, Source};
use crate::protect::quarantine;
use crate::remote::Phase;
use crate::remote::near::{RemoteRun, linger};
use crate::run::control::{Request, RunningBox};
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The supervisor may first have to ask package managers for their mirrors, or scan a large folder.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("grant").required(true).multiple(true))]
pub struct Args {
    /// A HOST[:PORT], a URL, a *.domain, a range or a @group
    #[arg(group = "grant", value_parser = list::<HostPattern>)]
    host: Vec<List<HostPattern>>,
    /// A program or a @group
    #[arg(long, group = "grant", value_name = "NAME", value_parser = programs)]
    bin: Vec<List<ProgramSpec>>,
    /// A path to read
    #[arg(long, group = "grant", value_name = "PATH")]
    ro: Vec<PathBuf>,
    /// A port of the box, to put on the host's loopback
    #[arg(long, group = "grant", value_name = "[HOST_PORT:]PORT", value_parser = list::<Published>)]
    publish: Vec<List<Published>>,
    /// A port on the host's loopback, for the box to reach
    #[arg(long, group = "grant", value_name = "PORT", value_parser = list::<Port>)]
    reach_port: Vec<List<Port>>,
    /// Keep it in the project's .boxrun.toml too
    #[arg(long)]
    save: bool,
    /// The box, from `boxrun ps` [default: this project's latest]
    #[arg(long)]
    run: Option<String>,
    #[command(flatten)]
    project: Project,
}

pub fn main(args: Args) -> Result<u8> {
    refuse_in_box("allow")?;
    let host_paths = args.project.host_paths()?;
    let Candidates { here: mut boxes, far } =
        running::candidates(&host_paths, args.run.as_deref())?;
    if boxes.is_empty() {
        let is_optional = args.save && args.run.is_none();
        let far = running::latest_running(far);
        let far =
            far.filter(|run| !is_optional || run.phase().is_ok_and(|it| it == Phase::Running));
        boxes.extend(far.as_ref().map(RemoteRun::as_running));
    }
    let grants = args.grants(&host_paths, boxes.iter().any(|one| one.far.is_some()))?;
    // A host means nothing to a box that has no filter.
    let filters = |one: &RunningBox| NetworkMode::parse(&one.entry.network).is_ok_and(is_filtered);
    let can_skip = args.save && args.run.is_none();
    if !args.host.is_empty() && (can_skip || boxes.iter().any(filters)) {
        boxes.retain(filters);
    }
    match boxes.last() {
        Some(one) if args.save && !one.is_of(&host_paths) => bail!(
            Failure::new(format!("run {} is of another project", one.entry.run))
                .hint(format!("to save it there, add -C {}", one.entry.project))
        ),
        None if !args.save => bail!(
            running::none_here(&host_paths)
                .hint("add --save to allow it in later runs, or name a box with --run")
        ),
        chosen => grants.iter().try_for_each(|it| grant(&host_paths, chosen, it, args.save))?,
    }
    if boxes.len() > 1 {
        print_line(
            "Other boxes are running here too: `boxrun ps` lists them, and --run names one.",
        );
    }
    Ok(0)
}

impl Args {
    fn grants(&self, host_paths: &HostPaths, is_far: bool) -> Result<Vec<Setting>> {
        // Only that machine knows what it has.
        let existing = |written: &Path| match is_far {
            true => text(&written.to_string_lossy()),
            false => existing(written, host_paths),
        };
        let mut grants = Vec::new();
        for host in self.host.concat() {
            host_groups::check_one(&host, &Source::Flag, host_paths)?;
            grants.push(Setting::AllowHost(host));
        }
        for program in self.bin.concat() {
            grants.push(Setting::Program(match program {
                ProgramSpec::Path(path) => ProgramSpec::Path(existing(&path.0)?),
                other => other,
            }));
        }
        for path in &self.ro {
            grants.push(Setting::Readonly(existing(path)?));
        }
        grants.extend(self.publish.concat().into_iter().map(Setting::Publish));
        grants.extend(self.reach_port.concat().into_iter().map(Setting::ReachPort));
        Ok(grants)
    }
}

/// `written` starts at the current folder. The result is as a policy file would have it.
fn existing(written: &Path, host_paths: &HostPaths) -> Result<PathSpec, Failure> {
    let path = without_dots(&host_paths.expand(written, &host_paths.cwd));
    let shown = host_paths.show(&path);
    match (path.exists(), path.to_str()) {
        (true, Some(_)) => Ok(PathSpec(shown.into())),
        (true, None) => Err(Failure::new(format!("{shown} is not UTF-8, as a policy must be"))
            .hint("allow the folder above it, or start the box with --ro")),
        (false, _) => Err(Failure::new(format!("{shown} does not exist")).hint("check the path")),
    }
}

/// Gives `setting` to a box, and with `save` to the later boxes of the project in `host_paths`.
pub fn grant(
    host_paths: &HostPaths,
    running: Option<&RunningBox>,
    setting: &Setting,
    save: bool,
) -> Result<()> {
    let named = setting.to_string();
    if let Some(one) = running {
        let request = match setting {
            Setting::AllowHost(_) => Request::Allow { pattern: named.clone() },
            _ => Request::Grant { key: setting.key().name.into(), value: named.clone() },
        };
        let far = one
            .far
            .as_ref()
            .and_then(|_| running::far_runs(host_paths, Some(&one.entry.run), ATTENDED).pop());
        if let Some(run) = &far {
            // The far side knows only its own admin.
            config::widen(&run.host_paths, &run.policy()?, setting)?;
        }
        one.ask::<()>(host_paths, &request, REPLY_TIMEOUT)?;
        if let (Some(run), Setting::Publish(published)) = (&far, setting) {
            linger::spawn(run, &[*published], false)?;
        }
        print_line(format!("Run {} {}.", one.entry.run, describe(setting)));
    }
    if !save {
        return Ok(());
    }
    host_paths.check_project()?;
    let write = |path: &Path, text: &[u8]| quarantine::write_own(host_paths, path, text);
    amend::add(host_paths, setting.clone(), write)?;
    print_line(format!("{named} is in {PROJECT_FILE}."));
    let policy = config::load(host_paths, None, Vec::new())?.policy;
    if !policy.settings().iter().any(|counted| counted.value == *setting) {
        let why = "`boxrun explain` says why; `boxrun trust` shows all that this project widens";
        output::say(&Message::new(format!("later runs will not allow {named} yet")).hint(why));
    }
    Ok(())
}

fn describe(grant: &Setting) -> String {
    match grant {
        Setting::Program(program) => format!("may now run {program}"),
        Setting::Readonly(path) => format!("may now read {path}"),
        Setting::Publish(Published::Auto) => "now has its ports on the host's localhost".into(),
        Setting::Publish(Published::Port { host, inside }) => {
            format!("now has its port {inside} at localhost:{host}")
        }
        Setting::ReachPort(port) => format!("may now reach the host's localhost:{port}"),
        host => format!("may now reach {host}"),
    }
}
