//! The box's first process. It builds the box, starts the command, and stays as its init.

use super::root::Root;
use super::sockets::Maker;
use super::{confine, limits, observe, seccomp};
use crate::backend::job;
use crate::backend::protocol::{During, Event, Fault, Order, Stage, label};
use crate::backend::tending::{Inmates, Supervisor, Tender};
use crate::backend::terminal::{Terminal, TerminalSetup};
use crate::failure::status;
use crate::plan::{HOSTNAME, Isolation, Launch, Mounts};
use crate::policy::value::NetworkMode;
use crate::sys::netlink::Routing;
use crate::sys::process;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use nix::sys::{prctl, signal};
use nix::unistd::{self, Pid};
use rustix::process::{WaitOptions, wait};
use std::convert::Infallible;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::{fs, io};

pub fn run(
    isolation: &Isolation,
    terminal: Option<&TerminalSetup>,
    supervisor: &Supervisor,
    sockets: &Maker,
) -> u8 {
    let tender = Tender { supervisor, inmates: &Namespace { sockets } };
    let outcome = start(isolation, terminal, &tender, sockets).and_then(|(command, terminal)| {
        tender.tend(command, isolation.limits.timeout, terminal.as_ref()).during(Stage::Supervise)
    });
    tender.inmates.signal_all(Signal::SIGKILL);
    while wait(WaitOptions::empty()).is_ok() {}
    let _ = supervisor.send(&outcome.unwrap_or_else(Event::Failed));
    0
}

fn start(
    isolation: &Isolation,
    terminal: Option<&TerminalSetup>,
    tender: &Tender,
    sockets: &Maker,
) -> Result<(Pid, Option<Terminal>), Fault> {
    let supervisor = tender.supervisor;
    // The box must not outlive the supervisor. Had that died before this call, the channel
    // reads as closed below, since we drop our copy of its other end here.
    prctl::set_pdeathsig(Signal::SIGKILL).during(Stage::Supervise)?;
    process::close_inherited(&[supervisor.as_fd(), sockets.as_fd()].map(|fd| fd.as_raw_fd()))
        .during(Stage::Supervise)?;

    // In a session of its own, `kill 0` and the terminal's signals reach nothing outside.
    unistd::setsid().during(Stage::Supervise)?;
    enter_namespaces(isolation).during(Stage::Namespaces)?;
    let [user, mounts] = ["/proc/self/ns/user", "/proc/self/ns/mnt"].map(fs::File::open);
    let (user, mounts) = (user.during(Stage::Namespaces)?, mounts.during(Stage::Namespaces)?);
    let mut root = Root::new().during(Stage::Root)?;
    let filter = seccomp::compile(isolation).during(Stage::Seccomp)?;
    confine::empty_bounding_set().during(Stage::Privileges)?;

    // Meanwhile, the supervisor makes the plan and prepares the host.
    let as_root = isolation.outside.uid == 0;
    let (tree, launch, process_rlimit, doors) = loop {
        tender.await_order().during(Stage::Supervise)?;
        match supervisor.receive().during(Stage::Supervise)? {
            Some((Order::Begin(early), _)) => root.begin(early, as_root),
            Some((Order::Build { tree, launch, process_rlimit }, doors)) => {
                break (tree, launch, process_rlimit, doors);
            }
            _ => return Err(Fault::new(Stage::Supervise, io::ErrorKind::BrokenPipe.into())),
        }
    };
    root.fill_and_enter(&tree, as_root)?;
    supervisor
        .send_with(&Event::Built, &[user.as_fd(), mounts.as_fd()])
        .during(Stage::Supervise)?;
    drop((user, mounts));
    unistd::chdir(&launch.cwd).during(Stage::Enter(label(&launch.cwd)))?;

    // The terminal comes from the box's own /dev/pts, and the host's is closed.
    let terminal = terminal.map(|setup| Terminal::open(setup, supervisor));
    let terminal = terminal.transpose().during(Stage::Terminal)?;

    // Nothing below needs a privilege, and init lives under the same filter as the command.
    confine::drop_privileges().during(Stage::Privileges)?;
    seccomp::install(&filter).during(Stage::Seccomp)?;

    let command = process::fork(|| {
        let Err(fault) =
            limits::submit(&doors, process_rlimit).during(Stage::Limits).and_then(|()| {
                become_command(&tree, &launch, isolation, terminal.as_ref(), supervisor)
            });
        let _ = supervisor.send(&Event::Failed(fault));
        status::REFUSED
    });
    Ok((command.during(Stage::Supervise)?, terminal))
}

pub fn enter_namespaces(isolation: &Isolation) -> io::Result<()> {
    let (inside, outside) = (isolation.inside, isolation.outside);
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{} {} 1", inside.uid, outside.uid))?;
    fs::write("/proc/self/gid_map", format!("{} {} 1", inside.gid, outside.gid))?;
    unshare(CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWCGROUP)?;
    unistd::sethostname(HOSTNAME)?;
    if isolation.network != NetworkMode::Host {
        unshare(CloneFlags::CLONE_NEWNET)?;
        Routing::open()?.raise_loopback()?;
    }
    Ok(unshare(CloneFlags::CLONE_NEWNS)?)
}

fn become_command(
    tree: &Mounts,
    launch: &Launch,
    isolation: &Isolation,
    terminal: Option<&Terminal>,
    supervisor: &Supervisor,
) -> Result<Infallible, Fault> {
    job::lead(terminal)?;
    // Init stays outside the Landlock domain, which puts it further out of the command's reach.
    confine::landlock(tree, isolation.nested).during(Stage::Landlock)?;

    if isolation.observed {
        let sent = match observe::install() {
            Ok(listener) => supervisor.send_with(&Event::Observed, &[listener.as_fd()]),
            Err(error) => supervisor.send(&Event::Unobserved(error.to_string())),
        };
        sent.during(Stage::Supervise)?;
    }

    job::execute(launch)
}

/// Everything in the PID namespace.
struct Namespace<'a> {
    sockets: &'a Maker,
}

impl Inmates for Namespace<'_> {
    fn signal_all(&self, signal: Signal) {
        let _ = signal::kill(Pid::from_raw(-1), signal);
    }

    fn errand(&self) -> Option<BorrowedFd<'_>> {
        Some(self.sockets.as_fd())
    }

    fn run_errand(&self) -> io::Result<()> {
        self.sockets.serve()
    }
}
