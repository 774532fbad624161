//! A [`World`] with a second test host, which runs tests/fixtures/network/far_host.js.
//!
//! That host is 192.0.2.10 and .20, 2001:db8::10 and ::20, and 10.9.0.10. Its DNS server
//! resolves every name to 192.0.2.10. The hosts file in network.sh overrides a few names.

use std::ops::{Deref, DerefMut};

use super::{CONFIG, Process, World};

/// Flags for a box that may reach every port of `allowed.test`, and nothing else.
pub const ALLOWED: &str = "--net allowlist --allow-host allowed.test:*";

/// The folder that holds the second host's keys, repository and log.
pub const REMOTE_FILES: &str = "/tmp/far";

const MAKE_FILES: &str = r#"project=$PWD
cp /opt/harness/fixtures/network/*.py .
mkdir /tmp/far; cd /tmp/far; touch log
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
$new -subj /CN=ca -keyout ca.key -out $project/ca.pem -addext keyUsage=keyCertSign
$new -subj /CN=server -keyout server.key -out server.pem -CA $project/ca.pem -CAkey ca.key \
    -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=$(printf DNS:%s, $names)DNS:other.test"#;

const ENTER: [&str; 3] = ["nsenter", "--net=/opt/harness/far-host", "setsid"];

pub struct Network {
    _servers: Process,
    world: World,
}

impl Network {
    pub fn new() -> Self {
        Self::serving("far_host.js", "allowed.test refused.test")
    }

    /// The second host runs `script`, with a certificate for `names`.
    pub fn serving(script: &str, names: &str) -> Self {
        let world = World::with_git();
        let (uid, gid) = (world.uid(), world.gid());
        world.admin(&format!("uid={uid} gid={gid}\n{}", include_str!("network.sh")));
        world.host(&format!("names='{names}'\n{MAKE_FILES}")).succeeds();
        // Turn the default hosts off, or a refusal would wait while boxrun asks the package
        // managers for their registries.
        world.write(CONFIG, "[network]\ndefaults = false\n");

        let script = format!("/opt/harness/fixtures/network/{script}");
        let node = ["env", "-C", REMOTE_FILES, "node", &script];
        let mut servers = Process::spawn(world.command_in_session(&ENTER, &node));
        servers.expect("listening");
        Self { _servers: servers, world }
    }

    /// Starts a script on the second host, in the folder of its files.
    pub fn start_remote(&self, script: &str) -> Process {
        let shell = ["env", "-C", REMOTE_FILES, "sh", "-ec", script];
        Process::spawn(self.world.command_in_session(&ENTER, &shell))
    }

    /// Starts a program on the second host, in a mount namespace that the administrator's `setup`
    /// has changed.
    pub fn start_remote_apart(&self, setup: &str, argv: &[&str]) -> Process {
        let setup = format!("{setup}\nexec setsid \"$@\"");
        let enter = [ENTER[0], ENTER[1], "unshare", "--mount", "sh", "-ec", &setup, "sh"];
        Process::spawn(self.world.command_in_session(&enter, argv))
    }

    /// Starts a web server on the world itself.
    #[track_caller]
    pub fn serve(&self, address: &str, port: u16) -> Process {
        let (mut server, _) = self.start_host(&format!("exec python3 serve.py {address} {port}"));
        server.expect(&port.to_string());
        server
    }

    /// The second host's log of lookups, connections and requests, one event a line.
    #[track_caller]
    pub fn remote_log(&self) -> String {
        self.read(&format!("{REMOTE_FILES}/log"))
    }

    #[track_caller]
    pub fn assert_saw(&self, text: &str) {
        let seen = self.remote_log();
        assert!(seen.contains(text), "expected {text:?} at the second host, which saw\n{seen}");
    }

    #[track_caller]
    pub fn assert_never_saw(&self, text: &str) {
        let seen = self.remote_log();
        assert!(!seen.contains(text), "expected no {text:?} at the second host, which saw\n{seen}");
    }

    /// Asserts that a box reaches each `HOST:PORT` in `allowed` by every route (directly, by proxy
    /// CONNECT and by a plain proxy request), and each one in `refused` by no route. As a control,
    /// the refused ones must answer outside a box.
    #[track_caller]
    pub fn assert_reachability(&self, flags: &str, allowed: &str, refused: &str) {
        self.assert_reachability_by("direct,connect,plain", flags, allowed, refused);
    }

    /// Like [`Self::assert_reachability`], for some of the routes in probe.py.
    #[track_caller]
    pub fn assert_reachability_by(&self, routes: &str, flags: &str, allowed: &str, refused: &str) {
        let report = |targets: &str, routes: &str| -> String {
            let routes = routes.replace(',', " ");
            let line = |target| format!("{target} {routes}").trim_end().to_owned() + "\n";
            targets.split_whitespace().map(line).collect()
        };
        let expected = report(allowed, routes) + &report(refused, "");
        self.boxed(flags, &format!("set -f; python3 probe.py {routes} {allowed} {refused}"))
            .prints(expected.trim_end());
        self.host(&format!("set -f; python3 probe.py direct {refused}"))
            .prints(report(refused, "direct").trim_end());
    }
}

impl Deref for Network {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Network {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
