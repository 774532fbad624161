//! The Job of one run. docs/kubernetes.md gives the reason for each privilege.

use super::cluster::{Cluster, is_dns_label, is_label_value};
use super::settings::Settings;
use crate::failure::Failure;
use crate::policy::Policy;
use crate::policy::quantity::Limit;
use serde_json::{Value, json};

/// The container in which the box runs.
pub const BOX_CONTAINER: &str = "box";
pub const RUN_LABEL: &str = "app.kubernetes.io/instance";
const HOME: &str = "/home/boxrun";
const USER: u32 = 1000;

const DAY: u64 = 24 * 60 * 60;
/// How long a pod keeps its work after `limits.timeout`.
const SECONDS_TO_FETCH: u64 = DAY;
const DEADLINE_WITHOUT_TIMEOUT: u64 = 7 * DAY;
/// How long a failed Job stays, so that boxrun can say what became of its pod.
const SECONDS_AFTER_FAILURE: u64 = DAY;

pub struct JobSpec<'a> {
    pub run: &'a str,
    pub profile: &'a str,
    /// From `--pod-image`.
    pub image: Option<&'a str>,
    pub policy: &'a Policy,
}

pub fn job_name(run: &str) -> Result<String, Failure> {
    Some(format!("boxrun-{run}")).filter(|name| is_dns_label(name)).ok_or_else(|| {
        Failure::new(format!("`{run}` is not the id of a run")).hint("`boxrun ps` lists the runs")
    })
}

pub fn job(spec: &JobSpec, settings: &Settings, cluster: &Cluster) -> Result<Value, Failure> {
    let name = job_name(spec.run)?;
    let mut labels = json!({
        "app.kubernetes.io/name": "boxrun",
        "app.kubernetes.io/managed-by": "boxrun",
        RUN_LABEL: name,
    });
    // A profile may also be given as a path, which stays on this machine.
    if is_label_value(spec.profile) {
        labels["boxrun/profile"] = spec.profile.into();
    }
    let deadline = match spec.policy.timeout.value {
        Limit::At(time) => time.0.as_secs().saturating_add(SECONDS_TO_FETCH).min(i32::MAX as u64),
        Limit::Unlimited => DEADLINE_WITHOUT_TIMEOUT,
    };
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "name": name, "namespace": cluster.namespace, "labels": labels },
        "spec": {
            "activeDeadlineSeconds": deadline,
            "ttlSecondsAfterFinished": SECONDS_AFTER_FAILURE,
            // A second pod would have none of the first one's work.
            "backoffLimit": 0,
            // This makes the Job record an eviction, since the evicted pod itself is deleted.
            "podFailurePolicy": { "rules": [{
                "action": "FailJob",
                "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }],
            }] },
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": {
                        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                        "karpenter.sh/do-not-disrupt": "true",
                    },
                },
                "spec": pod(spec.policy, settings),
            },
        },
    }))
}

/// The box's container must restart after an OOM kill, so that its work can still be fetched. With
/// `restartPolicy: OnFailure` that would count against `backoffLimit`, and so it is a sidecar,
/// whose restarts do not. The main container only keeps the pod alive.
fn pod(policy: &Policy, settings: &Settings) -> Value {
    let mut main = container("hold", settings);
    main["resources"] =
        json!({ "requests": { "cpu": "10m", "memory": "16Mi" }, "limits": { "memory": "64Mi" } });
    json!({
        "restartPolicy": "Never",
        "hostUsers": false,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "nodeSelector": { "kubernetes.io/os": "linux" },
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "initContainers": [box_container(policy, settings)],
        "containers": [main],
        "volumes": [{ "name": "home", "emptyDir": {} }, { "name": "tmp", "emptyDir": {} }],
    })
}

fn container(name: &str, settings: &Settings) -> Value {
    json!({
        "name": name,
        "image": settings.image,
        "command": ["boxrun", "remote", "hold"],
        // The status then says why a container failed, so a user needs no access to logs.
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": true,
        },
    })
}

