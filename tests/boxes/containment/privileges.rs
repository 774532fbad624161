//! What the command does not inherit: capabilities, descriptors and variables.

use crate::support::{SECRET_FILE, World};

#[test]
fn no_process_in_a_box_has_capabilities() {
    let world = World::new();
    let script = "cat /proc/1/status /proc/self/status | grep ^Cap | cut -f2 | sort -u";
    world.boxed("", script).prints("0000000000000000");
}

#[test]
fn no_new_privs_and_seccomp_are_on() {
    let script = "grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status";
    World::new().boxed("", script).prints("NoNewPrivs:\t1\nSeccomp:\t2");
}

#[test]
fn inherited_descriptors_are_closed() {
    let world = World::new();
    let list = |wrapper: &str| {
        let script = format!("exec 7<{SECRET_FILE} 200</; {wrapper} sh -c 'ls /proc/$$/fd; true'");
        world.run(&["bash", "-ec", &script])
    };
    assert!(list("").stdout.contains("\n200\n"));
    list("boxrun --").prints("0\n1\n2");
}

#[test]
fn closed_standard_streams_are_not_filled_with_boxruns_own_files() {
    let world = World::new();
    world
        .host("boxrun -- sh -c 'readlink /proc/$$/fd/0 || echo /dev/null' <&-")
        .prints("/dev/null");
}

#[test]
fn env_flag_sets_a_value_and_skips_an_unset_name() {
    let script = r#"echo "$A [${EMPTY-unset}] ${MISSING-unset}""#;
    World::new().boxed("--env A=b=c --env EMPTY= --env MISSING", script).prints("b=c [] unset");
}

#[test]
fn profile_passes_patterns_and_sets_values_that_flags_override() {
    let mut world = World::new();
    world.set_env("APP_ONE", "1");
    world.set_env("OTHER", "2");
    let profile =
        world.profile("extends = 'default'\n[env]\npass = ['APP_*']\nset = { CI = 'yes' }");
    world.boxed(profile, "echo $APP_ONE ${OTHER-unset} $CI").prints("1 unset yes");
    world.boxed(&format!("{profile} --env CI=no"), "echo $CI").prints("no");
}

#[test]
fn terminal_and_locale_variables_pass_by_default() {
    let mut world = World::new();
    world.set_env("TERM", "xterm");
    world.set_env("LC_ALL", "C");
    world.boxed("", "echo $TERM $LC_ALL").prints("xterm C");
}

#[test]
fn box_describes_itself_in_variables() {
    let world = World::new();
    world
        .boxed("", "echo $BOXRUN $BOXRUN_PROFILE $BOXRUN_ORIG_UID $BOXRUN_ORIG_GID")
        .prints(&format!("1 default {} {}", world.uid(), world.gid()));
}

#[test]
fn uid_zero_inside_has_no_capabilities_either() {
    let world = World::new();
    let root = world.profile("extends = 'default'\nprocess.user = 'root'");
    world
        .boxed(root, "id -u; grep CapEff /proc/self/status")
        .prints("0\nCapEff:\t0000000000000000");
}

/// The mounts cannot stop this: /proc/self/fd leads to the host's own mount.
#[test]
fn landlock_keeps_a_stream_from_being_reopened_the_other_way() {
    let world = World::new();
    world.write("../output", "earlier\n");
    world.host("boxrun -- sh -c 'echo later >>/dev/stdout' >>../output").succeeds();
    world.host("boxrun -- sh -c 'cat /proc/self/fd/3 3>&1 >&2' >>../output").is_denied();
    assert_eq!(world.read("../output"), "earlier\nlater\n");
}

#[test]
fn a_file_given_as_input_cannot_be_changed() {
    let world = World::new();
    world.write("../input", "original");
    let (state, run) = ("stat -c '%s %a %Y' ../input", "boxrun --session one --");
    let before = world.host(state).succeeds().stdout.clone();
    for change in [
        "open('/dev/stdin', os.O_WRONLY)",
        "truncate('/dev/stdin', 4)",
        "fchmod(0, 0o777)",
        "utime(0, (1, 1))",
    ] {
        for start in ["boxrun --", run] {
            let script = format!("{start} python3 -c \"import os; os.{change}\" <../input");
            world.host(&script).is_denied().says("Error: [Errno ");
        }
    }
    world.host(state).prints(before.trim_end());
    world.host("boxrun -- python3 -c 'import os; os.fchmod(0, 0o600)' 0<>../input").succeeds();
}

#[test]
fn a_box_reads_its_input_file_from_where_the_caller_is_and_leaves_the_rest() {
    let world = World::new();
    world.write("../input", "one\ntwo\nthree\n");
    let script = "{ read -r line; boxrun -- sh -c 'read -r line; echo box $line'; cat; } <../input";
    world.host(script).prints("box two\nthree");
    world.host("boxrun -- cat /dev/stdin <../input").prints("one\ntwo\nthree");
}
