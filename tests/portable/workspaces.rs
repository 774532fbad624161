//! The ways back from what a box did: undo, review and branch.

use crate::support::World;

const WORK: &str = "echo two >file; echo new >new";

#[test]
fn undo_restores_what_a_box_changed_removed_and_made() {
    let world = World::with_repository();
    world.write("untracked", "mine");
    world.boxed("--checkpoint", &format!("{WORK}; rm untracked")).succeeds();
    world.host("ls; cat file").prints("file\nnew\ntwo");
    world.host("boxrun undo --yes").succeeds();
    world.host("ls; cat file untracked").prints("file\nuntracked\none\nmine");
}

#[test]
fn reviewed_work_reaches_the_project_only_when_it_is_applied() {
    let world = World::with_repository();
    for (decision, after) in [("discard", "file\none"), ("apply", "file\nnew\ntwo")] {
        world.boxed("--workspace review", WORK).succeeds();
        world.assert_clean();
        world.host("boxrun diff | grep -x +two").succeeds();
        world.host(&format!("boxrun {decision} --yes")).succeeds();
        world.host("ls; cat file").prints(after);
    }
}

#[test]
fn work_on_a_branch_comes_back_as_one_and_leaves_the_project_alone() {
    let world = World::with_repository();
    let project = world.host("pwd").stdout;
    // On Linux the clone is at the project's path. Elsewhere that path must be closed.
    let script = format!("{WORK}; echo two >'{}/file' || true", project.trim_end());
    world.boxed("--workspace branch", &script).succeeds();
    world.assert_clean();
    let show = "tip=$(git for-each-ref --format='%(refname)' refs/heads/boxrun)
                git show $tip:file $tip:new; git log --format=%s main";
    world.host(show).prints("two\nnew\nAdd");
}
