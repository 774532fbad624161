//! The box that packs up the work in a clone, so that the host's git never has to open it.
//!
//! It has the clone, an empty home and no network. Its only way out is its standard output.

use super::Starting;
use crate::config::{self, Loaded, Places, Target};
use crate::failure::status;
use crate::plan::{self, Isolation, Op, Request, Step, Variable};
use crate::policy::quantity::{Limit, Time};
use crate::policy::value::{NetworkMode, PathSpec};
use crate::policy::view::Access;
use crate::policy::{Policy, Setting, Source, Sourced};
use crate::sys::process;
use crate::workspace::branch::{Checkout, Origin, Record, git};
use anyhow::{Result, bail};
use nix::sys::wait::{WaitStatus, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Where a Linux box finds the clone. A Mac's is granted it in place.
const CLONE: &str = "/clone";
const TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Gives the file for [`Origin::fetch`].
pub fn pack(
    places: &Places,
    origin: &Origin,
    checkout: &Checkout,
    record: &Record,
) -> Result<PathBuf> {
    let scratch = checkout.scratch()?;
    let (parcel, errors) = (scratch.join("parcel"), scratch.join("errors"));
    let (output, mut complaints) = (File::create(&parcel)?, File::create(&errors)?);
    // A process of its own, since a box takes its streams and its terminal from its supervisor.
    let child = process::fork(|| {
        let outcome = redirect(&output, &complaints)
            .and_then(|()| run(&apart(places, &scratch)?, origin, checkout, record));
        outcome.unwrap_or_else(|error| {
            let _ = writeln!(complaints, "{error:#}");
            status::REFUSED
        })
    })?;
    if !matches!(waitpid(child, None)?, WaitStatus::Exited(_, 0)) {
        let mut text = Vec::new();
        File::open(errors)?.take(4096).read_to_end(&mut text)?;
        bail!("packing it failed: {}", git::complaint(&text));
    }
    Ok(parcel)
}

fn redirect(output: &File, errors: &File) -> Result<()> {
    nix::unistd::setsid()?;
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
    dup2_stdin(File::open("/dev/null")?)?;
    dup2_stdout(output)?;
    Ok(dup2_stderr(errors)?)
}

/// With an empty project, nothing in the clone has a say in the plan.
fn apart(places: &Places, scratch: &Path) -> Result<Places> {
    let [project, state, config] = ["project", "state", "config"].map(|name| scratch.join(name));
    fs::create_dir(&project)?;
    Ok(Places { cwd: project.clone(), project, state, config, ..places.clone() })
}

fn run(places: &Places, origin: &Origin, checkout: &Checkout, record: &Record) -> Result<u8> {
    let usual = config::load(places, Some("default".as_ref()), Vec::new())?;
    let mut policy = Policy::default();
    let programs = usual.policy.settings().into_iter().map(|setting| setting.value);
    let programs = programs.filter(|setting| matches!(setting, Setting::Program(_)));
    for value in programs
        .chain([Setting::Network(NetworkMode::None), Setting::Timeout(Limit::At(Time(TIMEOUT)))])
    {
        policy.apply(Sourced { value, source: Source::BuiltIn });
    }
    let clone = match places.target {
        Target::Linux => CLONE.into(),
        Target::Macos => {
            let value = Setting::Writable(PathSpec(checkout.path()));
            policy.apply(Sourced { value, source: Source::BuiltIn });
            checkout.path()
        }
    };
    let loaded = Loaded { policy, ..usual };
    let starting = Starting::new(&Isolation::of(places, &loaded.policy))?;

    let message = format!("Keep the uncommitted work of run {}", checkout.run);
    let script = ["/bin/sh", "-ec", include_str!("pack.sh"), "pack"].map(Into::into);
    let args = [&script[..], &[clone.into(), (&record.base).into(), message.into()]].concat();
    let request = Request { args, ..Request::default() };
    let mut plan = plan::build(places, &loaded, &request)?;
    let mount = [Op::FOLDER, Op::Bind(checkout.path(), Access::Writable)];
    if let Some(tree) = plan.mounts() {
        tree.steps.extend(mount.map(|op| Step { at: CLONE.into(), op }));
        tree.writable.push(CLONE.into());
    }
    for (name, value) in origin.identity.clone() {
        plan.launch.environment.push(Variable { name, value: value.into(), private: false });
    }
    match starting.run(places, &loaded, &checkout.run, plan, &|_| {})? {
        status::TIMED_OUT => bail!("it took over {}", Time(TIMEOUT)),
        status => Ok(status),
    }
}
