//! An agent's own keys and logins, as profiles/data/keys.toml knows them.

use super::outcome::{Secrets, Whereabouts};
use crate::config::data::KEYS;
use crate::discover::json_object;
use crate::failure::Message;
use crate::os::dir;
use crate::plan::draft::Draft;
use crate::plan::home::Home;
use crate::plan::launch::Variable;
use crate::policy::hosts::HostPattern;
use crate::policy::secret::{Origin, Secret, named_host};
use crate::policy::value::{NetworkMode, SecretsMode};
use crate::policy::web_address::WebAddress;
use crate::policy::{Policy, Source, Sourced};
use crate::secrets::{Key, Login, Owner, is_secret};
use serde_json::Value;
use std::path::{Path, PathBuf};

const MAX_SETTINGS: u64 = 1 << 20;

/// Why a key is in the box.
enum Inside {
    ByChoice(&'static str),
    /// The policy wants it outside, so the user is told.
    Forced(String),
}

pub fn add_keys(draft: &mut Draft, home: &Home, environment: &[Variable], secrets: &mut Secrets) {
    let policy = draft.policy;
    // Most boxes have neither, and need not read the table.
    let is_key =
        |variable: &Variable| ["_KEY", "_TOKEN"].iter().any(|end| variable.name.ends_with(end));
    if home.sync.is_empty()
        && *policy.agent_secrets == SecretsMode::Inside
        && !environment.iter().any(is_key)
    {
        return;
    }
    let base_host = |base: &Option<String>| {
        let url = base.as_ref().and_then(|name| Some((name, value_of(name, home, environment)?)));
        other_host(policy, url)
    };
    let listed = |hosts: &[String]| Vec::from_iter(hosts.iter().flat_map(|host| named_host(host)));

    for known in &KEYS.variables {
        for Variable { name, value, .. } in
            environment.iter().filter(|it| known.names.contains(&it.name))
        {
            let is_bound = secrets.bindings.iter().any(|it| it.secret.name == *name);
            if is_bound || !value.to_str().is_some_and(|value| is_secret(value.trim())) {
                continue;
            }
            let by_flag =
                policy.pass.iter().any(|it| it.source == Source::Flag && it.matches(name));
            let moved = match by_flag || policy.set.iter().any(|it| it.name == *name) {
                true => Err(Inside::ByChoice("you gave it by name")),
                false => base_host(&known.base),
            };
            match moved.map(|moved| moved.map_or_else(|| listed(&known.hosts), |host| vec![host])) {
                Ok(hosts) => {
                    let value = Secret { name: name.clone(), hosts, origin: Origin::Variable };
                    secrets.bind(
                        Sourced { value, source: policy.agent_secrets.source.clone() },
                        Owner::Agent,
                    );
                }
                Err(why) => secrets.whereabouts.push(report_inside(draft, name.clone(), why)),
            }
        }
    }

    for known in &KEYS.logins {
        let Some(host_file) = on_host(home, &known.file) else { continue };
        let (moved, key) = (base_host(&known.base), format!("~/{}", known.file.display()));
        let hosts =
            Vec::from_iter(listed(&known.hosts).into_iter().chain(moved.iter().flatten().cloned()));
        let login = Login { known, host_file, hosts, is_outside: moved.is_ok() };
        if login.has_keys() {
            let (detail, source) =
                (format!("for {}", known.hosts.join(", ")), policy.agent_secrets.source.clone());
            secrets.whereabouts.push(match moved {
                Ok(_) => Whereabouts { key, is_inside: false, is_forced: false, detail, source },
                Err(why) => report_inside(draft, key, why),
            });
        }
        secrets.logins.push(login);
    }
}

/// The sender of a run has found the agent's keys and their hosts, as [`add_keys`] does.
pub fn add_carried_keys(policy: &Policy, keys: &[Key], secrets: &mut Secrets) {
    for key in keys.iter().filter(|key| key.owner == Owner::Agent) {
        if key.is_of_login() {
            secrets.lent.push(key.clone());
        } else if policy.pass.iter().any(|pattern| pattern.matches(&key.slot)) {
            let (name, hosts) = (key.slot.clone(), key.hosts.clone());
            let value = Secret { name, hosts, origin: Origin::Variable };
            secrets.bind(Sourced { value, source: policy.agent_secrets.source.clone() }, key.owner);
        }
    }
}

/// Such a server would get only a placeholder, and its refusal would not say why.
pub fn notes_on_other_servers(home: &Home, secrets: &Secrets) -> Vec<Message> {
    if secrets.whereabouts.iter().all(|key| key.is_inside) {
        return Vec::new();
    }
    let note = |(inside, word): (&PathBuf, &String)| {
        let text = dir::read_file(&on_host(home, inside)?, MAX_SETTINGS).ok()?;
        memchr::memmem::find(&text, word.as_bytes())?;
        let cause = format!(
            "~/{} has a {word}, and a server named there gets only a placeholder",
            inside.display()
        );
        Some(
            Message::new(cause)
                .hint("if it needs a key, use --secret NAME=HOST or --secrets inside"),
        )
    };
    KEYS.other_servers.iter().filter_map(note).collect()
}

/// The host that a base URL, given with its variable's name, sends the agent to.
fn other_host(
    policy: &Policy,
    base: Option<(&String, String)>,
) -> Result<Option<HostPattern>, Inside> {
    if *policy.agent_secrets == SecretsMode::Inside {
        return Err(Inside::ByChoice("agent.secrets is `inside`"));
    } else if *policy.network == NetworkMode::Host {
        return Err(Inside::Forced("network mode `host` has no filter".into()));
    }
    let Some((name, url)) = base else { return Ok(None) };
    let is_filtered =
        url.starts_with("https://") && WebAddress::new(&url).is_ok_and(|it| !it.is_loopback());
    let host = named_host(&url).ok().filter(|_| is_filtered);
    host.map(Some).ok_or_else(|| {
        Inside::Forced(format!("{name} is not an https address outside this machine"))
    })
}

fn report_inside(draft: &mut Draft, key: String, why: Inside) -> Whereabouts {
    let is_forced = matches!(why, Inside::Forced(_));
    let why = match why {
        Inside::ByChoice(why) => why.into(),
        Inside::Forced(why) => {
            let note = Message::new(format!("the box gets the real {key}, since {why}"));
            draft.notes.push(note.hint("--secrets inside accepts that, and leaves this note out"));
            why
        }
    };
    Whereabouts {
        key,
        is_inside: true,
        is_forced,
        detail: format!("since {why}"),
        source: draft.policy.agent_secrets.source.clone(),
    }
}

/// The file that the box's `inside` is copied or synced from.
fn on_host(home: &Home, inside: &Path) -> Option<PathBuf> {
    let mut transfers = home.sync.iter().chain(&home.copy);
    transfers
        .find_map(|it| Some(it.host.iter().chain(inside.strip_prefix(&it.inside).ok()?).collect()))
}

/// The value that the agent will have for a variable. Its settings override its environment.
fn value_of(name: &str, home: &Home, environment: &[Variable]) -> Option<String> {
    let in_settings = KEYS.variables_in.iter().find_map(|(inside, table)| {
        let text = dir::read_file(&on_host(home, inside)?, MAX_SETTINGS).ok()?;
        Value::Object(json_object(&text)?).pointer(table)?[name].as_str().map(String::from)
    });
    let passed = || {
        environment.iter().find(|it| it.name == name).map(|it| it.value.to_string_lossy().into())
    };
    in_settings.or_else(passed).filter(|value| !value.is_empty())
}
