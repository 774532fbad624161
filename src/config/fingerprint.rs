//! Tells whether two policies would give the same box.

use super::{ResolvedPolicy, short_digest};
use crate::policy::Setting;
use serde::{Deserialize, Serialize};
use std::env;

/// A digest of each setting that shapes a box, and of each variable that enters it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fingerprint(Vec<String>);

impl Fingerprint {
    pub fn of(resolved: &ResolvedPolicy) -> Self {
        let policy = &resolved.policy;
        // Command rules decide what is sent to a box. Agents add to theirs all the time.
        let settings = policy.settings().into_iter();
        let settings = settings.filter(|it| !it.key().name.starts_with("commands."));
        let mut digests = Vec::from_iter(settings.map(|setting| digest(&setting)));

        let is_passed = |name: &str| {
            policy.pass.iter().any(|pattern| pattern.matches(name))
                || policy.secrets.iter().any(|secret| secret.name == name)
        };
        let variables = env::vars_os();
        let mut variables = Vec::from_iter(variables.filter(|(name, _)| {
            name.to_str()
                .is_some_and(|name| ["PATH", "VIRTUAL_ENV"].contains(&name) || is_passed(name))
        }));
        variables.sort();
        let rest =
            (variables, &policy.host_ceilings, &policy.read_ceiling, resolved.unboxed.is_some());
        digests.push(short_digest(format!("{rest:?}").as_bytes()));
        let environment = resolved.environment.iter().map(|it| format!("{it:?}"));
        digests.extend(environment.map(|it| short_digest(it.as_bytes())));
        Self(digests)
    }

    /// `granted` is what the running box has been given since, which a file may now have too.
    pub fn matches(&self, other: &Self, granted: &[Setting]) -> bool {
        let granted = Vec::from_iter(granted.iter().map(digest));
        let is_own = |digest: &&String| !granted.contains(digest);
        self.0.iter().filter(is_own).eq(other.0.iter().filter(is_own))
    }
}

fn digest(setting: &Setting) -> String {
    short_digest(format!("{setting:?}").as_bytes())
}
