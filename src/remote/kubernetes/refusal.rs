//! The fix for each way in which kubectl or the API server refuses a request.

use super::cluster::Cluster;

pub const RBAC_FIX: &str = "ask the cluster's admin to bind you to the Role in boxrun's \
                            deploy/kubernetes/rbac.yaml, in this namespace";
pub const USER_NAMESPACES_FIX: &str = "a box needs a pod with a user namespace: Kubernetes 1.33, \
     and nodes with Linux 6.3, containerd 2.0 or CRI-O 1.25, runc 1.2 or crun 1.9, \
     and user.max_user_namespaces above 0";

/// `said` is kubectl's error, or the message of a Job's `FailedCreate` event.
pub fn fix(said: &str, cluster: &Cluster) -> String {
    let Cluster { context, namespace } = cluster;
    let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
    if has(&["violates PodSecurity"]) {
        format!(
            "a box needs to make namespaces and mounts, which that level forbids; an admin can \
             allow it with: \
             kubectl label --overwrite namespace {namespace} \
             pod-security.kubernetes.io/enforce=privileged"
        )
    } else if has(&["exceeded quota"]) {
        format!(
            "wait for other runs to end, ask for less with limits.memory, or have the \
             ResourceQuota of {namespace} raised"
        )
    } else if has(&["failed quota"]) {
        format!("ask the admin for a LimitRange that gives those values defaults in {namespace}")
    } else if has(&["usage per Container", "usage per Pod", "must be less than or equal to"]) {
        format!("fit limits.memory, or the ConfigMap `boxrun`, to the LimitRange of {namespace}")
    } else if has(&["denied request", "denied the request", "failed calling webhook"]) {
        "ask the admin to let boxrun's pods through that policy; --dry-run prints the manifest"
            .into()
    } else if has(&["is forbidden: User"]) {
        RBAC_FIX.into()
    } else if has(&["hostUsers", "procMount"]) {
        USER_NAMESPACES_FIX.into()
    } else if has(&["namespaces \"", "being terminated"]) {
        format!("name another namespace, or make this one: kubectl create namespace {namespace}")
    } else if has(&["context was not found", "context \"", "no context exists"]) {
        "`kubectl config get-contexts` lists your contexts; KUBECONFIG must hold absolute paths"
            .into()
    } else if has(&[
        "Unauthorized",
        "must be logged in",
        "provide credentials",
        "getting credentials",
    ]) {
        format!("log in to the cluster again, then check with: kubectl --context={context} version")
    } else if has(&["is invalid", "is forbidden", "(BadRequest)"]) {
        "--dry-run prints the manifest; check --pod-image and the ConfigMap `boxrun`".into()
    } else {
        format!("check that the cluster answers: kubectl --context={context} version")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_has_its_own_fix() {
        let cluster = Cluster::parse("dev/agents").unwrap();
        for (said, expected) in [
            (
                r#"pods "a" is forbidden: violates PodSecurity "baseline:latest": procMount"#,
                "label",
            ),
            (r#"pods "a" is forbidden: exceeded quota: small"#, "ResourceQuota of agents"),
            (r#"pods "a" is forbidden: failed quota: q: must specify limits.cpu"#, "defaults"),
            ("is forbidden: maximum memory usage per Container is 1Gi", "LimitRange of agents"),
            (r#"admission webhook "w" denied the request: no procMount"#, "through that policy"),
            (r#"jobs.batch is forbidden: User "me" cannot create resource "jobs""#, "rbac.yaml"),
            ("is invalid: procMount: `hostUsers` must be false to use `Unmasked`", "1.33"),
            (r#"namespaces "agents" not found"#, "create namespace agents"),
            (r#"context "dev" does not exist"#, "get-contexts"),
            ("You must be logged in to the server (Unauthorized)", "log in"),
            ("Unable to connect to the server: context deadline exceeded", "cluster answers"),
        ] {
            assert!(fix(said, &cluster).contains(expected), "{said}: {}", fix(said, &cluster));
        }
    }
}
