//! The permissions that a run needs. deploy/kubernetes/rbac.yaml grants exactly these.

use super::kubectl::Kubectl;
use super::refusal::RBAC_FIX;
use super::settings::CONFIG_MAP;
use crate::failure::Failure;
use serde_json::{Value, json};

pub struct Permission {
    /// The verb, then the resource and any subresource.
    pub name: &'static str,
    pub purpose: &'static str,
}

pub const NEEDED: [Permission; 8] = [
    Permission { name: "get configmaps", purpose: "read the ConfigMap `boxrun`" },
    Permission { name: "create jobs", purpose: "start a run" },
    Permission { name: "get jobs", purpose: "learn why a pod has gone" },
    Permission { name: "delete jobs", purpose: "clean up after a run" },
    Permission { name: "list pods", purpose: "find a run's pod" },
    Permission { name: "get pods", purpose: "let `kubectl exec` check the pod" },
    Permission { name: "create pods/exec", purpose: "talk to boxrun in the pod" },
    Permission { name: "list events", purpose: "learn why a pod does not start" },
];

impl Kubectl {
    /// Whether the user has each of the permissions `names`. One kubectl asks about them all.
    pub(super) fn may(&self, names: &[&str]) -> Result<Vec<bool>, Failure> {
        let reviews: Vec<_> = names.iter().map(|it| review(it, &self.cluster.namespace)).collect();
        let reviews = json!({ "apiVersion": "v1", "kind": "List", "items": reviews });
        let arguments = ["create", "--validate=false", "--filename=-"];
        let answer = self.ask("check your permissions", &arguments, Some(&reviews))?;
        let is_allowed =
            |at| answer.objects.get(at).is_some_and(|it: &Value| it["status"]["allowed"] == true);
        Ok((0..names.len()).map(is_allowed).collect())
    }

    /// Fails before a Job exists that the user could not enter, or could not delete.
    pub(super) fn require_access(&self) -> Result<(), Failure> {
        let names = NEEDED.map(|permission| permission.name);
        let verdicts = names.into_iter().zip(self.may(&names)?);
        let missing: Vec<_> = verdicts.filter_map(|(name, may)| (!may).then_some(name)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(Failure::new(format!("in {}, you may not {}", self.cluster, missing.join(", ")))
            .hint("check the namespace's name")
            .hint(RBAC_FIX))
    }
}

fn review(permission: &str, namespace: &str) -> Value {
    let (verb, resource) = permission.split_once(' ').unwrap_or_default();
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": { "resourceAttributes": {
            "namespace": namespace,
            "verb": verb,
            "group": if resource == "jobs" { "batch" } else { "" },
            "resource": resource,
            "subresource": subresource,
            "name": if resource == "configmaps" { CONFIG_MAP } else { "" },
        } },
    })
}
