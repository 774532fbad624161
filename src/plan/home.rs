//! The box's home, and the files that are copied, synced or shared between it and the user's home.

mod shown;
mod store;
mod surroundings;

pub use surroundings::Surroundings;

use super::carried::Carried;
use super::draft::{Draft, slug};
use super::host::Found;
use super::platform::Platform;
use crate::config::data::HOMES;
use crate::config::{HostPaths, short_digest};
use crate::discover::packaged_etc::{COPIES, PACKAGED_ETC, PackagedEtc};
use crate::failure::{Failure, Message};
use crate::policy::Sourced;
use crate::policy::mount_tree::{Access, Kind, Node, Reason};
use crate::policy::value::{HomePath, HomeScope};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The name of the home itself in its [`Home::store`].
pub const FILES: &str = "home";

#[derive(Debug, Clone, Default)]
pub struct Home {
    /// The folder that contains the home and boxrun's records about it.
    pub store: PathBuf,
    pub temporary: bool,
    pub copy: Vec<Transfer>,
    pub sync: Vec<Transfer>,
    /// For some of those files, by their path in the box's home: the only fields that are
    /// transferred.
    pub fields: BTreeMap<PathBuf, Vec<String>>,
    /// The `home.hold` files, which are mounted read-only. A missing one is created with this text.
    pub held: Vec<(PathBuf, String)>,
    /// Links to granted paths under the login home, so that `~/notes` works.
    pub links: Vec<Transfer>,
    /// The links for `home.show`. One is removed again when the host's path has gone.
    pub shown: Vec<Transfer>,
    pub mount_points: Vec<(PathBuf, Kind)>,
    /// The folder that must hold a copy of the packages' settings, and which those are.
    pub packaged_etc: Option<(PathBuf, PackagedEtc)>,
    /// The file in which this profile's boxes keep the answers to first-run prompts.
    pub answers: PathBuf,
    /// Whether the box gets any of an agent's keys as they are.
    pub has_real_keys: bool,
    /// `None` unless an agent's settings are copied.
    pub surroundings: Option<Surroundings>,
    pub briefing: Option<Briefing>,
    /// What has not come along. The user is told when this changes.
    pub notes: Vec<Message>,
    /// Its files take the place of `copy` and `sync`.
    pub carried: Option<Arc<Carried>>,
}

/// What the agent is told about its box.
#[derive(Debug, Clone)]
pub struct Briefing {
    /// In the box's home. The first that has any text takes it, or else the last.
    pub files: &'static [PathBuf],
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct Transfer {
    /// Absolute, and without links.
    pub host: PathBuf,
    /// Relative to the box's home.
    pub inside: PathBuf,
}

pub(super) fn show(draft: &mut Draft, platform: &dyn Platform) -> Result<Home> {
    let (host_paths, policy) = (draft.host_paths, draft.policy);
    let logins = Vec::from_iter(policy.sync.iter().map(|path| draft.fill(&path.0)));
    let store = store::choose(draft, &logins);
    let (source, reason) =
        (store.join(FILES), Reason::new("the box's home", &policy.home_scope.source));
    draft.home = platform.place_home(draft, &source, &reason);
    draft.mount_tree.set(
        &draft.home,
        Node::Host { source, kind: Kind::Folder, access: Access::Writable },
        reason,
    );

    for path in &policy.share {
        share(draft, platform, path)?;
    }
    let mut held = Vec::new();
    for file in &policy.hold {
        let host = transfer(draft, &file.path)?.host;
        if draft.mount_tree.is_writable(&host) {
            let reason = Reason::new(format!("home.hold {}", file.path), &file.source);
            draft.mount_tree.protect(&host, Kind::File, &reason);
            held.push((host, file.text_if_missing.clone()));
        }
    }
    let mut transfers = |paths: &[Sourced<HomePath>]| {
        paths.iter().map(|path| transfer(draft, path)).collect::<Result<Vec<_>>>()
    };
    let (mut copy, sync) = (transfers(&policy.copy)?, transfers(&policy.sync)?);
    let shared = transfers(&policy.share)?;
    copy.retain(|file| !shared.iter().any(|folder| file.inside.starts_with(&folder.inside)));
    let mut fields = BTreeMap::<_, Vec<_>>::new();
    for file in &policy.fields {
        fields.entry(draft.fill(&file.path.0)).or_default().extend(file.names.iter().cloned());
    }
    let temporary = *policy.home_scope == HomeScope::Temporary;
    let answers = host_paths.shared_state().join("answers").join(draft.profile.home_name());
    let shown::Shown { links, registry, mut notes } = shown::show(draft);
    if let Some(shown::Registry { inside, host, names }) = registry {
        fields.insert(inside.clone(), names);
        copy.push(Transfer { host, inside });
    }
    notes.extend(copy.iter().filter_map(|file| shown::plugins_left_behind(draft, &file.inside)));
    let shown = links.into_iter().map(|(inside, host)| Transfer { host, inside }).collect();
    Ok(Home {
        store,
        temporary,
        copy,
        sync,
        fields,
        held,
        shown,
        answers,
        notes,
        carried: draft.carried.clone(),
        ..Home::default()
    })
}

fn transfer(draft: &mut Draft, path: &HomePath) -> Result<Transfer> {
    let inside = draft.fill(&with_project_slug(&path.0, &draft.host_paths.project));
    let host = draft.locate(&draft.host_paths.in_home(&inside))?.real;
    for own in [&draft.host_paths.config, &draft.host_paths.state] {
        let own = draft.host.resolve(own).real;
        if host.starts_with(&own) || own.starts_with(&host) {
            let cause = format!("{path} holds boxrun's own files");
            bail!(Failure::new(cause).hint("a box is never shown these; choose a narrower path"));
        }
    }
    Ok(Transfer { host, inside })
}

/// Replaces `{project_slug}`, which is to the project's top what `{cwd_slug}` is to the working
/// directory.
fn with_project_slug(path: &Path, project: &Path) -> PathBuf {
    const PLACEHOLDER: &str = "{project_slug}";
    let Some(text) = path.to_str().filter(|text| text.contains(PLACEHOLDER)) else {
        return path.into();
    };
    let name = project.to_string_lossy();
    text.replace(PLACEHOLDER, &slug(&name).unwrap_or_else(|| short_digest(name.as_bytes()))).into()
}

fn share(draft: &mut Draft, platform: &dyn Platform, path: &Sourced<HomePath>) -> Result<()> {
    let Transfer { host, inside } = transfer(draft, path)?;
    match draft.host.resolve(&host).found {
        Found::Folder => {}
        Found::Nothing => draft.folders.push(host.clone()),
        _ => bail!(
            Failure::new(format!("{}: {} is not a folder", path.source, path.value))
                .hint("a shared file could not be saved by rename; list it in home.sync instead")
        ),
    }
    draft.untrusted.push(host.clone());
    let reason = Reason::new(format!("home.share {}", path.value), &path.source);
    let at = draft.home.join(inside);
    platform.share_folder(draft, host, at, reason);
    Ok(())
}

impl Home {
    /// Whether the host's `path` is among the files that boxrun keeps for this box to see.
    pub(super) fn is_kept_for_box(&self, host_paths: &HostPaths, path: &Path) -> bool {
        let is_etc_copy =
            |all: &Path| all.ends_with(COPIES) && all.parent() == Some(&host_paths.project_state());
        path.starts_with(&self.store) || path.parent().is_some_and(is_etc_copy)
    }

