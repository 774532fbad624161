//! Applies the hide and protect rules to the mount tree.

use super::repositories::Repositories;
use super::restricted::Restricted;
use super::scan::{BeforeReading, Finding, Findings, Scanner, Status};
use super::{dotenv, listings, rules, tracked};
use crate::failure::{Failure, Message};
use crate::plan::draft::Draft;
use crate::plan::home::Home;
use crate::plan::linux::layers::Layers;
use crate::plan::platform::Platform;
use crate::policy::mount_tree::{Access, Kind, Node, Reason};
use crate::policy::restrictions::Effect;
use crate::policy::value::{NetworkMode, ReadScope, TmpMode, WorkspaceMode};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub fn apply(
    draft: &mut Draft,
    platform: &dyn Platform,
    home: &Home,
    layers: Option<&Layers>,
    before_reading: BeforeReading,
) -> Result<Restricted> {
    let scan_failed = |error| {
        Failure::new(format!("cannot apply the hide and protect rules: {error}"))
            .hint("name whole folders, and start patterns with a folder so that less is searched")
    };
    let scanned_at = SystemTime::now();
    let cache_file = draft.host_paths.project_state().join(listings::FILE);
    let listings = listings::Listings::load(&cache_file);
    let mut scanner =
        Scanner::new(rules::gather(draft, platform), draft.mount_tree.clone(), listings);
    let mut found = Findings::default();
    let mut repositories = Repositories::default();
    for top in draft.host_paths.settings_folders() {
        repositories.adopt(draft.host_paths, &mut scanner, top)?;
    }
    for source in outermost_sources(draft, &mut scanner, home) {
        scanner.scan_with(&source, &mut found, before_reading).map_err(scan_failed)?;
    }
    let granted =
        draft.policy.writable.iter().map(|path| draft.absolute(&path.0)).collect::<Vec<_>>();
    for work_tree in std::mem::take(&mut found.work_trees).into_iter().chain(granted) {
        let work_tree = draft.host.resolve(&work_tree).real;
        repositories.adopt(draft.host_paths, &mut scanner, &work_tree)?;
    }
    repositories.scan(&mut scanner, &mut found).map_err(scan_failed)?;
    let tracked = tracked::find(&repositories, &found).map_err(scan_failed)?;
    let shown_dotenv =
        dotenv::apply_exceptions(draft, platform, &mut scanner, &mut found, &tracked)
            .map_err(scan_failed)?;
    draft.records.extend(scanner.listings.close().map(|contents| (cache_file, contents)));
    // After the scan: these rules match at any depth, and would make it search the whole project.
    platform.protect_future_repositories(draft, &mut scanner);

    mount_findings(draft, &mut scanner, &mut found, home, layers);
    let tracked = tracked::mask_with_blanks(draft, &mut scanner, tracked);
    let policy = draft.policy;
    let may_see_host_sockets = *policy.read == ReadScope::System
        || *policy.tmp == TmpMode::Host
        || !(policy.readonly.is_empty() && policy.writable.is_empty());
    let project = draft.host_paths.project.clone();
    if may_see_host_sockets {
        platform.mask_host_sockets(draft);
    }
    let shares_network = *policy.network == NetworkMode::Host;
    Ok(Restricted {
        scanner,
        found,
        repositories,
        has_writable_protected_paths: false,
        scanned_at,
        generated: BTreeMap::new(),
        placeholders: Vec::new(),
        ignore_lists: BTreeMap::new(),
        shown_dotenv,
        is_disposable: *policy.workspace == WorkspaceMode::Branch,
        tracked,
        may_see_host_sockets,
        passed_sockets: Vec::new(),
        project,
        shares_network,
    })
}

/// The scan's starting points: the host trees in the mount tree, except those that it reaches
/// through another.
fn outermost_sources(draft: &Draft, scanner: &mut Scanner, home: &Home) -> Vec<PathBuf> {
    let mut is_reached = |folder: &Path| {
        draft.mount_tree.backing(folder).is_some_and(|(host, _)| host == folder)
            && scanner.judge(folder, Some(true)).0 != Status::Hidden
    };
    let sources = draft
        .mount_tree
        .host_trees()
        .map(|(_, source, _)| source)
        .filter(|source| !home.is_kept_for_box(draft.host_paths, source));
    sources
        .filter(|source| !source.parent().is_some_and(&mut is_reached))
        .map(PathBuf::from)
        .collect()
}

/// Masks each hidden path and makes each protected one read-only. Drops findings that need neither.
fn mount_findings(
    draft: &mut Draft,
    scanner: &mut Scanner,
    found: &mut Findings,
    home: &Home,
    layers: Option<&Layers>,
) {
    // Hide and protect beat a grant at any depth, so a grant inside either takes on its status.
    let inner = draft.mount_tree.iter().filter_map(|(_, entry)| match &entry.node {
        Node::Host { source, kind, .. } if !home.is_kept_for_box(draft.host_paths, source) => {
            Some((source, *kind))
        }
        _ => None,
    });
    let mut overruled = Vec::new();
    for (source, kind) in inner {
        let (status, rule) = scanner.judge(source, Some(kind == Kind::Folder));
        if let Some(rule) = rule.filter(|_| status != Status::Open) {
            overruled.push((source.clone(), Finding { status, kind, rule: rule.clone() }));
        }
    }
    for (path, finding) in overruled {
        if finding.status == Status::Hidden && draft.granted.contains(&path) {
            let (shown, Reason { rule, source }) =
                (draft.host_paths.show(&path), &finding.rule.reason);
            let note = Message::new(format!("{shown} is granted, but hidden by {rule} ({source})"));
            draft.notes.push(note.hint(format!("to show it, add --unhide {shown}")));
        }
        found.paths.entry(path).or_insert(finding);
    }

    // In review mode, writes go to the layer and reach the host only through `apply`, so the
    // built-in protected paths need no mount.
    if let Some(layers) = layers {
        found.paths.retain(|path, Finding { rule, .. }| {
            rule.effect != Effect::Protect || rule.is_named() || !layers.holds(path)
        });
    }

    // Folders come before what is in them, so each finding sees what those above it have done.
    found.paths.retain(|path, Finding { status, kind, rule }| {
        let mut narrows = rule.is_named() && scanner.granted.is_writable(path);
        for (at, granted) in scanner.granted.locations(path) {
            let access = if *status == Status::Open { granted } else { Access::Readonly };
            if *status == Status::Hidden {
                draft.mount_tree.set(at, Node::Mask(*kind), rule.reason.clone());
                narrows = true;
            } else if granted != Access::Device
                && draft.mount_tree.backing(&at) != Some((path.clone(), access))
            {
                draft.mount_tree.set(
                    at,
                    Node::Host { source: path.clone(), kind: *kind, access },
                    rule.reason.clone(),
                );
                narrows |= access != granted;
            }
        }
        narrows
    });
    for path in found.paths.keys().cloned().collect::<Vec<_>>() {
        found.watch_ancestors(&path);
    }
}
