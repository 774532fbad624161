//! Protections that another one usually covers for, each in the case where it stands alone.
//! `make mutate` removes them in turn.

use crate::support::{Feature, SECRET, World, eventually};

const NO_LANDLOCK: &str = "./refuse landlock boxrun --net none";

fn world_with_refuse() -> World {
    let world = World::new();
    world.host("cc -o refuse /opt/harness/fixtures/refuse.c").succeeds();
    world
}

#[test]
fn the_root_is_read_only_without_landlock() {
    let world = world_with_refuse();
    world.host(&format!("{NO_LANDLOCK} -- touch /tmp/new")).succeeds();
    for path in ["/new", "/etc/new", "/.boxrun/new"] {
        world.host(&format!("{NO_LANDLOCK} -- touch {path}")).is_denied().says("Read-only");
    }
}

#[test]
fn the_mask_of_a_folder_is_read_only_without_landlock() {
    let world = world_with_refuse();
    world.write("private/key", SECRET);
    let write = |flags| world.host(&format!("{NO_LANDLOCK} {flags} -- touch private/new"));
    write("--hide private").is_denied().says("Read-only");
    write("").succeeds();
}

#[test]
fn a_protected_file_is_read_only_without_the_listener() {
    let world = World::new();
    world.refuse_seccomp_listeners();
    world.write("rules", "original");
    world.boxed("-q --protect rules", "echo changed >rules").says("Read-only").exits(2);
    assert_eq!(world.read("rules"), "original");
    world.boxed("-q", "echo changed >rules; cat rules").prints("changed");
}

#[test]
fn no_program_can_gain_privileges() {
    World::new().boxed("", "grep NoNewPrivs /proc/self/status").prints("NoNewPrivs:\t1");
}

/// From a directory of the host's, `..` leads to all of the host's files.
#[test]
fn a_directory_is_refused_as_a_standard_stream() {
    let world = World::new();
    world.host("boxrun --net none -- true </dev/null").succeeds();
    world.host("boxrun --net none -- true <..").exits(125).explains("is a directory");
}

/// A running init also ends when its connection to boxrun closes.
#[test]
fn a_box_whose_init_is_stopped_still_dies_with_boxrun() {
    let world = World::new();
    let (mut running, boxrun) = world.start_box("", "echo ready; exec sleep 300");
    running.expect("ready");
    assert!(eventually(|| world.process_states("sleep").len() == 1));
    world.host("kill -STOP $(ps -o ppid= -C sleep)").succeeds();
    assert!(eventually(|| world.process_states("boxrun").contains('T')));
    world.host(&format!("kill -KILL {boxrun}")).succeeds();
    assert!(eventually(|| world.process_states("sleep").is_empty()), "the command lives on");
}

/// The PID namespace hides every other process of the host's.
#[test]
fn a_host_process_that_joins_the_pid_namespace_cannot_be_signalled() {
    let signal_visitor = |start: &str| {
        let world = world_with_refuse();
        let script = "echo ready; read _; kill -0 $(cat visitor)";
        let (mut running, _) = world.start_host(&format!("{start} -- dash -c '{script}'"));
        running.expect("ready");
        world.admin(
            "cd /home/user/project
             nsenter --pid --target $(pgrep -x dash) setpriv --reuid $(stat -c %u .) \
                 sh -c 'echo $$ >visitor; exec sleep 300' >/dev/null 2>&1 &
             until [ -s visitor ]; do sleep 0.01; done",
        );
        running.send("go");
        running.finish()
    };
    signal_visitor(NO_LANDLOCK).succeeds();
    let signalled = signal_visitor("boxrun --net none");
    if Feature::LandlockScopes.is_offered() {
        signalled.exits(1).says("not permitted");
    } else {
        // The gap that the manual names.
        signalled.succeeds();
    }
}

/// The guard would mask it a moment later. Here each of its steps is slowed down, and the box reads with
/// a builtin, since starting a program would wait for the guard.
#[test]
fn a_path_that_is_granted_in_mid_run_is_masked_before_it_appears() {
    let world = World::new();
    world.write("../data/notes", "notes");
    world.write("../data/key", SECRET);
    let (mut running, _) = world.start_host(
        "strace -fo /dev/null -e trace=setns -e inject=setns:delay_enter=200ms \
             boxrun --net none --hide ~/data/key -- sh -ec '
                 echo ready; until [ -e ../data/notes ]; do :; done
                 read key <../data/key || true; echo $key $(cat ../data/notes); read _'",
    );
    running.expect("ready");
    world.host("boxrun allow --ro ../data").succeeds();
    running.send("go");
    running.wait().prints("notes");
}
