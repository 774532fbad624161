//! Which keys stay outside the box, and which hosts' requests the supervisor reads.

mod agent;
mod certificates;
mod github;
mod outcome;

pub use certificates::Certificates;
pub(super) use certificates::provide_certificates;
pub use github::git_settings;
pub use outcome::{Secrets, Whereabouts};

use super::draft::Draft;
use super::home::Home;
use super::launch::Variable;
use super::network::is_filtered;
use crate::failure::Failure;
use crate::policy::Sourced;
use crate::policy::secret::Secret;
use crate::policy::value::NetworkMode;
use crate::policy::wildcard::Wildcard;
use crate::secrets::{Binding, Owner};

/// Takes the secrets out of `environment`. Their placeholders are known only once they are read.
pub(super) fn decide(
    draft: &mut Draft,
    home: &mut Home,
    environment: &mut Vec<Variable>,
) -> Result<Secrets, Failure> {
    let policy = draft.policy;
    let mut secrets = Secrets { rules: policy.http.clone(), ..Secrets::default() };
    if *policy.github {
        secrets.repositories = github::repositories(draft)?;
        secrets.bind(
            Sourced { value: Secret::github(), source: policy.github.source.clone() },
            Owner::Github,
        );
    }
    policy.secrets.iter().for_each(|secret| secrets.bind(secret.clone(), Owner::User));
    let sources = secrets.bindings.iter().map(|it| &it.secret.source);
    if let Some(source) = sources.chain(secrets.rules.iter().map(|it| &it.source)).next()
        && *policy.network == NetworkMode::Host
    {
        let source = draft.host_paths.show_source(source);
        let cause = format!(
            "secrets and HTTP rules ({source}) need the network filter, which mode `host` lacks"
        );
        return Err(
            Failure::new(cause).hint("use --net public, which also reaches every public host")
        );
    }
    match draft.carried.clone() {
        Some(carried) => agent::add_carried_keys(policy, &carried.keys, &mut secrets),
        None => agent::add_keys(draft, home, environment, &mut secrets),
    }

    for Binding { secret, .. } in &secrets.bindings {
        let detail = format!("for {}", secret.host_list());
        secrets.whereabouts.push(Whereabouts {
            key: secret.name.clone(),
            is_inside: false,
            is_forced: false,
            detail,
            source: secret.source.clone(),
        });
        environment.retain(|variable| variable.name != secret.name);
    }
    home.has_real_keys = secrets.whereabouts.iter().any(|key| key.is_inside);
    home.notes.extend(agent::notes_on_other_servers(home, &secrets));
    let given = environment.iter().filter(|variable| variable.private);
    secrets.given =
        given.filter_map(|variable| variable.value.to_str().map(String::from)).collect();
    let full_name = |name: &str| {
        if name.starts_with("refs/") { name.to_owned() } else { format!("refs/heads/{name}") }
    };
    secrets.push = policy.push.iter().map(|name| Wildcard::new(full_name(name))).collect();
    if is_filtered(*policy.network) {
        secrets.hosts = secrets.hosts_to_read();
    }
    Ok(secrets)
}
