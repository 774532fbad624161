//! A throwaway host for one test.

use std::ffi::OsStr;
use std::process::Command;

use rustix::process::{getegid, geteuid};

use super::{Output, Process};

/// The login home.
pub const HOME: &str = "/home/user";
/// Where commands start, and what relative paths are relative to.
pub const PROJECT: &str = "/home/user/project";
/// A file that no box may read unasked.
pub const SECRET_FILE: &str = "/home/user/.ssh/id_ed25519";
/// The text in [`SECRET_FILE`].
pub const SECRET: &str = "dummy-secret";

/// The user and group that a suite started by root drops to.
const UNPRIVILEGED_ID: u32 = 4242;
const ADMIN_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// A host with the machine's programs, but its own processes, network (loopback only), `/home`,
/// `/opt` and temporary folders. All of it vanishes with the value.
///
/// Its files exist only in its mount namespace, so tests reach them through its methods.
pub struct World {
    holder: Process,
    uid: u32,
    gid: u32,
    variables: Vec<String>,
}

impl World {
    /// A world whose commands run as an unprivileged user.
    pub fn new() -> Self {
        if geteuid().is_root() {
            Self::with_user(UNPRIVILEGED_ID, UNPRIVILEGED_ID)
        } else {
            Self::with_user(geteuid().as_raw(), getegid().as_raw())
        }
    }

    /// A world whose commands run as the real root.
    pub fn of_root() -> Self {
        assert!(geteuid().is_root(), "this test must be started by root");
        Self::with_user(0, 0)
    }

    fn with_user(uid: u32, gid: u32) -> Self {
        let mut unshare = Command::new("unshare");
        let owner = if geteuid().is_root() {
            format!("{uid}:{gid}")
        } else {
            unshare.arg("--map-root-user");
            "0:0".to_owned()
        };
        unshare
            .args(["--mount", "--net", "--ipc", "--uts"])
            .args(["--pid", "--fork", "--kill-child", "--mount-proc"])
            .args(["setsid", "sh", "-ec", include_str!("world.sh"), "world"])
            .args([env!("CARGO_BIN_EXE_boxrun"), &owner, env!("CARGO")])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .env_clear()
            .env("PATH", ADMIN_PATH);
        let mut holder = Process::spawn(unshare);
        holder.expect("ready");
        let variables = vec![
            "PATH=/opt/harness/bin:/usr/bin:/bin".to_owned(),
            format!("HOME={HOME}"),
            format!("BOXRUN_LOGIN_HOME={HOME}"),
        ];
        Self { holder, uid, gid, variables }
    }

    pub fn uid(&self) -> u32 {
        self.uid
    }

    pub fn gid(&self) -> u32 {
        self.gid
    }

