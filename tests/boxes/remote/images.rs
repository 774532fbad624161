//! A far box's own system.

use super::Machines;
use serde_json::json;

const IMAGE: &str = "/home/user/image";

fn with_image() -> Machines {
    let machines = Machines::new();
    machines
        .host(&format!("python3 /opt/harness/fixtures/make_image.py {IMAGE} cat ls mkdir cp"))
        .succeeds();
    machines
}

#[test]
fn an_image_on_this_machine_is_sent_once() {
    let machines = with_image();
    let flags = format!("--image {IMAGE}");
    machines.there(&flags, "test ! -e /usr/bin/git; cat file").prints("one");
    machines.write("/tmp/cut", "up 500000");
    machines.there(&flags, "cat file").prints("one");
    assert!(machines.exists("/tmp/cut"));
}

#[test]
fn a_dockerfile_is_trusted_and_built_here_and_its_environment_is_set_up_there() {
    let mut machines = with_image();
    machines
        .admin("cd /opt/harness; mkdir builder; ln -s /usr/bin/* builder; rm -f builder/podman");
    machines.set_env("PATH", "/opt/harness/bin:/opt/harness/builder");
    machines.set_env("STORAGE_DRIVER", "vfs");
    machines.set_env("BUILDAH_ISOLATION", "chroot");
    machines.write(".devcontainer/Dockerfile", &format!("FROM oci:{IMAGE}\nENV WORD=built\n"));
    machines.write(".devcontainer/tool/devcontainer-feature.json", "{}");
    machines.write(".devcontainer/tool/install.sh", "#!/bin/sh\necho feature >/etc/installed");
    let description = json!({
        "build": { "dockerfile": "Dockerfile" },
        "features": { "./tool": {} },
        "postCreateCommand": "cp ${containerWorkspaceFolder}/file /tmp/created",
    });
    machines.write(".devcontainer/devcontainer.json", &description.to_string());
    machines.commit_all();
    let script = "echo $WORD; cat /etc/installed /tmp/created";
    machines.there("--image project", script).exits(125).explains("boxrun trust");
    machines.trust_project();
    machines.there("--image project", script).prints("built\nfeature\none").says("with buildah");
    machines.there("--image project", script).prints("built\nfeature\none").never_shows("building");
}

#[test]
fn the_far_machine_pulls_only_what_is_trusted_here() {
    let machines = with_image();
    machines
        .host(&format!("mkdir /tmp/far/registry; cp -r {IMAGE} /tmp/far/registry/base"))
        .succeeds();
    let mut registry = machines
        .start_remote("exec python3 /opt/harness/fixtures/feature_registry.py registry requests");
    registry.expect("listening");
    machines.write(".devcontainer.json", r#"{ "image": "localhost:5000/base:1" }"#);
    machines.there("--image project", "cat file").exits(125).explains("boxrun trust");
    machines.host("test ! -s /tmp/far/requests").succeeds();
    machines.trust_project();
    machines.there("--image project", "test ! -e /usr/bin/git; cat file").prints("one");
    machines.host("test -s /tmp/far/requests").succeeds();
}
