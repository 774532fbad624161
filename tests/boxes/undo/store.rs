//! The store of checkpoints: damage, durability, size, and long steps.

use crate::support::{RunningBox, Terminal, World};

const STATE: &str = "/home/user/.local/state/boxrun/v1/projects/project-*";
const UNDO: &str = "boxrun undo --yes";
/// Each harms the object `$o`.
const HARMS: [&str; 5] = [
    ": >$o",
    "echo 0123456789 | dd of=$o conv=notrunc status=none",
    "rm $o",
    "rm $o; mkdir $o",
    "rm -r ${o%/*}; touch ${o%/*}",
];

/// Harms the saved copy of `notes`.
fn damage(world: &World, harm: &str) {
    world.host(&format!("o=$(grep -rlx precious {STATE}/store); chmod u+w $o; {harm}")).succeeds();
}

/// Old enough for the next checkpoint to take it for unchanged.
fn with_settled_notes() -> World {
    let world = World::new();
    world.host("echo precious >notes; sleep 3").succeeds();
    world
}

#[test]
fn a_damaged_object_is_replaced_from_the_project_by_the_next_checkpoint() {
    let world = with_settled_notes();
    world.boxed("--checkpoint", "true").succeeds();
    for harm in HARMS {
        damage(&world, harm);
        world.boxed("--checkpoint", "true").succeeds();
        world.host(&format!("grep -rlx precious {STATE}/store | wc -l")).prints("1");
    }
    damage(&world, HARMS[0]);
    world.boxed("--checkpoint", "rm notes").succeeds();
    world.host(&format!("{UNDO} >/dev/null; cat notes")).prints("precious");
}

#[test]
fn gc_finds_damage_that_has_left_the_time_as_it_was() {
    let world = with_settled_notes();
    world.boxed("--checkpoint", "true").succeeds();
    damage(&world, "touch -r $o ../time; echo 01234567 >$o; touch -r ../time $o");
    world.host("boxrun gc | grep -c 'damaged'").prints("1");
    world.boxed("--checkpoint", "rm notes").succeeds();
    world.host(&format!("{UNDO} >/dev/null; cat notes")).prints("precious");
}

#[test]
fn a_damaged_object_that_nothing_can_replace_is_named_and_blocks_nothing() {
    for harm in HARMS[..4].iter() {
        let world = World::new();
        world.host("echo precious >notes; echo old >other").succeeds();
        world.boxed("--checkpoint", "echo box | tee notes other").succeeds();
        damage(&world, harm);
        world.host(UNDO).exits(1).says("the saved copy of notes is damaged");
        world.host("cat notes other; boxrun gc >/dev/null").prints("box\nold");
        for flags in ["--checkpoint", "--workspace review"] {
            world.boxed(flags, "true").succeeds();
        }
    }
}

#[test]
fn a_renamed_file_stands_in_for_its_damaged_copy() {
    let world = World::new();
    world.write("notes", "precious\n");
    world.boxed("--checkpoint", "mv notes renamed").succeeds();
    damage(&world, HARMS[0]);
    world.host(&format!("{UNDO} >/dev/null; cat *")).prints("precious");
}

#[test]
fn damaged_records_block_no_later_run() {
    for file in ["runs/*/checkpoint", "runs/*/changes", "store/??/*"] {
        let world = World::new();
        world.write("a", "old");
        world.boxed("--checkpoint", "touch b").succeeds();
        world
            .host(&format!("cd {STATE}; for f in {file}; do chmod u+w $f; echo junk >$f; done"))
            .succeeds();
        world.boxed("--checkpoint", "rm a").succeeds();
        world.host(&format!("{UNDO} >/dev/null; cat a")).prints("old");
    }
    let world = World::new();
    world.boxed("--checkpoint", "touch a").succeeds();
    world.host(&format!("cd {STATE}; echo junk >store/journal")).succeeds();
    world.host(UNDO).exits(125).says("set aside");
    world.host(&format!("{UNDO} >/dev/null; ls")).prints("");
}

#[test]
fn contents_and_the_checkpoint_are_on_the_disk_before_the_command_starts() {
    for (files, flush) in [(1, r"fsync(.*/store/../"), (100, "syncfs(.*/store>")] {
        let world = World::new();
        let script = format!(
            r#"for n in $(seq {files}); do echo $n >$n; done
            strace -fyqo ../trace -e fsync,syncfs,renameat,mkdir boxrun --net none --checkpoint -- mkdir by-command
            sed -n -e '\|{flush}|s/.*/contents/p' -e '/renameat.*"checkpoint"/s/.*/named/p' \
                -e '\|fsync.*/checkpoint>|s/.*/record/p' -e '/mkdir(.by-command/s/.*/command/p' ../trace | uniq | head -4 | xargs"#
        );
        world.host(&script).prints("contents named record command");
    }
}