    /// Adds what depends on the finished mount tree.
    pub(super) fn finish(&mut self, draft: &Draft) {
        self.add_links_and_mount_points(draft);
        let copy = draft.mount_tree.backing(PACKAGED_ETC.as_ref()).map(|(source, _)| source);
        let copy = copy.filter(|source| self.is_kept_for_box(draft.host_paths, source));
        self.packaged_etc = copy.map(|copy| (copy, PackagedEtc::under(draft.policy)));
        let is_copied =
            |path: &PathBuf| self.copy.iter().any(|file| path.starts_with(&file.inside));
        let has_settings = HOMES.files.keys().any(is_copied);
        self.surroundings = has_settings.then(|| Surroundings::of(draft));
    }

    fn add_links_and_mount_points(&mut self, draft: &Draft) {
        let box_home = draft.home.as_path();
        let is_own =
            |at: &Path| draft.mount_tree.governing(at).is_some_and(|(top, _)| top == box_home);
        for (at, entry) in draft.mount_tree.iter().filter(|(at, _)| at.parent().is_some_and(is_own))
        {
            let Ok(inside) = at.strip_prefix(box_home).map(PathBuf::from) else { continue };
            match &entry.node {
                Node::Link(target) => self.links.push(Transfer { host: target.clone(), inside }),
                Node::Host { kind, .. } | Node::Mask(kind) => {
                    self.mount_points.push((inside, *kind))
                }
                Node::Generated(_) => self.mount_points.push((inside, Kind::File)),
                _ => self.mount_points.push((inside, Kind::Folder)),
            }
        }

        let mut granted: Vec<_> = draft.granted.iter().collect();
        granted.sort();
        for host in granted {
            let homes = [&draft.host_paths.home, &draft.host_paths.home_as_named];
            let Some(inside) = homes.iter().find_map(|home| host.strip_prefix(home).ok()) else {
                continue;
            };
            // Do not put a symlink over a path that the home already uses.
            let own =
                self.copy.iter().chain(&self.sync).chain(&self.links).map(|file| &file.inside);
            let mut own = own.chain(self.mount_points.iter().map(|(at, _)| at));
            let taken = own.any(|at| at.starts_with(inside) || inside.starts_with(at));
            if inside.file_name().is_some() && !taken && draft.host_paths.home != box_home {
                self.links.push(Transfer { host: host.clone(), inside: inside.into() });
            }
        }
    }
}