    /// Sets a variable for the user's later commands.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.variables.push(format!("{name}={value}"));
    }

    /// Runs a script outside any box. Like all scripts here, it stops at the first failure.
    pub fn host(&self, script: &str) -> Output {
        self.run(&["sh", "-ec", script])
    }

    /// Runs `boxrun FLAGS -- sh -ec SCRIPT`, with `--net none` unless the flags pick a mode.
    pub fn boxed(&self, flags: &str, script: &str) -> Output {
        self.run(&boxrun_argv(flags, script))
    }

    /// Runs a command outside any box, with no shell in between.
    pub fn run(&self, argv: &[impl AsRef<OsStr>]) -> Output {
        Process::spawn(self.command(argv)).finish()
    }

    /// Like [`Self::host`], but returns at once, with the script's process ID in this world.
    pub fn start_host(&self, script: &str) -> (Process, u32) {
        self.start(&["sh", "-ec", script])
    }

    /// Like [`Self::boxed`], but returns at once, with boxrun's process ID in this world.
    pub fn start_box(&self, flags: &str, script: &str) -> (Process, u32) {
        self.start(&boxrun_argv(flags, script))
    }

    fn start(&self, argv: &[&str]) -> (Process, u32) {
        let announce = ["sh", "-c", r#"echo $$; exec "$@""#, "sh"];
        let mut process = Process::spawn(self.command(&[&announce, argv].concat()));
        let pid = process.line().parse().expect("a process ID");
        (process, pid)
    }

    /// Runs a script as this world's administrator, who may mount and write to `/opt`.
    #[track_caller]
    pub fn admin(&self, script: &str) {
        let mut command = self.enter();
        command.args(["sh", "-ec", &format!("umask 022; {script}")]);
        Process::spawn(command).finish().succeeds();
    }

    /// Lets [`Self::admin`] add files to a system folder, leaving the machine's own untouched.
    #[track_caller]
    pub fn shadow(&self, dir: &str) {
        // In a user namespace, overlayfs refuses a folder that has mounts below it.
        self.admin(&format!(
            "cd $(mktemp -dp /opt/harness/layers); mkdir upper work
             mount -t overlay -o lowerdir={dir},upperdir=$PWD/upper,workdir=$PWD/work world {dir} ||
                 {{ cp -a {dir}/. upper || true; mount --bind upper {dir}; }}"
        ));
    }

    /// Writes a file as the user, making its folders.
    #[track_caller]
    pub fn write(&self, path: &str, text: &str) {
        let script = r#"mkdir -p "$(dirname "$1")"; printf %s "$2" >"$1""#;
        self.run(&["sh", "-ec", script, "sh", path, text]).succeeds();
    }

    /// Writes an executable file.
    #[track_caller]
    pub fn write_program(&self, path: &str, text: &str) {
        self.write(path, text);
        self.run(&["chmod", "+x", path]).succeeds();
    }

    /// Writes a profile, and returns the flags that select it. Each call replaces the last.
    #[track_caller]
    pub fn profile(&self, toml: &str) -> &'static str {
        self.write("/home/user/test.toml", toml);
        "-p /home/user/test.toml"
    }

    /// Copies a file from tests/fixtures into the project.
    #[track_caller]
    pub fn fixture(&self, name: &str) {
        self.host(&format!("cp /opt/harness/fixtures/{name} .")).succeeds();
    }

    /// Copies one of the machine's files into this world, with its mode.
    #[track_caller]
    pub fn import(&self, source: &str, path: &str) {
        std::fs::copy(source, format!("/proc/{}/root{path}", self.holder.id())).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.run(&["cat", path]).succeeds().stdout.clone()
    }

    /// Whether anything has this path, a dangling link included.
    pub fn exists(&self, path: &str) -> bool {
        self.run(&["stat", path]).status == 0
    }

    /// The state letter (`S`, `T`, ...) of each live process with this name, in a box or not.
    pub fn states_of(&self, name: &str) -> String {
        let table = self.host("cat /proc/[0-9]*/stat || true").stdout;
        let marker = format!(" ({name}) ");
        table
            .lines()
            .filter_map(|line| line.split_once(&marker)?.1.chars().next())
            .filter(|&state| state != 'Z')
            .collect()
    }

    /// A command that runs as the user, in the project, in a session of its own.
    fn command(&self, argv: &[impl AsRef<OsStr>]) -> Command {
        self.command_in_session(&["setsid"], argv)
    }

    pub(super) fn command_in_session(
        &self,
        setsid: &[&str],
        argv: &[impl AsRef<OsStr>],
    ) -> Command {
        let Self { uid, gid, .. } = self;
        let mut command = self.enter();
        command.args(setsid);
        if geteuid().is_root() {
            command.args(["setpriv", "--clear-groups"]);
            command.args([format!("--reuid={uid}"), format!("--regid={gid}")]);
        } else {
            command.arg("unshare");
            command.args([format!("--map-user={uid}"), format!("--map-group={gid}")]);
        }
        command.args(["env", "--default-signal", "-i", "-C", PROJECT]);
        command.args(&self.variables).args(argv);
        command
    }

    fn enter(&self) -> Command {
        let holder = self.holder.id();
        let mut nsenter = Command::new("nsenter");
        nsenter.env_clear().env("PATH", ADMIN_PATH);
        nsenter.arg(format!("--target={holder}"));
        nsenter.arg(format!("--pid=/proc/{holder}/ns/pid_for_children"));
        nsenter.args(["--mount", "--net", "--ipc", "--uts"]);
        if !geteuid().is_root() {
            nsenter.args(["--user", "--preserve-credentials"]);
        }
        nsenter
    }
}

fn boxrun_argv<'a>(flags: &'a str, script: &'a str) -> Vec<&'a str> {
    let mut argv = vec!["boxrun"];
    argv.extend(flags.split_whitespace());
    if !argv.contains(&"--net") {
        argv.extend(["--net", "none"]);
    }
    argv.extend(["--", "sh", "-ec", script]);
    argv
}
