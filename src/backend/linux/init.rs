//! The box's first process. It builds the box, starts the command, and stays as its init.

use super::deadline::Deadline;
use super::protocol::{During, Event, Fault, Order, Recipient, Stage, label};
use super::root::Root;
use super::sockets::Maker;
use super::terminal::{Terminal, TerminalSetup};
use super::{confine, limits, observe, seccomp};
use crate::failure::status;
use crate::plan::{HOSTNAME, Isolation, Launch, Mounts};
use crate::policy::quantity::Time;
use crate::policy::value::NetworkMode;
use crate::sys::netlink::Routing;
use crate::sys::{channel, process};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::{prctl, signal};
use nix::unistd::{self, Pid};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{WaitOptions, wait};
use std::convert::Infallible;
use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::{fs, io};

type Supervisor = channel::Channel<Event, Order>;

/// As a target for `kill`: every process in the box but this one.
const EVERYONE: Pid = Pid::from_raw(-1);

pub fn run(
    isolation: &Isolation,
    terminal: Option<&TerminalSetup>,
    supervisor: &Supervisor,
    sockets: &Maker,
) -> u8 {
    let outcome =
        start(isolation, terminal, supervisor, sockets).and_then(|(command, terminal)| {
            serve(command, isolation.limits.timeout, terminal.as_ref(), supervisor, sockets)
                .during(Stage::Supervise)
        });
    let _ = signal::kill(EVERYONE, Signal::SIGKILL);
    while wait(WaitOptions::empty()).is_ok() {}
    let _ = supervisor.send(&outcome.unwrap_or_else(Event::Failed));
    0
}

fn start(
    isolation: &Isolation,
    terminal: Option<&TerminalSetup>,
    supervisor: &Supervisor,
    sockets: &Maker,
) -> Result<(Pid, Option<Terminal>), Fault> {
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
        await_order(supervisor, sockets, None, Deadline::NEVER).during(Stage::Supervise)?;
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
    let terminal = terminal.map(|setup| {
        let (terminal, master) = Terminal::open(setup)?;
        supervisor.send_with(&Event::Terminal, &[master.as_fd()]).map(|()| terminal)
    });
    let terminal = terminal.transpose().during(Stage::Terminal)?;

    // Nothing below needs a privilege, and init lives under the same filter as the command.
    confine::drop_privileges().during(Stage::Privileges)?;
    seccomp::install(&filter).during(Stage::Seccomp)?;

    SigSet::from(Signal::SIGCHLD).thread_set_mask().during(Stage::Supervise)?;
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
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0)).during(Stage::Supervise)?;
    if let Some(terminal) = terminal.filter(|terminal| terminal.starts_in_foreground) {
        terminal.give_to(unistd::getpid()).during(Stage::Terminal)?;
    }
    // Init stays outside the Landlock domain, which puts it further out of the command's reach.
    confine::landlock(tree, isolation.nested).during(Stage::Landlock)?;

    if isolation.observed {
        let sent = match observe::install() {
            Ok(listener) => supervisor.send_with(&Event::Observed, &[listener.as_fd()]),
            Err(error) => supervisor.send(&Event::Unobserved(error.to_string())),
        };
        sent.during(Stage::Supervise)?;
    }

    // Rust ignores SIGPIPE, and that would be inherited.
    process::default_action(Signal::SIGPIPE).during(Stage::Supervise)?;
    SigSet::empty().thread_set_mask().during(Stage::Supervise)?;
    Err(Fault::new(Stage::Execute(label(&launch.argv[0])), execute(launch)))
}

/// Like `execvpe`, but with the box's PATH, and it never hands a file to a shell.
fn execute(launch: &Launch) -> io::Error {
    use nix::errno::Errno;
    let c_string = |text: &OsStr| CString::new(text.as_bytes()).unwrap_or_default();
    let argv: Vec<_> = launch.argv.iter().map(|arg| c_string(arg)).collect();
    let assignments =
        launch.environment.iter().map(|v| [v.name.as_ref(), &*v.value].join(OsStr::new("=")));
    let environment: Vec<_> = assignments.map(|assignment| c_string(&assignment)).collect();

    let mut cause = Errno::ENOENT;
    for candidate in launch.candidates() {
        match unistd::execve(&c_string(candidate.as_os_str()), &argv, &environment) {
            Err(Errno::ENOENT | Errno::ENOTDIR) => {}
            Err(Errno::EACCES) => cause = Errno::EACCES,
            Err(other) => return other.into(),
        }
    }
    cause.into()
}

