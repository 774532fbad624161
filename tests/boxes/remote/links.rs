//! A link that breaks loses no work, no output and no input, and never hides a run.

use super::{FAR_HOME, Machines, ON};
use crate::support::CONFIG;

const LOST: &str = "the link to ssh://far is lost";
const ECHO: &str = "echo ready; while read -r line; do echo $line | tee -a heard; done";

#[test]
fn a_run_goes_on_across_a_link_that_ends_and_one_that_falls_silent() {
    let machines = Machines::new();
    let (mut run, _) = machines.start_box(&format!("{ON} --branch b"), ECHO);
    run.expect("ready");
    for (signal, line) in [("KILL", "ended"), ("STOP", "silent")] {
        machines.host(&format!("pkill -{signal} -x ssh")).succeeds();
        run.send(line);
        run.expect(line);
    }
    run.finish().prints("").says(LOST);
    machines.host("git show b:heard").prints("ended\nsilent");
}

#[test]
fn no_byte_of_a_stream_is_lost_or_doubled() {
    let machines = Machines::new();
    for direction in ["up", "down"] {
        let script = format!(
            "head -c 6M /dev/urandom >/tmp/in; echo {direction} 3000000 >/tmp/cut
             boxrun {ON} -- cat </tmp/in | cmp - /tmp/in; test ! -e /tmp/cut"
        );
        machines.host(&script).succeeds().says(LOST);
    }
}

#[test]
fn a_transfer_that_is_cut_is_made_again_in_either_direction() {
    let machines = Machines::new();
    machines.host("head -c 4M /dev/urandom >large").succeeds();
    machines.commit_all();
    for direction in ["up", "down"] {
        machines.write("/tmp/cut", &format!("{direction} 2000000"));
        let script = "head -c 4M /dev/urandom >made; git fsck; cat large made | sha256sum";
        let ran = machines.there(&format!("--branch {direction}"), script);
        ran.succeeds().says(LOST);
        assert!(!machines.exists("/tmp/cut"));
        let check = format!(
            "git fsck --no-dangling; git show {direction}:large {direction}:made | sha256sum"
        );
        machines.host(&check).prints(ran.stdout.trim_end());
    }
    machines.assert_nothing_is_left();
}

#[test]
fn a_run_is_found_again_after_the_link_stays_down_or_boxrun_is_killed() {
    let machines = Machines::new();
    for (branch, signal) in [("given-up", "INT"), ("killed", "KILL")] {
        let (mut run, pid) =
            machines.start_box(&format!("{ON} --branch {branch}"), &format!("{ECHO}; exit 6"));
        run.expect("ready");
        run.send("before");
        run.expect("before");
        machines.host("touch /tmp/down; pkill -x ssh").succeeds();
        run.expect_error(LOST);
        machines.host(&format!("kill -{signal} {pid}")).succeeds();
        let ended = run.wait();
        if signal == "INT" {
            ended.exits(130).says("boxrun wait");
        }
        machines
            .host("boxrun ps | grep -c 'unreachable on ssh://far'")
            .prints("1")
            .says("network is down");
        machines.host("boxrun wait").exits(125).explains("nothing is lost");

        let waited = machines.host("rm /tmp/down; boxrun wait");
        assert_eq!(waited.exits(6).stdout, "ready\nbefore\n");
        machines.host(&format!("git show {branch}:heard")).prints("before");
    }
    machines.assert_nothing_is_left();
}

#[test]
fn the_work_survives_the_death_of_every_far_process() {
    let machines = Machines::new();
    let run = machines.detach(
        "--branch b",
        "echo kept >new; mkdir .vscode; echo {} >.vscode/tasks.json; touch done; sleep 60",
    );
    machines
        .host("until boxrun exec -- test -e done; do :; done; pkill -KILL -x boxrun")
        .succeeds();
    machines.await_phase(&run, "killed");
    machines
        .host("boxrun wait")
        .exits(125)
        .says("was killed on ssh://far")
        .says("changes protected files");
    machines.host("git show b:new b:.vscode/tasks.json").prints("kept\n{}");
    machines.assert_nothing_is_left();
}

#[test]
fn a_run_whose_sender_dies_before_the_start_is_removed() {
    let machines = Machines::new();
    // The sender reads this secret once the far side has made room for the run.
    let secret = "secrets.A = { hosts = ['api.test'], command = ['sh', '-c', 'echo asked >&2; exec sleep 60'] }";
    machines.write(CONFIG, secret);
    for with_watchdog in [false, true] {
        let (sender, pid) = machines.start_box(&format!("{ON} --net allowlist"), "true");
        sender.expect_error("asked");
        machines.host("boxrun ps | grep -c 'starting on ssh://far'").prints("1");
        let first = if with_watchdog { "pkill -KILL -f 'remote [w]atchdog'" } else { "true" };
        machines.host(&format!("{first}; kill -KILL {pid}; pkill -x sleep")).succeeds();
        sender.wait().exits(-libc::SIGKILL);
        if with_watchdog {
            machines.host("boxrun wait").exits(125).explains("never started");
        }
        machines.assert_nothing_is_left();
    }
}

#[test]
fn a_run_can_be_given_up_whether_or_not_its_machine_answers() {
    let machines = Machines::new();
    let run = machines.detach("", "echo lost >new; sleep 60");
    machines
        .host(&format!("boxrun stop --forget {run}; git branch --list 'boxrun/*'"))
        .prints(&format!("Run {run} is forgotten."));
    machines.assert_nothing_is_left();
    let run = machines.detach("", "true");
    machines
        .host(&format!("touch /tmp/down; boxrun stop {run}"))
        .exits(125)
        .explains("cannot reach");
    machines
        .host(&format!("boxrun stop --forget {run}; boxrun ps -q >&2"))
        .succeeds()
        .says("may still have");
    machines.host("boxrun ps -q").prints("");
}

#[test]
fn wait_ends_the_input_of_a_run_whose_feeder_has_gone() {
    let machines = Machines::new();
    let (mut sender, _) = machines.start_box(&format!("{ON} -d"), "tee heard; echo ended");
    sender.send("some");
    sender.line();
    machines
        .host("until boxrun exec -- test -s heard; do :; done; pkill -f 'remote [l]inger'")
        .succeeds();
    machines.host("boxrun wait").prints("some\nended");
}

#[test]
fn wait_shows_a_run_that_has_left_its_input_unread() {
    let machines = Machines::new();
    let (mut first, _) =
        machines.start_host(&format!("yes | boxrun {ON} -- sh -c 'echo ready; sleep 60'"));
    first.expect("ready");
    machines.host("pkill -KILL -f '^boxrun --on'").succeeds();
    let (mut second, pid) = machines.start_host("exec boxrun wait");
    second.expect("ready");
    machines.host(&format!("kill {pid}")).succeeds();
    second.wait().exits(143);
}

#[test]
fn a_run_that_fills_the_far_disk_still_ends_and_its_work_comes_home_later() {
    let machines = Machines::new();
    let on_far = |script: &str| {
        machines.admin(&format!("nsenter --mount --target $(pgrep -ox sshd) {script}"))
    };
    on_far(&format!("mount -t tmpfs -o size=20m,mode=777 small {FAR_HOME}"));
    let script = "echo kept >new; cat /dev/zero >~/full || head -c 1M /dev/zero";
    machines
        .there("--branch b", script)
        .exits(125)
        .says("some output is missing")
        .says("boxrun wait");
    on_far(&format!("mount -o remount,size=60m {FAR_HOME}"));
    machines.host("boxrun wait >/dev/null").exits(125);
    machines.host("git show b:new").prints("kept");
}
