//! Path patterns, in gitignore syntax.

use super::value::{Invalid, TextValue};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

const MAX_LENGTH: usize = 4096;

/// Where a pattern starts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Anchor {
    Project,
    /// `~/x`
    Home,
    /// `//x`
    Root,
    /// `/x`. In gitignore that is the project's top, and elsewhere the root, so it matches both.
    ProjectAndRoot,
}

/// Whether letter case tells two names apart.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Case {
    #[default]
    Exact,
    Any,
}

/// One component of a pattern. Cheap to clone, since each of a few hundred rules holds a full path.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Segment {
    Name(Arc<OsStr>),
    Prefix(String),
    Suffix(String),
    Glob(#[serde(with = "crate::text::parsed")] Box<glob::Pattern>),
    /// `**`
    AnyDepth,
    /// `..`, at the start only.
    Up,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    text: String,
    pub anchor: Anchor,
    pub segments: Vec<Segment>,
    pub negated: bool,
    pub folders_only: bool,
}

impl Pattern {
    /// A line of an ignore file, in which `~` and a leading `/` stay inside the project.
    pub fn in_project(text: &str) -> Result<Self, Invalid> {
        Self::read(text, |body| (Anchor::Project, body))
    }

    /// Exactly this path, whatever characters it holds. A relative one starts at the project.
    pub fn literal(path: &Path, folders_only: bool) -> Self {
        let names = path.strip_prefix("/").unwrap_or(path).iter();
        let segment =
            |name: &OsStr| if name == ".." { Segment::Up } else { Segment::Name(name.into()) };
        Self {
            text: path.to_string_lossy().into(),
            anchor: if path.is_absolute() { Anchor::Root } else { Anchor::Project },
            segments: names.map(segment).collect(),
            negated: false,
            folders_only,
        }
    }

    /// This pattern with the plain `name` in place of its last name.
    pub fn with_last_name(&self, name: &str, negated: bool) -> Self {
        let body = self.text.trim_end_matches('/');
        let parents = &body[..body.rfind('/').map_or(0, |slash| slash + 1)];
        let (sign, end) =
            (if negated { "!" } else { "" }, if self.folders_only { "/" } else { "" });
        let mut segments = self.segments.clone();
        segments.pop();
        segments.push(Segment::Name(OsStr::new(name).into()));
        Self { text: format!("{sign}{parents}{name}{end}"), segments, negated, ..*self }
    }

    /// Whether this names exactly `path`, which is given from the pattern's anchor.
    pub fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let states = path.iter().fold([0].into(), |at, name| advance(&self.segments, &at, name));
        states.contains(&self.segments.len()) && (is_folder || !self.folders_only)
    }

    fn read(text: &str, anchor: fn(&str) -> (Anchor, &str)) -> Result<Self, Invalid> {
        if text.len() > MAX_LENGTH {
            return Err(Invalid::new("the pattern is longer than 4096 bytes", "shorten it"));
        }
        let (anchor, body) = anchor(text.strip_prefix('!').unwrap_or(text));
        let mut segments = Vec::new();
        if anchor == Anchor::Project
            && !matches!(body, "." | "..")
            && !body.trim_end_matches('/').contains('/')
        {
            segments.push(Segment::AnyDepth);
        }
        for name in body.split('/').filter(|name| !matches!(*name, "" | ".")) {
            match (Segment::parse(name), segments.last()) {
                (Segment::AnyDepth, Some(Segment::AnyDepth)) => {}
                (Segment::Up, Some(last)) if *last != Segment::Up => {
                    return Err(Invalid::new(
                        format!("`{text}` has .. in the middle"),
                        "write the path without it",
                    ));
                }
                (segment, _) => segments.push(segment),
            }
        }
        // A final `**` becomes `*`, since a pattern that matches a folder covers its contents
        // anyway.
        if let Some(last @ Segment::AnyDepth) = segments.last_mut() {
            *last = Segment::Prefix(String::new());
        }
        if segments.is_empty() && body != "." && anchor != Anchor::Home {
            return Err(Invalid::new(
                format!("`{text}` names nothing"),
                "write a name or a pattern",
            ));
        }
        let (negated, folders_only) = (text.starts_with('!'), text.ends_with('/'));
        Ok(Self { text: text.into(), anchor, segments, negated, folders_only })
    }
}

