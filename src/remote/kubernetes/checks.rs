//! What `boxrun doctor --on` can learn of a cluster without creating anything.

use super::access::NEEDED;
use super::kubectl::Kubectl;
use super::manifest::{self, JobSpec};
use super::refusal::{RBAC_FIX, USER_NAMESPACES_FIX};
use super::settings::Settings;
use super::untrusted::{quote, text};
use crate::failure::Failure;
use crate::policy::Policy;
use serde_json::json;

/// The first version in which pods can have user namespaces without a feature gate.
const OLDEST: (u32, u32) = (1, 33);

impl Kubectl {
    /// Each check's name, with what it found. Those that an earlier failure rules out are left out.
    pub fn checks(&self, image: Option<&str>) -> Vec<(&'static str, Result<String, Failure>)> {
        let mut checks = match self.server_version() {
            Ok(version) => vec![("kubernetes", judge_version(&version))],
            Err(failure) => return vec![("kubernetes", Err(failure))],
        };
        let names = [&NEEDED.map(|permission| permission.name)[..], &["create pods"]].concat();
        let verdicts = match self.may(&names) {
            Ok(verdicts) => verdicts,
            Err(failure) => {
                checks.push(("permissions", Err(failure)));
                return checks;
            }
        };
        checks.extend(NEEDED.iter().zip(&verdicts).map(|(permission, may)| {
            let outcome = match may {
                true => Ok(format!("allowed, to {}", permission.purpose)),
                false => Err(Failure::new(format!("denied, but needed to {}", permission.purpose))
                    .hint(RBAC_FIX)),
            };
            (permission.name, outcome)
        }));
        match self.settings(image) {
            Ok(settings) => {
                checks.push(("image", Ok(settings.image.clone())));
                checks
                    .push(("admission", self.admission(&settings, verdicts.last() == Some(&true))));
            }
            Err(failure) => checks.push(("image", Err(failure))),
        }
        checks
    }

    fn server_version(&self) -> Result<String, Failure> {
        let answer = self.ask("reach the API server", &["version"], None)?.objects.pop();
        Ok(quote(text(&answer.unwrap_or_default()["serverVersion"]["gitVersion"])))
    }

    /// Pod Security and quotas judge only a pod, and a dry run of one needs `create pods`, which a
    /// run does not. Without it, only the Job is tried.
    fn admission(&self, settings: &Settings, may_create_pods: bool) -> Result<String, Failure> {
        let policy = Policy::default();
        let spec = JobSpec { run: "doctor", profile: "default", image: None, policy: &policy };
        let job = manifest::job(&spec, settings, &self.cluster)?;
        let dry_run = ["create", "--dry-run=server", "--filename=-"];
        let warnings = self.ask("create a Job", &dry_run, Some(&job))?.warnings;
        if !may_create_pods {
            return Ok(match warnings.first() {
                Some(warning) => format!("the Job passes a dry run, with a warning: {warning}"),
                None => "the Job passes a dry run".into(),
            });
        }
        let spec = &job["spec"]["template"]["spec"];
        let pod =
            json!({ "apiVersion": "v1", "kind": "Pod", "metadata": job["metadata"], "spec": spec });
        self.ask("create a pod", &dry_run, Some(&pod))?;
        Ok("the Job and its pod pass a dry run".into())
    }
}

/// `version` is as in `v1.34.3-eks-1`.
fn judge_version(version: &str) -> Result<String, Failure> {
    let mut numbers = version.trim_start_matches('v').split('.').map(|part| part.parse().ok());
    match numbers.next().flatten().zip(numbers.next().flatten()) {
        Some(found) if found >= OLDEST => Ok(version.into()),
        _ => Err(Failure::new(format!("the API server's version is `{version}`"))
            .hint(USER_NAMESPACES_FIX)),
    }
}

#[cfg(test)]
mod tests {
    use super::judge_version;

    #[test]
    fn a_version_before_user_namespaces_fails() {
        for version in ["v1.33.0", "v1.34.3-eks-1", "v1.100.1+k3s1", "v2.0.0"] {
            assert_eq!(judge_version(version).unwrap(), version);
        }
        for version in ["v1.32.9", "v1.4.0", "", "new"] {
            assert!(judge_version(version).is_err(), "{version}");
        }
    }
}
