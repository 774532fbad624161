//! `boxrun remote call`: answers the one call on its standard input.

use super::served::{Served, Session};
use super::{clone, control, keeper, spool, visits, work};
use crate::config::HostPaths;
use crate::failure::Failure;
use crate::policy::Policy;
use crate::remote::wire::{Call, Stream};
use crate::workspace::branch::git::{self, HostGit};
use anyhow::Result;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::Command;

pub fn call() -> Result<u8> {
    let stream = Stream(io::stdin().as_fd().try_clone_to_owned()?.into());
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    if let Err(error) = stream.receive_from_near().and_then(|call| answer(call, &stream)) {
        stream.refuse(&error)?;
        // The near side may be in the middle of a file, and reads the refusal only afterwards.
        stream.0.shutdown(std::net::Shutdown::Write)?;
        io::copy(&mut &stream.0, &mut io::sink())?;
    }
    Ok(0)
}

fn answer(call: Call, stream: &Stream) -> Result<()> {
    match call {
        Call::Doctor => doctor(stream),
        Call::Open { run, key, name } => {
            stream.answer(&Served::create(run, &key, &name)?.host_paths.project.as_os_str())
        }
        Call::Clone { run, record, manifests } => {
            stream.answer(&clone::receive(stream, &Served::find(run)?, &record, &manifests)?)
        }
        Call::HasImage(image) => stream.answer(&clone::has_image(&image)?),
        Call::Image(image) => stream.answer(&clone::receive_image(stream, &image)?),
        Call::Start(session, screen) => keeper::start(stream, session, screen),
        Call::Follow { session, from } => spool::follow(stream, &Session::find(session)?, from),
        Call::Release { session, before } => {
            stream.answer(&spool::release(&Session::find(session)?, before)?)
        }
        Call::Visit(session, visit) => visits::pass_on(stream, &Session::find(session)?, &visit),
        Call::HasSession(run) => stream.answer(&Served::find(run)?.session(None)?.0.exists()),
        Call::Phase(run) => stream.answer(&Served::find(run)?.phase()?),
        Call::Control(run) => control::pass_on(stream, run),
        Call::Dial(run, port) => control::dial(stream, &Served::find(run)?, port),
        Call::Ports(run) => control::report_ports(stream, &Served::find(run)?),
        Call::Stop(run) => stream.answer(&control::stop(&Served::find(run)?)?),
        Call::Log(run) => stream.answer(&control::log(&Served::find(run)?)?),
        Call::Settle { run, only_looks } => {
            stream.answer(&work::settle(&Served::find(run)?, only_looks)?)
        }
        Call::Pack { run, order, only_looks } => {
            work::pack(stream, &Served::find(run)?, &order, only_looks)
        }
        Call::Lfs(run, part) => work::send_contents(stream, &Served::find(run)?, &part),
        Call::Forget(run) => {
            stream.answer(&Served::find(run).map_or(Ok(()), |it| work::forget(&it))?)
        }
    }
}

fn doctor(stream: &Stream) -> Result<()> {
    let report = Command::new(std::env::current_exe()?).args(["doctor", "--json"]).output()?;
    // There is no project yet, and the current folder must not be taken for one.
    let host_paths = HostPaths::find(None)?;
    let host_paths = HostPaths { project: host_paths.state.clone(), ..host_paths };
    let version = HostGit::find(&host_paths, &Policy::default())
        .and_then(|git| git::line(git.at("/".as_ref()).arg("--version")));
    stream.answer(&(report.stdout, version.map_err(|error| Failure::message_of(&error))))
}
