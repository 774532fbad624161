//! `--detach`, and the commands that work on a run while it is there.

use super::{Machines, ON};
use crate::support::eventually;

/// Waits for `exec` to make a file.
const UNTIL_TOLD: &str = "until test -e /tmp/go; do sleep 0.05; done";

#[test]
fn a_detached_run_outlives_its_link_and_wait_brings_it_home() {
    let machines = Machines::new();
    let run = machines.detach(
        "--branch b",
        &format!("echo early >new; echo out; echo err >&2; {UNTIL_TOLD}; exit 4"),
    );
    assert!(eventually(|| machines.process_states("ssh").is_empty()));
    machines
        .host("boxrun ps --json | jq -r '.[] | .run, .on, .phase'")
        .prints(&format!("{run}\nssh://far\nrunning"));
    machines.host("cd /; boxrun ps -q").prints(&run);
    machines.host("boxrun status | grep -c 'is on ssh://far'").prints("1");
    machines.host("boxrun log --json | jq -r '.run, .state'").prints(&format!("{run}\nrunning"));
    machines.host("echo in | boxrun exec -e A=b -- sh -c 'cat - new; echo $A; exit 5'").exits(5);
    machines
        .host("echo in | boxrun exec -e A=b -- sh -c 'cat - new; echo $A'")
        .prints("in\nearly\nb");
    machines.host("boxrun diff | grep ^+e; git branch --list b").prints("+early");

    machines.host(&format!("boxrun exec {run} touch /tmp/go || true")).succeeds();
    machines.await_phase(&run, "exited");
    machines.host("boxrun exec -- true").exits(125).explains("not running");
    for _ in 0..2 {
        let waited = machines.host(&format!("cd /; boxrun wait {run}"));
        assert_eq!(waited.exits(4).says("err").stdout, "out\n");
    }
    machines.host("git show b:new; boxrun ps").prints("early\nNo box is running.");
    machines.assert_nothing_is_left();
}

#[test]
fn a_detached_run_gets_its_piped_input() {
    let machines = Machines::new();
    machines
        .host(&format!("echo prompt | boxrun {ON} -d -- cat >/dev/null; boxrun wait"))
        .prints("prompt");
    machines
        .host(&format!("boxrun {ON} -d -- wc -c </dev/null >/dev/null; boxrun wait"))
        .prints("0");
    machines
        .host(&format!("boxrun {ON} -d -- no-such-program"))
        .exits(127)
        .explains("no-such-program");
    machines.assert_nothing_is_left();
}

#[test]
fn stop_ends_a_run_and_brings_its_work_home() {
    let machines = Machines::new();
    let script = "echo kept >new; echo ready; sleep 60";
    let run = machines.detach("--branch detached", script);
    machines.host("until boxrun exec -- test -e new; do :; done").succeeds();
    let (mut attended, _) = machines.start_box(&format!("{ON} --branch attended"), script);
    attended.expect("ready");
    machines.host("boxrun stop").exits(125).explains("more than one");
    machines
        .host("boxrun stop --all | grep -c 'has ended'; git show detached:new attended:new")
        .prints("2\nkept\nkept");
    attended.wait().exits(143);
    assert_eq!(machines.host(&format!("boxrun wait {run}")).exits(143).stdout, "ready\n");
    machines.assert_nothing_is_left();
}

#[test]
fn a_request_is_answered_from_here() {
    let machines = Machines::new();
    machines.write(crate::support::CONFIG, "network.defaults = false");
    machines.detach("--net allowlist", "sleep 60");
    let fetch = |host: &str| machines.host(&format!("boxrun exec -- curl -fsS -m 10 {host}"));
    for host in ["second.test", "refused.test"] {
        fetch(host).is_denied();
    }
    let id = |host| {
        format!("$(boxrun requests --json | jq -r '.[] | select(.target == \"{host}\") | .id')")
    };
    machines
        .host(&format!(
            "boxrun deny {}; boxrun approve --save {}",
            id("refused.test"),
            id("second.test")
        ))
        .succeeds();
    machines
        .host("boxrun requests; grep -c second.test .boxrun.toml")
        .prints("No request is waiting.\n1");
    machines
        .host("boxrun allow 192.0.2.20; boxrun exec -- curl -fsS second.test >/dev/null")
        .succeeds();
    fetch("refused.test").is_denied();
    machines.host("boxrun log --json | jq -r '.allowed[]'").prints("second.test\n192.0.2.20");
}

#[test]
fn published_ports_are_on_this_machine_and_not_on_that_one() {
    let machines = Machines::new();
    machines.host("cp /tmp/scripts/*.py .").succeeds();
    machines.commit_all();
    let serve = "python3 serve.py 127.0.0.1 3000 & python3 serve.py ::1 3001 & python3 serve.py 127.0.0.1 3002";
    let run = machines.detach("--publish 8000:3000", serve);
    let answers =
        |port: u16| machines.host(&format!("curl -fsS -m 5 localhost:{port}")).stdout == "hello\n";
    assert!(eventually(|| answers(8000)) && !answers(3001));
    machines.start_remote("curl -fsS localhost:8000 || curl -fsS localhost:3000").finish().exits(7);
    machines.there("--publish 8000:3000", "true").exits(125).explains("port 8000");

    machines.host("boxrun allow --publish 3001").succeeds();
    assert!(eventually(|| answers(3001)) && !answers(3002));
    machines.host("pkill -x ssh").succeeds();
    assert!(eventually(|| answers(8000)));
    machines.host("boxrun allow --publish auto").succeeds();
    assert!(eventually(|| answers(3002)));
    machines.host(&format!("boxrun stop {run}")).succeeds();
    machines.assert_nothing_is_left();
}
