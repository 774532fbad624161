//! Git in a box, across commits that change protected files, and with its own settings and hooks.

use crate::support::{Feature, RunningBox, World, require};

const FILES: &str = ".envrc .mcp.json .vscode/settings.json .husky/pre-commit .cursor/mcp.json";
const STATE: &str = "for f in .envrc .mcp.json .vscode/* .husky/* .cursor/* .pre-commit*; do
                         if test -e $f; then echo $f $(cat $f); fi
                     done; git status -s";

/// `theirs` changes, adds and removes protected files and folders. `main` has one commit of its own.
fn world() -> World {
    let world = World::with_repository();
    world
        .host(&format!(
            "mkdir .vscode .husky .cursor; for f in {FILES}; do echo one >$f; done
             git add .; git commit -qm Tools; git switch -qc theirs
             git rm -qr .husky .mcp.json; echo two | tee .envrc .vscode/settings.json .vscode/new
             echo new >.pre-commit-config.yaml; git add .; git commit -qm Theirs
             git switch -q main; echo mine >mine; git add .; git commit -qm Mine"
        ))
        .succeeds();
    world
}

#[test]
fn each_command_ends_as_it_does_with_no_box_and_the_host_waits() {
    require!(Listener);
    for command in [
        "git switch -q theirs",
        "git switch -q theirs; git switch -q main",
        "git switch -q theirs; echo x >file; git commit -qam Next; git show --stat --format=",
        "git pull -q --no-rebase --no-edit . theirs",
        "git merge -q --no-edit theirs",
        "git rebase -q theirs",
        "git cherry-pick theirs >/dev/null; git revert --no-edit HEAD >/dev/null",
        "git reset -q --hard theirs",
        "git reset -q --hard HEAD~2; git add -A",
        "echo x | tee .envrc .vscode/untracked; rm .mcp.json; git stash -qu; git status -s; git stash pop -q",
        "rm -r .envrc .husky; git commit -qam Gone; git ls-files",
    ] {
        let script = format!("{command}\n{STATE}");
        let expected = world().host(&script).succeeds().stdout.clone();
        let world = world();
        let before = world.host(&format!("cksum {FILES}")).succeeds().stdout.clone();
        world.boxed("-q", &script).prints(expected.trim_end()).never_shows("warning");
        world.host(&format!("cksum {FILES}")).prints(before.trim_end());
        assert!(!world.exists(".pre-commit-config.yaml"), "{command}");

        // The next box goes on from there, and so does the host once it has applied.
        let state = world.boxed("-q", STATE).succeeds().stdout.clone();
        assert!(expected.ends_with(&state), "{command}: {state}");
        world
            .host(&format!("boxrun apply --yes >/dev/null 2>&1 || true; {STATE}"))
            .prints(state.trim_end());
    }
}

#[test]
fn a_path_that_a_rule_names_takes_gits_checkout_and_no_other_write() {
    require!(Listener);
    let world = world();
    let flags = "--protect .envrc --protect .vscode --protect .husky/pre-commit --protect .pre-commit-config.yaml";
    let mut running = RunningBox::start(&world, flags);
    running.run("git switch -q theirs; git status -s; cat .envrc .vscode/new").prints("two\ntwo");
    for write in
        ["echo x >.envrc", "rm .vscode/new", "touch .vscode/a", "git config -f .envrc a.b c"]
    {
        assert!(running.run(write).status != 0, "{write}");
    }
    running.run("git switch -q main; git status -s; cat .envrc .husky/*").prints("one\none");
    running.finish().succeeds().never_shows("boxrun");
    world.assert_clean();
}

#[test]
fn a_checkout_that_git_has_left_behind_stops_waiting() {
    require!(Listener);
    let world = World::with_repository();
    world.host("git switch -qc tools; echo x >.envrc; git add .; git commit -qm Tools; git switch -q main").succeeds();
    world.boxed("", "git switch -q tools").succeeds().says("own copy: .envrc");
    world.host("git switch -q main").succeeds();
    world.boxed("", "git status -s; test ! -e .envrc").prints("");
}

#[test]
fn harmless_settings_reach_the_host_and_the_rest_stay_in_the_box() {
    for has_listener in [true, false] {
        let world = World::with_repository();
        world.host("echo '# mine' >>.git/config; git init -q --bare ../fork.git").succeeds();
        world.host("git remote add origin https://example.com/a").succeeds();
        if !has_listener {
            world.refuse_seccomp_listeners();
        }
        let script = "git init -q --bare /tmp/fork.git; git remote add fork /tmp/fork.git
                      git config pull.rebase true; git switch -qc feat; git push -qu fork feat
                      git pull -q; git branch -m renamed; git rev-parse --abbrev-ref @{u}
                      git config core.pager planted; git remote set-url origin https://planted.test/a
                      git init -q --bare inner.git; git remote add planted inner.git";
        world.boxed("", script).prints("fork/feat").says("own copy: .git/config");
        let keys = "pull.rebase branch.renamed.remote remote.fork.url remote.origin.url";
        world
            .host(&format!(
                "for key in {keys}; do git config $key; done; grep -x '# mine' .git/config"
            ))
            .prints("true\nfork\n/tmp/fork.git\nhttps://example.com/a\n# mine");
        world
            .host("boxrun apply --yes; cat .git/config")
            .says("boxrun apply .git/config")
            .never_shows("= planted");
        world.host("cat .git/config").never_shows("planted");
        world.boxed("", "git config core.pager").prints("planted");
        world.host("boxrun diff | grep -qx '# +.pager = planted'").succeeds();
        world
            .host("boxrun apply --yes .git/config >/dev/null; git config core.pager")
            .prints("planted");
    }
}

