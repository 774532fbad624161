//! The plan while it is being built, and the helpers that all the steps use.

use super::carried::Carried;
use super::host::{Found, Host, Resolved};
use super::isolation::Isolation;
use super::linux::wsl::Wsl;
use crate::config::environment::Environment;
use crate::config::{HostPaths, Profile, ResolvedPolicy};
use crate::failure::{Failure, Message};
use crate::hex::hex;
use crate::policy::Policy;
use crate::policy::mount_tree::{Access, Kind, MountTree, Node, Reason};
use crate::system::{self, Root};
use md5::{Digest, Md5};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// The reason given for each file that boxrun generates.
pub const GENERATED: Reason = Reason::built_in("written by boxrun");

/// A path's words with dashes between them. An empty name would stand for the folder that holds every
/// project's files, so that gives `None`.
pub fn slug(path: &str) -> Option<String> {
    let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Some(Vec::from_iter(words).join("-")).filter(|slug| !slug.is_empty())
}

/// The planning steps add to this in turn. To "show" a path is to add it to `mount_tree`.
pub struct Draft<'a> {
    pub host_paths: &'a HostPaths,
    pub profile: &'a Profile,
    pub policy: &'a Policy,
    pub environment: Option<&'a Environment>,
    pub isolation: Isolation,
    pub host: Host,
    pub mount_tree: MountTree,
    pub wsl: Wsl,
    /// `None` for a box that has the host's system folders as they are.
    pub system: Option<Arc<Root>>,
    /// For a run that another machine has sent.
    pub carried: Option<Arc<Carried>>,
    /// On macOS, the paths that the box can use even inside a hidden folder: its home, its
    /// temporary folder and its generated files.
    pub always_allowed: MountTree,
    /// The box's HOME. Empty until `home::show` has run.
    pub home: PathBuf,
    /// On macOS, the run's own temporary folder.
    pub scratch: Option<PathBuf>,
    /// Trees that a box can write, so that their files and symlinks cannot be trusted.
    pub untrusted: Vec<PathBuf>,
    /// Granted paths, as the user spelt them.
    pub granted: Vec<PathBuf>,
    /// Credential files in the installs that are shown.
    pub secrets: Vec<PathBuf>,
    /// Folders to create on the host before the run.
    pub folders: Vec<PathBuf>,
    /// State files to write before the run, with their contents.
    pub records: Vec<(PathBuf, Vec<u8>)>,
    /// Variables that the box needs. Those of `env.set` still win.
    pub variables: Vec<(&'static str, OsString)>,
    pub notes: Vec<Message>,
}

