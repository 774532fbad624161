//! What must be added to a running Linux box, so that it has what a wider policy would give it.

use super::inventory::Inventory;
use super::launch::Variable;
use super::linux::OWN_PROGRAMS;
use super::request::Request;
use super::restrict::{Restricted, Status};
use super::sequence::{Layout, inventory, lay_out};
use crate::config::{HostPaths, ResolvedPolicy, shims};
use crate::discover::packaged_etc::{PACKAGED_ETC, PackagedEtc};
use crate::failure::Failure;
use crate::policy::mount_tree::{Access, Kind, MountTree, Node, Reason, follow};
use crate::policy::{Setting, Source, Sourced};
use anyhow::Result;
use boxrun_sandbox::strict::additions::{Added, Addition};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Each is a mount.
const MAX_ADDITIONS: usize = 2000;

pub struct Widening {
    pub additions: Vec<Addition>,
    /// The box's inventory once they are made.
    pub inventory: Inventory,
    /// The wider policy's hide rules.
    pub restricted: Restricted,
    /// Folders that the host must have first.
    pub folders: Vec<PathBuf>,
    /// A copy of the packages' settings that the host must have too.
    pub etc_copy: Option<(PathBuf, PackagedEtc)>,
    /// The environment that a new box would get.
    environment: Vec<Variable>,
}

impl Widening {
    /// Lays out a box that has only `grant`, and keeps the read-only paths at which `old` has nothing.
    /// The other grants are left out, since a box can change what `@project` and the like stand for.
    pub fn new(
        host_paths: &HostPaths,
        wider: &ResolvedPolicy,
        grant: &Setting,
        request: &Request,
        old: &Inventory,
    ) -> Result<Self> {
        let mut alone = wider.clone();
        (alone.policy.programs, alone.policy.readonly) = Default::default();
        alone.policy.apply(Sourced { value: grant.clone(), source: Source::Flag });
        let Layout { mut draft, programs, restricted, environment, home, .. } =
            lay_out(host_paths, &alone, request, &mut |_| ())?;
        let mut new = inventory(&mut draft, &programs, request, environment);
        move_etc_copy(&mut new.mount_tree, &old.mount_tree);

        let (have, wanted) = (old.mount_tree.clone(), &new.mount_tree);
        let mut difference = Difference { have, wanted, additions: Vec::new() };
        for (at, entry) in wanted.iter() {
            difference.add(at, &entry.node, &entry.reason)?;
        }
        let Difference { have: mount_tree, additions, .. } = difference;
        let programs = &old.programs | &new.programs;
        let inventory = Inventory { mount_tree, programs, ..old.clone() };
        let (folders, environment) = (draft.folders, new.environment);
        Ok(Self {
            additions,
            inventory,
            restricted,
            folders,
            etc_copy: home.packaged_etc,
            environment,
        })
    }

    /// Fails if the box would still not have the host's `path`.
    pub fn check_readable(&mut self, host_paths: &HostPaths, path: &Path) -> Result<(), Failure> {
        let (real, shown) = (path.canonicalize().unwrap_or(path.into()), host_paths.show(path));
        let mount_tree = &self.inventory.mount_tree;
        match self.restricted.scanner.judge(&real, Some(real.is_dir())) {
            (Status::Hidden, Some(rule)) => {
                let Reason { rule, source } = &rule.reason;
                Err(Failure::new(format!("{shown} is hidden by {rule} ({source})"))
                    .hint(format!("to show it, start the box again with --unhide {shown}")))
            }
            _ if mount_tree.backing(&real).is_some_and(|(source, _)| source == real) => Ok(()),
            _ if self.additions.iter().any(|added| added.at.starts_with(&real)) => Ok(()),
            _ => Err(Failure::new(format!("that would add nothing: the box has its own {shown}"))
                .hint("name a path inside it, or start the box again with --ro")),
        }
    }

    /// A running process keeps its environment. So a new program that is not on the old PATH, or
    /// needs new variables, gets a script there that starts it. `has` looks in the widened box.
    pub fn launcher(&self, name: &OsStr, has: impl Fn(&Path) -> bool) -> Option<Addition> {
        let is_new = |new: &&Variable| {
            !new.private && self.inventory.environment.iter().all(|old| old.name != new.name)
        };
        let variables = Vec::from_iter(self.environment.iter().filter(is_new));
        let paths = self.environment.iter().filter(|variable| variable.name == "PATH");
        let old_path = self.inventory.search_path();
        let new_folders = paths.flat_map(|path| std::env::split_paths(&path.value));
        let mut folders = old_path.iter().cloned().chain(new_folders);
        let folder = folders.find(|folder| has(&folder.join(name)))?;
        if folder == Path::new(OWN_PROGRAMS) || (variables.is_empty() && old_path.contains(&folder))
        {
            return None;
        }
        let mut script = b"#!/bin/sh\n".to_vec();
        for Variable { name, value, .. } in variables {
            script.extend(
                [b"export ", &*shims::quote(name.as_ref()), b"=", &shims::quote(value)].concat(),
            );
            script.push(b'\n');
        }
        let program = shims::quote(folder.join(name).as_os_str());
        script.extend([b"exec ", &*program, b" \"$@\"\n"].concat());
        let at = Path::new(OWN_PROGRAMS).join(name);
        Some(Addition { at, what: Added::File(script), pinned_within: None })
    }
}

