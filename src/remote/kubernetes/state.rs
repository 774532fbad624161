//! What a Job, its pod and their events say of a run, with the cause and the fix. No I/O.

use super::cluster::{Cluster, is_dns_label};
use super::manifest::BOX_CONTAINER;
use super::refusal::{self, USER_NAMESPACES_FIX};
use super::untrusted::{list, quote, text};
use crate::failure::Message;
use serde_json::Value;

const IMAGE_FIX: &str = "build the image from boxrun's deploy/kubernetes/Dockerfile, with this \
                         version of boxrun, for the nodes' architecture";
/// Parts of the runtime's errors when it cannot give a pod a user namespace.
const NO_USER_NAMESPACE: [&str; 6] =
    ["user namespace", "hostusers", "idmap", "id-map", "mapped mount", "process for unshare"];

#[derive(Debug, PartialEq)]
pub enum State {
    /// With the pod's name.
    Running(String),
    /// Nothing is known to be wrong.
    Starting,
    /// The cluster is expected to get past this by itself.
    Waiting(Message),
    /// The cluster keeps trying, but a new pod will not start until someone changes something.
    Stuck(Message),
    Gone(Message),
}

/// The state of a Job that has no pod. `job` is null if there is no Job either.
pub fn of_job(job: &Value, events: &[Value], cluster: &Cluster) -> State {
    if let Some(message) = ending(job) {
        State::Gone(message)
    } else if let Some(said) = latest(events, "FailedCreate") {
        let said = said.trim_start_matches("Error creating: ");
        let cause = format!("{cluster} refuses the run's pod: {}", quote(said));
        State::Stuck(Message::new(cause).hint(refusal::fix(said, cluster)))
    } else if job["spec"]["suspend"] == true {
        State::Waiting(Message::new("the Job is suspended, as a queue does until its turn comes"))
    } else {
        State::Starting
    }
}

/// Why a Job has ended, if it has. `job` is null if it has been deleted.
pub fn ending(job: &Value) -> Option<Message> {
    if job.is_null() || job["metadata"]["deletionTimestamp"].is_string() {
        return Some(lost("the run's Job has been deleted").hint(
            "someone deleted it, or it failed more than a day ago and the cluster has cleaned up",
        ));
    }
    let ends = ["FailureTarget", "Failed", "Complete"];
    let end = ends.into_iter().find_map(|kind| condition(job, kind, "True"))?;
    Some(match text(&end["reason"]) {
        "DeadlineExceeded" => lost("the run's Job has passed its deadline").hint(
            "fetch the work with `boxrun wait` within a day of limits.timeout, \
             or within 7 days of the start if that is not set",
        ),
        "PodFailurePolicy" => evicted(""),
        _ => deleted(),
    })
}

/// `events` are the pod's own. They matter only while this gives `Starting` without them.
pub fn of_pod(pod: &Value, events: &[Value]) -> State {
    let status = &pod["status"];
    if let Some(disruption) = condition(pod, "DisruptionTarget", "True").filter(|_| is_over(pod)) {
        return State::Gone(evicted(text(&disruption["message"])));
    }
    if status["reason"] == "Evicted" {
        return State::Gone(evicted(text(&status["message"])));
    }
    if pod["metadata"]["deletionTimestamp"].is_string() {
        return State::Gone(deleted());
    }
    let containers = [&status["initContainerStatuses"], &status["containerStatuses"]].map(list);
    let containers = || containers.into_iter().flatten();
    if is_over(pod) {
        let rejection = status["message"].as_str().map(|said| {
            Message::new(format!("the node has refused the run's pod: {}", quote(said)))
                .hint("start the run again; if this repeats, show it to the cluster's admin")
        });
        let cause = rejection.or_else(|| containers().rev().find_map(crash));
        return State::Gone(cause.unwrap_or_else(|| lost("the run's pod has ended")));
    }
    // An API server without the feature drops the field, and an admission webhook may too.
    if pod["spec"]["hostUsers"] != false {
        let cause = "the cluster has removed `hostUsers: false` from the run's pod";
        return State::Stuck(Message::new(cause).hint(USER_NAMESPACES_FIX));
    }
    let is_up = |it: &Value| it["name"] == BOX_CONTAINER && it["state"]["running"].is_object();
    let name = text(&pod["metadata"]["name"]);
    if status["phase"] == "Running" && containers().any(is_up) && is_dns_label(name) {
        return State::Running(name.into());
    }
    let trouble = containers().find_map(|it| crash(it).map(State::Stuck).or_else(|| blocked(it)));
    trouble.or_else(|| unscheduled(pod)).or_else(|| no_sandbox(events)).unwrap_or(State::Starting)
}