impl TextValue for Pattern {
    fn parse(text: &str) -> Result<Self, Invalid> {
        Self::read(text, |body| match body.as_bytes() {
            [b'~'] | [b'~', b'/', ..] => (Anchor::Home, &body[1..]),
            [b'/', b'/', ..] => (Anchor::Root, body),
            [b'/', ..] => (Anchor::ProjectAndRoot, body),
            _ => (Anchor::Project, body),
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Segment {
    fn parse(name: &str) -> Self {
        let plain = |text: &str| !text.contains(['*', '?', '[', '\\']);
        let as_name = || Self::Name(OsStr::new(name).into());
        match (name, name.strip_suffix('*'), name.strip_prefix('*')) {
            ("**", ..) => Self::AnyDepth,
            ("..", ..) => Self::Up,
            _ if plain(name) => as_name(),
            (_, Some(prefix), _) if plain(prefix) => Self::Prefix(prefix.into()),
            (.., Some(suffix)) if plain(suffix) => Self::Suffix(suffix.into()),
            // A `[` that is never closed is an ordinary character.
            _ => glob::Pattern::new(&glob_syntax(name))
                .map_or_else(|_| as_name(), |glob| Self::Glob(glob.into())),
        }
    }

    pub fn matches_in(&self, case: Case, name: &OsStr) -> bool {
        self.matches(name) || (case == Case::Any && self.matches_folded(&name.to_string_lossy()))
    }

    fn matches_folded(&self, name: &str) -> bool {
        let lower = name.to_lowercase();
        match self {
            Self::Name(wanted) => lower == wanted.to_string_lossy().to_lowercase(),
            Self::Prefix(prefix) => lower.starts_with(&prefix.to_lowercase()),
            Self::Suffix(suffix) => lower.ends_with(&suffix.to_lowercase()),
            Self::Glob(glob) => {
                let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
                glob.matches_with(name, options)
            }
            Self::AnyDepth | Self::Up => false,
        }
    }

    pub fn matches(&self, name: &OsStr) -> bool {
        match self {
            Self::Name(wanted) => name == &**wanted,
            Self::Prefix(prefix) => name.as_encoded_bytes().starts_with(prefix.as_bytes()),
            Self::Suffix(suffix) => name.as_encoded_bytes().ends_with(suffix.as_bytes()),
            Self::Glob(glob) => glob.matches(&name.to_string_lossy()),
            Self::AnyDepth | Self::Up => false,
        }
    }
}

/// One step of matching `segments` against a path. A state is a count of segments matched so far,
/// and `**` makes several possible at once. Returns the states after the path's next `name`.
pub fn advance(segments: &[Segment], states: &BTreeSet<usize>, name: &OsStr) -> BTreeSet<usize> {
    let steps = states.iter().flat_map(|&matched| match &segments[matched..] {
        [Segment::AnyDepth, next, ..] => [Some(matched), next.matches(name).then_some(matched + 2)],
        [next, ..] => [None, next.matches(name).then_some(matched + 1)],
        [] => [None, None],
    });
    steps.flatten().collect()
}

/// Translates gitignore syntax for the `glob` crate, which lacks backslash escapes, `[^x]`, and
/// `**` inside a name.
fn glob_syntax(name: &str) -> String {
    let mut out = String::new();
    let mut chars = name.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => out.push_str(&glob::Pattern::escape(&chars.next().unwrap_or(c).to_string())),
            '*' if out.ends_with('*') => {}
            '^' if out.ends_with('[') => out.push('!'),
            _ => out.push(c),
        }
    }
    out
}
