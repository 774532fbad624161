//! A host, parsed once so that every rule sees the same spelling.

use super::address;
use crate::policy::value::{Invalid, TextValue};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

/// Bounds the input to IDNA. No valid name is this long, even in Unicode.
const MAX_TEXT: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Host {
    /// Lower-case ASCII, with no dot at the end.
    Name(String),
    Address(IpAddr),
}

impl Host {
    fn read(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(v6) = bare.parse::<Ipv6Addr>() {
            return Some(Self::Address(v6.to_canonical()));
        }
        let ascii = idna::domain_to_ascii_cow(text.as_bytes(), idna::AsciiDenyList::URL).ok()?;
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if name.len() > 253 || !name.split('.').all(is_label) {
            return None;
        }
        // A resolver would read a name that ends in a number as an address.
        let last = name.rsplit('.').next()?;
        let numeric = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => last.bytes().all(|byte| byte.is_ascii_digit()),
        };
        match numeric {
            true => address::parse_v4(name).map(|v4| Self::Address(v4.into())),
            false => Some(Self::Name(name.into())),
        }
    }

    /// Whether the host looks public from its text alone, with no DNS lookup.
    pub fn looks_public(&self) -> bool {
        match self {
            Self::Address(address) => address::scope(*address) == address::Scope::Public,
            Self::Name(name) => {
                let private = ["localhost", "local", "internal", "home.arpa"];
                name.contains('.') && !private.iter().any(|domain| self.is_within(domain))
            }
        }
    }

    /// Whether this is `domain`, or a name at any depth below it.
    pub fn is_within(&self, domain: &str) -> bool {
        let Self::Name(name) = self else { return false };
        name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

impl TextValue for Host {
    fn parse(text: &str) -> Result<Self, Invalid> {
        Some(text).filter(|text| text.len() <= MAX_TEXT).and_then(Self::read).ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a host"),
                "write it like example.com, *.example.com, example.com:22 or 10.1.0.0/16",
            )
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(address) => address.fmt(f),
        }
    }
}