#[test]
fn hooks_that_a_box_installs_run_there_and_never_on_the_host() {
    require!(Listener);
    let hook = "printf '#!/bin/sh\\necho hook ran\\n'";
    for start in ["git init -q", "true"] {
        for install in [
            format!("{hook} >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"),
            format!(
                "git config core.hooksPath .husky/_; mkdir -p .husky/_; {hook} >.husky/_/pre-commit; chmod +x .husky/_/*"
            ),
        ] {
            let world = World::with_git();
            world.host(start).succeeds();
            let commit = "git commit -q --allow-empty -m Next";
            world
                .boxed("", &format!("git init -q; {install}; {commit}"))
                .succeeds()
                .says("hook ran");
            world.boxed("", commit).succeeds().says("hook ran");
            world.host(&format!("boxrun apply --yes; {commit}")).succeeds().never_shows("hook ran");
        }
    }
}

#[test]
fn submodules_are_checked_out_and_removed() {
    require!(Listener);
    let world = World::with_repository();
    world.add_submodule();
    world.host("git config -f .gitmodules submodule.lib.url ~/lib; git commit -qam Url; git clone -q . ../clone").succeeds();
    let flags = "-C ../clone --ro ../lib";
    let update =
        "git -c protocol.file.allow=always submodule -q update --init; cat lib/file; git status -s";
    world.boxed(flags, update).prints("one").never_shows("boxrun trust");
    world.host("cd ../clone; git submodule status | cut -c 1; git -C lib status -s; git config submodule.lib.active").prints(" \ntrue");
    world
        .boxed(flags, &format!("git submodule -q deinit lib; ls -A lib; {update}"))
        .prints("one")
        .never_shows("boxrun trust");
    world.host("git -C ../clone/lib log --format=%s").prints("Start");
}

#[test]
fn sparse_checkout_works_and_reaches_the_host() {
    for has_listener in [true, false] {
        let world = World::with_repository();
        world.host("mkdir a b; touch a/f b/f").succeeds();
        world.commit_all();
        if !has_listener {
            world.refuse_seccomp_listeners();
        }
        let script = "git sparse-checkout set --sparse-index a; ls; git sparse-checkout list";
        world.boxed("", script).prints("a\nfile\na").never_shows("boxrun");
        world
            .host("git status -s; git config core.sparseCheckout; find . -perm -1000")
            .prints("true");
        world.boxed("", "git sparse-checkout disable; ls b").prints("f").never_shows("boxrun");
    }
}

#[test]
fn lfs_installs_and_its_hooks_stay_in_the_box() {
    let world = World::with_repository();
    let script = "git lfs install >/dev/null; git lfs track '*.bin' >/dev/null; echo data >a.bin
                  git add .; git commit -qm Large; git lfs ls-files -n; ls .git/hooks/pre-push";
    world.boxed("", script).prints("a.bin\n.git/hooks/pre-push");
    assert!(!world.exists(".git/hooks/pre-push"));
}

#[test]
fn an_agents_worktrees_keep_their_work_where_the_host_finds_it() {
    for has_listener in [true, false] {
        if has_listener && !Feature::Listener.is_offered() {
            continue;
        }
        for folder in [".claude/worktrees", ".codex/worktrees", ".worktrees"] {
            let world = World::with_repository();
            if !has_listener {
                world.host("mkdir .claude .codex").succeeds();
                world.refuse_seccomp_listeners();
            }
            let add = format!("git worktree add -q {folder}/a -b a; echo precious >{folder}/a/new");
            world.boxed("--checkpoint", &add).succeeds().never_shows("boxrun");
            world
                .host(&format!("git -C {folder}/a status -s; cat {folder}/a/new"))
                .prints("?? new\nprecious");
            world.host(&format!("boxrun diff --stat | grep -q 'added {folder}/a/new'")).succeeds();
            let remove = format!("cat {folder}/a/new; git worktree remove --force {folder}/a");
            let output = world.boxed("", &remove);
            assert!(
                output.stdout == "precious\n" && (output.status == 0) == has_listener,
                "{output}"
            );
            let count = if has_listener { "1" } else { "2" };
            world.host("git worktree list | wc -l").prints(count);
            assert_eq!(world.exists(&format!("{folder}/a/new")), !has_listener);
        }
    }
}

#[test]
fn no_remote_that_a_box_can_arm_reaches_the_host() {
    let world = World::with_repository();
    let script = "own=$(dirname $(readlink .git/config))
                  in_device=$(grep \" $own \" /proc/self/mountinfo | cut -d ' ' -f 4)
                  on_host=/home/user/.local/${in_device#*/.local/}
                  git remote add planted $on_host/r; git remote add safe https://example.com/a
                  git config remote.pushDefault safe; echo $on_host";
    let on_host = world.boxed("", script).succeeds().stdout.clone();
    assert!(world.exists(on_host.trim()));
    world.host("git remote; git config remote.pushDefault || true").prints("safe");
}

#[test]
fn a_setting_that_the_host_overrules_is_kept() {
    let world = World::with_repository();
    world.boxed("", "git config core.pager box").succeeds();
    world.host("git config core.pager host").succeeds();
    world.boxed("", "git config core.pager").prints("host").says("boxrun trust .git/config");
}
