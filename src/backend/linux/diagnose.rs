//! Turns a failed step into its cause and its fix.

use super::protocol::{Fault, Stage};
use crate::failure::{Failure, status};
use std::io;

pub fn explain(Fault { stage, error, errno }: Fault) -> Failure {
    let cannot = |what: &str| Failure::new(format!("cannot {what}: {error}"));
    match stage {
        Stage::Execute(program) if errno == Some(libc::ENOENT) => cannot(&format!("start `{program}`"))
            .hint("the box lacks it, or the interpreter on its #! line; allow that with --bin NAME")
            .status(status::NOT_FOUND),
        Stage::Execute(program) => cannot(&format!("execute `{program}`"))
            .hint("it must be a program, or a script with a #! line, and have the execute bit (chmod +x)")
            .status(status::NOT_EXECUTABLE),
        Stage::Namespaces => cannot("set up the box's namespaces").hint(restriction(errno)),
        Stage::Root | Stage::Mount(_) if errno == Some(libc::ENOSYS) => {
            cannot("use the kernel's mount calls").hint("boxrun needs Linux 5.12 or later")
        }
        Stage::Root => cannot("make the box's root").hint(restriction(errno)),
        Stage::Mount(path) => cannot(&format!("place {path} in the box"))
            .hint("it may have changed while the box was starting; check it, and try again"),
        Stage::Proc => cannot("mount a fresh /proc").hint(
            "a container that masks parts of /proc prevents this; \
             start it with --security-opt systempaths=unconfined",
        ),
        Stage::Enter(path) => cannot(&format!("change to {path} in the box"))
            .hint("start boxrun in a folder that the box can see"),
        Stage::Terminal => cannot("give the box a terminal").hint("check the limit in /proc/sys/kernel/pty/max"),
        Stage::Privileges => cannot("drop the box's privileges"),
        Stage::Seccomp => cannot("install the seccomp filter").hint("the kernel needs CONFIG_SECCOMP_FILTER"),
        Stage::Landlock => cannot("apply Landlock")
            .hint("Landlock needs Linux 5.19 or later, with `landlock` in the lsm= boot parameter"),
        Stage::Supervise => cannot("run the box's init").hint("check `ulimit -u` and `ulimit -n`"),
    }
}

pub fn no_namespaces(error: &io::Error) -> Failure {
    Failure::new(format!("cannot create a user namespace: {error}"))
        .hint(restriction(error.raw_os_error()))
}

/// What on this host stands in the way of user namespaces.
fn restriction(errno: Option<i32>) -> String {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let sysctl =
        |name: &str| read(&format!("/proc/sys/{}", name.replace('.', "/"))).trim().to_owned();
    let turn_on = |name, value| {
        format!("the sysctl {name} forbids them; as root, run: sysctl -w {name}={value}")
    };
    if sysctl("user.max_user_namespaces") == "0" {
        turn_on("user.max_user_namespaces", 15000)
    } else if sysctl("kernel.unprivileged_userns_clone") == "0" {
        turn_on("kernel.unprivileged_userns_clone", 1)
    } else if errno == Some(libc::ENOSPC) {
        "a limit on namespaces has been reached; raise it under /proc/sys/user/".into()
    } else if matches!(errno, Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE)) {
        "the machine is short of processes, descriptors or memory; check `ulimit -a`".into()
    } else if std::env::var_os("BOXRUN").is_some() {
        "this is already a box; set process.nested = true in the outer one".into()
    } else if sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1" {
        "AppArmor restricts them; give boxrun a profile with the `userns` rule".into()
    } else if read("/proc/self/status").contains("Seccomp:\t2") {
        "a container's seccomp filter forbids them; start it with --security-opt seccomp=unconfined"
            .into()
    } else {
        "boxrun needs a kernel with CONFIG_USER_NS, and cannot run in a chroot".into()
    }
}
