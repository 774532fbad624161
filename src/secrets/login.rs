//! One login in an agent's file, and the keys in it.

use super::key::{Key, Owner, is_secret};
use crate::config::data::{KnownLogin, Oauth};
use crate::discover::json_object;
use crate::os::dir;
use crate::policy::hosts::HostPattern;
use serde_json::Value;
use std::path::PathBuf;

pub(super) const MAX_FILE: u64 = 64 << 20;

#[derive(Clone)]
pub struct Login {
    pub known: &'static KnownLogin,
    /// The file on the host.
    pub host_file: PathBuf,
    pub hosts: Vec<HostPattern>,
    /// Otherwise the box gets the real values, and this only undoes an earlier run's placeholders.
    pub is_outside: bool,
}

impl Login {
    pub fn oauth(&self) -> Option<&'static Oauth> {
        self.known.oauth.as_ref()
    }

    /// Whether the host's file has a secret now.
    pub fn has_keys(&self) -> bool {
        let text = dir::read_file(&self.host_file, MAX_FILE).unwrap_or_default();
        let document = self.may_be_in(&text).then(|| json_object(&text)).flatten();
        self.values_in(&document.unwrap_or_default().into())
            .iter()
            .any(|(_, value)| is_secret(value))
    }

    /// A quick check, since some of these files are megabytes of other things.
    pub(super) fn may_be_in(&self, text: &[u8]) -> bool {
        let places = self.places().chain(&self.known.tails);
        let mut names = places.filter_map(|place| place.trim_end_matches("/*").rsplit('/').next());
        names.any(|name| memchr::memmem::find(text, name.as_bytes()).is_some())
    }

    /// The patterns of all places that may hold a secret.
    fn places(&self) -> impl Iterator<Item = &'static String> {
        self.known.keys.iter().chain(self.oauth().into_iter().flat_map(|it| it.tokens.values()))
    }

    /// The text at each of those places in `document`, with its JSON pointer.
    pub(super) fn values_in(&self, document: &Value) -> Vec<(String, String)> {
        let pointers = self.places().flat_map(|pattern| match pattern.strip_suffix("/*") {
            Some(table) => {
                let names =
                    document.pointer(table).and_then(Value::as_object).into_iter().flatten();
                let escape = |name: &String| name.replace('~', "~0").replace('/', "~1");
                names.map(|(name, _)| format!("{table}/{}", escape(name))).collect()
            }
            None => vec![pattern.clone()],
        });
        let with_value =
            |at: String| Some((at.clone(), document.pointer(&at)?.as_str()?.to_owned()));
        pointers.filter_map(with_value).collect()
    }

    /// Where a field of the token endpoint's reply belongs. One that the file has no place for gets
    /// a name that is no pointer.
    pub(super) fn place_of(&self, field: &str) -> String {
        let known = self.oauth().and_then(|oauth| oauth.tokens.get(field));
        known.cloned().unwrap_or_else(|| format!("#{field}"))
    }

    /// Whether the key could make new ones, and so must stay on this machine.
    pub fn is_renewing(&self, key: &Key) -> bool {
        self.known.renewing.iter().any(|place| self.slot(place) == key.slot)
    }

    pub(super) fn slot(&self, place: &str) -> String {
        format!("~/{}{place}", self.known.file.display())
    }

    pub(super) fn key(&self, place: &str, real: String) -> Key {
        let is_sent =
            ["refresh_token", "id_token"].iter().all(|field| self.place_of(field) != place);
        Key::new(
            self.slot(place),
            real,
            if is_sent { self.hosts.clone() } else { Vec::new() },
            Owner::Agent,
        )
    }
}
