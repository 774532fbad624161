//! The client's side of `boxrun exec`. The supervisor starts the command, and this process attends it
//! just as the supervisor attends the first.

use super::acp::Relay;
use super::control::{Connection, ExecOutcome, ExecRequest, Reply, Request, RunningBox, VERSION};
use super::input::ReadonlyInput;
use super::job::Ui;
use super::mailbox::Mailbox;
use super::platform::{self, Attended};
use super::session::{Session, Signals};
use super::terminal::Terminal;
use crate::config::{Fingerprint, HostPaths};
use crate::failure::{Failure, status};
use crate::os::waker::Waker;
use anyhow::{Context, Result, bail};
use boxrun_sandbox::{Control, Error, Stage, Stdio};
use rustix::stdio::{stderr, stdin, stdout};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread::{self, Builder};
use std::time::Duration;

/// The supervisor may be busy with a grant.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Exec<'a> {
    pub host_paths: &'a HostPaths,
    pub running: &'a RunningBox,
    /// Empty for the box's shell.
    pub argv: &'a [OsString],
    pub variables: Vec<(OsString, OsString)>,
    /// For a kept box, which ends if it has another policy.
    pub policy: Option<Fingerprint>,
    pub ui: &'a dyn Ui,
    /// Whether the user is on another machine.
    pub is_remote: bool,
}

impl Exec<'_> {
    /// Gives the command's exit status, or `None` if the box ended before it could start.
    pub fn run(self) -> Result<Option<u8>> {
        let Self { host_paths, running, ui, is_remote, .. } = self;
        let Ok(messages) = running.send(host_paths, &Request::Follow, &[], TIMEOUT) else {
            return Ok(None);
        };
        let _input = ReadonlyInput::swap_in()?;
        let (acp, pipes) = Relay::for_command(self.argv, Some(&running.entry.program))?.unzip();
        let mut terminal = acp.is_none().then(Terminal::find).flatten();
        let streams = match &pipes {
            Some(Stdio::Files(pipes)) => pipes.each_ref().map(AsFd::as_fd),
            _ => [stdin(), stdout(), stderr()],
        };
        let started = self.start(streams, terminal.as_ref())?;
        let Some(boxrun_sandbox::Exec { control, terminal: master }) = started else {
            return Ok(None);
        };
        drop(pipes);

        let signals = Signals::take().context("cannot take over signals")?;
        if let Some((terminal, master)) = terminal.as_mut().zip(master) {
            terminal.connect(master)?;
        }
        let (messages, mailbox, done) = (messages.stream(), &Mailbox::new(false)?, &Waker::new()?);
        let outcome = thread::scope(|threads| {
            let attend = || {
                Builder::new().spawn_scoped(threads, || receive_messages(messages, mailbox))?;
                acp.map(|relay| relay.spawn(threads, done, mailbox)).transpose()?;
                Session { signals: Some(&signals), terminal, mailbox, ui, is_remote }
                    .attend(&Command(control))
            };
            let outcome = attend();
            done.wake();
            // The answer comes after the messages about all that the command did.
            let _ = running.ask::<()>(host_paths, &Request::Sweep, TIMEOUT);
            let _ = messages.shutdown(Shutdown::Both);
            outcome
        });
        // The box goes on, and may still hold this process's stderr.
        let (messages, _) = mailbox.take_due(io::stderr().is_terminal(), false);
        messages.iter().for_each(|message| ui.note(message));
        outcome.map(Some)
    }

    fn start(
        self,
        streams: [BorrowedFd; 3],
        terminal: Option<&Terminal>,
    ) -> Result<Option<boxrun_sandbox::Exec>> {
        let Self { host_paths, running, argv, variables, policy, .. } = self;
        // The project may have been renamed since the box started.
        let top = if running.is_of(host_paths) {
            &host_paths.project
        } else {
            Path::new(&running.entry.project)
        };
        let request = Request::Exec(ExecRequest {
            version: VERSION.into(),
            argv: argv.into(),
            folder: host_paths.working_directory().strip_prefix(top).ok().map(Into::into),
            variables,
            is_foreground: terminal.is_some_and(|it| it.setup().foreground),
            policy,
        });
        let sent = running.send(host_paths, &request, &streams, TIMEOUT);
        let (reply, descriptors) = match sent.and_then(|mut it| it.receive(Connection::MAX_MESSAGE))
        {
            Ok(answer) => answer,
            Err(error) if is_hang_up(&error) => return Ok(None),
            Err(error) => bail!(running.no_answer(&error)),
        };
        let mut descriptors = descriptors.into_iter();
        match Reply::<ExecOutcome>::map_err(reply, |message| running.refused(message))? {
            ExecOutcome::Started => {
                let control = descriptors.next().context(crate::failure::OUT_OF_DESCRIPTORS)?;
                Ok(Some(boxrun_sandbox::Exec {
                    control: control.into(),
                    terminal: descriptors.next(),
                }))
            }
            ExecOutcome::Failed { message, status } => bail!(Failure { message, status }),
            ExecOutcome::Gone => Ok(None),
        }
    }
}

/// Whether the supervisor has closed its socket, as it does when the box ends.
fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), NotFound | ConnectionRefused | BrokenPipe | UnexpectedEof)
}

fn receive_messages(messages: &UnixStream, mailbox: &Mailbox) {
    let lines = BufReader::new(messages).lines().map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_str(&line).ok()).for_each(|it| mailbox.deliver(it));
}

struct Command(Control);

impl Attended for Command {
    fn control(&self) -> &Control {
        &self.0
    }

    fn explain(&self, error: Error) -> Failure {
        match error.stage {
            Stage::Vanished => {
                Failure::new("the box has ended, or something in it has killed the command")
                    .hint("`boxrun log` shows the run")
                    .status(status::of_signal(libc::SIGKILL))
            }
            _ => platform::explain(error),
        }
    }
}
