//! The user's machine, and a far one that has its own network, home, /etc/boxrun and sshd.

use crate::support::{Network, Output, Process, REMOTE_FILES, eventually};
use std::ops::{Deref, DerefMut};

/// `far` is a name in the user's ssh config.
pub const ON: &str = "--on ssh://far";
/// The far machine cannot see the user's home, but a test can see this one.
pub const FAR_HOME: &str = "/home/far";
pub const FAR_STATE: &str = "/home/far/.local/state/boxrun/v1";
const FAR_ETC: &str = "/opt/harness/far-etc";
/// The far machine's PATH has this in the place of the folder that holds boxrun.
const FAR_BIN: &str = "/opt/harness/far-bin";
const NAMES: &str = "api.test allowed.test refused.test api.anthropic.com platform.claude.com";

pub struct Machines {
    _sshd: Process,
    network: Network,
}

impl Machines {
    /// The project has one commit of `file`.
    pub fn new() -> Self {
        Self::serving("far_host.js")
    }

    /// The far machine also runs this server.
    pub fn serving(script: &str) -> Self {
        let network = Network::serving(script, NAMES);
        let (uid, gid) = (network.uid(), network.gid());
        network.admin("mkdir /opt/harness/etc; cd /etc; cp hosts resolv.conf nsswitch.conf passwd /opt/harness/etc");
        network.overlay("/etc");
        network.admin(&format!(
            "cp --remove-destination /opt/harness/etc/* /etc; echo 192.0.2.10 {NAMES} >>/etc/hosts
             mkdir -p /etc/boxrun {FAR_ETC} {FAR_BIN} {FAR_HOME}; ln -s ../bin/boxrun {FAR_BIN}
             chown --reference=/home/user {FAR_HOME}
             echo user:x:{uid}:{gid}::{FAR_HOME}:/bin/sh >/opt/harness/far-passwd"
        ));
        let settings = format!(
            "HostKey {REMOTE_FILES}/host\nAuthorizedKeysFile {REMOTE_FILES}/login.pub\nStrictModes no\n\
             Port 2200\nPidFile none\nMaxStartups 100\n\
             SetEnv PATH={FAR_BIN}:/usr/bin:/bin SSL_CERT_FILE={REMOTE_FILES}/ca.pem ONLY_THERE=1\n"
        );
        network.write(&format!("{REMOTE_FILES}/sshd_config"), &settings);
        network.write(
            "../.ssh/config",
            &format!(
                "Host far\nHostName 192.0.2.10\nPort 2200\nIdentityFile {REMOTE_FILES}/login\nKexAlgorithms curve25519-sha256\n\
                 ProxyCommand python3 /opt/harness/fixtures/network/cut_link.py %h %p\n"
            ),
        );
        network
            .host(&format!(
                "mv ca.pem {REMOTE_FILES}; mkdir /tmp/scripts; mv *.py /tmp/scripts
                 git init -q; echo one >file; git add file; git commit -qm Start
                 cd {REMOTE_FILES}; for key in host login; do ssh-keygen -qt ed25519 -N '' -f $key; done
                 echo \"* $(cat host.pub)\" >~/.ssh/known_hosts"
            ))
            .succeeds();
        let setup = format!(
            "mount -t tmpfs -o mode=755 far /home/user; mkdir /home/user/project
             mount --bind /opt/harness/far-passwd /etc/passwd; mount --bind {FAR_ETC} /etc/boxrun"
        );
        let config = format!("{REMOTE_FILES}/sshd_config");
        let sshd = network.start_remote_apart(&setup, &["/usr/sbin/sshd", "-Def", &config]);
        sshd.expect_error("Server listening");
        Self { _sshd: sshd, network }
    }

    /// Runs a script in a box on the far machine.
    pub fn there(&self, flags: &str, script: &str) -> Output {
        self.boxed(&format!("{ON} {flags}"), script)
    }

    /// Starts a script there with `--detach`, and gives the run's id.
    #[track_caller]
    pub fn detach(&self, flags: &str, script: &str) -> String {
        self.there(&format!("--detach {flags}"), script).succeeds().stdout.trim().into()
    }

    pub fn set_far_ceiling(&self, toml: &str) {
        self.admin(&format!("cat >{FAR_ETC}/policy.toml <<'END'\n{toml}\nEND"));
    }

    /// Puts a script in the place of the far machine's boxrun, or with `None` nothing.
    pub fn replace_far_boxrun(&self, script: Option<&str>) {
        self.admin(&format!("rm -f {FAR_BIN}/boxrun"));
        if let Some(script) = script {
            self.admin(&format!(
                "cd {FAR_BIN}; cat >boxrun <<'END'\n#!/bin/sh\n{script}\nEND\nchmod +x boxrun"
            ));
        }
    }

    #[track_caller]
    pub fn await_phase(&self, run: &str, phase: &str) {
        let ask = format!("boxrun ps --json | jq -r '.[] | select(.run == \"{run}\") | .phase'");
        assert!(
            eventually(|| self.host(&ask).stdout.trim() == phase),
            "{}",
            self.host("boxrun ps")
        );
    }

    /// Neither machine has a record, a clone or a process of any run.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let left = format!(
            "find ~/.local/state/boxrun/v1/remote {FAR_STATE}/served-v1 {FAR_STATE}/projects/*/runs -mindepth 1 2>/dev/null
             find ~/.local/state -name clone; pgrep -ax boxrun; pgrep -ax ssh"
        );
        let look = || self.run(&["sh", "-c", &left]);
        assert!(eventually(|| look().stdout.is_empty()), "{}", look());
    }
}

impl Deref for Machines {
    type Target = Network;

    fn deref(&self) -> &Network {
        &self.network
    }
}

impl DerefMut for Machines {
    fn deref_mut(&mut self) -> &mut Network {
        &mut self.network
    }
}
