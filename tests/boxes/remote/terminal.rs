//! What a user sees at a terminal.

use super::{Machines, ON};
use crate::support::Terminal;

#[test]
fn a_far_box_has_the_terminal_with_its_size_and_keys() {
    let machines = Machines::new();
    let terminal = Terminal::open(&machines);
    let modes = terminal.modes();
    terminal.enter(&format!("boxrun {ON} --branch b -e 'PS1=box$((1+1))> ' -- sh"));
    terminal.expect("box2> ");
    terminal.enter("stty size; test -t 0 -a -t 1 -a -t 2 && echo all-$((1+2)) | tee new");
    terminal.expect("24 80\r\nall-3\r\n");
    terminal
        .enter("sh -c 'trap \"stty size\" WINCH; echo set-$((2+2)); while :; do sleep 0.05; done'");
    terminal.expect("set-4");
    terminal.resize(30, 100);
    terminal.expect("30 100");
    terminal.press("\x03");
    terminal.expect("box2> ");

    machines.host("pkill -x ssh").succeeds();
    terminal.expect("trying again");
    terminal.enter("echo back-$((2+3)); exit 7");
    terminal.expect("back-5");
    terminal.expect("the work is on branch b");
    terminal.expect_status(7);
    assert_eq!(terminal.modes(), modes);
}

#[test]
fn wait_takes_the_terminal_of_a_run_whose_own_has_gone() {
    let machines = Machines::new();
    let first = Terminal::open(&machines);
    first.enter(&format!("boxrun {ON} -e 'PS1=box$((1+1))> ' -- sh"));
    first.expect("box2> ");
    first.enter("kept=yes; echo set-$((2+2))");
    first.expect("set-4");
    machines.host("pkill -KILL -f '^boxrun --on'").succeeds();

    let second = Terminal::open(&machines);
    second.resize(40, 120);
    second.enter("boxrun exec -- sh -c 'stty size; read -r word; echo got-$word'");
    second.expect("40 120");
    second.enter("it");
    second.expect("got-it");
    second.expect_status(0);
    second.enter("boxrun wait");
    second.expect("set-4");
    second.enter("echo $kept-$(stty size); exit 8");
    second.expect("yes-40 120");
    second.expect_status(8);
}

#[test]
fn in_a_pipeline_ctrl_c_ends_the_command_and_keys_are_taken_only_when_it_asks() {
    let machines = Machines::new();
    let terminal = Terminal::open(&machines);
    terminal.enter(&format!(
        "boxrun {ON} -- sh -c 'echo ask-$((1+1)); read -r word; echo $word' | tr a-z A-Z"
    ));
    terminal.enter("typed");
    terminal.expect("ASK-2");
    terminal.expect("TYPED");
    terminal.expect_prompt();

    terminal.enter(&format!("boxrun {ON} --branch b -- sh -c 'echo kept >new; echo up-$((1+1)) >&2; sleep 60' >/dev/null"));
    terminal.expect("up-2");
    terminal.press("\x03");
    assert!(!terminal.expect("the work is on branch b").contains("lost"));
    terminal.expect_status(130);
    machines.host("git show b:new").prints("kept");
}
