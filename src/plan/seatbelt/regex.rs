//! Names and wildcards as regular expressions, in the few constructs that every dialect has.

use crate::policy::pattern::{Case, Segment};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

/// Why a pattern has no regular expression.
pub type Inexpressible = &'static str;

/// Ends an expression that also matches what is below.
pub const OR_BELOW: &str = "(/|$)";
pub const ANY_NAME: &str = "[^/]+";

/// Characters whose meaning inside brackets differs between dialects.
const UNSAFE_IN_BRACKETS: &str = "[]\\^-";

/// From the start of a path to the end of `path`.
pub fn path(path: &Path, case: Case) -> Result<String, Inexpressible> {
    Ok(format!("^{}", literal(text(path.as_os_str())?, case)))
}

pub fn text(name: &OsStr) -> Result<&str, Inexpressible> {
    name.to_str().ok_or("it is not UTF-8")
}

pub fn literal(text: &str, case: Case) -> String {
    text.chars().map(|c| character(c, case)).collect()
}

fn character(c: char, case: Case) -> String {
    let forms = [c.to_string(), c.to_lowercase().to_string(), c.to_uppercase().to_string()];
    let forms = BTreeSet::from(forms);
    match c {
        '\\' | '.' | '^' | '$' | '|' | '?' | '*' | '+' | '(' | ')' | '[' | ']' | '{' | '}' => {
            format!("\\{c}")
        }
        _ if case == Case::Exact || forms.len() == 1 => c.into(),
        _ if c.is_ascii() => format!("[{}]", String::from_iter(forms)),
        _ => format!("({})", Vec::from_iter(forms).join("|")),
    }
}

/// One name.
pub fn segment(segment: &Segment, case: Case) -> Result<String, Inexpressible> {
    Ok(match segment {
        Segment::Name(name) => literal(text(name)?, case),
        Segment::Prefix(prefix) if prefix.is_empty() => ANY_NAME.into(),
        Segment::Prefix(prefix) => literal(prefix, case) + "[^/]*",
        Segment::Suffix(suffix) => format!("[^/]*{}", literal(suffix, case)),
        Segment::Glob(pattern) => wildcards(pattern.as_str(), case)?,
        Segment::AnyDepth | Segment::Up => return Err("it has ** or .. where a name must be"),
    })
}

fn wildcards(mut rest: &str, case: Case) -> Result<String, Inexpressible> {
    let mut regex = String::new();
    while let Some(first) = rest.chars().next() {
        // The first character in brackets is a member, even if it is `]`.
        let members = if rest.starts_with("[!") { 3 } else { 2 };
        let closed = rest.char_indices().skip(members).find(|(_, c)| *c == ']');
        let length = closed.filter(|_| first == '[').map_or(first.len_utf8(), |(at, _)| at + 1);
        regex += &match first {
            '*' => "[^/]*".into(),
            '?' => any_but("", case),
            '[' => class(&rest[..length], case)?,
            _ => character(first, case),
        };
        rest = &rest[length..];
    }
    Ok(regex)
}

/// Seatbelt may count bytes and not characters. So a restriction also takes a run of bytes
/// outside ASCII for one character.
fn any_but(excluded: &str, case: Case) -> String {
    match case {
        Case::Exact => format!("[^/{excluded}]"),
        Case::Any => format!("([^/{excluded}]|[^ -~]+)"),
    }
}

fn class(written: &str, case: Case) -> Result<String, Inexpressible> {
    let pattern = glob::Pattern::new(written).ok().filter(|_| written.is_ascii());
    let pattern = pattern.ok_or("it has a character outside ASCII in brackets")?;
    let negated = written.starts_with("[!");
    let ascii = (1..128).map(char::from).filter(|c| *c != '/');
    let named = ascii.filter(|c| pattern.matches(&c.to_string()) != negated);
    let (odd, plain): (String, String) = named.partition(|c| UNSAFE_IN_BRACKETS.contains(*c));
    if negated {
        return match &*odd {
            "" | "-" => Ok(any_but(&(plain + &odd), case)),
            _ => Err("it rules out a bracket, a backslash or ^"),
        };
    }
    let both = |c: char| [c.to_ascii_lowercase(), c.to_ascii_uppercase()];
    let plain = match case {
        Case::Exact => plain,
        Case::Any => BTreeSet::from_iter(plain.chars().flat_map(both)).into_iter().collect(),
    };
    let plain = (!plain.is_empty()).then(|| format!("[{plain}]"));
    let choices = Vec::from_iter(plain.into_iter().chain(odd.chars().map(|c| character(c, case))));
    if choices.is_empty() {
        return Err("it has brackets that match nothing");
    }
    Ok(format!("({})", choices.join("|")))
}

/// Any name but these, which are ASCII. There is no lookahead, so this spells out each place at
/// which a name can part from them.
pub fn any_name_but(names: &[&str]) -> String {
    let firsts = BTreeSet::from_iter(names.iter().filter_map(|name| name.chars().next()));
    let (dash, others): (String, String) = firsts.iter().partition(|c| **c == '-');
    let mut choices = vec![format!("[^/{others}{dash}][^/]*")];
    for first in firsts {
        let rests = Vec::from_iter(names.iter().filter_map(|name| name.strip_prefix(first)));
        let may_end = if rests.contains(&"") { "" } else { "?" };
        choices.push(format!("{}{}{may_end}", character(first, Case::Exact), any_name_but(&rests)));
    }
    format!("({})", choices.join("|"))
}