fn is_over(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Failed" | "Succeeded")
        || pod["metadata"]["deletionTimestamp"].is_string()
}

fn lost(cause: &str) -> Message {
    Message::new(cause).hint("any work that had not been fetched from the pod is lost")
}

pub fn deleted() -> Message {
    lost("the run's pod has been deleted, or has failed").hint("start the run again")
}

fn evicted(said: &str) -> Message {
    let cause = format!("the run's pod was evicted: {}", quote(said));
    lost(cause.trim_end_matches([':', ' '])).hint(
        "start the run again; if the node was short of memory, set limits.memory to reserve it",
    )
}

/// Why a container that is not running has ended, if it ever ran.
fn crash(container: &Value) -> Option<Message> {
    let ends = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
    let end = ends.into_iter().find(|end| end.is_object())?;
    if container["state"]["running"].is_object() {
        return None;
    }
    let said = text(&end["message"]);
    Some(if end["reason"] == "OOMKilled" || said.contains("OOM-killed") {
        Message::new("the pod ran out of memory, and all its processes were killed")
            .hint("raise limits.memory; files in the box's /tmp count too")
    } else if said.contains("executable file not found") {
        Message::new("the pod's image has no `boxrun` on its PATH").hint(IMAGE_FIX)
    } else {
        let code = end["exitCode"].as_i64().unwrap_or(-1);
        let cause = format!("the pod's container ended with status {code}: {}", quote(said));
        Message::new(cause.trim_end_matches([':', ' '])).hint(IMAGE_FIX)
    })
}

/// Why the kubelet has not started a container.
fn blocked(container: &Value) -> Option<State> {
    let waiting = &container["state"]["waiting"];
    let said = quote(text(&waiting["message"]));
    Some(match text(&waiting["reason"]) {
        // The kubelet's own limit, which many runs at once can reach.
        _ if said.contains("pull QPS exceeded") => return None,
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            State::Stuck(
                Message::new(format!("the node cannot pull the pod's image: {said}"))
                    .hint("check the name in --pod-image, or in the ConfigMap `boxrun`")
                    .hint(
                        "a private registry needs imagePullSecrets on the ServiceAccount `default`",
                    ),
            )
        }
        "CreateContainerError" | "CreateContainerConfigError" => no_user_namespace(&said)
            .unwrap_or_else(|| {
                State::Stuck(
                    Message::new(format!("the node cannot create the pod's container: {said}"))
                        .hint("each node needs any profile that the ConfigMap `boxrun` names"),
                )
            }),
        _ => return None,
    })
}

fn unscheduled(pod: &Value) -> Option<State> {
    let said = quote(text(&condition(pod, "PodScheduled", "False")?["message"]));
    let message = Message::new("the run's pod is pending until a node has room for it").hint(said);
    Some(State::Waiting(message.hint("a lower limits.memory asks for less")))
}

fn no_sandbox(events: &[Value]) -> Option<State> {
    let said = latest(events, "FailedCreatePodSandBox")?;
    let message = Message::new("the node cannot set up the run's pod yet, and keeps trying");
    no_user_namespace(said).or_else(|| Some(State::Waiting(message.hint(quote(said)))))
}

fn no_user_namespace(said: &str) -> Option<State> {
    let lower = said.to_lowercase();
    NO_USER_NAMESPACE.iter().any(|words| lower.contains(words)).then(|| {
        let cause = format!("the node cannot give the pod a user namespace: {}", quote(said));
        State::Stuck(Message::new(cause).hint(USER_NAMESPACES_FIX))
    })
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let conditions = list(&object["status"]["conditions"]);
    conditions.iter().find(|it| it["type"] == kind && it["status"] == status)
}