impl<'a> Draft<'a> {
    pub fn new(
        host_paths: &'a HostPaths,
        resolved: &'a ResolvedPolicy,
        isolation: Isolation,
    ) -> Self {
        Self {
            host_paths,
            profile: &resolved.profile,
            policy: &resolved.policy,
            environment: resolved.environment.as_deref(),
            isolation,
            host: Host::default(),
            mount_tree: MountTree::default(),
            wsl: Wsl::default(),
            system: None,
            carried: None,
            always_allowed: MountTree::default(),
            home: PathBuf::new(),
            scratch: None,
            untrusted: vec![host_paths.project.clone()],
            granted: Vec::new(),
            secrets: Vec::new(),
            folders: Vec::new(),
            records: Vec::new(),
            variables: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Splits a policy path into its base (the home or the project) and the rest, with placeholders
    /// filled in.
    pub fn anchor(&self, written: &Path) -> (&'a Path, PathBuf) {
        match written.strip_prefix("~") {
            Ok(rest) => (&self.host_paths.home, self.fill(rest)),
            Err(_) => (&self.host_paths.project, self.fill(written)),
        }
    }

    pub fn absolute(&self, written: &Path) -> PathBuf {
        let (base, rest) = self.anchor(written);
        let mut path = base.to_owned();
        path.extend(rest.components().filter(|part| *part != Component::CurDir));
        path
    }

    /// The paths that a pattern with `*` names.
    pub fn expand(&mut self, written: &Path) -> Vec<PathBuf> {
        let (base, rest) = self.anchor(written);
        self.host.expand(base, &rest)
    }

    /// Replaces `{cwd_md5}`, `{cwd_slug}` and `{cwd_dashes}`. Agents name the folder that holds a
    /// project's history after the working directory, each in one of these ways.
    pub fn fill(&self, path: &Path) -> PathBuf {
        let Some(text) = path.to_str().filter(|text| text.contains("{cwd_")) else {
            return path.into();
        };
        let cwd = self.host_paths.working_directory();
        let md5 = hex(&Md5::digest(cwd.as_os_str().as_encoded_bytes()));
        let cwd = cwd.to_string_lossy();
        // One dash per UTF-16 unit, as in Claude Code. It shortens names over 200 characters in its
        // own way, so those fall back to the digest.
        let dash = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
        let dashes: String = cwd.encode_utf16().map(dash).map(char::from).collect();
        text.replace("{cwd_md5}", &md5)
            .replace("{cwd_slug}", slug(&cwd).as_ref().unwrap_or(&md5))
            .replace("{cwd_dashes}", if dashes.len() <= 200 { &dashes } else { &md5 })
            .into()
    }

    /// The user's name as the box sees it.
    pub fn user_name(&self) -> &'a str {
        match &self.host_paths.account.entry {
            _ if self.isolation.inside.uid == 0 => "root",
            Some(entry) => &entry.name,
            None => "agent",
        }
    }

    pub fn is_untrusted(&self, path: &Path) -> bool {
        self.untrusted.iter().any(|tree| path.starts_with(tree))
    }

    /// Like [`Self::follow`], but also refuses a path that leads from WSL to Windows.
    pub fn locate(&mut self, path: &Path) -> Result<Resolved, Failure> {
        // Check before resolving: WSL puts many Windows folders on PATH, and lookups there are
        // slow.
        self.wsl.check_path(path)?;
        let resolved = self.follow(path)?;
        self.wsl.check_path(&resolved.real).map(|()| resolved)
    }

    /// Resolves a path that the policy names. Refuses a symlink that leads out of an untrusted
    /// tree, since an earlier box could have planted it.
    pub fn follow(&mut self, path: &Path) -> Result<Resolved, Failure> {
        let resolved = self.host.resolve(path);
        for link in &resolved.links {
            let leaves =
                |tree: &PathBuf| link.at.starts_with(tree) && !resolved.real.starts_with(tree);
            if self.untrusted.iter().any(leaves) {
                let (link, real) =
                    (self.host_paths.show(&link.at), self.host_paths.show(&resolved.real));
                return Err(Failure::new(format!("{link} is a link that a box could have made"))
                    .hint(format!("it leads to {real}; if you mean that path, name it instead")));
            }
        }
        Ok(resolved)
    }

    /// Recreates the symlinks that were followed, so that the unresolved path works in the box too.
    pub fn show_links(&mut self, resolved: &Resolved, reason: &Reason) {
        for link in &resolved.links {
            if !(self.has_own(&link.at) || self.image().is_some() && link.at.starts_with("/usr")) {
                self.mount_tree.offer(&link.at, Node::Link(link.target.clone()), reason);
            }
        }
    }

    /// The box's system, if that is an image.
    pub fn image(&self) -> Option<Arc<Root>> {
        self.system.clone().filter(|system| system.is_image)
    }

    /// Whether a system of the box's own has its version of the host's `path`.
    fn has_own(&self, path: &Path) -> bool {
        self.system.is_some() && system::is_copied(path)
    }

    /// Shows a file or a folder read-only, if the host has it and the box does not yet.
    pub fn show_readonly(&mut self, path: &Path, reason: &Reason) {
        let Ok(resolved) = self.locate(path) else { return };
        let kind = match resolved.found {
            Found::Folder => Kind::Folder,
            Found::File | Found::Program => Kind::File,
            Found::Nothing | Found::Socket | Found::Special => return,
        };
        self.show_links(&resolved, reason);
        if self.mount_tree.backing(&resolved.real).is_none() && !self.has_own(&resolved.real) {
            self.mount_tree.grant(&resolved.real, kind, Access::Readonly, reason.clone());
        }
    }

    /// Mounts each entry of `folder` separately, so that the box can have extra entries beside
    /// them.
    pub fn show_entries(&mut self, folder: &Path, access: Access, reason: &Reason) {
        for name in self.host.list(folder).to_vec() {
            let path = folder.join(name);
            let resolved = self.host.resolve(&path);
            let node = match (resolved.links.into_iter().next(), resolved.found) {
                (Some(link), _) => Node::Link(link.target),
                (_, Found::Folder) => {
                    Node::Host { source: path.clone(), kind: Kind::Folder, access }
                }
                (_, Found::File | Found::Program) => {
                    Node::Host { source: path.clone(), kind: Kind::File, access }
                }
                _ => continue,
            };
            self.mount_tree.offer(path, node, reason);
        }
    }

    /// Allows a mount point at a `path` that the host lacks. If its parent is a bind mount, that is
    /// replaced by one mount per entry, so that nothing is created on the host.
    pub fn make_room(&mut self, path: &Path) {
        let Some(folder) = path.parent() else { return };
        let Some((_, entry)) = self.mount_tree.governing(folder) else { return };
        if let Node::Host { access, .. } = entry.node {
            let reason = entry.reason.clone();
            self.mount_tree.set(folder, Node::Empty, reason.clone());
            self.show_entries(folder, access, &reason);
        }
    }
}
