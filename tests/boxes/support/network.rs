//! A [`World`] with a second test host, which runs tests/fixtures/network/far_host.js.
//!
//! That host is 192.0.2.10 and .20, 2001:db8::10 and ::20, and 10.9.0.10. Every name resolves to
//! the first of these through its DNS server, but for the few in network.sh.

use std::ops::{Deref, DerefMut};

use super::{CONFIG, Process, World};

/// Flags for a box that may reach every port of `allowed.test`, and nothing else.
pub const ALLOWED: &str = "--net allowlist --allow-host allowed.test:*";

/// The second host's keys, repository and log.
pub const FAR_FILES: &str = "/tmp/far";

const MAKE_FILES: &str = r#"project=$PWD
cp /opt/harness/fixtures/network/*.py .
mkdir /tmp/far; cd /tmp/far; touch log
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
$new -subj /CN=ca -keyout ca.key -out $project/ca.pem -addext keyUsage=keyCertSign
$new -subj /CN=server -keyout server.key -out server.pem -CA $project/ca.pem -CAkey ca.key \
    -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=DNS:allowed.test,DNS:refused.test,DNS:other.test"#;

pub struct Network {
    _servers: Process,
    world: World,
}

impl Network {
    pub fn new() -> Self {
        let world = World::with_git();
        let (uid, gid) = (world.uid(), world.gid());
        world.admin(&format!("uid={uid} gid={gid}\n{}", include_str!("network.sh")));
        world.host(MAKE_FILES).succeeds();
        // No refusal has to wait for the package managers' answers.
        world.write(CONFIG, "[network]\ndefaults = false\n");

        let enter = ["nsenter", "--net=/opt/harness/far-host", "setsid"];
        let node = ["env", "-C", FAR_FILES, "node", "/opt/harness/fixtures/network/far_host.js"];
        let mut servers = Process::spawn(world.command_in_session(&enter, &node));
        servers.expect("listening");
        Self { _servers: servers, world }
    }

    /// Starts a web server on the world itself.
    #[track_caller]
    pub fn serve(&self, address: &str, port: u16) -> Process {
        let (mut server, _) = self.start_host(&format!("exec python3 serve.py {address} {port}"));
        server.expect(&port.to_string());
        server
    }

    /// What the second host has seen so far, one event a line.
    #[track_caller]
    pub fn seen(&self) -> String {
        self.read(&format!("{FAR_FILES}/log"))
    }

    #[track_caller]
    pub fn assert_saw(&self, text: &str) {
        let seen = self.seen();
        assert!(seen.contains(text), "expected {text:?} at the second host, which saw\n{seen}");
    }

    #[track_caller]
    pub fn assert_never_saw(&self, text: &str) {
        let seen = self.seen();
        assert!(!seen.contains(text), "expected no {text:?} at the second host, which saw\n{seen}");
    }

    /// Of these lists of `HOST:PORT`, a box reaches `allowed` by every route and `refused` by
    /// none, though they answer outside a box.
    #[track_caller]
    pub fn assert_reach(&self, flags: &str, allowed: &str, refused: &str) {
        self.assert_reach_by("direct,connect,plain", flags, allowed, refused);
    }

    /// Like [`Self::assert_reach`], for some of the routes in probe.py.
    #[track_caller]
    pub fn assert_reach_by(&self, routes: &str, flags: &str, allowed: &str, refused: &str) {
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
