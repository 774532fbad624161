//! Turns a failed step into its cause and its fix.

use super::restriction::{Refused, Restriction};
use crate::backend::protocol::{Fault, Stage};
use crate::failure::{Failure, status};
use std::io;

pub fn explain(fault: Fault) -> Failure {
    let hints = restriction(&fault).map(|restriction| restriction.hints()).unwrap_or_default();
    let Fault { stage, error, errno } = fault;
    let cannot = |what: &str| Failure::new(format!("cannot {what}: {error}"));
    let restricted = |what| hints.into_iter().fold(cannot(what), Failure::hint);
    match stage {
        Stage::Execute(program) if errno == Some(libc::ENOENT) => cannot(&format!("start `{program}`"))
            .hint("the box lacks it, or the interpreter on its #! line; allow that with --bin NAME")
            .status(status::NOT_FOUND),
        Stage::Execute(program) => cannot(&format!("execute `{program}`"))
            .hint("it must be a program, or a script with a #! line, and have the execute bit (chmod +x)")
            .status(status::NOT_EXECUTABLE),
        Stage::OwnFile(program) => cannot(&format!("safely execute `{program}`"))
            .hint("a box could change boxrun that way; check the file, its links and its #! line")
            .status(status::NOT_EXECUTABLE),
        Stage::Namespaces => restricted("set up the box's namespaces"),
        Stage::Root | Stage::Mount(_) if errno == Some(libc::ENOSYS) => {
            cannot("use the kernel's mount calls").hint("boxrun needs Linux 5.12 or later")
        }
        Stage::Root => restricted("make the box's root"),
        Stage::Mount(path) => cannot(&format!("place {path} in the box"))
            .hint("it may have changed while the box was starting; check it, and try again"),
        Stage::Proc => restricted("mount a fresh /proc"),
        Stage::Enter(path) => cannot(&format!("change to {path} in the box"))
            .hint("start boxrun in a folder that the box can see"),
        Stage::Lock(path) => cannot(&format!("lock {path}")).hint("it must be a file in the box that has no write lock"),
        Stage::Terminal => cannot("give the box a terminal").hint("check the limit in /proc/sys/kernel/pty/max"),
        Stage::Privileges => cannot("drop the box's privileges"),
        Stage::Seccomp => cannot("install the seccomp filter").hint("the kernel needs CONFIG_SECCOMP_FILTER"),
        Stage::Landlock => cannot("apply Landlock")
            .hint("Landlock needs Linux 5.19 or later, with `landlock` in the lsm= boot parameter"),
        Stage::Limits => cannot("put the command under its limits")
            .hint("start boxrun in a cgroup that is delegated to you, or set them to \"unlimited\""),
        Stage::Supervise => cannot("run the box's init").hint("check `ulimit -u` and `ulimit -n`"),
    }
}

/// For a box whose every step the user has written.
pub fn explain_as_written(fault: Fault) -> Failure {
    let fix = match fault.stage {
        Stage::Execute(_) => "the box must have the program, its loader and its libraries",
        Stage::Mount(_) => "options apply in order; check what the earlier ones put there",
        Stage::Enter(_) => "bind or make that folder first",
        Stage::Seccomp => "each descriptor must give a valid cBPF program, for this kernel",
        Stage::Proc => {
            // Codex looks for bubblewrap's words, and then does without /proc.
            let headline = format!("Can't mount proc on /newroot/proc: {}", fault.error);
            return explain(fault)
                .message
                .hints
                .into_iter()
                .fold(Failure::new(headline), Failure::hint);
        }
        _ => return explain(fault),
    };
    Failure::new(explain(fault).message.headline).hint(fix)
}

pub fn no_namespaces(error: &io::Error) -> Failure {
    if error.raw_os_error().is_none() {
        return Failure::new(error.to_string()).hint("pass a file of /proc/PID/ns that you own");
    }
    let hints = Restriction::behind(Refused::NewNamespace, error.raw_os_error()).hints();
    let failure = Failure::new(format!("cannot create a user namespace: {error}"));
    hints.into_iter().fold(failure, Failure::hint)
}

/// What on this host is behind a fault, if it is of a step that hosts restrict.
pub fn restriction(fault: &Fault) -> Option<Restriction> {
    let refused = match fault.stage {
        Stage::Root if fault.errno == Some(libc::ENOSYS) => return None,
        Stage::Namespaces | Stage::Root => Refused::Privilege,
        Stage::Proc => Refused::Proc,
        _ => return None,
    };
    Some(Restriction::behind(refused, fault.errno))
}
