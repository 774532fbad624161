//! Trust is judged here, and both machines' admins have their say.

use super::{FAR_HOME, Machines};
use crate::ceiling;
use crate::support::CONFIG;

/// The second host's other address, which is not one that a far box may reach unasked either.
const HOSTS: &str = "network = { defaults = false, allow_private = ['allowed.test', 'refused.test', 'second.test'] }";

fn reached(machines: &Machines) -> String {
    let script = "for host in allowed refused second; do curl -fs $host.test >/dev/null && printf '%s ' $host || true; done";
    machines.there("--net allowlist", script).succeeds().stdout.trim_end().into()
}

#[test]
fn only_what_is_trusted_here_widens_the_box_there() {
    let machines = Machines::new();
    machines.write(".boxrun.toml", "env.set = { WIDE = 'project' }");
    machines.commit_all();
    machines.write(
        &format!("{FAR_HOME}/.config/boxrun/config.toml"),
        "env.set = { WIDE = 'far user' }",
    );
    machines.there("", "echo ${WIDE-unset}").prints("unset").says("not trusted");
    machines.trust_project();
    machines.there("", "echo $WIDE").prints("project");
}

#[test]
fn a_host_must_pass_both_admins() {
    let machines = Machines::new();
    machines.write(CONFIG, HOSTS);
    assert_eq!(reached(&machines), "allowed refused second");
    ceiling::set(
        &machines,
        "network.allow = []\nnetwork.allow_private = ['allowed.test', 'refused.test']",
    );
    assert_eq!(reached(&machines), "allowed refused");
    machines.set_far_ceiling(
        "network.allow = []\nnetwork.allow_private = ['allowed.test', 'second.test']",
    );
    assert_eq!(reached(&machines), "allowed");
}

#[test]
fn the_far_admin_caps_paths_ports_and_the_workspace() {
    let machines = Machines::new();
    machines.host("cp /tmp/scripts/*.py .; echo private >plans").succeeds();
    machines.commit_all();
    machines.write(&format!("{FAR_HOME}/data/file"), "theirs\n");
    let read = format!("cat {FAR_HOME}/data/file plans");
    machines.there("--ro ~/data", &read).prints("theirs\nprivate");
    machines.set_far_ceiling(
        "filesystem.readonly = []\ncommands.deny = ['Read(plans)']\nnetwork.publish = []",
    );
    machines
        .there("--ro ~/data", &read)
        .exits(1)
        .says("No such file")
        .says("that machine's /etc/boxrun/policy.toml caps")
        .never_shows("private");

    machines.detach("--publish 3000", "python3 serve.py 127.0.0.1 3000");
    machines.host("until boxrun exec -- curl -fs localhost:3000; do :; done").prints("hello");
    machines.host("curl -fsS localhost:3000").is_denied();
    machines.host("boxrun allow --ro '~/data'").exits(125).explains("admin");

    machines.set_far_ceiling("workspace.mode = 'review'");
    machines.there("", "true").exits(125).explains("allows no branch run");
}

#[test]
fn this_machines_admin_caps_a_later_grant_too() {
    let machines = Machines::new();
    machines.detach("", "sleep 60");
    machines.host("boxrun allow --reach-port 80").succeeds();
    ceiling::set(&machines, "network.reach_ports = []");
    machines.host("boxrun allow --reach-port 443").exits(125).explains("admin");
}

#[test]
fn a_rule_for_an_absolute_path_in_the_project_follows_it() {
    let machines = Machines::new();
    machines.there("", "cat file").prints("one");
    machines
        .there("--hide /home/user/project/file", "cat file || true")
        .succeeds()
        .never_shows("one\n");
    let script = "git update-index --cacheinfo 100644 $(echo two | git hash-object -w --stdin) file
                  git commit -qm Behind; git update-index --skip-worktree file";
    let run = machines.detach("--protect /home/user/project/file", script);
    machines.host(&format!("boxrun wait {run}")).succeeds().says("changes protected files: file");
}
