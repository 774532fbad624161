//! The steps of a run, in order.

use super::acp;
use super::home::Home;
use super::keys::Keys;
use super::output_pipe::OutputPipes;
use super::platform::{self, Context, EarlyWatch};
use super::registration::RunRegistration;
use super::service::Service;
use super::session::{self, Session, Signals};
use super::terminal::Terminal;
use super::workspace::Workspace;
use crate::failure::{Failure, Message};
use crate::os::dir::{self, Dir};
use crate::os::waker::Waker;
use crate::plan::{self, Plan};
use anyhow::{Context as _, Result};
use boxrun_sandbox::Stdio;
use std::path::Path;
use std::thread::{self, Builder};

/// Runs the workspace's job, and gives the command's exit status.
///
/// With `Stdio::Inherit` the command is the user's: it gets a terminal if boxrun has one, and the
/// signals that boxrun gets.
pub fn run(workspace: &mut dyn Workspace, stdio: Stdio) -> Result<u8> {
    // 1. Turn the policy into a plan, and read its secrets. This changes nothing on the host.
    let mut early_watch = EarlyWatch::new(workspace.job());
    let mut plan = plan(workspace, &mut early_watch)?;
    platform::check(plan.isolation.target, &stdio)?;
    let keys = &Keys::read(workspace.job(), &mut plan)?;

    // 2. Keep a way back: a checkpoint, a review layer, or the record of a clone.
    let prepared = workspace.prepare(&plan)?;
    let job = workspace.job();

    // 3. Queue signals from here on, so that none ends boxrun before it has tidied up.
    session::block_sigio()?;
    let is_attached = matches!(stdio, Stdio::Inherit);
    let signals =
        is_attached.then(Signals::take).transpose().context("cannot take over signals")?;
    let acp = is_attached.then(|| acp::Relay::for_job(job)).transpose()?.flatten();
    let (acp, stdio) = acp.map_or((None, stdio), |(relay, pipes)| (Some(relay), pipes));
    let output = (job.is_detached && acp.is_none()).then(OutputPipes::new).transpose()?;
    let (output, stdio) = output.map_or((None, stdio), |(output, pipes)| (Some(output), pipes));
    let mut terminal = (is_attached && acp.is_none()).then(Terminal::find).flatten();
    let stdio = terminal.as_ref().map_or(stdio, |it| Stdio::Terminal(it.setup().clone()));

    // 4. Start the log, list the run for `boxrun ps`, and prepare the box's home. From here on, any
    //    return ends the log and says the messages that are still waiting.
    let registration = RunRegistration::new(job, &prepared.run, &plan.program)?;
    let (run, reports) = (prepared.run.clone(), &registration.reports);
    let mailbox = &*reports.mailbox;
    write_state(&plan)?;
    let planned_home = plan.home.clone();
    let home = Home::prepare(&planned_home, &keys.vault, job.ui)?;

    // 5. Make the sandbox, open its network, and mount the box's copies of protected paths.
    let context = Context { job, prepared, reports, keys, stdio, early_watch };
    let (sandbox, master) = platform::spawn(plan, context)?;
    if let Some((terminal, master)) = terminal.as_mut().zip(master) {
        terminal.connect(master)?;
    }

    // 6. Serve the box on threads, since this one may block on the terminal. Then start the command,
    //    and relay its terminal and signals until it ends.
    let (done, network) = (&Waker::new()?, sandbox.network());
    let outcome = thread::scope(|threads| {
        let attend = || {
            Builder::new().spawn_scoped(threads, || sandbox.guard(done))?;
            if let Some(network) = network {
                let lost = |error| Message::new(format!("the box has lost its network: {error}"));
                let serve = move || network.serve(done).map_err(|error| mailbox.post(lost(error)));
                Builder::new().spawn_scoped(threads, serve)?;
            }
            if home.has_logins() {
                Builder::new().spawn_scoped(threads, || home.keep_in_sync(done, mailbox))?;
            }
            acp.map(|relay| relay.spawn(threads, done, mailbox)).transpose()?;
            output.map(|pipes| pipes.spawn(threads, done)).transpose()?;
            registration.say_waiting();
            job.ui.started(&run)?;
            sandbox.start(job.keep.map(|keep| keep.idle));
            // This comes after the start, so that no second command can overtake the first.
            let service = Service::new(job, &registration, sandbox.as_ref(), done);
            Builder::new().spawn_scoped(threads, || service.serve())?;
            if let Some(sandbox) = sandbox.adjustable() {
                Builder::new().spawn_scoped(threads, || sandbox.answer_questions(done))?;
            }
            let (ui, is_remote) = (job.ui, job.request.carried.is_some());
            let session = Session { signals: signals.as_ref(), terminal, mailbox, ui, is_remote };
            session.attend(sandbox.as_ref())
        };
        let outcome = attend().inspect_err(|_| sandbox.kill());
        done.wake();
        outcome
    });

    // 7. Check what the box has left, copy its logins back, and log the exit status.
    let outcome = sandbox.finish(outcome);
    registration.say_waiting();
    home.finish(job.ui);
    registration.finish(&outcome);
    outcome
}

/// Makes the plan, and tells the user what came up.
pub fn plan(workspace: &dyn Workspace, early_watch: &mut EarlyWatch) -> Result<Plan> {
    let job = workspace.job();
    let plan =
        plan::build(job.host_paths, job.resolved, job.request, &mut |it| early_watch.add(it))?;
    job.ui.planned(job, &plan);
    plan.notes.iter().filter(|note| !workspace.has_said(note)).for_each(|note| job.ui.note(note));
    Ok(plan)
}

fn write_state(plan: &Plan) -> Result<()> {
    let cannot = |action: &str, path: &Path, error| {
        Failure::new(format!("cannot {action} {}: {error}", path.display()))
            .hint("check that its folder is writable and has room")
    };
    for folder in &plan.folders {
        Dir::create(folder).map_err(|error| cannot("create", folder, error))?;
    }
    for (path, contents) in &plan.records {
        dir::save(path, contents).map_err(|error| cannot("write", path, error))?;
    }
    Ok(())
}
