//! A real value, and its placeholder.

use crate::config::data::KEYS;
use crate::config::short_digest;
use crate::policy::hosts::{Host, HostPattern};
use serde::{Deserialize, Serialize};

/// A shorter value is only a filler, such as "none". It could not be scrubbed from replies either,
/// since it would turn up in them by chance.
pub const MIN_LENGTH: usize = 8;
const MARK: &str = "boxrun";
const TAG_DIGITS: usize = 18;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    /// From `[secrets]` or `--secret`.
    User,
    Agent,
    Github,
}

/// It has no `Debug`, so that it cannot end up in a message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    /// Where the value is kept: a variable's name, or a file and a JSON pointer.
    pub slot: String,
    pub real: String,
    pub placeholder: String,
    /// None for a token that only its own endpoint may get.
    pub hosts: Vec<HostPattern>,
    pub owner: Owner,
}

impl Key {
    /// The placeholder has the real value's prefix, and its length if that leaves room for the tag. So
    /// it is the same in every run and after every refresh, and says nothing about the secret.
    pub fn new(slot: String, real: String, hosts: Vec<HostPattern>, owner: Owner) -> Self {
        let start = [public_part(&real), &tag(&slot)].concat();
        let placeholder = start.clone() + &"A".repeat(real.len().saturating_sub(start.len()));
        Self { slot, real, placeholder, hosts, owner }
    }

    /// Otherwise the box has it in a variable.
    pub fn is_of_login(&self) -> bool {
        self.slot.starts_with("~/")
    }

    pub fn is_for(&self, host: &Host, port: u16) -> bool {
        self.hosts.iter().any(|pattern| pattern.allows(host, Some(port)))
    }

    /// Whether `text` holds this slot's placeholder, for this value or an earlier one.
    pub fn is_named_in(&self, text: &str) -> bool {
        text.contains(&tag(&self.slot))
    }

    /// The part of the value that the box does not have, and as much of the placeholder from there.
    pub fn hidden_part(&self) -> [&[u8]; 2] {
        let range = public_part(&self.real).len()..self.real.len();
        [&self.real, &self.placeholder].map(|text| &text.as_bytes()[range.clone()])
    }
}

pub fn is_secret(value: &str) -> bool {
    value.len() >= MIN_LENGTH && !mentions_placeholder(value)
}

pub fn mentions_placeholder(text: &str) -> bool {
    let is_tag = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= TAG_DIGITS;
    text.split(MARK).skip(1).any(is_tag)
}

fn tag(slot: &str) -> String {
    [MARK, &short_digest(slot.as_bytes())[..TAG_DIGITS]].concat()
}

/// A well-known prefix, or all of a JWT but its signature. Clients read the claims.
fn public_part(real: &str) -> &str {
    let is_jwt = real.starts_with("eyJ") && real.matches('.').count() == 2;
    let signed = real.rfind('.').filter(|_| is_jwt).map(|dot| &real[..=dot]);
    let prefixes =
        KEYS.prefixes.iter().filter_map(|it| real.get(..it.len()).filter(|start| start == it));
    let leaves_a_secret = |start: &&str| real.len() - start.len() >= MIN_LENGTH;
    prefixes
        .chain(signed)
        .filter(leaves_a_secret)
        .max_by_key(|start| start.len())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_has_the_shape_and_none_of_the_secret() {
        let secret = "Zq7".repeat(20);
        for (start, kept) in
            [("sk-ant-api03-", true), ("eyJh.eyJi.", true), ("correct-horse-", false)]
        {
            let key = Key::new("A".into(), format!("{start}{secret}"), Vec::new(), Owner::User);
            assert_eq!(key.placeholder.len(), key.real.len());
            assert_eq!(key.placeholder.starts_with(start), kept);
            assert!(!key.placeholder.contains("Zq") && !is_secret(&key.placeholder));
        }
    }
}
