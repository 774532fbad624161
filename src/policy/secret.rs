//! `[secrets.NAME]`: a value that a box can use on the way to some hosts, and never see.

use super::hosts::{HostPattern, Hosts};
use super::value::{Invalid, Literal, PathSpec, Shape, TextValue, Value, Variable, Words};
use serde::{Deserialize, Serialize};
use std::fmt;

pub const GITHUB_HOSTS: [&str; 3] = ["github.com", "api.github.com", "uploads.github.com"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    /// The box's variable that holds the placeholder.
    pub name: String,
    pub hosts: Vec<HostPattern>,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// The host's variable of the same name.
    Variable,
    File(PathSpec),
    Command(Words),
    /// The user's login to GitHub, wherever they keep it.
    Github,
}

impl Secret {
    pub fn new<'a>(
        name: &str,
        hosts: impl IntoIterator<Item = &'a str>,
        origin: Origin,
    ) -> Result<Self, Invalid> {
        Variable::check_name(name)?;
        if name.contains('*') {
            return Err(Invalid::new(
                format!("`{name}` is no variable's name"),
                "name each secret in full",
            ));
        }
        let hosts = hosts.into_iter().map(named_host).collect::<Result<Vec<_>, _>>()?;
        if hosts.is_empty() {
            return Err(Invalid::new(
                format!("{name} has no hosts"),
                "list the hosts that may get it",
            ));
        }
        Ok(Self { name: name.into(), hosts, origin })
    }

    pub fn github() -> Self {
        Self::new("GH_TOKEN", GITHUB_HOSTS, Origin::Github).expect("these are plain names")
    }

    pub fn host_list(&self) -> String {
        Vec::from_iter(self.hosts.iter().map(ToString::to_string)).join(", ")
    }
}

/// A host that a certificate can name, or all those in a domain.
pub fn named_host(text: &str) -> Result<HostPattern, Invalid> {
    let pattern = HostPattern::parse(text)?;
    let is_domain = matches!(&pattern.hosts, Hosts::Domain(domain) if domain.contains('.'));
    match is_domain || pattern.single_host().is_some() {
        true => Ok(pattern),
        false => Err(Invalid::new(
            format!("`{text}` is too many hosts"),
            "name one host, or *.example.com",
        )),
    }
}

impl Value for Secret {
    const SHAPE: Shape =
        Shape::Tables(&[("hosts", Shape::Words), ("file", Shape::Text), ("command", Shape::Words)]);

    fn read(literal: Literal) -> Result<Self, Invalid> {
        let Literal::Table(name, fields) = literal else { return Err(Invalid::not(Self::SHAPE)) };
        let (mut hosts, mut origins) = (Words::default(), Vec::new());
        for (field, value) in fields {
            match &*field {
                "hosts" => hosts = Words::read(value)?,
                "file" => origins.push(Origin::File(PathSpec::read(value)?)),
                _ => origins.push(Origin::Command(Words::read(value)?)),
            }
        }
        let origin = match &origins[..] {
            [] => Origin::Variable,
            [Origin::Command(words)] if words.0.is_empty() => {
                return Err(Invalid::new(
                    format!("{name}'s command is empty"),
                    "fill it in, or remove it",
                ));
            }
            [origin] => origin.clone(),
            _ => {
                return Err(Invalid::new(
                    format!("{name} has a file and a command"),
                    "keep one of them",
                ));
            }
        };
        Self::new(&name, hosts.0.iter().map(String::as_str), origin)
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.name, self.host_list())?;
        match &self.origin {
            Origin::Variable | Origin::Github => Ok(()),
            Origin::File(path) => write!(f, ", from the file {path}"),
            Origin::Command(words) => write!(f, ", from the command {words}"),
        }
    }
}

/// `OWNER/NAME` on GitHub, in lower case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GithubRepository(String);

impl TextValue for GithubRepository {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let lower = text.to_ascii_lowercase();
        let name = lower.strip_suffix(".git").unwrap_or(&lower);
        match name.split_once('/') {
            Some((owner, rest)) if is_name(owner) && is_name(rest) => Ok(Self(name.into())),
            _ => Err(Invalid::new(format!("`{text}` is no repository's name"), "write OWNER/NAME")),
        }
    }
}

impl fmt::Display for GithubRepository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