fn box_container(policy: &Policy, settings: &Settings) -> Value {
    let confinement = |profile: &Option<String>| match profile {
        Some(name) => json!({ "type": "Localhost", "localhostProfile": name }),
        None => json!({ "type": "Unconfined" }),
    };
    let mut container = container(BOX_CONTAINER, settings);
    container["restartPolicy"] = "Always".into();
    container["resources"] = resources(policy, settings);
    container["env"] =
        json!([{ "name": "HOME", "value": HOME }, { "name": "BOXRUN_LOGIN_HOME", "value": HOME }]);
    container["volumeMounts"] =
        json!([{ "name": "home", "mountPath": HOME }, { "name": "tmp", "mountPath": "/tmp" }]);
    let security = &mut container["securityContext"];
    // The kernel mounts a fresh /proc only where nothing covers a part of the old one.
    security["procMount"] = "Unmasked".into();
    // The runtime's default profiles forbid new namespaces and mounts.
    security["seccompProfile"] = confinement(&settings.seccomp_profile);
    security["appArmorProfile"] = confinement(&settings.apparmor_profile);
    container
}

fn resources(policy: &Policy, settings: &Settings) -> Value {
    let mut resources = json!({ "requests": { "cpu": settings.cpu, "memory": settings.memory } });
    if let Limit::At(bytes) = policy.memory.value {
        // Kubernetes writes powers of 1024 as Ki, Mi, Gi and Ti.
        let size = bytes.to_string();
        let size = if size.ends_with(char::is_alphabetic) { size + "i" } else { size };
        resources["requests"]["memory"] = size.clone().into();
        resources["limits"]["memory"] = size.into();
    }
    if policy.gpu.value {
        resources["limits"][&settings.gpu_resource] = "1".into();
    }
    resources
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::quantity::{Bytes, Time};
    use std::time::Duration;

    const RUN: &str = "20260131-093000-0f4241a2b";

    fn manifest(profile: &str, policy: &Policy, data: Value) -> Value {
        let cluster = Cluster::parse("dev/agents").unwrap();
        let settings = Settings::new(&json!({ "data": data }), Some("image"), &cluster).unwrap();
        job(&JobSpec { run: RUN, profile, image: None, policy }, &settings, &cluster).unwrap()
    }

    fn sidecar(job: &Value) -> &Value {
        &job["spec"]["template"]["spec"]["initContainers"][0]
    }

    #[test]
    fn limits_become_resources_and_a_deadline() {
        let mut policy = Policy::default();
        let job = manifest("default", &policy, json!({ "cpu": "2" }));
        assert_eq!(job["spec"]["activeDeadlineSeconds"], 7 * DAY);
        let expected = json!({ "requests": { "cpu": "2", "memory": "1Gi" } });
        assert_eq!(sidecar(&job)["resources"], expected);

        policy.memory.value = Limit::At(Bytes(1536 << 20));
        policy.timeout.value = Limit::At(Time(Duration::from_secs(90)));
        policy.gpu.value = true;
        let job = manifest("default", &policy, Value::Null);
        assert_eq!(job["spec"]["activeDeadlineSeconds"], DAY + 90);
        let expected = json!({
            "requests": { "cpu": "500m", "memory": "1536Mi" },
            "limits": { "memory": "1536Mi", "nvidia.com/gpu": "1" },
        });
        assert_eq!(sidecar(&job)["resources"], expected);

        policy.timeout.value = Limit::At(Time(Duration::MAX));
        let job = manifest("default", &policy, Value::Null);
        assert_eq!(job["spec"]["activeDeadlineSeconds"], i32::MAX);
    }

    #[test]
    fn only_the_boxs_container_is_unmasked_and_the_admins_profiles_confine_it() {
        let job = manifest("default", &Policy::default(), json!({ "seccomp-profile": "b.json" }));
        let mut expected = json!({
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": true,
        });
        assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["securityContext"], expected);
        expected["procMount"] = "Unmasked".into();
        expected["seccompProfile"] = json!({ "type": "Localhost", "localhostProfile": "b.json" });
        expected["appArmorProfile"] = json!({ "type": "Unconfined" });
        assert_eq!(sidecar(&job)["securityContext"], expected);
    }

    #[test]
    fn a_profiles_name_is_a_label_and_its_path_is_not() {
        let job = manifest("claude", &Policy::default(), Value::Null);
        assert_eq!(job["metadata"]["labels"]["boxrun/profile"], "claude");
        let job = manifest("/private/mine.toml", &Policy::default(), Value::Null);
        assert!(!job.to_string().contains("mine"));
    }

    #[test]
    fn no_run_id_becomes_a_flag_or_a_selector() {
        assert_eq!(job_name(RUN).unwrap(), format!("boxrun-{RUN}"));
        for run in ["", "a,b=c", "a --all", "a/b", &"a".repeat(57)] {
            assert!(job_name(run).is_err(), "{run}");
        }
    }
}
