//! Wording that messages share, and values that are stored as text.

use std::fmt::Display;

/// As in `1 file` and `2 files`.
pub fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// As in `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    let units = [("GiB", 1u64 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|(_, unit)| bytes >= *unit) {
        Some((name, unit)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} B"),
    }
}

/// How to lift a refusal: with these `arguments` of `boxrun allow`, or this `flag` of a new run.
pub fn how_to_allow(arguments: &str, flag: &str) -> String {
    format!("allow it from another terminal with `boxrun allow {arguments}`, or start with {flag}")
}

/// The first `most` of `lines`, then one that counts the rest.
pub fn at_most(most: usize, mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown: Vec<_> = lines.by_ref().take(most).collect();
    let more = lines.count();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown
}

/// For `#[serde(with)]`: a name that is otherwise a constant. What is read is never freed.
pub mod leaked {
    use serde::{Deserialize, Deserializer, Serializer};

    /// Spelt out, the type would make serde borrow from its input.
    pub type Text = &'static str;

    pub fn serialize<S: Serializer>(text: &str, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(text)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Text, D::Error> {
        String::deserialize(from).map(|text| &*text.leak())
    }
}

/// For `#[serde(with)]`: a boxed value, as the text that it is parsed from.
pub mod parsed {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use std::{fmt::Display, str::FromStr};

    pub fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub fn deserialize<'de, D, T>(from: D) -> Result<Box<T>, D::Error>
    where
        D: Deserializer<'de>,
        T: FromStr<Err: Display>,
    {
        String::deserialize(from)?.parse().map(Box::new).map_err(D::Error::custom)
    }
}