/// The box may have an older copy of the packages' settings, from before the program was installed.
/// The new one then goes beside it.
fn move_etc_copy(new: &mut MountTree, old: &MountTree) {
    let usual = Path::new(PACKAGED_ETC);
    let (Some((source, _)), Some((mounted, _))) = (new.backing(usual), old.backing(usual)) else {
        return;
    };
    let Some(name) = source.file_name().filter(|_| mounted != source) else { return };
    let beside = usual.with_extension(name);
    for (at, entry) in std::mem::take(new).iter() {
        let (mut at, mut node) = (at.to_owned(), entry.node.clone());
        follow(if let Node::Link(target) = &mut node { target } else { &mut at }, [usual, &beside]);
        new.set(at, node, entry.reason.clone());
    }
}

struct Difference<'a> {
    /// The box's tree, with the additions so far.
    have: MountTree,
    wanted: &'a MountTree,
    additions: Vec<Addition>,
}

impl Difference<'_> {
    fn add(&mut self, at: &Path, node: &Node, reason: &Reason) -> Result<(), Failure> {
        let (is_free, pinned_within) =
            match self.have.governing(at).map(|(top, it)| (top, &it.node)) {
                None | Some((_, Node::Empty)) => (true, None),
                Some((top, Node::Scratch { .. })) => (top != at, Some(self.outermost_scratch(top))),
                Some(_) => (false, None),
            };
        let what = match node {
            _ if !is_free => return Ok(()),
            // A mount here would cover the box's mounts below it, which its processes are using.
            Node::Host { kind: Kind::Folder, access: Access::Readonly, source }
                if self.have.exposes(at) =>
            {
                return self.add_entries(at, source, reason);
            }
            _ if self.have.exposes(at) => return Ok(()),
            Node::Host { source, kind, access: Access::Readonly } => {
                Added::Host { source: source.clone(), kind: *kind, masks: self.mask_below(at) }
            }
            Node::Link(target) => Added::Link(target.clone()),
            Node::Generated(contents) => Added::File(contents.clone()),
            _ => return Ok(()),
        };
        self.have.set(at, node.clone(), reason.clone());
        self.additions.push(Addition { at: at.into(), what, pinned_within });
        if self.additions.len() > MAX_ADDITIONS {
            return Err(Failure::new(format!(
                "that would add over {MAX_ADDITIONS} mounts to the box"
            ))
            .hint("name a smaller folder, or start the box again with the grant"));
        }
        Ok(())
    }

    /// One writable tmpfs inside another is only a folder of it.
    fn outermost_scratch(&self, top: &Path) -> PathBuf {
        match top.parent().and_then(|folder| self.have.governing(folder)) {
            Some((outer, entry)) if matches!(entry.node, Node::Scratch { .. }) => outer.into(),
            _ => top.into(),
        }
    }

    fn add_entries(&mut self, at: &Path, source: &Path, reason: &Reason) -> Result<(), Failure> {
        for entry in source.read_dir().into_iter().flatten().flatten() {
            let (at, source) = (at.join(entry.file_name()), entry.path());
            // Anything else there is hidden, or is the box's own.
            if self.wanted.backing(&at) != Some((source.clone(), Access::Readonly)) {
                continue;
            }
            let host = |kind| Node::Host { source: source.clone(), kind, access: Access::Readonly };
            let node = match (entry.file_type(), source.read_link()) {
                (_, Ok(target)) => Node::Link(target),
                (Ok(kind), _) if kind.is_dir() => host(Kind::Folder),
                (Ok(kind), _) if kind.is_file() => host(Kind::File),
                _ => continue,
            };
            self.add(&at, &node, reason)?;
        }
        Ok(())
    }

    /// Masks each path below `top` at which the wider box would not have the host's file.
    fn mask_below(&mut self, top: &Path) -> Vec<(PathBuf, Kind)> {
        let mut masks: Vec<(PathBuf, Kind)> = Vec::new();
        for (at, entry) in self.wanted.iter() {
            let Some(inside) = at.strip_prefix(top).ok().filter(|_| at != top) else { continue };
            let kind = match entry.node {
                Node::Host { .. } | Node::System { .. } | Node::Link(_) => continue,
                Node::Mask(kind) => kind,
                Node::Blank { .. } | Node::Generated(_) => Kind::File,
                Node::Empty | Node::Scratch { .. } | Node::Proc | Node::Terminals => Kind::Folder,
            };
            if !masks.iter().any(|(outer, _)| inside.starts_with(outer)) {
                self.have.set(at, Node::Mask(kind), entry.reason.clone());
                masks.push((inside.into(), kind));
            }
        }
        masks
    }
}
