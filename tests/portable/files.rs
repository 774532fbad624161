//! What a box reads and writes: the project, its own home, and nothing else until granted.

use crate::support::{SECRET, World};

#[test]
fn project_is_writable_at_its_own_path() {
    let world = World::new();
    world.write("old", "from the host");
    world.boxed("", "pwd; mv old new").prints(world.host("pwd").stdout.trim_end());
    assert_eq!(world.read("new"), "from the host");
}

#[test]
fn readonly_workspace_can_be_read_but_not_changed() {
    let world = World::new();
    world.write("file", "text");
    world.boxed("--workspace readonly", "cat file").prints("text");
    for change in ["echo x >file", "touch new", "chmod 600 file", "rm file"] {
        assert!(!world.box_can("--workspace readonly", change));
        world.boxed("", change).succeeds();
    }
}

#[test]
fn login_home_is_unseen_until_granted() {
    let world = World::new();
    world.write("../notes/a", "note");
    world.host("ln -s ../notes/a link").succeeds();
    for script in ["cat ../notes/a", "cat link"] {
        assert!(!world.box_can("", script), "{script}");
        world.boxed("--ro ../notes", script).prints("note");
    }
}

#[test]
fn nothing_outside_the_project_is_written_until_granted() {
    let world = World::new();
    world.write("../notes/a", "note");
    let script = "echo x >../notes/a || true; touch ../notes/b ../new || true; echo ran";
    world.boxed("", script).prints("ran");
    world.host("test ! -e ../new; ls ../notes; cat ../notes/a").prints("a\nnote");
    world.boxed("--rw ../notes", script).prints("ran");
    world.host("test ! -e ../new; ls ../notes; cat ../notes/a").prints("a\nb\nx");
}

#[test]
fn read_grant_cannot_be_written() {
    let world = World::new();
    world.write("../notes/a", "note");
    for change in ["echo x >../notes/a", "touch ../notes/b", "rm ../notes/a"] {
        assert!(!world.box_can("--ro ../notes", change));
        world.boxed("--rw ../notes", change).succeeds();
    }
    world.host("ls ../notes").prints("b");
}

#[test]
fn credentials_stay_hidden_under_a_grant_of_the_whole_home() {
    let world = World::new();
    world.write("../plain", "plain");
    let script = "cat ../.ssh/id_ed25519 || cat ~/.ssh/id_ed25519 || true";
    for flags in ["--ro ..", world.profile("extends = 'default'\nfilesystem.read = 'system'")] {
        world.boxed(flags, &format!("{script}; cat ../plain")).prints("plain");
        world.boxed(&format!("{flags} --unhide ~/.ssh"), script).prints(SECRET);
    }
}

#[test]
fn home_persists_and_is_not_the_login_home() {
    let world = World::new();
    world.boxed("", "echo kept >~/t; mv ~/t ~/.state").succeeds();
    world.boxed("", "cat ~/.state").prints("kept");
    assert!(!world.exists("../.state") && !world.exists(".state"));
}

#[test]
fn projects_with_one_name_have_separate_homes() {
    let world = World::new();
    world.host("mkdir -p ../other/project").succeeds();
    world.boxed("", "touch ~/mark").succeeds();
    assert!(!world.box_can("-C ../other/project", "test -e ~/mark"));
    world.boxed("", "test -e ~/mark").succeeds();
}
