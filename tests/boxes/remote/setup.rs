//! A machine that is not ready, and `doctor --on`.

use super::{FAR_HOME, Machines, ON};
use crate::support::Terminal;

/// As the first release answers a word that it does not know.
const OLD: &str = "echo 'boxrun: / cannot be the project' >&2; exit 125";

#[test]
fn a_missing_or_old_boxrun_is_said_and_copied_only_with_consent() {
    let machines = Machines::new();
    machines.replace_far_boxrun(None);
    machines.there("", "true").exits(125).explains("has no boxrun").says("--copy-boxrun");
    machines.replace_far_boxrun(Some(OLD));
    machines.there("", "true").exits(125).explains("too old");
    assert!(!machines.exists(&format!("{FAR_HOME}/.local")));
    machines.host("boxrun ps -q").prints("");

    let terminal = Terminal::open(&machines);
    for (answer, status) in [("n", 125), ("y", 0)] {
        terminal.enter(&format!("boxrun {ON} -- true"));
        terminal.expect("Copy this one there? [y/N]");
        terminal.enter(answer);
        terminal.expect_status(status);
    }
    machines.there("", "cat file; boxrun why >/dev/null").prints("one");
    let share = format!("{FAR_HOME}/.local/share");
    let plant = format!("touch {share}/control; touch {share}/boxrun/bin/builds/planted");
    machines.there(&format!("--rw {share}"), &plant).is_denied().says("planted");
    machines.host(&format!("rm {share}/control; rm -r {share}/boxrun/bin")).succeeds();
    machines.there("--copy-boxrun", "cat file").prints("one");
}

#[test]
fn a_refused_login_gets_the_words_of_ssh_and_leaves_no_run() {
    let machines = Machines::new();
    machines.boxed("--on ssh://nobody@far", "true").exits(125).explains("Permission denied");
    machines.boxed("--on ssh://far:1", "true").exits(125).explains("ssh");
    machines.assert_nothing_is_left();
}

#[test]
fn a_talkative_login_and_other_shells_do_no_harm() {
    let machines = Machines::new();
    machines.write(
        &format!("{FAR_HOME}/.ssh/rc"),
        "printf 'Welcome\\nboxrun-remote is' ; echo motd >&2",
    );
    for shell in ["/usr/bin/fish", "/usr/bin/zsh"] {
        machines.admin(&format!(
            "cd /opt/harness; line=$(sed 's|:[^:]*$|:{shell}|' far-passwd); echo $line >far-passwd"
        ));
        machines.there("", "cat file").prints("one").never_shows("motd");
    }
}

#[test]
fn an_ssh_that_a_box_could_have_written_is_not_used() {
    let mut machines = Machines::new();
    machines.write_program("bin/ssh", "#!/bin/sh\ntouch /tmp/planted");
    machines.write_program("bin/python3", "#!/bin/sh\ntouch /tmp/planted");
    machines.set_env("PATH", "/home/user/project/bin:/opt/harness/bin:/usr/bin:/bin");
    machines.detach("", "true");
    // Another project's boxes can write its own folders.
    let elsewhere = "git init -q ../other; cp -r bin ../other; cd ../other; PATH=$PWD/bin:$PATH";
    machines
        .host(&format!("boxrun ps; {elsewhere}; boxrun ps; cd /; boxrun wait $(boxrun ps -q)"))
        .succeeds();
    assert!(!machines.exists("/tmp/planted"));
    machines.host("ssh; test -e /tmp/planted").succeeds();
}

#[test]
fn doctor_checks_the_way_there_and_a_box_there() {
    let machines = Machines::new();
    let checks = format!(
        "boxrun doctor {ON} --json | jq -r '.checks[] | select(.name | test(\"^(link|boxrun|git|box)$\")) | .name + \" \" + .status'"
    );
    machines.host(&checks).prints("link ok\nboxrun ok\ngit ok\nbox ok");
    machines.host(&format!("cd; boxrun doctor {ON} | tail -n1")).prints("Boxes work on ssh://far.");
    machines.replace_far_boxrun(Some(OLD));
    machines.host(&checks).prints("link ok\nboxrun failed");
    machines.host(&format!("touch /tmp/down; {checks}")).prints("link failed");
    machines.host(&format!("boxrun doctor {ON}")).exits(125);
}

#[test]
fn the_users_ssh_agent_is_not_forwarded() {
    let machines = Machines::new();
    machines.write(&format!("{FAR_HOME}/.ssh/rc"), "echo ${SSH_AUTH_SOCK:+forwarded} >>~/agents");
    let script =
        format!("echo ForwardAgent yes >>~/.ssh/config; boxrun {ON} -- true; ssh far true");
    machines.run(&["ssh-agent", "sh", "-ec", &script]).succeeds();
    assert_eq!(machines.read(&format!("{FAR_HOME}/agents")), "\nforwarded\n");
}
