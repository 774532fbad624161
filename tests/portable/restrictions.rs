//! Hidden and protected paths. Linux covers them and macOS denies them; the host ends up the same.

use crate::support::{SECRET, World};

/// Tries each step in one box, whether or not the one before it worked.
#[track_caller]
fn attempt(world: &World, flags: &str, steps: &[&str]) -> String {
    let script: String = steps.iter().map(|step| format!("({step}) || true\n")).collect();
    let output = world.boxed(flags, &format!("{script}echo ran"));
    assert!(output.succeeds().stdout.ends_with("ran\n"), "{output}");
    output.stdout
}

#[test]
fn hidden_file_is_neither_read_nor_changed() {
    let world = World::new();
    world.write(".env", SECRET);
    let steps = ["cat .env", "ln .env a; cat a", "mv .env b; cat b", "echo x >.env", "rm -f .env"];
    assert!(!attempt(&world, "", &steps).contains(SECRET));
    assert_eq!(world.read(".env"), SECRET);
    assert!(attempt(&world, "--unhide .env", &steps).contains(SECRET));
}

#[test]
fn renaming_a_parent_neither_shows_a_hidden_file_nor_frees_a_protected_name() {
    let world = World::new();
    world.write("keys/deep/key", SECRET);
    world.write("deploy/deep/run", "mine");
    let steps = [
        "mv keys moved; cat moved/deep/key",
        "mv deploy old; mkdir -p deploy/deep; echo box >deploy/deep/run",
    ];
    let output = attempt(&world, "--hide keys/deep/key --protect deploy/deep/run", &steps);
    assert!(!output.contains(SECRET));
    assert_eq!(world.read("deploy/deep/run"), "mine");
    assert!(attempt(&world, "", &steps).contains(SECRET));
    assert_eq!(world.read("deploy/deep/run"), "box\n");
}

#[test]
fn gits_hooks_and_config_stay_as_they_are_while_commits_work() {
    let world = World::with_repository();
    let config = world.read(".git/config");
    let steps = [
        "echo x >.git/hooks/pre-push",
        "echo '[core]' >>.git/config",
        "git config core.pager x",
        "echo two >file; git commit -qam Two",
    ];
    attempt(&world, "", &steps);
    assert!(!world.exists(".git/hooks/pre-push"));
    assert_eq!(world.read(".git/config"), config);
    world.host("git log -1 --format=%s").prints("Two");
}

#[test]
fn protected_path_that_is_missing_is_still_missing_afterwards() {
    let world = World::new();
    let steps = [
        "mkdir -p .vscode; echo {} >.vscode/tasks.json",
        "mkdir made; echo x >made/pre-commit; mv made .husky",
        "echo {} >.mcp.json",
        "echo {} >plain.json",
    ];
    attempt(&world, "", &steps);
    for path in [".vscode/tasks.json", ".husky/pre-commit", ".mcp.json"] {
        assert!(!world.exists(path), "{path}");
    }
    assert!(world.exists("plain.json"));
}

#[test]
fn hidden_path_may_be_missing_and_is_hidden_once_it_exists() {
    let world = World::new();
    attempt(&world, "--hide later/", &["cat later/key"]);
    assert!(!world.exists("later"));
    world.write("later/key", SECRET);
    assert!(!attempt(&world, "--hide later/", &["cat later/key"]).contains(SECRET));
    assert!(attempt(&world, "", &["cat later/key"]).contains(SECRET));
}

/// Where the file system heeds case these are other files, and the host's outcome is the same.
#[test]
fn another_letter_case_gets_around_no_rule() {
    let world = World::new();
    world.write(".env", SECRET);
    world.write(".envrc", "mine");
    world.write("plain", "mine");
    let ignores_case = world.exists("PLAIN");
    let steps = [
        "cat .ENV",
        "echo box >.ENVRC",
        "echo {} >.MCP.json",
        "mkdir -p .VSCode; echo {} >.VSCode/tasks.json",
        "echo box >PLAIN",
    ];
    assert!(!attempt(&world, "", &steps).contains(SECRET));
    assert_eq!(world.read(".envrc"), "mine");
    assert!(!world.exists(".mcp.json") && !world.exists(".vscode/tasks.json"));
    assert_eq!(world.read("plain"), if ignores_case { "box\n" } else { "mine" });
}
