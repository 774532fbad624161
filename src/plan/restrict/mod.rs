//! Hidden and protected paths: narrows the view, and says what must be watched while the box runs.

mod listings;
mod private;
mod repositories;
mod rules;
mod scan;
pub mod sockets;
mod tracked;

pub use private::PrivateFolder;
pub use repositories::{Repositories, grant_git_dir};
pub use scan::{Finding, Findings, Scanner, Status};

use super::draft::Draft;
use super::host::Found;
use crate::config::data::PATHS;
use crate::failure::{Failure, Message};
use crate::policy::restrictions::Effect;
use crate::policy::value::{NetworkMode, ReadScope, TmpMode};
use crate::policy::view::{Access, Kind, Node, Reason};
use anyhow::Result;
use std::path::{Path, PathBuf};

pub struct Restricted {
    pub scanner: Scanner,
    pub found: Findings,
    pub repositories: Repositories,
    pub placeholders: Vec<Placeholder>,
    pub private: Vec<PrivateFolder>,
    /// Hidden files that git tracks.
    pub tracked: Vec<PathBuf>,
    /// Whether the box sees so much of the host that it could meet a socket.
    pub meets_sockets: bool,
    /// The sockets that the user has passed in.
    pub passed_sockets: Vec<PathBuf>,
    /// The project. What listens there is part of it, and may be another box's.
    project: PathBuf,
    shares_network: bool,
}

impl Restricted {
    /// Whether a socket that has appeared on the host's list stays within the box's reach.
    pub fn keeps_socket(&self, socket: &Path) -> bool {
        // On the host's network, the box's own sockets are on that list too.
        socket.starts_with(&self.project)
            || self.passed_sockets.iter().any(|passed| passed == socket)
            || (self.shares_network && self.scanner.granted.is_writable(socket))
    }
}

/// Something to mount on, for a protected path that the host may lack.
#[derive(Debug, Clone)]
pub struct Placeholder {
    /// The granted folder that it is in. Those in between may be missing too.
    pub top: PathBuf,
    pub path: PathBuf,
    /// `None` for a folder.
    pub text: Option<&'static str>,
}

pub(super) fn apply(draft: &mut Draft, home_store: &Path) -> Result<Restricted> {
    let too_much = |error| {
        Failure::new(format!("cannot apply the hide and protect rules: {error}"))
            .hint("name whole folders, and start patterns with a folder so that less is searched")
    };
    let remembered = draft.places.project_state().join(listings::FILE);
    let listings = listings::Listings::load(&remembered);
    let mut scanner = Scanner::new(rules::gather(draft), draft.view.clone(), listings);
    let mut found = Findings::default();
    let mut repositories = Repositories::default();
    for top in draft.places.tops() {
        repositories.adopt(draft, &mut scanner, top)?;
    }
    for source in outermost_sources(draft, &mut scanner, home_store) {
        scanner.scan(&source, &mut found).map_err(too_much)?;
    }
    let granted =
        draft.policy.writable.iter().map(|path| draft.absolute(&path.0)).collect::<Vec<_>>();
    for work_tree in std::mem::take(&mut found.work_trees).into_iter().chain(granted) {
        let work_tree = draft.host.resolve(&work_tree).real;
        repositories.adopt(draft, &mut scanner, &work_tree)?;
    }
    repositories.scan(&mut scanner, &mut found).map_err(too_much)?;
    let tracked = tracked::find(&repositories, &found).map_err(too_much)?;
    tracked::spare_dotenv(draft, &mut scanner, &mut found, &tracked).map_err(too_much)?;
    draft.records.extend(scanner.listings.close().map(|contents| (remembered, contents)));
    let mounts = !draft.is_macos();
    let placeholders = if mounts {
        placeholders(draft, &mut scanner, &mut found, &repositories)
    } else {
        // After the walk, which these would send through the whole project.
        rules::protect_new_repositories(draft, scanner.rules_mut());
        Vec::new()
    };

    narrow_view(draft, &mut scanner, &mut found, home_store);
    let tracked = tracked::stand_in(draft, &mut scanner, tracked);
    let private =
        if mounts { private::show(draft, &scanner.granted, home_store) } else { Vec::new() };
    let policy = draft.policy;
    let meets_sockets = *policy.read == ReadScope::System
        || *policy.tmp == TmpMode::Host
        || !(policy.readonly.is_empty() && policy.writable.is_empty());
    let project = draft.places.project.clone();
    for socket in (meets_sockets && mounts)
        .then(sockets::on_host)
        .iter()
        .flatten()
        .filter(|socket| !socket.starts_with(&project))
    {
        draft.view.mask(socket, Kind::File, &Reason::built_in("a socket of the host's"));
    }
    let shares_network = *policy.network == NetworkMode::Host;
    Ok(Restricted {
        scanner,
        found,
        repositories,
        placeholders,
        private,
        tracked,
        meets_sockets,
        passed_sockets: Vec::new(),
        project,
        shares_network,
    })
}

