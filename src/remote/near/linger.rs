//! `boxrun remote linger`: a process in the background, for what a far run needs of this machine while
//! nobody attends it: its published ports, and the rest of its input. It ends with the run.

use super::link::Manner;
use super::ports::Forward;
use super::record::RemoteRun;
use super::{attend, feed};
use crate::config::HostPaths;
use crate::plan::network::Network;
use crate::policy::quantity::Published;
use crate::remote::wire::{Call, Input, Lost, SessionId, Stream};
use crate::workspace::RunId;
use anyhow::{Context, Result};
use boxrun_sandbox::sys::inherited;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

/// The far side decides how many ports `auto` takes, and which.
const MAX_AUTO: usize = 64;
const LOWEST_AUTO: u16 = 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Returns once the ports are open. With `feeds`, the new process takes over this one's stdin.
pub fn spawn(run: &RemoteRun, published: &[Published], feeds: bool) -> Result<()> {
    if published.is_empty() && !feeds {
        return Ok(());
    }
    let (own, theirs) = UnixStream::pair()?;
    let mut command =
        Command::new(std::env::current_exe().context("cannot find boxrun's own path")?);
    command.args(["remote", "linger", &run.id().to_string()]).args(feeds.then_some("--feed"));
    command.args(published.iter().map(ToString::to_string)).current_dir(&run.host_paths.project);
    command.stdin(if feeds { Stdio::inherit() } else { Stdio::null() });
    command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
    command.spawn().context("cannot start boxrun in the background")?;
    drop(command);
    Stream(own).reply()
}

pub fn main(run: &str, published: &[Published], feeds: bool) -> Result<u8> {
    // Whoever reads a pipe that was inherited would wait for this process.
    inherited::close_rest()?;
    let starter = Stream(io::stdout().as_fd().try_clone_to_owned()?.into());
    rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let mut ports = Network::default();
    published.iter().for_each(|it| ports.add_published(*it));
    let (run, _fixed) = match open(run, &ports) {
        Ok(opened) => opened,
        Err(error) => return starter.refuse(&error).map(|()| 1),
    };
    let _feeding =
        feeds.then(|| run.feeding().and_then(|it| it.lock().map(|()| it))).transpose()?;
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    starter.answer(&())?;

    let feed =
        || feed::spawn(&run.peer, &SessionId::of(run.id()), Input::Stdin, attend::own_input()?);
    let feeder = feeds.then(feed).transpose()?;
    if let Some(feeder) = feeder.filter(|_| published.is_empty()) {
        std::thread::Builder::new().spawn(|| feeder.join().map(|()| std::process::exit(0)))?;
    }
    let (mut automatic, mut pause) = (BTreeMap::new(), FIRST_PAUSE);
    while run.exists() {
        let mut on_ports = |listening: BTreeSet<u16>| {
            pause = FIRST_PAUSE;
            let is_free = |port: &&u16| {
                ports.publish_all && ports.publish.iter().all(|it| it.inside != **port)
            };
            let wanted =
                Vec::from_iter(listening.range(LOWEST_AUTO..).filter(is_free).take(MAX_AUTO));
            automatic.retain(|port, _| wanted.contains(&port));
            for &port in wanted {
                automatic.entry(port).or_insert_with(|| Forward::open(&run.peer, port, port));
            }
        };
        match watch(&run, &mut on_ports) {
            Err(error) if error.is::<Lost>() => std::thread::sleep(pause),
            _ => break,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    Ok(0)
}

/// This process still has the user's terminal, so ssh can ask for a password.
fn open(run: &str, ports: &Network) -> Result<(RemoteRun, Vec<Forward>)> {
    let id = RunId::parse(run).context("that is no run's id")?;
    let run = RemoteRun::load(&HostPaths::find(None)?, id, Manner::Attended(|_| ()))?
        .context("the run has ended")?;
    let forwards = ports.publish.iter().map(|it| Forward::open(&run.peer, it.host, it.inside));
    let forwards = forwards.collect::<Result<_, _>>()?;
    run.peer.any_link()?;
    Ok((run, forwards))
}

/// Returns when the run has ended.
fn watch(run: &RemoteRun, on_ports: &mut dyn FnMut(BTreeSet<u16>)) -> Result<()> {
    let stream = run.peer.call(&Call::Ports(run.id().clone()))?;
    while let Some(listening) = stream.reply()? {
        on_ports(listening);
    }
    Ok(())
}
