"""boxrun against a real control plane with no node, where a pod that is admitted stays pending."""

import json
import os
import signal

from control_plane import CONTEXT, expect, wait_for
from scene import Command, Scene, without_a_node

PENDING = "pending until a node has room"


def start_pending(scene: Scene, *flags: str) -> Command:
    return scene.run(*flags, "--", "true").says(PENDING, "no nodes available")


def expect_refusal(scene: Scene, flags: list[str], *phrases: str) -> None:
    scene.run(*flags, "--", "true").exits(125).says(*phrases)
    scene.expect_nothing_left()


@without_a_node
def the_server_accepts_the_printed_manifest_which_tells_nothing_private(scene: Scene) -> None:
    scene.limit_memory("2G")
    flags = ["--timeout=1h", "--env=NAME=private-value", "--allow-host=private.example.com"]
    printed = scene.run("--dry-run", *flags, "--", "echo", "private-word").exits(0).output
    expect("private" not in printed, "the manifest has something of the run in it")
    expect(not scene.objects("jobs"), "a dry run made a Job")
    strictly = ["--validate=strict", "--warnings-as-errors", "--filename=-"]
    scene.admin("create", *strictly, given=json.loads(printed))
    [pod] = wait_for("the pod", lambda: scene.objects("pods"))
    expect(pod["spec"]["hostUsers"] is False, "the pod has no user namespace")
    expect(pod["spec"]["initContainers"][0]["resources"]["limits"] == {"memory": "2Gi"}, "wrong limits")
    expect(scene.objects("jobs")[0]["spec"]["activeDeadlineSeconds"] == 25 * 3600, "wrong deadline")


@without_a_node
def a_cluster_that_cannot_be_asked_gets_its_fix_and_a_dry_run_needs_none(scene: Scene) -> None:
    config = scene.plane.kubeconfig("user")
    for broken, fix in [
        (config.replace(CONTEXT, "other"), "kubectl config get-contexts"),
        (config.replace(scene.plane.tokens["user"], "expired"), "log in to the cluster again"),
        (config.replace(":6443", ":1"), "check that the cluster answers"),
    ]:
        scene.write(".kube/config", broken)
        scene.run("--", "true").exits(125).says(fix)
        scene.run("--dry-run", "--pod-image=mine", "--", "true").exits(0).says('"mine"')
    scene.write(".kube/config", config)
    scene.expect_nothing_left()


@without_a_node
def the_config_map_must_name_an_image_and_nothing_unknown(scene: Scene) -> None:
    scene.configure({"secomp-profile": "a.json"})
    expect_refusal(scene, ["--pod-image=mine"], "did you mean `seccomp-profile`?")
    scene.configure({"cpu": "plenty"})
    expect_refusal(scene, ["--pod-image=mine"], "quantities must match", "the ConfigMap `boxrun`")
    scene.admin("delete", "configmap", "boxrun")
    expect_refusal(scene, [], "no image is set", "--pod-image")
    start_pending(scene, "--pod-image=mine")


@without_a_node
def each_verb_of_the_role_is_asked_for_before_a_job_is_made(scene: Scene) -> None:
    [role] = scene.objects("roles")
    for rule in role["rules"]:
        for verb in rule["verbs"]:
            rest = [it for it in role["rules"] if it is not rule]
            rest += [rule | {"verbs": [other]} for other in rule["verbs"] if other != verb]
            scene.admin("patch", "role", "boxrun", "--patch", json.dumps({"rules": rest}))
            missing = f"{verb} {rule['resources'][0]}"
            expect_refusal(scene, [], f"you may not {missing}\n", "rbac.yaml")
    scene.host("boxrun", "doctor", "--on", scene.on).exits(125).says(f"FAILED   {missing}")
    scene.admin("patch", "role", "boxrun", "--patch", json.dumps({"rules": role["rules"]}))
    start_pending(scene)


