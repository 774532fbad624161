//! What comes back is checked here, whatever the far machine does.

use super::{FAR_STATE, Machines};

/// Has the far machine's packing box print what `script` does. That box runs the machine's `git`.
fn forge_parcel(machines: &Machines, script: &str) {
    machines.write_program(
        "/tmp/far/git",
        &format!("#!/bin/sh\ncase \"$*\" in *core.trustctime=true\\ pack-objects*) {script}; exit;; esac\nexec /usr/lib/git-core/git \"$@\"\n"),
    );
    machines
        .admin("nsenter --mount --target $(pgrep -ox sshd) mount --bind /tmp/far/git /usr/bin/git");
}

#[test]
fn a_damaged_pack_makes_no_branch_and_the_work_stays_there() {
    let machines = Machines::new();
    let run = machines.detach("--branch b", "echo kept >new");
    machines.await_phase(&run, "exited");
    forge_parcel(&machines, "printf 'PACK\\033[2J'");
    machines
        .host("boxrun wait")
        .exits(125)
        .says("cannot bring back")
        .says("boxrun wait")
        .never_shows("\x1b");
    machines.host("git branch --list b; git fsck").prints("");
    machines.admin("nsenter --mount --target $(pgrep -ox sshd) umount /usr/bin/git");
    machines.host("boxrun wait; git show b:new").prints("kept");
}

#[test]
fn a_tree_that_would_plant_a_hook_is_refused() {
    let machines = Machines::new();
    let script = "hook=$(echo ran | git hash-object -w --stdin)
        tree=$(printf '100755 blob %s\\tconfig' $hook | git mktree)
        tree=$(printf '40000 tree %s\\t.git' $tree | git mktree)
        git update-ref refs/heads/other $(git commit-tree -p HEAD -m Plant $tree)";
    machines.there("--branch b", script).exits(125).says("hasDotgit");
    machines.host("git branch --format='%(refname)'").prints("refs/heads/main");
}

#[test]
fn the_far_log_says_nothing_of_other_runs() {
    let machines = Machines::new();
    machines.boxed("", "exit 3").exits(3);
    let own = machines.host("boxrun log --json | jq -r .run").succeeds().stdout.trim().to_owned();
    let run = machines.detach("", "true");
    machines.await_phase(&run, "exited");
    let forge = format!(
        "log=$(echo {FAR_STATE}/projects/*/log.jsonl); tail -n1 $log | sed s/{run}/{own}/ >/tmp/line; cat /tmp/line >>$log"
    );
    machines
        .host(&format!("{forge}; boxrun wait; boxrun log --list --json | jq .[].status"))
        .prints("3\n0");
}

#[test]
fn a_huge_far_log_does_not_push_this_ones_runs_out() {
    let machines = Machines::new();
    let run = machines.detach("", "exit 4");
    machines.await_phase(&run, "exited");
    let flood = format!(
        "log=$(echo {FAR_STATE}/projects/*/log.jsonl); yes \"$(head -n1 $log)\" | head -c 12M >>$log"
    );
    machines.host(&format!("{flood}; boxrun wait")).exits(4);
    let size = "test $(cat ~/.local/state/boxrun/v1/projects/*/log*.jsonl | wc -c) -lt 1100000";
    machines.host(&format!("{size}; boxrun log --json | jq .status")).prints("4");
}

#[test]
fn a_far_side_that_is_stuck_does_not_hold_up_ps() {
    let machines = Machines::new();
    let run = machines.detach("", "true");
    machines.await_phase(&run, "exited");
    // The far side reads this file, and now waits for a lease on it.
    let hold = format!(
        "import fcntl, signal, time; signal.signal(signal.SIGIO, signal.SIG_IGN)
file = open('{FAR_STATE}/served-v1/{run}/run/ending'); fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print('held', flush=True); time.sleep(60)"
    );
    machines.write("/tmp/hold.py", &hold);
    let (mut holder, _) = machines.start_host("exec python3 /tmp/hold.py");
    holder.expect("held");
    machines.host("boxrun ps | grep -c unreachable").prints("1").says("no answer has come in time");
}
