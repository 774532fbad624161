//! The steps of a run on another machine, in order.

use super::attend::{self, Attendant};
use super::follow::Follower;
use super::install::same_build;
use super::peer::Peer;
use super::record::RemoteRun;
use super::sending::Sending;
use super::watchdog::Watchdog;
use super::{linger, order, send};
use crate::plan;
use crate::remote::destination::Destination;
use crate::remote::kubernetes::JobSpec;
use crate::remote::wire::{Event, SessionId, Work};
use crate::run::{Job, OutgoingImage, Terminal, branch, carry};
use crate::workspace::RunId;
use crate::workspace::branch::Origin;
use anyhow::Result;
use std::ffi::OsString;
use std::sync::Arc;

pub enum Outcome {
    Detached(RunId),
    Ended(u8),
}

pub fn start(job: Job, sending: &Sending) -> Result<Outcome> {
    let Job { host_paths, resolved, ui, .. } = job;

    // 1. Judge all that can be judged here, and make the clone. Nothing has left this machine yet.
    let origin = Origin::find(host_paths, &resolved.policy)?;
    let start = branch::find_start(resolved, &origin)?;
    let queried = carry::without_far_grants(resolved);
    let here = order::on_this_system(host_paths);
    let mut query = plan::query(&here, &queried)?;
    carry::check_keys(&query)?;
    let image = OutgoingImage::of(Job { host_paths: &here, ..job })?;
    branch::describe_start(job, &origin, &start)?;
    let staged = send::Staged::make(Job { host_paths: &here, ..job }, &origin, &start, &mut query)?;

    // 2. Record the run. From here on it can be found, whatever happens to this process.
    let terminal = (!sending.detach).then(Terminal::find).flatten();
    let peer = Arc::new(peer(job, sending, staged.run().clone()));
    let stored = order::stored(job, sending, &peer, staged.record.clone(), terminal.is_some());
    let mut run = RemoteRun { peer: peer.clone(), host_paths: here.clone(), stored };
    let _lock = run.create()?;
    let (watchdog, mut has_job) = (Watchdog::spawn(&run)?, false);

    // 3. Reach the machine, and send the clone and the image. Open the ports here.
    let prepare = || {
        staged.keep_start_objects(&run)?;
        if let Destination::Kubernetes(cluster) = sending.destination {
            let (id, profile) = (run.id().to_string(), resolved.profile.name());
            peer.kubectl(cluster)?
                .create(&job_spec(job, sending, &id, &profile), &|it| ui.note(it))?;
            has_job = true;
        }
        same_build(&peer, sending.consent)?;
        let seen_at: OsString = peer.ask(&order::open(&run), ui)?;
        let carried =
            carry::gather(Job { host_paths: &here, ..job }, &mut query, seen_at.as_ref())?;
        staged.send(&peer, ui, sending.verbose)?;
        let image = image.map(|image| send::image(job, &peer, image)).transpose()?;
        let order =
            order::order(job, sending, plan::Carried { image, ..carried }, seen_at.as_ref())?;
        let published = Vec::from_iter(resolved.policy.publish.iter().map(|it| it.value));
        let feeds = sending.detach && attend::has_input();
        linger::spawn(&run, &published, feeds).map(|()| (Work::Run(Box::new(order)), feeds))
    };
    let (work, feeds) = prepare().inspect_err(|_| run.discard_quickly(has_job, ui))?;

    // 4. Start it. The keys go in this one message.
    run.stored.may_have_started = true;
    run.save()?;
    drop(watchdog);
    let session = SessionId::of(run.id());
    let attended = attend::start(&peer, &session, terminal.as_ref(), &work, ui).and_then(|()| {
        // 5. Relay its streams and signals until it ends, or with --detach until its box is ready.
        match sending.detach {
            true => await_start(&peer, &session, feeds, job),
            false => Attendant { peer: &peer, session: &session, terminal, ui }.attend().map(Some),
        }
    });
    match attended.map_err(|error| run.explain(error, ui))? {
        None => Ok(Outcome::Detached(run.id().clone())),
        // 6. Fetch its work and its log, and remove it from that machine.
        Some(status) => run
            .finish(Job { host_paths: &here, resolved: &queried, ..job }, status)
            .map(Outcome::Ended),
    }
}

/// `None` once the command starts, or else how the run has ended without that.
fn await_start(
    peer: &Arc<Peer>,
    session: &SessionId,
    is_fed: bool,
    job: Job,
) -> Result<Option<Option<u8>>> {
    if !is_fed {
        attend::end_input(peer, session, job.ui)?;
    }
    let mut follower = Follower::new(peer, session);
    loop {
        match follower.next(job.ui)? {
            Event::Started => return Ok(None),
            Event::Ended(status) => return Ok(Some(status)),
            Event::Output(_, said) => job.ui.repeat(&said),
            Event::Keyboard => {}
        }
    }
}

fn peer(Job { host_paths, resolved, .. }: Job, sending: &Sending, run: RunId) -> Peer {
    Peer::new(sending.destination.clone(), run, host_paths, &resolved.policy, sending.manner)
}

fn job_spec<'a>(
    job: Job<'a>,
    sending: &Sending<'a>,
    run: &'a str,
    profile: &'a str,
) -> JobSpec<'a> {
    JobSpec { run, profile, image: sending.pod_image, policy: &job.resolved.policy }
}

/// The Job that [`start`] would create. `None` unless the destination is a cluster.
pub fn manifest(job: Job, sending: &Sending) -> Result<Option<serde_json::Value>> {
    let Destination::Kubernetes(cluster) = sending.destination else { return Ok(None) };
    let (run, profile) = (RunId::new(), job.resolved.profile.name());
    let kubectl = peer(job, sending, run.clone()).kubectl(cluster)?;
    Ok(Some(kubectl.manifest(&job_spec(job, sending, &run.to_string(), &profile))?))
}
