//! `--dry-run`: the plan, for a person or as JSON.

use super::output::{print_json, print_line};
use crate::plan::{Op, Plan, Step, Variable};
use crate::policy::view::Access;
use serde::Serialize;
use serde_json::json;
use std::borrow::Cow;
use std::path::Path;

#[derive(Serialize)]
struct Row<'a> {
    op: &'static str,
    at: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    access: Option<Access>,
}

/// The making of mount points is left out: it follows from the rest.
fn row(step: &Step) -> Option<Row<'_>> {
    let (op, source, access): (_, Option<&Path>, _) = match &step.op {
        Op::Make(_) => return None,
        Op::File(_) | Op::Blank { .. } => ("file", None, None),
        Op::Link(target) => ("link", Some(target), None),
        Op::Bind(source, access) => ("bind", Some(source), Some(*access)),
        Op::Rebind(source, access) if *source == step.at => ("pin", None, Some(*access)),
        Op::Rebind(source, access) => ("cover", Some(source), Some(*access)),
        Op::Tmpfs { access, .. } => ("tmpfs", None, Some(*access)),
        Op::Proc => ("proc", None, None),
        Op::Terminals => ("devpts", None, None),
    };
    Some(Row {
        op,
        at: step.at.to_string_lossy(),
        source: source.map(Path::to_string_lossy),
        access,
    })
}

fn value(variable: &Variable) -> Option<Cow<'_, str>> {
    (!variable.private).then(|| variable.value.to_string_lossy())
}

pub fn print(plan: &Plan, as_json: bool) {
    let Plan { isolation, launch, walls, .. } = plan;
    let crate::plan::Walls::Mounts(tree) = walls else { return };
    let command: Vec<_> = launch.argv.iter().map(|arg| arg.to_string_lossy()).collect();
    let layers = tree.layers.iter().flat_map(|layers| &layers.trees).map(|layered| Row {
        op: "layer",
        at: layered.tree.to_string_lossy(),
        source: Some(layered.folder.to_string_lossy()),
        access: None,
    });
    let rows: Vec<_> = layers.chain(tree.steps.iter().filter_map(row)).collect();
    if as_json {
        let environment = launch.environment.iter().map(|v| (v.name.clone(), json!(value(v))));
        return print_json(&json!({
            "command": command,
            "cwd": launch.cwd.to_string_lossy(),
            "uid": isolation.inside.uid,
            "gid": isolation.inside.gid,
            "network": isolation.network.to_string(),
            "nested": isolation.nested,
            "enforce": tree.executable.is_some(),
            "steps": rows,
            "environment": environment.collect::<serde_json::Map<_, _>>(),
        }));
    }
    print_line(format!("command  {command:?}"));
    print_line(format!("cwd      {}", launch.cwd.display()));
    print_line(format!("user     {}:{}", isolation.inside.uid, isolation.inside.gid));
    print_line(format!("network  {}", isolation.network));
    for Row { op, at, source, access } in rows {
        let access = match access {
            Some(Access::Readonly) => "ro",
            Some(Access::Writable) => "rw",
            Some(Access::Device) => "dev",
            None => "",
        };
        let source = source.filter(|source| *source != at).map(|source| format!(" -> {source}"));
        print_line(format!("{:<9}{at}{}", format!("{op} {access}"), source.unwrap_or_default()));
    }
    for variable in &launch.environment {
        print_line(format!(
            "env      {}={}",
            variable.name,
            value(variable).unwrap_or("...".into())
        ));
    }
}