/// Reaps orphans and carries out orders until the command ends, or its time is up.
fn serve(
    command: Pid,
    timeout: Option<Time>,
    terminal: Option<&Terminal>,
    supervisor: &Supervisor,
    sockets: &Maker,
) -> io::Result<Event> {
    // The command does this too. Whichever is first, its group exists before any order comes.
    let _ = unistd::setpgid(command, command);
    let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK)?;
    let deadline = Deadline::after(timeout);
    loop {
        let has_order = await_order(supervisor, sockets, Some(&children), deadline)?;
        while children.read_signal()?.is_some() {}
        while let Some((pid, change)) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)? {
            if pid.as_raw_pid() != command.as_raw() {
                continue;
            }
            match (change.stopping_signal(), change.terminating_signal()) {
                (Some(signal), _) => supervisor.send(&Event::Stopped(signal))?,
                (_, Some(signal)) => return Ok(Event::Exited(status::of_signal(signal))),
                _ => return Ok(Event::Exited(change.exit_status().unwrap_or_default() as u8)),
            }
        }
        if let Some(Time(timeout)) = timeout.filter(|_| deadline.has_passed()) {
            ask_all_to_end(supervisor, sockets, &children)?;
            return Ok(Event::TimedOut(timeout));
        }
        if has_order {
            let (order, _) = supervisor.receive()?.ok_or(io::ErrorKind::BrokenPipe)?;
            obey(order, command, terminal, supervisor)?;
        }
    }
}

/// Returns when every process has ended, or the grace is over.
fn ask_all_to_end(supervisor: &Supervisor, sockets: &Maker, children: &SignalFd) -> io::Result<()> {
    let _ = signal::kill(EVERYONE, Signal::SIGTERM);
    let grace = Deadline::of_grace();
    while !grace.has_passed() {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => break,
        }
        if await_order(supervisor, sockets, Some(children), grace)? {
            supervisor.receive()?.ok_or(io::ErrorKind::BrokenPipe)?;
        }
        while children.read_signal()?.is_some() {}
    }
    Ok(())
}

/// Makes sockets on request, until an order comes (true), a child has news, or the time is up.
fn await_order(
    supervisor: &Supervisor,
    sockets: &Maker,
    children: Option<&SignalFd>,
    deadline: Deadline,
) -> io::Result<bool> {
    loop {
        let sources =
            [sockets.as_fd(), supervisor.as_fd()].into_iter().chain(children.map(AsFd::as_fd));
        let mut ready: Vec<_> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut ready, deadline.left().as_ref()))?;
        if ready[0].revents().is_empty() || deadline.has_passed() {
            return Ok(!ready[1].revents().is_empty());
        }
        sockets.serve()?;
    }
}

fn obey(
    order: Order,
    command: Pid,
    terminal: Option<&Terminal>,
    supervisor: &Supervisor,
) -> io::Result<()> {
    let job = unistd::getpgid(Some(command)).unwrap_or(command);
    // A process may end at any moment, so a signal that finds nobody is no error.
    let _ = match order {
        Order::Signal(number, Recipient::Command) => {
            signal::kill(command, Signal::try_from(number)?)
        }
        Order::Signal(number, Recipient::Job) => signal::killpg(job, Signal::try_from(number)?),
        Order::Foreground => {
            let _ = terminal.map(|terminal| terminal.give_to(job));
            signal::killpg(job, Signal::SIGCONT)
        }
        Order::Suspend => {
            let _ = signal::kill(EVERYONE, Signal::SIGSTOP);
            return supervisor.send(&Event::Suspended);
        }
        Order::Resume => signal::kill(EVERYONE, Signal::SIGCONT),
        Order::Begin(_) | Order::Build { .. } => Ok(()),
    };
    Ok(())
}