/// Where the walk starts: the host's trees in the view, less those that it reaches through another.
fn outermost_sources(draft: &Draft, scanner: &mut Scanner, home_store: &Path) -> Vec<PathBuf> {
    let mut is_reached = |folder: &Path| {
        draft.view.backing(folder).is_some_and(|(host, _)| host == folder)
            && scanner.judge(folder, Some(true)).0 != Status::Hidden
    };
    let sources = draft
        .view
        .host_trees()
        .map(|(_, source, _)| source)
        .filter(|source| !source.starts_with(home_store));
    sources
        .filter(|source| !source.parent().is_some_and(&mut is_reached))
        .map(PathBuf::from)
        .collect()
}

/// Holds the protected folders, and git's files, whether or not they exist right now: another
/// box's placeholder may go at any moment.
fn placeholders(
    draft: &mut Draft,
    scanner: &mut Scanner,
    found: &mut Findings,
    repositories: &Repositories,
) -> Vec<Placeholder> {
    let folders = scanner
        .rules()
        .rules()
        .iter()
        .filter(|rule| rule.effect == Effect::Protect && rule.folders_only);
    let folders: Vec<_> =
        folders.filter_map(|rule| rule.plain_path()).map(|path| (path, None)).collect();
    let files = repositories.to_hold.iter().map(|(path, text)| (path.clone(), Some(*text)));
    let named = scanner.rules().rules().iter().filter(|rule| rule.effect == Effect::Protect);
    let expected: Vec<_> = named
        .filter_map(|rule| {
            let path = rule.plain_path()?;
            let (_, text) = PATHS.expected.iter().find(|(name, _)| path.ends_with(name))?;
            Some((path, Some(text.as_str())))
        })
        .collect();

    let mut placeholders = Vec::new();
    for (path, text) in folders.into_iter().chain(files).chain(expected.clone()) {
        let Some((top, _)) =
            scanner.granted.governing(&path).filter(|_| scanner.granted.is_writable(&path))
        else {
            continue;
        };
        let top = top.to_owned();
        let kind = if text.is_some() { Kind::File } else { Kind::Folder };
        let resolved = draft.host.resolve(&path);
        let inherits =
            path.parent().is_none_or(|folder| scanner.judge(folder, Some(true)).0 != Status::Open);
        let (Status::Protected, Some(rule)) = scanner.judge(&path, Some(kind == Kind::Folder))
        else {
            continue;
        };
        if top == path
            || (inherits && !expected.iter().any(|(file, _)| *file == path))
            || !resolved.links.is_empty()
            || resolved.kind().is_some_and(|found| found != kind)
        {
            continue;
        }
        // Where the user cannot create it, neither can a box, short of a change that is watched.
        let nearest = path.ancestors().find(|folder| draft.host.exists(folder)).unwrap_or(&top);
        let can_create = draft.host.resolve(nearest).found == Found::Folder
            && rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok();
        if resolved.kind().is_some() || can_create {
            found.paths.insert(
                path.clone(),
                Finding { status: Status::Protected, kind, rule: rule.clone() },
            );
            placeholders.push(Placeholder { top, path, text });
        }
    }
    placeholders
}

fn narrow_view(draft: &mut Draft, scanner: &mut Scanner, found: &mut Findings, home_store: &Path) {
    // Hide and protect beat a grant at any depth, so a grant inside either takes on its status.
    let inner = draft.view.iter().filter_map(|(_, entry)| match &entry.node {
        Node::Host { source, kind, .. } if !source.starts_with(home_store) => Some((source, *kind)),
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
            let (shown, Reason { rule, source }) = (draft.places.show(&path), &finding.rule.reason);
            let note = Message::new(format!("{shown} is granted, but hidden by {rule} ({source})"));
            draft.notes.push(note.hint(format!("to show it, add --unhide {shown}")));
        }
        found.paths.entry(path).or_insert(finding);
    }

    // Folders come before what is in them, so each finding sees what those above it have done.
    found.paths.retain(|path, Finding { status, kind, rule }| {
        let mut narrows = false;
        for (at, granted) in scanner.granted.places(path) {
            let access = if *status == Status::Open { granted } else { Access::Readonly };
            if *status == Status::Hidden {
                draft.view.set(at, Node::Mask(*kind), rule.reason.clone());
                narrows = true;
            } else if granted != Access::Device
                && draft.view.backing(&at) != Some((path.clone(), access))
            {
                draft.view.set(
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
        found.watch_way_to(&path);
    }
}
