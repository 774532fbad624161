"""Whole runs on a real node."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from control_plane import expect, wait_for
from downloads import CHECKOUT
from node import IMAGE_WITHOUT_BOXRUN, REGISTRY, SECCOMP_PROFILE
from scene import Scene, on_the_node

UNTIL_TOLD = "until [ -e go ]; do sleep 1; done"


def detach(scene: Scene, script: str, *flags: str) -> str:
    """The id of a run on the branch `work`."""
    output = scene.run("--detach", "--branch=work", *flags, "--", "sh", "-c", script).exits(0).output
    return re.findall(r"^\d{8}-\d{6}-\w+$", output, re.MULTILINE)[0]


@on_the_node
def doctor_starts_a_box_in_a_trial_job(scene: Scene) -> None:
    scene.host("boxrun", "doctor", "--on", scene.on).exits(0).says("ok       box", "Boxes work on kubernetes")
    scene.expect_nothing_left()


@on_the_node
def a_run_brings_back_its_branch_and_its_status(scene: Scene) -> None:
    data = os.urandom(1 << 20)
    script = (
        "sha256sum >input.txt; cat start.txt; uname -r >kernel.txt; git add .; git commit -qm far; exit 7"
    )
    scene.run("--branch=work", "--", "sh", "-c", script, given=data).exits(7).says("from the project")
    expect(scene.file_on_branch("work", "kernel.txt").startswith("6.12."), "it did not run on the node")
    expect(hashlib.sha256(data).hexdigest() in scene.file_on_branch("work", "input.txt"), "wrong input")
    expect(not (scene.project / "kernel.txt").exists(), "the checkout has changed")
    scene.expect_nothing_left()


@on_the_node
def a_detached_run_takes_exec_and_wait(scene: Scene) -> None:
    run = detach(scene, f"echo begun; {UNTIL_TOLD}; exit 3")
    scene.host("boxrun", "ps").exits(0).says(run, scene.namespace)
    scene.host("boxrun", "exec", "--run", run, "--", "sh", "-c", "cat start.txt; exit 5").exits(5).says(
        "from the"
    )
    scene.host("boxrun", "exec", "--run", run, "--", "sh", "-c", "echo told >go").process.wait(120)
    scene.host("boxrun", "wait", run).exits(3).says("begun")
    expect(scene.file_on_branch("work", "go") == "told\n", "the work did not come back")
    scene.expect_nothing_left()


@on_the_node
def a_run_has_its_log_its_requests_and_its_ports(scene: Scene) -> None:
    script = "echo served >page.txt; curl -s wanted.test; exec python3 -m http.server 3000"
    run = detach(scene, script, "--publish=8000:3000")
    curl = ["curl", "-fsS", "localhost:8000/page.txt"]
    wait_for("the published port", lambda: scene.host(*curl).process.wait(120) == 0, 300)
    scene.host(*curl).exits(0).says("served")
    [request] = json.loads(scene.host("boxrun", "requests", "--json").exits(0).output)
    scene.host("boxrun", "approve", request["id"]).exits(0).says("may now reach wanted.test")
    scene.host("boxrun", "log").exits(0).says(f"{run}, started", "running", "Allowed while it ran")
    scene.host("boxrun", "diff").exits(0).says("+served")
    scene.host("boxrun", "stop").exits(0)
    wait_for("the port to close", lambda: scene.host(*curl).process.wait(120) == 7, 60)
    scene.expect_nothing_left()


@on_the_node
def a_projects_dockerfile_is_built_here_and_runs_in_the_pod(scene: Scene) -> None:
    base = scene.home / "base"
    subprocess.run([sys.executable, CHECKOUT / "tests/fixtures/make_image.py", base, "cat"], check=True)
    scene.write(scene.project / ".cursor/Dockerfile", f"FROM oci:{base}\nENV WORD=built\n")
    description = {"build": {"dockerfile": "Dockerfile"}, "install": "echo installed >/etc/installed"}
    scene.write(scene.project / ".cursor/environment.json", json.dumps(description))
    # buildah, and not a podman that may be installed beside it.
    scene.host("sh", "-ec", "mkdir ~/builder; ln -s /usr/bin/* ~/builder; rm -f ~/builder/podman").exits(0)
    scene.host("boxrun", "trust", "--yes").exits(0)
    builder = {"PATH": f"{scene.programs}:{scene.home}/builder", "STORAGE_DRIVER": "vfs"}
    script = "echo $WORD $(cat /etc/installed) >made.txt"
    scene.list_user()
    run = scene.run("--branch=work", "--image=project", "--", "sh", "-c", script, **builder)
    run.exits(0).says("with buildah")
    expect(scene.file_on_branch("work", "made.txt") == "built installed\n", "it did not run in the image")
    scene.expect_nothing_left()


@on_the_node
def a_job_that_is_not_found_keeps_its_record(scene: Scene) -> None:
    run = detach(scene, "sleep 1000")
    scene.admin("delete", "jobs", "--all", "--cascade=foreground")
    scene.host("boxrun", "wait").exits(125).says("has been deleted", f"boxrun stop --forget {run}")
    scene.host("boxrun", "ps", "-q").exits(0).says(run)
    scene.host("boxrun", "stop", "--forget", run).exits(0)
    scene.expect_nothing_left()


@on_the_node
def stop_ends_a_run_and_keeps_its_work(scene: Scene) -> None:
    run = detach(scene, "sleep 1000")
    scene.host("boxrun", "exec", "--run", run, "--", "sh", "-c", "echo kept >kept.txt").exits(0)
    scene.host("boxrun", "stop", run).exits(0)
    expect(scene.file_on_branch("work", "kept.txt") == "kept\n", "the work did not come back")
    scene.expect_nothing_left()


@on_the_node
def three_runs_at_once_each_get_a_pod(scene: Scene) -> None:
    scene.configure({"image": f"{REGISTRY}/boxrun:test", "cpu": "400m", "memory": "256Mi"})
    names = ["one", "two", "three"]
    # The node has room for two.
    runs = [scene.run(f"--branch={name}", "--", "sh", "-c", f"echo {name} >name.txt") for name in names]
    for name, run in zip(names, runs, strict=True):
        run.exits(0)
        expect(scene.file_on_branch(name, "name.txt") == f"{name}\n", f"{name} has another's work")
    expect(any("Insufficient cpu" in run.output for run in runs), "no run had to wait")
    scene.expect_nothing_left()


@on_the_node
def the_pod_has_no_privilege_and_the_box_cannot_read_its_home(scene: Scene) -> None:
    run = detach(scene, UNTIL_TOLD)
    in_pod = ["exec", scene.name_of("pods"), "--container=box", "--", "sh", "-c"]
    status = scene.admin(*in_pod, "cat /proc/self/status")
    for line in ["Uid:\t1000\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"]:
        expect(line in status, f"the pod's status lacks {line!r}")
    expect(scene.admin(*in_pod, "cat /proc/self/uid_map").split()[1] != "0", "the pod has the node's users")
    scene.admin(*in_pod, "! test -e /var/run/secrets && echo mine >/home/boxrun/pods.txt")
    read = ["boxrun", "exec", "--run", run, "--", "cat", "start.txt", "/home/boxrun/pods.txt"]
    scene.host(*read).exits(1).says("from the project", "pods.txt: No such file or directory")


@on_the_node
def the_pods_first_process_reaps_orphans(scene: Scene) -> None:
    detach(scene, UNTIL_TOLD)
    in_pod = ["exec", scene.name_of("pods"), "--container=box", "--", "sh", "-c"]
    orphan = scene.admin(*in_pod, "sleep 1000 >/dev/null 2>&1 & echo $!").strip()
    expect("PPid:\t1\n" in scene.admin(*in_pod, f"cat /proc/{orphan}/status"), "it is no child of PID 1")
    scene.admin(*in_pod, f"kill {orphan}")
    wait_for("the zombie to go", lambda: orphan not in scene.admin(*in_pod, "ls /proc").split(), 30)


@on_the_node
def a_secret_is_in_no_api_object_and_no_file(scene: Scene) -> None:
    secret, marker = (f"dummy{os.urandom(16).hex()}" for _ in range(2))
    script = f"echo $KEY >seen.txt; echo {marker} >marker.txt; sync; echo written; {UNTIL_TOLD}"
    run = scene.run("--branch=work", "--secret=KEY=api.example.com", "--", "sh", "-c", script, KEY=secret)
    run.says("written")

    def cluster_holds(text: str) -> bool:
        """In etcd's files, the audit log or a server's log."""
        return subprocess.run(["grep", "-rqaF", text, scene.plane.folder], check=False).returncode == 0

    expect(scene.node.disk_holds(marker), "the search cannot see the pod's files")
    expect(not scene.node.disk_holds(secret), "the secret is on the node's disk")
    expect(cluster_holds(scene.name_of("jobs")), "the search cannot see the cluster's objects")
    for private in [secret, marker, scene.project.name]:
        expect(not cluster_holds(private), f"the control plane has seen {private}")
    in_pod = ["exec", scene.name_of("pods"), "--container=box", "--", "sh", "-c"]
    processes = scene.admin(*in_pod, "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ || true")
    expect(marker in processes and secret not in processes, "the secret is in an argument or a variable")
    scene.host("boxrun", "exec", "--", "touch", "go").process.wait(120)
    run.exits(0)
    seen = scene.file_on_branch("work", "seen.txt").strip()
    expect(len(seen) == len(secret) and seen != secret, "the box did not get a placeholder")
    scene.host("grep", "-rqaF", secret, str(scene.home)).exits(1)


@on_the_node
def an_evicted_run_says_so(scene: Scene) -> None:
    run = scene.run("--", "sh", "-c", "echo begun; sleep 1000").says("begun")
    scene.evict()
    run.exits(125).says("the run's pod was evicted", "start the run again")
    scene.expect_nothing_left()


@on_the_node
def wait_learns_of_an_eviction_after_the_pod_has_gone(scene: Scene) -> None:
    run = detach(scene, "sleep 1000")
    scene.evict()
    wait_for("the pod to go", lambda: not scene.objects("pods"))
    scene.host("boxrun", "wait", run).exits(125).says("the run's pod was evicted")
    scene.expect_nothing_left()
    rules = scene.objects("roles")[0]["rules"]
    granted = {f"{verb} {rule['resources'][0]}" for rule in rules for verb in rule["verbs"]}
    used = set(scene.plane.requests(scene.namespace))
    expect(used == granted, f"the Role grants {granted}, but boxrun has used {used}")


@on_the_node
def the_kubelet_evicts_a_run_that_fills_its_disk(scene: Scene) -> None:
    spec = {"limits": [{"type": "Container", "default": {"ephemeral-storage": "20Mi"}}]}
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "disk"}, "spec": spec}
    scene.admin("create", "--filename=-", given=limits)
    run = scene.run("--", "sh", "-c", "head -c 60M /dev/zero >big; sleep 1000")
    run.exits(125).says("the run's pod was evicted", "ephemeral local storage")
    scene.expect_nothing_left()


@on_the_node
def a_run_that_is_not_fetched_ends_at_its_deadline(scene: Scene) -> None:
    run = detach(scene, "sleep 1000")
    scene.admin("patch", "job", scene.name_of("jobs"), '--patch={"spec":{"activeDeadlineSeconds":1}}')
    wait_for("the pod to go", lambda: not scene.objects("pods"))
    scene.host("boxrun", "wait", run).exits(125).says("passed its deadline")
    scene.expect_nothing_left()


@on_the_node
def a_run_outlives_its_kubectl(scene: Scene) -> None:
    run = scene.run("--", "sh", "-c", f"echo before; {UNTIL_TOLD}; echo after").says("before")
    # Each thread lists the children that it has started.
    lists = Path(f"/proc/{run.process.pid}/task").glob("*/children")
    [kubectl] = [int(pid) for children in lists for pid in children.read_text().split()]
    os.kill(kubectl, signal.SIGKILL)
    run.says("is lost; trying again")
    scene.host("boxrun", "exec", "--", "touch", "go").process.wait(120)
    run.exits(0).says("after")
    expect(run.output.count("before") == 1, "output was repeated")
    scene.expect_nothing_left()


@on_the_node
def a_run_gets_a_terminal(scene: Scene) -> None:
    in_a_terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"
    script = 'test -t 0 && read word && echo "got $word"; exit 4'
    boxrun = ["boxrun", "--on", scene.on, "--", "sh", "-c", script]
    scene.host("python3", "-c", in_a_terminal, *boxrun, given=b"this\n").exits(4).says("got this")


@on_the_node
def work_survives_the_containers_oom_kill(scene: Scene) -> None:
    script = "echo kept >kept.txt; git add .; git commit -qm kept; echo loose >loose.txt; tail /dev/zero"
    scene.limit_memory("200M")
    run = scene.run("--branch=work", "--", "sh", "-c", script)
    expect(run.process.wait(600) != 0, "the run succeeded")
    run.says("memory")
    expect(scene.file_on_branch("work", "kept.txt") == "kept\n", "the commit did not come back")
    expect(scene.file_on_branch("work", "loose.txt") == "loose\n", "the loose file did not come back")
    scene.expect_nothing_left()


@on_the_node
def a_writable_system_works_in_the_pod(scene: Scene) -> None:
    script = "sudo sh -c 'echo changed >>/etc/debian_version' && tail -n1 /etc/debian_version"
    scene.run("--system=writable", "--", "sh", "-c", script).exits(0).says("changed")


@on_the_node
def the_admins_seccomp_profile_applies(scene: Scene) -> None:
    sync = ["--", "sync", "--file-system", "."]
    scene.run(*sync).exits(0)
    image = scene.objects("configmaps")[0]["data"]
    scene.configure(image | {"seccomp-profile": SECCOMP_PROFILE})
    scene.run(*sync).exits(1).says("Operation not permitted")
    scene.configure(image | {"seccomp-profile": "missing.json"})
    scene.run(*sync).exits(125).says("missing.json", "each node needs any profile")
    scene.expect_nothing_left()


@on_the_node
def an_image_that_is_missing_or_has_no_working_boxrun_gets_its_fix(scene: Scene) -> None:
    for name, phrases in [
        ("missing", ["cannot pull", "not found", "--pod-image"]),
        ("plain", ["has no `boxrun`", "Dockerfile"]),
        ("broken", ["ended with status 2", "cannot access 'remote'", "Dockerfile"]),
    ]:
        scene.run(f"--pod-image={REGISTRY}/{name}:test", "--", "true").exits(125).says(*phrases)
        scene.expect_nothing_left()


@on_the_node
def a_node_without_user_namespaces_gets_its_fix(scene: Scene) -> None:
    # This pod is privileged in the guest, whose sysctl it sets.
    scene.admin("run", "admin", f"--image={IMAGE_WITHOUT_BOXRUN}", "--privileged")
    scene.admin("wait", "pod/admin", "--for=condition=Ready", "--timeout=300s")
    set_limit = ["exec", "admin", "--", "sh", "-c", 'echo "$0" >/proc/sys/user/max_user_namespaces']
    scene.admin(*set_limit, "0")
    try:
        scene.run("--", "true").exits(125).says("cannot give the pod a user namespace", "max_user_namespaces")
    finally:
        scene.admin(*set_limit, "10000")
        scene.admin("delete", "pod", "admin", "--now")
    scene.run("--", "true").exits(0)
    scene.expect_nothing_left()
