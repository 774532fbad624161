//! `boxrun doctor` names each restriction, and a failed run gives the same fix.

use crate::support::{World, has_listener, landlock_abi};
use serde_json::Value;

/// A world with `./refuse`, which runs a command under a seccomp filter.
fn world() -> World {
    let world = World::new();
    world.host("cc -o refuse /opt/harness/fixtures/refuse.c").succeeds();
    world
}

/// The check or agent called `name`, from a doctor that exits with `status`.
#[track_caller]
fn check(world: &World, prefix: &str, status: i32, name: &str) -> Value {
    let output = world.host(&format!("{prefix} boxrun doctor --json"));
    let report: Value = serde_json::from_str(&output.exits(status).stdout).unwrap();
    assert_eq!(report["ok"], status == 0);
    let mut all = ["checks", "agents"].iter().flat_map(|key| report[key].as_array().unwrap());
    all.find(|check| check["name"] == name).unwrap().clone()
}

#[track_caller]
fn assert_diagnosed(world: &World, prefix: &str, name: &str, cause: &str, fix: &str) {
    let check = check(world, prefix, 125, name);
    assert_eq!(check["cause"], cause, "{check}");
    let run = world.host(&format!("{prefix} boxrun -- true"));
    run.exits(125).explains(fix);
    for hint in check["hints"].as_array().unwrap() {
        run.says(hint.as_str().unwrap());
    }
    assert!(world.host(&format!("{prefix} boxrun doctor")).exits(125).stdout.contains(fix));
}

fn stand_in_for_sysctl(world: &World, name: &str, value: u32) {
    world.admin(&format!(
        "mount -t tmpfs x /proc/sys/kernel; echo {value} >/proc/sys/kernel/{name}"
    ));
}

#[test]
fn healthy_host_passes_from_any_folder_and_keeps_no_file() {
    let world = World::new();
    let list = "find /home /tmp /var/tmp | sort";
    let before = world.host(list).stdout;
    for name in ["namespaces", "proc", "seccomp", "overlayfs", "inotify", "box"] {
        let check = check(&world, "cd;", 0, name);
        assert_eq!(check["status"], "ok", "{check}");
    }
    assert_eq!(world.host(list).stdout, before);
}

#[test]
fn it_names_what_this_kernel_lacks_and_nothing_else() {
    let world = World::new();
    let status = |is_complete| if is_complete { "ok" } else { "limited" };
    assert_eq!(check(&world, "", 0, "listener")["status"], status(has_listener()));
    let (landlock, abi) = (check(&world, "", 0, "landlock"), landlock_abi());
    assert_eq!(landlock["status"], status(abi >= 6));
    assert_eq!(landlock["detail"], format!("ABI {abi}"));
    for (since, loss) in [(2, "programs.enforce"), (6, "abstract sockets")] {
        assert_eq!(landlock["hints"].to_string().contains(loss), abi < since, "{landlock}");
    }
}

#[test]
fn seccomp_filter_is_named_even_where_apparmor_restricts_too() {
    let world = world();
    assert_eq!(check(&world, "./refuse nothing", 0, "box")["status"], "ok");
    for _ in 0..2 {
        let fix = "seccomp=unconfined";
        assert_diagnosed(&world, "./refuse userns", "namespaces", "container-seccomp", fix);
        stand_in_for_sysctl(&world, "apparmor_restrict_unprivileged_userns", 1);
    }
}

#[test]
fn apparmor_gets_a_profile_for_this_binary() {
    let (world, prefix) = (world(), "./refuse capabilities");
    stand_in_for_sysctl(&world, "apparmor_restrict_unprivileged_userns", 0);
    assert_ne!(check(&world, prefix, 125, "namespaces")["cause"], "apparmor");
    stand_in_for_sysctl(&world, "apparmor_restrict_unprivileged_userns", 1);
    let profile = r#"profile boxrun "/opt/harness/bin/boxrun" flags=(unconfined) {"#;
    assert_diagnosed(&world, prefix, "namespaces", "apparmor", profile);
    world.host(&format!("{prefix} boxrun doctor")).never_shows("sysctl -w");
}

#[test]
fn masked_proc_is_named() {
    let world = World::new();
    world.admin("mount --bind /dev/null /proc/uptime");
    assert_diagnosed(&world, "", "proc", "masked-proc", "masks /proc/uptime");
    world.admin("umount /proc/uptime");
    assert_eq!(check(&world, "", 0, "proc")["status"], "ok");
}

#[test]
fn each_sysctl_is_named() {
    let world = world();
    // The limit belongs to the user namespace made here, not to the machine.
    let with_limit = |limit: u32| {
        format!(
            r#"unshare --map-current-user --keep-caps sh -ec '
                 echo {limit} >/proc/sys/user/max_user_namespaces
                 exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh"#
        )
    };
    assert_diagnosed(&world, &with_limit(0), "namespaces", "sysctl", "max_user_namespaces=");
    assert_eq!(check(&world, &with_limit(100), 0, "box")["status"], "ok");
    stand_in_for_sysctl(&world, "unprivileged_userns_clone", 0);
    assert_diagnosed(&world, "./refuse userns", "namespaces", "sysctl", "userns_clone=1");
}

#[test]
fn missing_features_fail_only_if_a_box_needs_them() {
    let world = world();
    for name in ["landlock", "listener"] {
        assert_eq!(check(&world, &format!("./refuse {name}"), 0, name)["status"], "limited");
    }
    for name in ["seccomp", "inotify"] {
        assert_eq!(check(&world, &format!("./refuse {name}"), 125, name)["status"], "failed");
    }
}

#[test]
fn host_without_cgroups_loses_only_limits() {
    let world = World::new();
    world.admin("mount -t tmpfs -o mode=755,ro world /sys/fs/cgroup");
    let check = check(&world, "", 0, "cgroup-memory");
    assert_eq!(check["status"], "limited");
    assert_eq!(check["hints"][0], "limits.memory is refused");
}

#[test]
fn broken_config_fails_the_box() {
    let world = World::new();
    world.write("/home/user/.config/boxrun/config.toml", "[netwrok]\nmode = 'none'");
    assert!(check(&world, "", 125, "box")["detail"].as_str().unwrap().contains("netwrok"));
}

#[test]
fn agent_is_found_and_not_started() {
    let world = World::new();
    assert_eq!(check(&world, "", 0, "cursor-agent")["status"], "absent");
    world.write_program("/home/user/.local/bin/cursor-agent", "#!/bin/sh\ntouch /tmp/ran");
    assert_eq!(check(&world, "", 0, "cursor-agent")["status"], "ok");
    assert!(!world.exists("/tmp/ran"));
}
