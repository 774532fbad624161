//! The kernel's features, each with what is lost without it.

use super::check::{Check, Status};
use crate::backend::linux::cgroup::{self, Controller};
use crate::backend::linux::diagnose;
use crate::backend::linux::limits::rlimit_holds;
use crate::config::HostPaths;
use crate::failure::Failure;
use crate::os::watch::{Level, Watcher};
use crate::plan::wsl;
use boxrun_sandbox::strict::{Namespaces, probe};
use boxrun_sandbox::{Error, Stage};

/// Landlock ABI versions, each with what is lost on a kernel that has an older one.
const LANDLOCK_LOSSES: [(u32, &str); 2] = [
    (2, "before Linux 5.19: the mounts alone guard files, and programs.enforce is refused"),
    (6, "before Linux 6.12: with --net host, a box can reach the host's abstract sockets"),
];

pub fn checks(host_paths: &HostPaths) -> Vec<Check> {
    let usual = Namespaces::default();
    let namespaces = required("namespaces", "made without privilege", probe::namespaces(&usual));
    let usable = namespaces.status == Status::Ok;
    let in_namespaces = |name, check: &dyn Fn(&str) -> Check| match usable {
        true => check(name),
        false => Check::new(name, Status::Skipped, "needs namespaces"),
    };
    let checks = [
        namespaces,
        in_namespaces("proc", &|name| {
            required(name, "a fresh /proc mounts", probe::fresh_proc(&usual))
        }),
        required("seccomp", "the filter holds", probe::seccomp()),
        listener(),
        landlock(),
        in_namespaces("overlayfs", &|name| overlay(name, &usual))
            .or_limited("--workspace review then copies the project"),
        inotify(),
        controller(Controller::Memory).or_limited("limits.memory is refused"),
        controller(Controller::Pids).or_limited(match rlimit_holds(host_paths.account.uid) {
            true => "limits.processes falls back on RLIMIT_NPROC",
            false => "limits.processes is refused",
        }),
    ];
    wsl::Version::of_host().map(wsl).into_iter().chain(checks).collect()
}

fn wsl(version: wsl::Version) -> Check {
    match version {
        wsl::Version::One => Check {
            cause: Some("wsl1".into()),
            hints: vec![wsl::WSL1_FIX.into()],
            ..Check::new("wsl", Status::Failed, wsl::WSL1_CAUSE)
        },
        wsl::Version::Two => {
            Check::new("wsl", Status::Ok, "WSL2: Windows' programs, drives and desktop are closed")
        }
    }
}

fn required(name: &str, works: &str, outcome: Result<(), Error>) -> Check {
    let restriction = outcome.as_ref().err().and_then(diagnose::restriction);
    let cause = restriction.map(|restriction| restriction.name().into());
    Check { cause, ..Check::required(name, works, outcome.map_err(explain)) }
}

fn explain(error: Error) -> Failure {
    match error.stage {
        Stage::Vanished => Failure::new(error.cause)
            .hint("SIGSYS comes from a seccomp filter, such as a container's or a service's"),
        _ => diagnose::explain(error),
    }
}

fn overlay(name: &str, namespaces: &Namespaces) -> Check {
    let fix = "this needs Linux 5.11 or later, with the module loaded: sudo modprobe overlay";
    let failure = |error| Failure::new(explain(error).message.headline).hint(fix);
    Check::required(name, "mounts in a user namespace", probe::overlay(namespaces).map_err(failure))
}

fn inotify() -> Check {
    let watched = Watcher::new().and_then(|mut it| it.add("/proc".as_ref(), Level::Names));
    let outcome = watched.map(drop).map_err(|error| {
        Failure::new(format!("cannot watch a folder: {error}"))
            .hint("raise the sysctls fs.inotify.max_user_instances and fs.inotify.max_user_watches")
    });
    Check::required("inotify", "protected paths can be watched", outcome)
}

fn controller(controller: Controller) -> Check {
    let name = format!("cgroup-{controller}");
    match cgroup::probe(controller) {
        Ok(home) => Check::new(&name, Status::Ok, format!("made in {}", home.folder.display())),
        Err(failure) => Check::required(&name, "", Err(failure)),
    }
}

fn listener() -> Check {
    let taken = || Failure::new("no seccomp listener can be had here");
    let outcome = boxrun_sandbox::sys::notify::is_available().then_some(()).ok_or_else(taken);
    Check::required("listener", "a box's writes can go to its copies", outcome).or_limited(
        "git in a box cannot replace a protected file or change its settings, and your own \
         saves of one go to quarantine while the box is busy",
    )
}

fn landlock() -> Check {
    match probe::landlock() {
        Ok(version) => {
            let losses = LANDLOCK_LOSSES.iter().filter(|(until, _)| version < *until);
            let hints: Vec<_> = losses.map(|(_, loss)| loss.to_string()).collect();
            let status = if hints.is_empty() { Status::Ok } else { Status::Limited };
            Check { hints, ..Check::new("landlock", status, format!("ABI {version}")) }
        }
        Err(error) => required("landlock", "", Err(error)).or_limited(
            "the mounts alone guard files, programs.enforce is refused, \
             and with --net host a box can reach the host's abstract sockets",
        ),
    }
}