/// The message of the newest event with this reason.
fn latest<'a>(events: &'a [Value], reason: &str) -> Option<&'a str> {
    let events = events.iter().filter(|event| event["reason"] == reason);
    events.max_by_key(|event| text(&event["lastTimestamp"])).map(|event| text(&event["message"]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn pod(status: Value) -> Value {
        json!({ "metadata": { "name": "p" }, "spec": { "hostUsers": false }, "status": status })
    }

    fn with_box(phase: &str, mut container: Value) -> Value {
        container["name"] = BOX_CONTAINER.into();
        pod(json!({ "phase": phase, "initContainerStatuses": [container] }))
    }

    #[track_caller]
    fn expect(state: State, kind: &str, words: &str) {
        let shown = format!("{state:?}");
        assert!(shown.starts_with(kind) && shown.contains(words), "{shown}");
    }

    #[test]
    fn a_pod_runs_once_its_box_container_does_even_after_a_restart() {
        let killed = json!({ "terminated": { "reason": "OOMKilled", "exitCode": 137 } });
        let up = json!({ "state": { "running": {} }, "lastState": killed });
        assert_eq!(of_pod(&with_box("Running", up.clone()), &[]), State::Running("p".into()));
        assert_eq!(of_pod(&with_box("Pending", up), &[]), State::Starting);
        let down = json!({ "state": { "waiting": {} }, "lastState": killed });
        expect(of_pod(&with_box("Running", down), &[]), "Stuck", "raise limits.memory");
    }

    #[test]
    fn a_pod_without_its_user_namespace_or_with_a_flag_for_a_name_is_not_entered() {
        let mut pod = with_box("Running", json!({ "state": { "running": {} } }));
        pod["metadata"]["name"] = "--kubeconfig=x".into();
        assert_eq!(of_pod(&pod, &[]), State::Starting);
        pod["spec"] = json!({});
        expect(of_pod(&pod, &[]), "Stuck", "removed `hostUsers: false`");
    }

    #[test]
    fn a_container_that_cannot_start_says_why() {
        let state = |kind: &str, reason: &str, message: &str| {
            let detail = json!({ "reason": reason, "message": message, "exitCode": 2 });
            of_pod(&with_box("Pending", json!({ "state": { kind: detail } })), &[])
        };
        expect(state("waiting", "ErrImagePull", "not found"), "Stuck", "image: not found");
        assert_eq!(state("waiting", "ErrImagePull", "pull QPS exceeded"), State::Starting);
        assert_eq!(state("waiting", "PodInitializing", ""), State::Starting);
        expect(state("waiting", "CreateContainerError", "no profile"), "Stuck", "ConfigMap");
        let missing = r#"exec: "boxrun": executable file not found in $PATH"#;
        expect(state("terminated", "StartError", missing), "Stuck", "has no `boxrun`");
        expect(state("terminated", "Error", "bad\nflag"), "Stuck", "status 2: bad flag");
    }

    #[test]
    fn a_pending_pod_waits_unless_its_node_has_no_user_namespaces() {
        let full = json!({ "type": "PodScheduled", "status": "False", "message": "0/3 nodes" });
        expect(of_pod(&pod(json!({ "conditions": [full] })), &[]), "Waiting", "0/3 nodes");
        let state = |message: &str| {
            let event = json!({ "reason": "FailedCreatePodSandBox", "message": message });
            of_pod(&pod(json!({ "phase": "Pending" })), &[event])
        };
        expect(state("no IP addresses available"), "Waiting", "no IP addresses");
        expect(state("runtime does not support user namespaces"), "Stuck", "containerd 2.0");
    }

    #[test]
    fn a_pod_that_has_ended_is_gone() {
        let low = json!({ "phase": "Failed", "reason": "Evicted", "message": "low on memory" });
        expect(of_pod(&pod(low), &[]), "Gone", "evicted: low on memory");
        let full = json!({ "phase": "Failed", "reason": "OutOfcpu", "message": "no cpu" });
        expect(of_pod(&pod(full), &[]), "Gone", "refused the run's pod: no cpu");
        let drain = json!({ "type": "DisruptionTarget", "status": "True", "message": "drain" });
        let mut pod = pod(json!({ "phase": "Running", "conditions": [drain] }));
        // The cluster may still call a disruption off.
        assert_eq!(of_pod(&pod, &[]), State::Starting);
        pod["metadata"]["deletionTimestamp"] = "2026-01-31T09:30:00Z".into();
        expect(of_pod(&pod, &[]), "Gone", "evicted: drain");
    }

    #[test]
    fn a_job_without_a_pod_says_why() {
        let cluster = Cluster::parse("dev/agents").unwrap();
        let failed = |reason: &str| {
            let condition = json!({ "type": "Failed", "status": "True", "reason": reason });
            of_job(&json!({ "status": { "conditions": [condition] } }), &[], &cluster)
        };
        expect(failed("DeadlineExceeded"), "Gone", "deadline");
        expect(failed("PodFailurePolicy"), "Gone", "was evicted\"");
        expect(failed("BackoffLimitExceeded"), "Gone", "pod has been deleted");
        expect(of_job(&Value::Null, &[], &cluster), "Gone", "Job has been deleted");
        assert_eq!(of_job(&json!({}), &[], &cluster), State::Starting);
        let event =
            json!({ "reason": "FailedCreate", "message": "Error creating: exceeded quota" });
        expect(of_job(&json!({}), &[event], &cluster), "Stuck", "pod: exceeded quota");
    }
}
