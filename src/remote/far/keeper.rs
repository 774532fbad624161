//! The keeper stands where the user's terminal would: it holds a session's streams, so that the
//! command notices no lost link. Output waits in the spool. Input is never written to a file.

use super::served::{ENDING, Ending, STARTED, Session, own_command, socket_path};
use super::spool::Spool;
use super::streams::{Streams, wants_keys};
use super::visits::Visits;
use crate::failure::status;
use crate::os::dir::{self, Dir};
use crate::remote::wire::{Event, Output, Screen, SessionId, Stream, read_frame};
use anyhow::{Context, Result};
use boxrun_sandbox::sys::process;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::Arc;

const PIECE: usize = 64 << 10;
/// More than a pipe holds. What the command has left running may go on writing for ever.
const MAX_LEFT_OVER: usize = 64;
/// A terminal has no event for a change of its modes.
const MODES_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Keys pass through this process, so it must leave no core dump.
pub fn keep_memory_private() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

struct Keeper {
    session: Session,
    spool: Spool,
    ending: File,
    outputs: Vec<(Output, File)>,
    visits: Arc<Visits>,
    /// The supervisor sends a byte here when its box is ready, and closes it when it exits.
    notices: UnixStream,
    is_waiting_for_keys: bool,
}

/// Answers the call, and then keeps the session until it ends.
pub fn start(stream: &Stream, id: SessionId, screen: Option<Screen>) -> Result<()> {
    keep_memory_private()?;
    let (work, run) = (read_frame(&stream.0)?, id.run.to_string());
    let session = Session::find(id)?;
    rustix::process::setsid()?;

    // The folder gets its name last. That fails if an earlier try has come so far.
    let draft = session.0.with_extension(dir::unique_name());
    let folder = Dir::create(&draft)?;
    folder.lock()?;
    let (spool, listener) = (Spool::create(&folder)?, UnixListener::bind(socket_path(&folder))?);
    let ending = folder.new_file(ENDING.as_ref(), 0o600)?;
    write_ending(&ending, None)?;
    let (Streams { terminal, stdin, outputs }, [input, output, errors]) = Streams::open(screen)?;
    if let Err(error) = fs::rename(&draft, &session.0) {
        crate::os::remove::remove_all(&draft)?;
        return if session.0.exists() { stream.answer(&()) } else { Err(error.into()) };
    }

    let (notices, its_notices) = UnixStream::pair()?;
    rustix::io::fcntl_setfd(&its_notices, rustix::io::FdFlags::empty())?;
    let mut command = own_command("work");
    command.arg(its_notices.as_raw_fd().to_string()).arg(run);
    command.stdin(input).stdout(output).stderr(errors);
    // A page must not open on this machine's screen.
    command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY").env_remove("BROWSER");
    // The supervisor raises the limit again, and gives the box the user's own.
    crate::os::open_files::restore();
    let supervisor =
        process::detach(&mut command).spawn().context("cannot start the supervisor")?;
    drop((command, its_notices));
    (&notices).write_all(&work)?;
    drop(work);

    let is_waiting_for_keys = terminal.is_some();
    let visits = Visits::serve(
        listener,
        Pid::from_child(&supervisor),
        [terminal, stdin],
        spool.watchers.clone(),
    )?;
    // If the link has just been lost, the near side asks again.
    let _ = stream.answer(&());
    let _ = stream.0.shutdown(Shutdown::Both);
    Keeper { session, spool, ending, outputs, visits, notices, is_waiting_for_keys }
        .keep(supervisor)
}

fn write_ending(file: &File, ending: Option<Ending>) -> Result<()> {
    Ok(file.write_all_at(&postcard::to_stdvec(&ending)?, 0)?)
}

impl Keeper {
    fn keep(mut self, mut supervisor: Child) -> Result<()> {
        loop {
            let timeout = self.is_waiting_for_keys.then_some(&MODES_INTERVAL);
            let mut ready = vec![PollFd::new(&self.notices, PollFlags::IN)];
            ready.extend(self.outputs.iter().map(|(_, file)| PollFd::new(file, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut ready, timeout))?;
            let has_notice = !ready[0].revents().is_empty();

            if self.is_waiting_for_keys && self.visits.terminal.as_ref().is_some_and(wants_keys) {
                self.is_waiting_for_keys = false;
                self.spool.append(&self.session, &Event::Keyboard)?;
            }
            self.spool_output(if has_notice { MAX_LEFT_OVER } else { 1 })?;
            if has_notice && !(&self.notices).read(&mut [0]).is_ok_and(|length| length > 0) {
                break;
            } else if has_notice {
                dir::save(&self.session.0.join(STARTED), b"")?;
                self.spool.append(&self.session, &Event::Started)?;
                // If the supervisor has gone, the next read tells.
                let _ = (&self.notices).write_all(&[0]);
            }
        }
        let end = supervisor.wait()?;
        self.spool_output(MAX_LEFT_OVER)?;
        let status = end.code().map(|code| code as u8).or(end.signal().map(status::of_signal));
        let has_dropped_output = self.spool.has_dropped;
        // Whoever reads the output must not take a part of it for a success.
        let status =
            status.filter(|&own| own != 0 || !has_dropped_output).unwrap_or(status::REFUSED);
        write_ending(&self.ending, Some(Ending { status, has_dropped_output }))
    }

    /// Takes what is waiting, but at most so many pieces of each output.
    fn spool_output(&mut self, most_pieces: usize) -> Result<()> {
        let (mut piece, mut open) = ([0; PIECE], Vec::new());
        'outputs: for (output, mut file) in self.outputs.drain(..) {
            for _ in 0..most_pieces {
                // A terminal's descriptor is shared with the writer of keys, which must block.
                if poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&Timespec::default()))
                    != Ok(1)
                {
                    break;
                }
                match file.read(&mut piece) {
                    Ok(length @ 1..) if self.visits.is_read(output) => {
                        self.spool.append(
                            &self.session,
                            &Event::Output(output, piece[..length].into()),
                        )?;
                    }
                    _ => continue 'outputs,
                }
            }
            open.push((output, file));
        }
        self.outputs = open;
        Ok(())
    }
}
