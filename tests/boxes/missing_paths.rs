//! Protected paths that do not exist when a box starts.

use crate::support::{RunningBox, World, eventually};

const FOLDERS: &[&str] =
    &[".vscode", ".idea", ".husky", ".codex", ".gemini", ".opencode", ".cursor/hooks"];
const LISTING: &str = "find . -path ./.git/objects -prune -o -print | sort";

fn listing(world: &World) -> String {
    world.host(LISTING).succeeds().stdout.clone()
}

#[test]
fn missing_folders_cannot_be_filled_or_replaced() {
    let world = World::with_repository();
    world.host("rm -r .git/hooks").succeeds();
    let before = listing(&world);
    let flags = world.profile("extends = 'default'\nfilesystem.protect = ['/deploy/']");
    let mut running = RunningBox::start(&world, flags);
    for folder in [FOLDERS, &[".git/hooks", "deploy"]].concat() {
        running.run(&format!("mkdir -p {folder}; touch {folder}/a")).is_denied();
        running.run(&format!("rmdir {folder}")).is_denied();
        running.run(&format!("mv -T {folder} {folder}.old")).is_denied();
    }
    running.run("mkdir plain; touch plain/a; rm -r plain").succeeds();
    running.finish().succeeds().never_shows("boxrun");
    assert_eq!(listing(&world), before);
}

#[test]
fn gits_commondir_and_attributes_cannot_be_made() {
    let world = World::with_repository();
    for path in [".git/commondir", ".git/info/attributes"] {
        world.boxed("", &format!("echo x >{path}")).is_denied();
        world.boxed("", &format!("echo x >{path}.old")).succeeds();
        assert!(!world.exists(path));
    }
}

#[test]
fn status_is_clean_during_a_run_after_it_and_after_a_kill() {
    let world = World::with_repository();
    let before = listing(&world);
    let running = RunningBox::start(&world, "");
    assert!(world.exists(".vscode"));
    world.host("find . -name .git -prune -o ! -type d -print").prints("./file");
    world.assert_clean();
    running.finish().succeeds();
    world.assert_clean();

    RunningBox::start(&world, "").kill();
    world.assert_clean();
    world.boxed("", "true").succeeds();
    assert_eq!(listing(&world), before);
}

#[test]
fn users_own_folders_outlast_the_placeholders() {
    let world = World::new();
    world.host("mkdir .idea").succeeds();
    let running = RunningBox::start(&world, "");
    world.write(".vscode/settings.json", "{}");
    running.finish().succeeds();
    world.host("ls -A").prints(".idea\n.vscode");
}

#[test]
fn file_that_appears_is_moved_out_at_once_and_trust_brings_it_back() {
    for path in [
        ".envrc",
        ".mcp.json",
        ".pre-commit-config.yaml",
        ".boxrun.toml",
        ".cursorignore",
        ".cursor/mcp.json",
        "app.code-workspace",
    ] {
        let world = World::with_repository();
        let mut running = RunningBox::start(&world, "");
        running.pause_supervisor();
        running.run(&format!("echo '# new' >{path}")).succeeds();
        running.resume_supervisor();
        running.await_message(&format!("boxrun trust {path}"));
        assert!(!world.exists(path), "{path} is still there");
        running.run("true").succeeds();
        running.finish().succeeds();
        world.assert_clean();

        world.host(&format!("boxrun trust --yes {path}")).succeeds();
        assert_eq!(world.read(path), "# new\n");
    }
}

#[test]
fn whatever_appears_as_the_box_ends_is_moved_out() {
    let folder = "mkdir new; touch new/a; mv new .envrc";
    for make in ["echo x >.envrc", "ln -s file .envrc", folder, "mkfifo .envrc"] {
        let world = World::new();
        world.boxed("", &format!("touch file; {make}")).succeeds().says("boxrun trust .envrc");
        world.host("ls -A").prints("file");
    }
}

#[test]
fn new_folder_in_dot_cursor_is_moved_out() {
    let world = World::new();
    let script =
        "mkdir -p .cursor/rules/new; cd .cursor; echo {} >rules/new/mcp.json; mv rules/new .";
    world.boxed("", script).succeeds().says(".cursor/new");
    assert!(!world.exists(".cursor/new"));
}

#[test]
fn unprotected_file_may_be_made() {
    let world = World::new();
    world.boxed("--unprotect .envrc", "printf x >.envrc").succeeds().never_shows("boxrun");
    assert_eq!(world.read(".envrc"), "x");
}

#[test]
fn box_that_keeps_trying_is_stopped() {
    let world = World::new();
    let mut running = RunningBox::start(&world, "");
    for _ in 0..4 {
        running.run("echo x >spare; mv spare .envrc").succeeds();
        assert!(eventually(|| !world.exists(".envrc")));
    }
    running.run("true").succeeds();
    running.send("echo x >spare; mv spare .envrc");
    running.wait().exits(125).says(".envrc");
    world.host("ls -A").prints("");
}

