//! `.env` files that a box or the host makes while boxes come and go.

use crate::support::{Output, RunningBox, SECRET, World, eventually, require};

#[test]
fn a_boxs_own_stays_usable_until_the_host_edits_it() {
    require!(Listener);
    for edit in ["echo KEY=dummy-secret >>.env", "sed -i s/2/dummy-secret/ .env"] {
        let world = World::with_repository();
        world.write(".env.example", "A=1\n");
        world.boxed("", "cp .env.example .env; cat .env").prints("A=1").never_shows("boxrun");
        world
            .boxed("", "sed -i s/1/2/ .env; git add -f .env; cat .env")
            .prints("A=2")
            .never_shows("boxrun");
        assert_eq!(world.read(".env"), "A=2\n");

        let mut running = RunningBox::start(&world, "");
        running.run("cat .env").prints("A=2");
        world.host(edit).succeeds();
        assert!(eventually(|| running.run("test ! -s .env").status == 0));
        running.finish().succeeds();
        world.boxed("", "cat .env").succeeds().never_shows(SECRET);
        assert!(world.read(".env").contains(SECRET));
    }
}

#[test]
fn a_box_moves_and_removes_its_own() {
    require!(Listener);
    let world = World::new();
    world.boxed("", "mkdir app; echo A=1 >app/.env; mv app web; cat web/.env").prints("A=1");
    world.boxed("", "cat web/.env; rm -r web").prints("A=1").never_shows("boxrun");
    world.host("ls -A").prints("");
}

#[test]
fn one_that_could_steer_the_hosts_tools_waits_for_the_user() {
    require!(Listener);
    let world = World::new();
    world.boxed("", "echo AIDER_LINT_CMD=planted >.env").succeeds().says("own copy: .env");
    assert!(!world.exists(".env"));
    world.boxed("", "cat .env").prints("AIDER_LINT_CMD=planted");
    world.host("boxrun apply --yes >/dev/null; cat .env").prints("AIDER_LINT_CMD=planted");
    world.boxed("", "cat .env").prints("AIDER_LINT_CMD=planted");
}

#[test]
fn one_that_the_host_makes_in_mid_run_is_hidden_with_its_editors_files() {
    let world = World::with_repository();
    let mut running = RunningBox::start(&world, "");
    running.run("mkdir -p backend/api").succeeds();
    for path in [".env", ".env.swp", ".env~", "#.env#", "..env.kate-swp", "backend/api/.env.local"]
    {
        world.write(path, SECRET);
        running.await_mount(path);
        running.run(&format!("cat './{path}'")).prints("");
    }
    assert!(eventually(|| running.run("git status -s").stdout.trim().is_empty()));
    running.finish().succeeds().says("hidden by the rule `untracked .env`").says("--unhide .env");
    assert_eq!(world.read(".env"), SECRET);
}

/// The host writes two files after the scan and before the guard starts. The box then prints both.
fn read_files_made_during_the_start(flags: &str) -> Output {
    let world = World::new();
    world.write("backend/api/other", "");
    // Init is held before its first mount, until the tracer is gone.
    world.host(&format!(
        r#"mkfifo ../status
        strace -fo /dev/null -e inject=unshare:delay_enter=600s sh -c '
            boxrun {flags} -- cat backend/api/.env backend/api/notes
            echo $? >../status' &
        until ls ../.local/state/boxrun/v1/running/*.json >/dev/null 2>&1; do sleep 0.01; done
        echo {SECRET} >backend/api/.env; echo shown >backend/api/notes
        kill -KILL $!; exit $(cat ../status)"#
    ))
}

#[test]
fn one_that_the_host_makes_while_the_box_starts_is_hidden() {
    read_files_made_during_the_start("").prints("shown").never_shows(SECRET);
}

/// A protect rule that can match anywhere has each folder watched before the scan reads it.
#[test]
fn one_that_appears_in_a_watched_folder_while_the_box_starts_is_hidden() {
    read_files_made_during_the_start(r#"--protect "**/hooks.json""#)
        .prints("shown")
        .never_shows(SECRET);
}

#[test]
fn a_tracked_one_that_either_side_checks_out_is_shown() {
    let world = World::with_repository();
    world.host("git switch -qc tests; echo A=1 >.env.test; git add .; git commit -qm Env; git switch -q main").succeeds();
    let mut running = RunningBox::start(&world, "");
    running
        .run("git switch -q tests; cat .env.test; git switch -q main; git status -s")
        .prints("A=1");
    world.host("git switch -q tests").succeeds();
    assert!(eventually(|| running.run("cat .env.test; git status -s").stdout == "A=1\n"));
    running.finish().succeeds().never_shows("boxrun");
}

#[test]
fn one_that_a_box_has_put_in_the_index_stays_hidden_when_the_project_is_renamed() {
    let world = World::with_git();
    world.host(&format!("git init -q old; echo {SECRET} >old/.env")).succeeds();
    world.boxed("-C old", "git add -f .env").succeeds();
    world.host("mv old new; cp -a new copy").succeeds();
    world.boxed("-C new", "git ls-files; cat .env").prints(".env").never_shows(SECRET);
    world.boxed("-C copy", "cat .env").says("hidden from the box").never_shows(SECRET);
}

#[test]
fn a_descriptor_of_one_that_a_box_made_by_a_trick_never_shows_the_users_secret() {
    for (flags, message) in [("O_RDONLY", "hidden from the box"), ("O_RDWR", "boxrun trust .env")] {
        let world = World::new();
        let script = format!(
            "import os, sys; os.symlink('.env', 'x'); file = os.open('x', os.{flags} | os.O_CREAT)
os.mkdir('later'); print('made', flush=True); input(); print(os.read(file, 99))"
        );
        world.write("trick.py", &script);
        let (mut process, _) = world.start_box("", "python3 trick.py");
        process.expect("made");
        world.host(&format!("echo {SECRET} >>.env")).succeeds();
        process.send("");
        process.finish().succeeds().says(message).never_shows(SECRET);
    }
}

#[test]
fn one_that_the_host_saves_in_a_folder_which_a_busy_box_has_just_made_is_hidden() {
    let world = World::with_repository();
    let mut running = RunningBox::start(&world, "");
    // It makes files without a pause, from before that folder until it is told to stop.
    let busy = "import os; make = lambda n: open(f'work/{n % 50}', 'w').close(); os.mkdir('work'); \
        [make(n) for n in range(500)]; os.mkdir('work/new'); \
        [make(n) for n, _ in enumerate(iter(lambda: os.path.exists('stop'), True))]";
    running.run(&format!("python3 -c \"{busy}\" >/dev/null 2>&1 &")).succeeds();
    world
        .host(&format!("until test -d work/new; do sleep 0.01; done; echo {SECRET} >work/new/.env"))
        .succeeds();
    running.await_message("hidden from the box: work/new/.env");
    running.run("touch stop; cat work/new/.env || true").succeeds().never_shows(SECRET);
}
