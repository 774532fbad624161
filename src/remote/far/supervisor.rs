//! `boxrun remote work`: the child of a keeper. It does what `boxrun run` or `boxrun exec` would.

use super::control::running;
use super::served::Served;
use crate::config::{self, HostPaths};
use crate::failure::Failure;
use crate::plan::Request;
use crate::remote::wire::{Order, Stream, Work};
use crate::run::{self, Exec, Job, MakeUi, Ui};
use crate::workspace::RunId;
use crate::workspace::branch::Checkout;
use anyhow::{Context, Result};
use boxrun_sandbox::sys::inherited;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::mem::take;
use std::os::fd::RawFd;
use std::sync::Arc;

/// `keeper` is the descriptor of the socket to the keeper.
pub fn work(keeper: RawFd, run: &str, make_ui: MakeUi) -> Result<u8> {
    let keeper = Stream(inherited::take(keeper)?.into());
    inherited::close_rest()?;
    let served = Served::find(RunId::parse(run).context("that is no run's id")?)?;
    // The keeper answers once all that was said so far is in its spool.
    let tell_keeper =
        |_: &RunId| (&keeper.0).write_all(&[0]).and_then(|()| (&keeper.0).read_exact(&mut [0]));
    match keeper.receive_from_near()? {
        Work::Run(order) => {
            let ui = make_ui([order.quiet, order.verbose], &tell_keeper);
            supervise(&served, *order, ui.as_ref())
        }
        Work::Exec { argv, variables, folder, quiet } => {
            let (host_paths, running) = (&starting_in(&served, &folder), &running(&served)?);
            let ui = &*make_ui([quiet, false], &tell_keeper);
            let exec = Exec {
                host_paths,
                running,
                argv: &argv,
                variables,
                policy: None,
                ui,
                is_remote: true,
            };
            Ok(exec.run()?.ok_or_else(|| {
                Failure::new(format!("run {run} is ending, so nothing was started"))
            })?)
        }
    }
}

fn starting_in(Served { host_paths, .. }: &Served, folder: &OsStr) -> HostPaths {
    HostPaths { cwd: host_paths.project.join(folder).components().collect(), ..host_paths.clone() }
}

fn supervise(served: &Served, order: Order, ui: &dyn Ui) -> Result<u8> {
    let Order {
        profile,
        policy,
        environment,
        entrypoint,
        args,
        profile_named,
        wants_shell,
        install,
        folder,
        mut carried,
        ..
    } = order;
    let host_paths = starting_in(served, &folder);
    let checkout =
        Checkout::claim(&host_paths, served.run.clone()).context("the run has no clone")?;
    let asked = Vec::from_iter(policy.copy.iter().chain(&policy.sync).map(|it| it.value.clone()));
    let mut resolved = config::received(&host_paths, profile, policy, environment)?;
    // What the admin has left of these says which carried files the box gets. None of this account's is read.
    let allowed = [take(&mut resolved.policy.copy), take(&mut resolved.policy.sync)].concat();
    let capped = asked.iter().filter(|path| allowed.iter().all(|it| it.value != **path));
    capped.for_each(|path| carried.leave_out(&path.0));
    resolved.notes.iter().for_each(|note| ui.note(note));
    let carried = Some(Arc::new(carried));
    let request = Request {
        entrypoint,
        args,
        profile_named,
        wants_shell,
        install,
        carried,
        ..Request::default()
    };
    run::run_received(Job::new(&host_paths, &resolved, &request, ui), &checkout)
}
