//! A run there is a branch run, with the same streams, signals, status and result.

use super::{FAR_HOME, Machines, ON};

#[test]
fn the_work_comes_back_as_a_branch_with_the_commands_status() {
    let machines = Machines::new();
    let script =
        "pwd; echo said >&2; echo two >file; git commit -qam Second; echo left >new; exit 3";
    let ran = machines.there("--branch fix", script);
    ran.exits(3).says("said").says("the work is on branch fix: 2 files changed");
    assert!(ran.stdout.starts_with(FAR_HOME) && ran.stdout.ends_with("/project\n"), "{ran}");
    machines.host("git show fix:file fix:new; cat file").prints("two\nleft\none");
    machines.host("git log --format=%an fix | uniq; git status --porcelain").prints("Test");
    machines.host("boxrun diff --branch fix | grep -c ^diff").prints("2");
    machines.host("boxrun log --json | jq -r '.state, .status'").prints("exited\n3");

    machines.there("--branch fix", "cat new; git branch --show-current").prints("left\nfix");
    machines.assert_nothing_is_left();
}

#[test]
fn the_box_there_is_a_box() {
    let machines = Machines::new();
    machines.write(&format!("{FAR_HOME}/notes"), "theirs");
    machines.there("", &format!("cat {FAR_HOME}/notes")).is_denied().says("No such file");
    machines.there("--ro ~/notes", &format!("cat {FAR_HOME}/notes")).prints("theirs");
    machines.there("--env ONLY_THERE", "echo ${ONLY_THERE-unset}").prints("unset");
    machines.host(&format!("HERE=1 boxrun {ON} --env HERE -- sh -c 'echo $HERE'")).prints("1");
    machines.there("--timeout 1s", "sleep 60").exits(124);
    machines
        .host(&format!("boxrun {ON} -- no-such-program"))
        .exits(127)
        .explains("no-such-program")
        .says("on the machine that runs the box");
    machines.assert_nothing_is_left();
}

#[test]
fn arguments_and_streams_arrive_byte_for_byte() {
    let machines = Machines::new();
    let odd = "a b'\"$(touch /tmp/ran)\n\\";
    let ran = machines.run(&["boxrun", "--on", "ssh://far", "--", "printf", "%s", odd]);
    ran.prints(odd);
    assert!(!machines.exists("/tmp/ran"));
    machines
        .host(&format!(
            "head -c 3M /dev/urandom >/tmp/in; boxrun {ON} -- cat </tmp/in | cmp - /tmp/in
             boxrun {ON} -- yes | head -n1; mkdir -p deep; touch deep/file; git add deep; git commit -qm Deep
             cd deep; boxrun {ON} -- ls"
        ))
        .prints("y\nfile");
}

#[test]
fn signals_reach_the_command_and_its_work_still_comes_home() {
    let machines = Machines::new();
    for (signal, status) in [("TERM", 143), ("INT", 130)] {
        let flags = format!("{ON} --branch {signal}");
        let (mut run, pid) = machines.start_box(&flags, "echo kept >new; echo ready; sleep 60");
        run.expect("ready");
        machines.host(&format!("kill -{signal} {pid}")).succeeds();
        run.wait().exits(status);
        machines.host(&format!("git show {signal}:new")).prints("kept");
    }
}

#[test]
fn five_run_at_once() {
    let machines = Machines::new();
    let script = "echo ready; read -r word; echo $word >>file";
    let start = |number| machines.start_box(&format!("{ON} --branch b{number}"), script).0;
    let mut runs = Vec::from_iter((0..5).map(start));
    runs.iter_mut().for_each(|run| run.expect("ready"));
    machines.host("boxrun ps | grep -c 'running on ssh://far'").prints("5");
    runs.iter_mut().enumerate().for_each(|(number, run)| run.send(&number.to_string()));
    for (number, run) in runs.into_iter().enumerate() {
        run.finish().succeeds();
        machines.host(&format!("git show b{number}:file")).prints(&format!("one\n{number}"));
    }
    machines.assert_nothing_is_left();
}

#[test]
fn flags_that_cannot_hold_there_are_refused_before_any_connection() {
    let machines = Machines::new();
    for (flags, subject) in [
        ("--workspace review", "--on needs a branch run"),
        ("--secrets inside", "always stay outside"),
        ("--pod-image x", "for Kubernetes"),
        ("--branch a..b", "git does not allow it"),
    ] {
        machines.there(flags, "true").exits(125).explains(subject);
    }
    machines.there("--session a", "true").exits(2).says("--session");
    for address in ["far", "ssh://-oProxyCommand=x", "ssh://far:0", "kubernetes://a/B!"] {
        machines.boxed(&format!("--on {address}"), "true").exits(2).says("--on");
    }
    machines.there("--dry-run", "true").succeeds().says("makes its own");
    assert!(!machines.exists(&format!("{FAR_HOME}/.local")));
    machines.there("", "true").succeeds();
    assert!(machines.exists(&format!("{FAR_HOME}/.local")));
}
