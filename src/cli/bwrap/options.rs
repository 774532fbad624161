//! Each of bubblewrap's options: its name, its operands, and what it does.

#[rustfmt::skip]
const OPTIONS: &[(&str, &str, &str)] = &[
    ("--help", "", "Show this text"),
    ("--version", "", "Show the release of bubblewrap that this follows"),
    ("--args", "FD", "Read more options, each ended by a NUL"),
    ("--argv0", "NAME", "Tell the command that this is its name"),
    ("--level-prefix", "", "Start each message with its syslog level"),
    ("--unshare-all", "", "Every kind of namespace that this host has"),
    ("--share-net", "", "Keep the host's network after all"),
    ("--unshare-user", "", "A new user namespace; anyone but root always gets one"),
    ("--unshare-user-try", "", "The same, if this host has them"),
    ("--unshare-ipc", "", "A new IPC namespace"),
    ("--unshare-pid", "", "A new PID namespace"),
    ("--unshare-net", "", "A new network namespace, with loopback only"),
    ("--unshare-uts", "", "A new UTS namespace"),
    ("--unshare-cgroup", "", "A new cgroup namespace"),
    ("--unshare-cgroup-try", "", "The same, if this host has them"),
    ("--userns", "FD", "Build the box in this user namespace"),
    ("--userns2", "FD", "Then move on to this one"),
    ("--disable-userns", "", "Keep the box from making user namespaces"),
    ("--assert-userns-disabled", "", "Fail if the box can make one"),
    ("--pidns", "FD", "Start in this PID namespace"),
    ("--uid", "UID", "The user id inside"),
    ("--gid", "GID", "The group id inside"),
    ("--hostname", "NAME", "The host name inside"),
    ("--chdir", "DIR", "The working directory inside"),
    ("--clearenv", "", "Drop every variable so far"),
    ("--setenv", "NAME VALUE", "Set a variable"),
    ("--unsetenv", "NAME", "Drop a variable"),
    ("--lock-file", "DEST", "Hold a shared lock on this file until the box is empty"),
    ("--sync-fd", "FD", "Hold this open until the box is empty"),
    ("--bind", "SRC DEST", "Mount the host's SRC, writable"),
    ("--bind-try", "SRC DEST", "The same, if SRC exists"),
    ("--dev-bind", "SRC DEST", "Mount the host's SRC, with its devices usable"),
    ("--dev-bind-try", "SRC DEST", "The same, if SRC exists"),
    ("--ro-bind", "SRC DEST", "Mount the host's SRC, read-only"),
    ("--ro-bind-try", "SRC DEST", "The same, if SRC exists"),
    ("--bind-fd", "FD DEST", "Mount an open file or folder, writable"),
    ("--ro-bind-fd", "FD DEST", "The same, read-only"),
    ("--remount-ro", "DEST", "Make one mount read-only"),
    ("--overlay-src", "SRC", "Put a layer on top, for the overlay that follows"),
    ("--overlay", "RWSRC WORKDIR DEST", "Mount an overlay that writes to the host's RWSRC"),
    ("--tmp-overlay", "DEST", "Mount an overlay that writes to memory"),
    ("--ro-overlay", "DEST", "Mount a read-only overlay"),
    ("--exec-label", "LABEL", "Refused: boxrun sets no SELinux label"),
    ("--file-label", "LABEL", "Refused likewise"),
    ("--proc", "DEST", "Mount a /proc"),
    ("--dev", "DEST", "Mount a small /dev"),
    ("--tmpfs", "DEST", "Mount an empty file system in memory"),
    ("--mqueue", "DEST", "Mount the message queues"),
    ("--dir", "DEST", "Make a folder"),
    ("--file", "FD DEST", "Write what FD gives to a file"),
    ("--bind-data", "FD DEST", "Mount a new file that holds what FD gives"),
    ("--ro-bind-data", "FD DEST", "The same, read-only"),
    ("--symlink", "TARGET DEST", "Make a link"),
    ("--seccomp", "FD", "Install this cBPF program"),
    ("--add-seccomp-fd", "FD", "The same, but it can be repeated"),
    ("--block-fd", "FD", "Start the command once FD can be read"),
    ("--userns-block-fd", "FD", "Leave the id maps to someone else, who then writes to FD"),
    ("--info-fd", "FD", "Write the box's process id and namespaces as JSON"),
    ("--json-status-fd", "FD", "The same on one line, and the exit code on another"),
    ("--new-session", "", "Leave the terminal's session"),
    ("--die-with-parent", "", "Kill the box when this program or its parent dies"),
    ("--as-pid-1", "", "Make the command the first process, with no reaper"),
    ("--cap-add", "CAP", "Keep a capability, or ALL"),
    ("--cap-drop", "CAP", "Give up a capability, or ALL"),
    ("--perms", "OCTAL", "The mode for the option that follows"),
    ("--size", "BYTES", "The size of the --tmpfs that follows"),
    ("--chmod", "OCTAL PATH", "Change the mode of something in the box"),
    ("--not-a-security-boundary", "", "Allow steps to be skipped; boxrun never needs to"),
];

pub fn names() -> Vec<&'static str> {
    OPTIONS.iter().map(|(name, ..)| *name).collect()
}

/// The option of this name, and the names of its operands.
pub fn find(word: &std::ffi::OsStr) -> Option<(&'static str, &'static str)> {
    OPTIONS.iter().find(|(name, ..)| word == *name).map(|&(name, operands, _)| (name, operands))
}

pub fn help() -> impl Iterator<Item = String> {
    let heading = [
        "usage: bwrap [OPTIONS...] [--] COMMAND [ARGS...]",
        "",
        "This is boxrun, with bubblewrap's command line. No profile or policy applies.",
        "",
    ];
    let line = |(name, operands, text)| format!("    {:30} {text}", format!("{name} {operands}"));
    heading.into_iter().map(String::from).chain(OPTIONS.iter().copied().map(line))
}
