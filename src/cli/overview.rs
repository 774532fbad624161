//! The whole policy on one screen, each line with its source.

use super::output::{print_json, print_line, print_table};
use crate::config::{HostPaths, ResolvedPolicy};
use crate::plan::{PathVerdict, PolicyQuery};
use crate::policy::{Arity, Setting, Source, Sourced};
use serde_json::json;

/// A list goes on in the next line after this many characters.
const WIDTH: usize = 52;

/// The keys that are worth a line even when no layer sets them.
const ALWAYS: &[&str] =
    &["workspace.mode", "filesystem.read", "filesystem.tmp", "home.scope", "network.mode"];

struct Line {
    label: String,
    value: String,
    source: Source,
}

pub fn verdict_name(verdict: PathVerdict) -> &'static str {
    match verdict {
        PathVerdict::Writable => "writable",
        PathVerdict::Readonly => "readonly",
        PathVerdict::Hidden => "hidden",
        PathVerdict::Absent => "absent",
    }
}

pub fn print(
    host_paths: &HostPaths,
    resolved: &ResolvedPolicy,
    query: &PolicyQuery,
    as_json: bool,
) {
    let settings = resolved.policy.settings();
    let settings = settings.iter().filter(|setting| as_json || is_notable(setting));
    let mut settings: Vec<_> = settings
        .map(|setting| Line {
            label: setting.key().name.into(),
            value: setting.public_value(),
            source: setting.source.clone(),
        })
        .collect();
    let ceilings = resolved.policy.host_ceilings.iter();
    for (key, list) in
        ceilings.flat_map(|it| [("allow", &it.allow), ("allow_private", &it.allow_private)])
    {
        let Some(Sourced { value: hosts, source }) = list else { continue };
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let (label, value) = (format!("network.{key}"), format!("at most [{}]", hosts.join(", ")));
        settings.push(Line { label, value, source: source.clone() });
    }
    let restricted = query.restricted().into_iter().map(|(verdict, value, reason)| {
        let label =
            if verdict == PathVerdict::Readonly { "protected" } else { verdict_name(verdict) };
        Line { label: label.into(), value, source: reason.source }
    });
    let left_out = resolved.left_out.iter().map(|left| Line {
        label: left.obstacle.to_string(),
        value: left.what.value.clone(),
        source: left.what.source.clone(),
    });
    let (restricted, left_out) = (Vec::from_iter(restricted), Vec::from_iter(left_out));
    let keys = query.keys().iter().cloned();
    let keys = Vec::from_iter(keys.map(|it| Line {
        label: it.key,
        value: format!("{}, {}", if it.is_inside { "inside" } else { "outside" }, it.detail),
        source: it.source,
    }));

    if as_json {
        let objects = |label: &str, lines: &[Line]| -> Vec<_> {
            let object = |line: &Line| json!({ label: line.label, "value": line.value, "source": line.source.to_string() });
            lines.iter().map(object).collect()
        };
        return print_json(&json!({
            "profile": resolved.profile.name(),
            "project": host_paths.project.to_string_lossy(),
            "unboxed": resolved.unboxed.is_some(),
            "settings": objects("key", &settings),
            "keys": objects("key", &keys),
            "restricted": objects("state", &restricted),
            "left_out": objects("why", &left_out),
        }));
    }
    print_line(format!(
        "Profile {}, in {}",
        resolved.profile.name(),
        host_paths.show(&host_paths.project)
    ));
    for (heading, lines) in
        [("Policy", settings), ("Keys", keys), ("Out of reach", restricted), ("Left out", left_out)]
    {
        if !lines.is_empty() {
            print_line("");
            print_line(heading);
            print_table(&rows(&lines, host_paths));
        }
    }
}

fn is_notable(setting: &Sourced<Setting>) -> bool {
    let key = setting.key();
    let is_set = setting.source != Source::BuiltIn || key.arity == Arity::Many;
    ALWAYS.contains(&key.name) || (is_set && !key.name.starts_with("resume."))
}

/// Items with one label and one file share a row as far as they fit, under the first one's line.
fn rows(lines: &[Line], host_paths: &HostPaths) -> Vec<[String; 3]> {
    let mut rows: Vec<[String; 3]> = Vec::new();
    let mut previous: Option<&Line> = None;
    for line in lines {
        let same_label = previous.is_some_and(|previous| previous.label == line.label);
        let same_source = previous.is_some_and(|previous| previous.source.is_beside(&line.source));
        match rows.last_mut() {
            Some([_, values, _])
                if same_label && same_source && values.len() + line.value.len() + 2 <= WIDTH =>
            {
                values.push_str(&format!(", {}", line.value));
            }
            _ => {
                let label = if same_label { "" } else { &line.label };
                rows.push([
                    format!("  {label}"),
                    line.value.clone(),
                    host_paths.show_source(&line.source),
                ]);
            }
        }
        previous = Some(line);
    }
    rows
}