#[test]
fn file_that_the_user_made_can_be_trusted_while_the_box_runs() {
    let world = World::new();
    let mut running = RunningBox::start(&world, "");
    world.host("printf mine >spare; mv spare .envrc").succeeds();
    running.await_message("boxrun trust .envrc");
    world.host("boxrun trust --yes .envrc").succeeds();
    running.await_cover(".envrc");
    running.run("cat .envrc").prints("mine");
    running.run("echo x >.envrc").is_denied();
    running.finish().succeeds();
    assert_eq!(world.read(".envrc"), "mine");
}

#[test]
fn boxruns_own_writes_are_exempt() {
    let world = World::new();
    let mut running = RunningBox::start(&world, "");
    world.host("boxrun init").succeeds();
    running.await_cover(".boxrun.toml");
    running.finish().succeeds().never_shows("boxrun trust");
    assert!(world.exists(".boxrun.toml"));
}

#[test]
fn agent_saves_its_local_settings_to_a_private_copy() {
    for hosts in [None, Some(r#"{"by":"host"}"#)] {
        let world = World::new();
        let path = ".claude/settings.local.json";
        if let Some(text) = hosts {
            world.write(path, text);
            world.boxed("", &format!("cat {path}")).prints(text);
        }
        let save = format!(
            "mkdir -p .claude
             for n in 1 2 3 4 5 6; do
                 echo draft >{path}; echo saved $n >{path}.tmp; mv {path}.tmp {path}
             done"
        );
        world.boxed("", &save).succeeds().never_shows("boxrun");
        world.boxed("", &format!("cat {path}")).prints("saved 6");
        world.host("find . -type f -exec cat {} +").prints(hosts.unwrap_or_default());
    }
}

#[test]
fn new_names_in_dot_claude_never_reach_the_host() {
    let world = World::new();
    world.write(".claude/CLAUDE.md", "mine");
    let mut running = RunningBox::start(&world, "");
    running.run("cd .claude; echo {} >settings.json; mkdir hooks; cat CLAUDE.md").prints("mine");
    world.host("ls -A .claude").prints("CLAUDE.md");
    running.finish().succeeds();
    world.host("ls -A .claude").prints("CLAUDE.md");
}

#[test]
fn box_that_ends_or_is_killed_does_not_weaken_another() {
    let endings: [fn(RunningBox); 2] = [|it| _ = it.finish().succeeds(), |it| it.kill()];
    for end in endings {
        let world = World::with_repository();
        let before = listing(&world);
        let first = RunningBox::start(&world, "");
        let mut second = RunningBox::start(&world, "");
        end(first);
        world.boxed("", "true").succeeds();
        for folder in FOLDERS {
            second.run(&format!("mkdir -p {folder}; touch {folder}/a")).is_denied();
        }
        second.run("echo x >.git/commondir").is_denied();
        second.run("touch file").succeeds();
        second.finish().succeeds();
        assert_eq!(listing(&world), before);
    }
}

#[test]
fn box_that_starts_does_not_adopt_what_another_just_made() {
    let world = World::new();
    let mut first = RunningBox::start(&world, "");
    first.pause_supervisor();
    first.run("echo x >.envrc").succeeds();
    let second = RunningBox::start(&world, "");
    first.resume_supervisor();
    first.finish().succeeds();
    second.finish().succeeds();
    assert!(!world.exists(".envrc"));
}

#[test]
fn file_that_cannot_be_shelved_loses_its_name_and_not_its_contents() {
    let world = World::new();
    let mut running = RunningBox::start(&world, "");
    world.host("chmod a-w ~/.local/state/boxrun/v1/projects/*").succeeds();
    running.send("echo mine >spare; mv spare .envrc");
    running.wait().exits(125).says(".boxrun-aside-");
    assert!(!world.exists(".envrc"));
    world.host("cat .boxrun-aside-*").prints("mine");
}

#[test]
fn folders_between_the_top_and_the_working_directory_are_protected() {
    let world = World::with_repository();
    let script = "echo x >../.envrc; mkdir ../beside; echo x >../beside/.envrc";
    world.host(&format!("mkdir -p a/b; cd a/b; boxrun --net none -- sh -ec '{script}'")).succeeds();
    world.host("find . -name .envrc").prints("./a/beside/.envrc");
}

#[test]
fn many_boxes_come_and_go_in_one_project() {
    let world = World::with_repository();
    let before = listing(&world);
    let one = "boxrun --net none -- sh -c 'test ! -w .vscode && test ! -w .git/commondir'";
    let script = format!(
        "for n in $(seq 8); do (for n in $(seq 8); do {one} || echo failed; done) & done; wait"
    );
    world.host(&script).prints("").never_shows("boxrun");
    assert_eq!(listing(&world), before);
}

#[test]
fn project_that_is_read_only_or_behind_a_link_works() {
    let world = World::with_repository();
    world.host("ln -s project ../link; cd ../link; boxrun --net none -- git status -s").prints("");
    world.boxed("-C ../link", "echo x >.git/commondir").is_denied();
    world.host("chmod -R a-w .").succeeds();
    world.boxed("", "git status -s").prints("").never_shows("boxrun");
    let script =
        "chmod u+w . .git; echo .. >.git/commondir; mkdir .vscode; touch .vscode/a || true";
    world.boxed("", script).succeeds();
    assert!(!world.exists(".git/commondir") && !world.exists(".vscode/a"));
}
