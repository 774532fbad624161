//! `[http."HOST"]`: which methods and paths a box may use on a host.

use super::hosts::HostPattern;
use super::secret::named_host;
use super::value::{Invalid, Literal, Shape, TextValue, Value, Words};
use super::wildcard::Wildcard;
use serde::{Deserialize, Serialize};
use std::fmt;

/// From the mildest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// One table. Each is judged by itself, so a further table can only narrow what a box may do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HttpRules {
    pub host: HostPattern,
    pub rules: Vec<(Action, Route)>,
}

/// A method and a path, such as `GET /users/*/repos/**`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    method: String,
    segments: Vec<String>,
}

impl HttpRules {
    /// The strictest rule that matches. With none, the request is refused.
    pub fn judge(&self, method: &str, path: &[String]) -> Option<&(Action, Route)> {
        let matches = |(action, route): &&(Action, Route)| match action {
            Action::Allow => route.matches(method, path),
            Action::Ask | Action::Deny => route.resembles(method, path),
        };
        self.rules.iter().filter(matches).max_by_key(|(action, _)| *action)
    }
}

impl Route {
    pub fn matches(&self, method: &str, path: &[String]) -> bool {
        ["*", method].contains(&&*self.method) && segments_match(&self.segments, path)
    }

    /// Whether a server might take the request for this route. Many ignore case, and treat HEAD as GET.
    pub fn resembles(&self, method: &str, path: &[String]) -> bool {
        let lower = |texts: &[String]| Vec::from_iter(texts.iter().map(|text| text.to_lowercase()));
        let is_method = ["*", method].iter().any(|it| it.eq_ignore_ascii_case(&self.method));
        (is_method || (method, &*self.method) == ("HEAD", "GET"))
            && segments_match(&lower(&self.segments), &lower(path))
    }
}

/// `*` is any text within a segment, and `**` any number of segments.
fn segments_match(pattern: &[String], path: &[String]) -> bool {
    // For each length, whether the pattern so far matches that much of the path.
    let mut reached = Vec::from_iter((0..=path.len()).map(|length| length == 0));
    for part in pattern {
        let (wildcard, first) = (Wildcard::new(part), reached.iter().position(|it| *it));
        let reaches = |length: usize| match &**part {
            "**" => first.is_some_and(|first| first <= length),
            _ => length > 0 && reached[length - 1] && wildcard.matches(&path[length - 1]),
        };
        reached = (0..=path.len()).map(reaches).collect();
    }
    reached[path.len()]
}

impl TextValue for Route {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let invalid = |fix| Err(Invalid::new(format!("`{text}` is not a method and a path"), fix));
        let Some((method, path)) = text.split_once(" /") else {
            return invalid("write \"GET /docs/**\"");
        };
        let segments =
            Vec::from_iter(path.split('/').filter(|it| !it.is_empty()).map(String::from));
        if method != "*" && (method.is_empty() || !method.bytes().all(|it| it.is_ascii_uppercase()))
        {
            invalid("write the method in capitals, or * for any")
        } else if path.contains(['?', '#', '%', ';', '\\'])
            || segments.iter().any(|it| it == "." || it == "..")
        {
            invalid("write the path decoded, with no query and no dot segments")
        } else {
            Ok(Self { method: method.into(), segments })
        }
    }
}

impl Value for HttpRules {
    const SHAPE: Shape =
        Shape::Tables(&[("allow", Shape::Words), ("ask", Shape::Words), ("deny", Shape::Words)]);

    fn read(literal: Literal) -> Result<Self, Invalid> {
        let Literal::Table(host, fields) = literal else { return Err(Invalid::not(Self::SHAPE)) };
        let mut rules = Vec::new();
        for (field, routes) in fields {
            let action = match &*field {
                "allow" => Action::Allow,
                "ask" => Action::Ask,
                _ => Action::Deny,
            };
            for route in Words::read(routes)?.0 {
                rules.push((action, Route::parse(&route)?));
            }
        }
        Ok(Self { host: named_host(&host)?, rules })
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["allow", "ask", "deny"][*self as usize])
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} /{}", self.method, self.segments.join("/"))
    }
}

impl fmt::Display for HttpRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules =
            Vec::from_iter(self.rules.iter().map(|(action, route)| format!("{action} {route}")));
        write!(f, "{}: {}", self.host, rules.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_star_stays_in_a_segment_and_two_cross_any_number() {
        let matches = |route: &str, path: &str| {
            let path = Vec::from_iter(path.split_terminator('/').skip(1).map(String::from));
            Route::parse(route).unwrap().matches("GET", &path)
        };
        assert!(
            matches("GET /**", "/") && matches("* /a/**", "/a") && matches("GET /**/c", "/a/b/c")
        );
        assert!(matches("GET /a/*.json", "/a/b.json") && !matches("GET /a/*", "/a/b/c"));
        assert!(
            !matches("POST /**", "/a") && !matches("GET /a", "/a/b") && !matches("GET /a", "/A")
        );
    }
}
