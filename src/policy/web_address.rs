//! An address for the host's browser: one that a box asks for, or an entry of `network.browser`.
//!
//! Browsers mend broken addresses, each in its own way. So this takes only those that need no
//! mending, and the host that is judged is the one that the browser visits.

use super::hosts::Host;
use super::value::{Invalid, TextValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

const MAX_LENGTH: usize = 8000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WebAddress {
    text: String,
    is_https: bool,
    pub host: Host,
    pub port: u16,
    path: String,
    /// Decoded.
    query: Vec<(String, String)>,
}

impl WebAddress {
    /// Takes https, and http on loopback.
    pub fn new(text: &str) -> Result<Self, Invalid> {
        let invalid = |cause| Invalid::new(cause, "write it like https://example.com/login");
        if text.len() > MAX_LENGTH {
            return Err(invalid(format!("the address is longer than {MAX_LENGTH} bytes")));
        }
        // An opener may be a script, so nothing passes that could end a quoted word there.
        if let Some(odd) = text.chars().find(|&c| !c.is_ascii_graphic() || "\\\"'`<>".contains(c)) {
            return Err(invalid(format!("the address holds {odd:?}, which needs a % escape")));
        }
        let only_https = || invalid("only https addresses open in the host's browser".into());
        let (scheme, rest) = text.split_once("://").ok_or_else(only_https)?;
        let rest = rest.split('#').next().unwrap_or_default();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let is_https = match scheme {
            "https" => true,
            "http" => false,
            _ => return Err(only_https()),
        };
        let (host, port) = host_and_port(authority, if is_https { 443 } else { 80 })
            .ok_or_else(|| invalid("the address has no plain host and port".into()))?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let query = pairs.map(|(name, value)| (decode(name), decode(value))).collect();
        let address = Self { text: text.into(), is_https, host, port, path: path.into(), query };
        if is_https || address.is_loopback() { Ok(address) } else { Err(only_https()) }
    }

    pub fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Name(name) => name == "localhost",
            Host::Address(it) => *it == Ipv4Addr::LOCALHOST || *it == Ipv6Addr::LOCALHOST,
        }
    }

    /// A login's query and fragment hold its secrets.
    pub fn without_query(&self) -> &str {
        self.text.split(['?', '#']).next().unwrap_or_default()
    }

    fn has_origin_of(&self, other: &Self) -> bool {
        (self.is_https, &self.host, self.port) == (other.is_https, &other.host, other.port)
    }

    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |pair| pair.0 == name).map(|pair| pair.1.as_str())
    }

    /// Whether `other` has this origin, this path if there is one, and these parameters.
    pub fn covers(&self, other: &Self) -> bool {
        self.has_origin_of(other)
            && (["", "/"].contains(&&*self.path) || self.path == other.path)
            && self.query.iter().all(|(name, value)| other.values(name).eq([value]))
    }

    /// Where a login sends the browser afterwards. `None` stands for an address that is not taken.
    fn redirects(&self) -> impl Iterator<Item = Option<Self>> {
        self.values("redirect_uri").map(|text| Self::new(text).ok())
    }

    /// The port of the box that the browser will connect to.
    pub fn callback_port(&self) -> Option<u16> {
        let mut all = std::iter::once(self.clone()).chain(self.redirects().flatten());
        all.find(Self::is_loopback).map(|address| address.port)
    }

    /// Whether a login ends on this site or in the box. One that ends elsewhere could carry the
    /// box's data there, with no click.
    pub fn redirects_home(&self) -> bool {
        let is_home = |to: Self| to.is_loopback() || to.has_origin_of(self);
        self.redirects().count() <= 1 && self.redirects().all(|to| to.is_some_and(is_home))
    }
}

fn host_and_port(authority: &str, usual_port: u16) -> Option<(Host, u16)> {
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => {
            (host, port.parse().ok().filter(|&port| port != 0)?)
        }
        Some(_) => return None,
        None => (authority, usual_port),
    };
    let is_plain = host.starts_with('[') || !host.contains(':');
    Some((Host::parse(host).ok().filter(|_| is_plain)?, port))
}

impl TextValue for WebAddress {
    fn parse(text: &str) -> Result<Self, Invalid> {
        Some(Self::new(text)?).filter(|address| !address.is_loopback()).ok_or_else(|| {
            Invalid::new(
                "a page on localhost never opens unasked",
                "publish its port with network.publish, and open it yourself",
            )
        })
    }
}

impl fmt::Display for WebAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> WebAddress {
        WebAddress::new(text).unwrap()
    }

    #[test]
    fn an_address_that_a_browser_might_read_otherwise_is_refused() {
        for text in [
            "http://a.test/",
            "file:///etc/passwd",
            "javascript://a.test/%0a1",
            "--flag=https://a.test",
            "https://a.test@b.test/",
            "https://a.test:1@b.test/",
            "https://b.test\\.a.test/",
            "https://a%2etest/",
            "https:///a.test",
            "https://a.test:+1/",
            "https://::1:80/",
            "https://a.test/a b",
            "https://a.test/\u{1b}",
            "https://\u{430}.test/",
            &format!("https://a.test/{}", "a".repeat(MAX_LENGTH)),
        ] {
            assert!(WebAddress::new(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_entry_covers_its_origin_or_its_page_with_its_parameters() {
        let (origin, page) = (address("https://a.test"), address("https://a.test/in?id=1"));
        for (text, by_origin, by_page) in [
            ("https://A.test:443/in?state=2&id=%31", true, true),
            ("https://a.test/in?id=1&id=2", true, false),
            ("https://a.test/in#?id=1", true, false),
            ("https://a.test/in/../out?id=1", true, false),
            ("https://a.test:8443/in?id=1", false, false),
            ("https://b.a.test/in?id=1", false, false),
        ] {
            let asked = address(text);
            assert_eq!(
                (origin.covers(&asked), page.covers(&asked)),
                (by_origin, by_page),
                "{text}"
            );
        }
    }

    #[test]
    fn only_a_loopback_redirect_has_a_callback_port() {
        for (to, port, is_home) in [
            ("http%3A%2F%2Flocalhost%3A1455%2Fback", Some(1455), true),
            ("http://[::1]:2000", Some(2000), true),
            ("https://a.test/code", None, true),
            ("https://b.test:2000/", None, false),
            ("http://localhost:2000@b.test/", None, false),
            ("http://localhost:2000&redirect_uri=http://localhost:22", Some(2000), false),
        ] {
            let login = address(&format!("https://a.test/?redirect_uri={to}"));
            assert_eq!((login.callback_port(), login.redirects_home()), (port, is_home), "{to}");
        }
    }
}
