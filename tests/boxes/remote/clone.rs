//! The clone there is the clone that a branch run here would get.

use super::{FAR_HOME, Machines};
use crate::support::Output;

const STATE: &str = "git status --porcelain -uall; git diff --cached; git diff; git log --format=%H; git remote -v
                     git for-each-ref --format='%(refname) %(symref)' refs/remotes refs/tags; git fsck --no-dangling";

#[track_caller]
fn assert_same_clone(machines: &Machines, flags: &str, script: &str) {
    let here = machines.boxed(&format!("--workspace branch {flags}"), script);
    assert!(!here.succeeds().stdout.is_empty());
    machines.there(flags, script).prints(here.stdout.trim_end());
}

/// In KiB.
fn sent(ran: &Output) -> f64 {
    let (_, rest) = ran.succeeds().stderr.split_once("boxrun: sent ").unwrap();
    let mut words = rest.split(' ');
    let number: f64 = words.next().unwrap().parse().unwrap();
    number
        * [("KiB", 1.), ("MiB", 1024.)]
            .iter()
            .find(|it| rest[..12].contains(it.0))
            .map_or(0., |it| it.1)
}

#[test]
fn only_missing_commits_are_sent() {
    let machines = Machines::new();
    machines.host("head -c 2M /dev/urandom >large").succeeds();
    machines.commit_all();
    assert!(sent(&machines.there("-v", "true")) > 2000.);
    assert!(sent(&machines.there("-v", "true")) < 1.);
    machines
        .host("head -c 100K /dev/urandom >small; git add small; git commit -qm More")
        .succeeds();
    assert!((100. ..110.).contains(&sent(&machines.there("-v", "test -s large -a -s small"))));
    machines.host("git commit -q --amend -m Again").succeeds();
    assert!(sent(&machines.there("-v", "true")) < 110.);
}

#[test]
fn uncommitted_changes_come_along_and_hidden_files_do_not() {
    let machines = Machines::new();
    machines.host("for name in gone staged tracked-secret; do echo $name >$name; done; echo ignored >.gitignore").succeeds();
    machines.commit_all();
    machines
        .host(
            "git tag -am Tag v1; git clone -q . ../origin; git remote add origin https://me:dummy-token@allowed.test/r
             git fetch -q ../origin main:refs/remotes/origin/main; git remote set-head origin main
             echo two >file; rm gone; echo index >staged; git add staged; echo disk >staged; ln -s file link
             echo new >new; chmod +x new; echo KEY=dummy-dotenv >.env; echo dummy-ignored >ignored",
        )
        .succeeds();
    assert_same_clone(
        &machines,
        "--uncommitted",
        &format!("{STATE}; cat staged; ./new 2>&1 | wc -l; ls -A"),
    );
    let run = machines.detach(
        "--uncommitted --branch b --hide tracked-secret",
        "echo three >file; git rm -q --cached tracked-secret; git commit -qm Drop",
    );
    machines
        .host(&format!("! grep -r -e dummy-token -e dummy-dotenv -e dummy-ignored {FAR_HOME}"))
        .succeeds();
    machines.host(&format!("boxrun wait {run}")).succeeds();
    machines
        .host("git show b:file b:new b:tracked-secret; boxrun diff --branch b | grep ^diff")
        .prints("three\nnew\ntracked-secret\ndiff --git a/file b/file");
}

#[test]
fn submodules_and_lfs_contents_go_there_and_come_back() {
    let machines = Machines::new();
    machines.host("git lfs install --local; git lfs track '*.bin'; echo large >a.bin").succeeds();
    machines.add_submodule();
    assert_same_clone(
        &machines,
        "",
        &format!("{STATE}; cat a.bin lib/file; git submodule status; git -C lib log --format=%H"),
    );
    machines
        .there("--branch b", "echo more >b.bin; cd lib; echo two >file; git commit -qam Two")
        .succeeds();
    machines
        .host("git checkout -q b; git submodule -q update; cat b.bin lib/file")
        .prints("more\ntwo");
}

#[test]
fn shallow_partial_and_sha256_repositories_and_worktrees_work() {
    let machines = Machines::new();
    machines.host("echo two >file; git commit -qam Two; git config uploadpack.allowFilter true; mv ../project ../origin; mkdir ../project").succeeds();
    let clone = "git clone -q file:///home/user/origin .";
    for make in [
        format!("{clone} --depth 1"),
        "git fetch -q --unshallow".into(),
        format!("rm -rf .git file; {clone} --filter=blob:none"),
        "rm -rf .git file; git -C ../origin worktree add -q $PWD".into(),
        "rm .git; git init -q --object-format=sha256; git add file; git commit -qm Start".into(),
    ] {
        machines.host(&make).succeeds();
        assert_same_clone(&machines, "", "git status --porcelain; git log --format=%H; cat file");
        machines.there("--branch b", "echo work >new").succeeds();
        machines.host("git show b:new; git branch -qD b").prints("work");
    }
}
