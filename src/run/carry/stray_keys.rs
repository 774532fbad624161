//! Keys that boxrun has no placeholder for. A box here would get them as they are, but another machine
//! must not. Each function gives the names of what it has taken out.

use crate::config::data::KEYS;
use crate::discover::json_object;
use crate::plan::HomeFile;
use crate::policy::{Policy, Source};
use crate::secrets::is_secret;
use serde_json::{Map, Value};
use std::ffi::OsString;

fn names_a_key(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["key", "token", "secret", "password"].iter().any(|end| name.ends_with(end))
        || ["access", "refresh"].contains(&&*name)
}

/// Only what a built-in profile has passed. The user has chosen the others themselves.
pub fn take_from_variables(
    variables: &mut Vec<(String, OsString)>,
    policy: &Policy,
) -> Vec<String> {
    let own =
        Vec::from_iter(policy.pass.iter().filter(|it| !matches!(it.source, Source::Profile(_))));
    let is_stray = |(name, value): &mut (String, OsString)| {
        names_a_key(name)
            && is_secret(&value.to_string_lossy())
            && !own.iter().any(|it| it.matches(name))
    };
    variables.extract_if(.., is_stray).map(|(name, _)| name).collect()
}

/// An agent's file of logins may have those of providers that boxrun does not know.
pub fn take_from_files(files: &mut Vec<HomeFile>) -> Vec<String> {
    let is_unmaskable = |file: &mut HomeFile| {
        let sign = KEYS.unmaskable.get(&file.inside);
        sign.is_some_and(|sign| memchr::memmem::find(&file.contents, sign.as_bytes()).is_some())
    };
    let name = |file: &HomeFile| format!("~/{}", file.inside.display());
    let mut taken = Vec::from_iter(files.extract_if(.., is_unmaskable).map(|file| name(&file)));
    for file in files.iter_mut().filter(|file| KEYS.logins.iter().any(|it| it.file == file.inside))
    {
        let (Some(mut object), before) = (json_object(&file.contents), taken.len()) else {
            continue;
        };
        take_from_object(&mut object, &name(file), &mut taken);
        if taken.len() > before {
            file.contents = Value::Object(object).to_string().into();
        }
    }
    taken
}

fn take_from_object(object: &mut Map<String, Value>, place: &str, taken: &mut Vec<String>) {
    object.retain(|name, value| {
        let place = format!("{place}/{name}");
        if let Value::Object(inner) = value {
            take_from_object(inner, &place, taken);
        }
        let is_stray = names_a_key(name) && value.as_str().is_some_and(is_secret);
        taken.extend(is_stray.then_some(place));
        !is_stray
    });
}