#[test]
fn sparse_files_stay_sparse_and_their_holes_are_never_read() {
    let world = World::with_repository();
    let make = "for n in 1 2 3; do echo $n >x$n; truncate -s 99M x$n; echo end >>x$n; truncate -s 8G .git/x$n; done";
    world.boxed("--checkpoint", make).succeeds();
    let before = world.host("cksum x*").succeeds().stdout.clone();
    let traced = format!("strace -fqo ../trace -e read {UNDO}; test ! -e x1; {UNDO}");
    world.host(&traced).succeeds();
    world.host("cksum x*").prints(before.trim_end());
    let read = "awk '$NF ~ /^[0-9]+$/ { all += $NF } END { print (all < 100e6) }' ../trace";
    world
        .host(&format!("{read}; du -smc . {STATE} | awk 'END {{ print ($1 < 5) }}'"))
        .prints("1\n1");
}

#[test]
fn a_repeat_checkpoint_adds_almost_nothing() {
    let world = World::new();
    world.host("seq 10000 | xargs touch; sleep 3").succeeds();
    let size = || -> u64 {
        let total = format!(
            "find {STATE} -type f -printf '%s\\n' | awk '{{ all += $1 }} END {{ print all }}'"
        );
        world.host(&total).succeeds().stdout.trim().parse().unwrap()
    };
    world.boxed("--checkpoint", "true").succeeds();
    let first = size();
    world.boxed("--checkpoint", "true").succeeds();
    let second = size();
    assert!(first > 500_000 && second - first < 10_000, "{first}, then {second}");
}

#[test]
fn gc_spares_what_a_running_box_has_saved_of_the_users() {
    let world = World::new();
    let mut running = RunningBox::start(&world, "--checkpoint");
    world.write("a", "saved meanwhile");
    running.run("echo box >a").succeeds();
    world.host("boxrun gc").succeeds();
    running.finish().succeeds();
    world
        .host(&format!("boxrun gc >/dev/null; {UNDO} >/dev/null; cat a"))
        .prints("saved meanwhile");
}

#[test]
fn a_long_step_shows_progress_and_ends_on_a_signal() {
    // strace makes the reading of each file slow. The first run is stopped before its box, the second after it.
    for (prepare, command, step) in [
        ("seq 500 | split -l1", "true", "taking a checkpoint"),
        ("true", "sh -c 'seq 500 | split -l1'", "looking for changes"),
    ] {
        for is_ctrl_c in [true, false] {
            let world = World::new();
            world.host(prepare).succeeds();
            let terminal = Terminal::open(&world);
            let slowly =
                "strace -DDqo /dev/null -e lseek -e inject=lseek:delay_enter=100000:when=200+";
            terminal.enter(&format!("{slowly} boxrun -q --net none --checkpoint -- {command}"));
            terminal.expect(step);
            match is_ctrl_c {
                true => terminal.press("\x03"),
                false => _ = world.host("pkill -TERM -ox boxrun").succeeds(),
            }
            terminal.expect_status(if is_ctrl_c { 130 } else { 143 });
        }
    }
}

#[test]
fn changes_among_many_settled_folders_are_all_undone() {
    undo_changes_among_settled_folders(&World::new());
}

/// No trapped call names the changed paths, so the walk alone must find them.
#[test]
fn with_no_listener_changes_among_many_settled_folders_are_all_undone() {
    let world = World::new();
    world.refuse_seccomp_listeners();
    undo_changes_among_settled_folders(&world);
}

/// A folder that has not changed for two seconds is not listed again, and a large tree is shared
/// between threads.
fn undo_changes_among_settled_folders(world: &World) {
    let fill = "for d in $(seq 60); do mkdir -p all/$d; (cd all/$d; touch $(seq 50)); done";
    let listing = "find all -printf '%p %m %s\\n' | sort | cksum";
    world.host(&format!("{fill}; sleep 3")).succeeds();
    world.boxed("--checkpoint", "true").succeeds();
    world.host("echo mine >all/2/added; rm all/58/1").succeeds();
    let before = world.host(listing).succeeds().stdout.clone();
    let change = "echo new >all/1/new; echo x >all/9/9; rm all/59/7 all/2/added; touch all/58/1";
    world.boxed("--checkpoint", change).succeeds();
    assert_ne!(world.host(listing).succeeds().stdout, before);
    world.host("boxrun undo --yes").succeeds();
    world.host(listing).prints(before.trim_end());
}