@without_a_node
def pod_security_refuses_the_pod_and_the_printed_fix_works(scene: Scene) -> None:
    label = ["label", "--overwrite", "namespace", scene.namespace]
    fix = [*label, "pod-security.kubernetes.io/enforce=privileged"]
    for level in ["restricted", "baseline"]:
        scene.admin(*label, f"pod-security.kubernetes.io/enforce={level}")
        expect_refusal(scene, [], f'violates PodSecurity "{level}', " ".join(fix))
    doctor = ["boxrun", "doctor", "--on", scene.on]
    scene.host(*doctor).exits(125).says("would violate PodSecurity", "FAILED   pod")
    scene.admin("create", "role", "pods", "--verb=create", "--resource=pods")
    scene.admin("create", "rolebinding", "pods", "--role=pods", "--user=user")
    scene.host(*doctor).exits(125).says("FAILED   admission", " ".join(fix))
    scene.expect_nothing_left()
    scene.admin(*fix)
    start_pending(scene)


@without_a_node
def another_admission_policy_is_quoted_with_its_escapes_made_harmless(scene: Scene) -> None:
    name = scene.namespace
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": name}}
    check = {"expression": "object.spec.containers[0].image == 'approved'", "message": "not \x1b[2Japproved"}
    policy = {
        "matchConstraints": {"resourceRules": [pods], "namespaceSelector": here},
        "validations": [check],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    for kind, spec in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]:
        scene.admin("create", "--filename=-", given=head | {"kind": kind, "spec": spec})
    trial = ["run", "trial", f"--namespace={name}", "--image=other", "--dry-run=server"]
    wait_for("the policy to apply", lambda: "denied" in scene.plane.try_kubectl(*trial).stderr)
    expect_refusal(scene, [], r"not \u{1b}[2Japproved", "through that policy")
    start_pending(scene, "--pod-image=approved")


@without_a_node
def a_quota_refuses_a_run_that_asks_for_too_much(scene: Scene) -> None:
    scene.admin("create", "quota", "small", "--hard=limits.memory=1Gi")
    wait_for("the quota to apply", lambda: scene.objects("quota")[0]["status"].get("used"))
    expect_refusal(scene, [], "must specify limits.memory", "LimitRange")
    scene.limit_memory("2G")
    expect_refusal(scene, [], "exceeded quota: small", "ask for less with limits.memory")
    scene.limit_memory("512M")
    start_pending(scene)


@without_a_node
def a_pending_pod_is_explained_once_and_an_interrupt_deletes_its_job(scene: Scene) -> None:
    run = start_pending(scene)
    asked = len(scene.plane.requests(scene.namespace))
    wait_for("more looks at the pod", lambda: len(scene.plane.requests(scene.namespace)) > asked + 3)
    expect(not run.has_ended(), "boxrun gave up")
    expect(run.output.count(PENDING) == 1, "boxrun repeats itself")
    os.killpg(run.process.pid, signal.SIGINT)
    run.process.wait(60)
    # Another process cleans up after it.
    wait_for("the Job to go", lambda: not scene.objects("jobs"))
    wait_for("the record to go", lambda: scene.on not in scene.host("boxrun", "ps").exits(0).output)
    scene.expect_nothing_left()


@without_a_node
def an_eviction_ends_the_wait(scene: Scene) -> None:
    run = start_pending(scene)
    scene.evict()
    run.exits(125).says("the run's pod was evicted")
    scene.expect_nothing_left()


@without_a_node
def the_deadline_ends_the_wait(scene: Scene) -> None:
    run = start_pending(scene)
    scene.admin("patch", "job", scene.name_of("jobs"), '--patch={"spec":{"activeDeadlineSeconds":1}}')
    run.exits(125).says("passed its deadline")
    scene.expect_nothing_left()


@without_a_node
def a_job_that_nobody_attends_makes_no_second_pod_and_is_cleaned_up(scene: Scene) -> None:
    manifest = json.loads(scene.run("--dry-run", "--", "true").exits(0).output)
    scene.admin("create", "--filename=-", given=manifest)
    scene.evict()

    def has_failed() -> bool:
        return any(it["type"] == "Failed" for it in scene.objects("jobs")[0]["status"].get("conditions", []))

    wait_for("the Job to fail", has_failed)
    made = [event for event in scene.objects("events") if event["reason"] == "SuccessfulCreate"]
    expect(len(made) == 1, f"the Job made {len(made)} pods")
    expect(scene.objects("jobs")[0]["spec"]["ttlSecondsAfterFinished"] == 24 * 3600, "wrong time to live")
    scene.admin("patch", "job", scene.name_of("jobs"), '--patch={"spec":{"ttlSecondsAfterFinished":0}}')
    wait_for("the Job to go", lambda: not scene.objects("jobs"))
