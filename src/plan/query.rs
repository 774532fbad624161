//! Answers questions about a box without starting it, from the mount tree that would build it.

use super::carried::Carried;
use super::command::is_visible;
use super::host::Found;
use super::programs::{has_program, not_allowed};
use super::request::Request;
use super::restrict::Status;
use super::sequence::{Layout, lay_out};
use super::verdict::PathVerdict;
use super::{environment, git};
use crate::config::{HostPaths, ResolvedPolicy};
use crate::failure::Message;
use crate::git::config;
use crate::git::settings::Settings;
use crate::policy::mount_tree::Reason;
use crate::policy::restrictions::Rank;
use crate::policy::restrictions::Restrictions;
use anyhow::Result;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub struct PolicyQuery<'a>(pub(super) Layout<'a>);

pub fn query<'a>(
    host_paths: &'a HostPaths,
    resolved: &'a ResolvedPolicy,
) -> Result<PolicyQuery<'a>> {
    query_of(host_paths, resolved, &Request::default())
}

/// Like [`query`], for the box that `request` would get. Its command may add an allowed program.
pub fn query_of<'a>(
    host_paths: &'a HostPaths,
    resolved: &'a ResolvedPolicy,
    request: &Request,
) -> Result<PolicyQuery<'a>> {
    lay_out(host_paths, resolved, request, &mut |_| ()).map(PolicyQuery)
}

impl PolicyQuery<'_> {
    pub fn notes(&self) -> &[Message] {
        &self.0.draft.notes
    }

    pub fn keys(&self) -> &[super::secrets::Whereabouts] {
        &self.0.secrets.whereabouts
    }

    pub fn secrets(&self) -> &super::secrets::Secrets {
        &self.0.secrets
    }

    pub fn home(&self) -> &super::home::Home {
        &self.0.home
    }

    /// The hidden files that git tracks.
    pub fn tracked_and_hidden(&self) -> &[PathBuf] {
        &self.0.restricted.tracked
    }

    /// What the box would get from the user's account, but for its keys and its home.
    pub fn carried(&mut self) -> Carried {
        let Layout { draft, restricted, secrets, .. } = &mut self.0;
        let HostPaths { home, project, .. } = draft.host_paths;
        let settings = Settings::read(home, restricted.repositories.at(project));
        let (identity, git_ignore) = git::of_user(draft, &settings);
        let mut variables = environment::passed(draft.policy);
        variables.retain(|(name, _)| secrets.bindings.iter().all(|it| it.secret.name != *name));
        Carried {
            variables,
            git_identity: config::render(&identity),
            git_ignore,
            ..Carried::default()
        }
    }

    pub fn rules(&self) -> &Restrictions {
        self.0.restricted.scanner.rules()
    }

    pub fn command(&self) -> &OsStr {
        &self.0.argv[0]
    }

    /// The paths that are hidden or protected, in short form for an overview.
    pub fn restricted(&self) -> Vec<(PathVerdict, String, Reason)> {
        let Layout { draft, restricted, .. } = &self.0;
        let of = |status, verdict| {
            let found = restricted.found.with(status);
            found.map(move |(path, finding)| {
                (verdict, draft.host_paths.show_in_project(path), finding.rule.reason.clone())
            })
        };
        of(Status::Protected, PathVerdict::Readonly)
            .chain(of(Status::Hidden, PathVerdict::Hidden))
            .collect()
    }

    /// `written` may start with `~`. A relative path starts at the project.
    pub fn path(&mut self, written: &Path) -> (PathVerdict, Reason) {
        let Layout { platform, draft, restricted, .. } = &mut self.0;
        platform.path_verdict(draft, restricted, written)
    }

    /// Whether a rule hides or protects this absolute path, whatever is there now.
    pub fn is_restricted(&mut self, path: &Path, is_folder: bool) -> bool {
        self.0.restricted.scanner.judge(path, is_folder.then_some(true)).0 != Status::Open
    }

    /// Whether a rule hides this absolute path, whatever is there now.
    pub fn is_hidden(&mut self, path: &Path, is_folder: bool) -> bool {
        self.0.restricted.scanner.judge(path, Some(is_folder)).0 == Status::Hidden
    }

    /// The host's files and folders that would be masked in the box.
    pub fn hidden(&self) -> impl Iterator<Item = &Path> {
        self.0.restricted.found.with(Status::Hidden).map(|(path, _)| path)
    }

    /// Whether not even the user's `apply` may write this absolute path: it is hidden on purpose,
    /// or the admin's or boxrun's own.
    pub fn is_never_applied(&mut self, path: &Path) -> bool {
        match self.0.restricted.scanner.judge(path, Some(false)) {
            (Status::Hidden, Some(rule)) => rule.rank != Rank::Dotenv,
            (Status::Protected, Some(rule)) => rule.rank == Rank::Fixed,
            _ => false,
        }
    }

    pub fn is_dotenv(&mut self, path: &Path) -> bool {
        self.0
            .restricted
            .scanner
            .judge(path, Some(false))
            .1
            .is_some_and(|it| it.rank == Rank::Dotenv)
    }

    /// The rule that hides or protects this absolute path or its symlink target, whether or not the
    /// box can see it.
    pub fn restriction(&mut self, path: &Path) -> Option<(PathVerdict, Reason)> {
        let resolved = self.0.draft.host.resolve(path);
        let is_folder = resolved.kind().map(|_| resolved.found == Found::Folder);
        let mut found = Vec::new();
        for path in [path, &resolved.real] {
            found.extend(match self.0.restricted.scanner.judge(path, is_folder) {
                (Status::Hidden, Some(rule)) => Some((PathVerdict::Hidden, rule.reason.clone())),
                (Status::Protected, Some(rule)) => {
                    Some((PathVerdict::Readonly, rule.reason.clone()))
                }
                _ => None,
            });
        }
        // Outside the project, much is read-only that no rule protects.
        let in_project = resolved.real.starts_with(&self.0.draft.host_paths.project);
        found.extend(Some(self.path(&resolved.real)).filter(|(verdict, _)| {
            *verdict == PathVerdict::Hidden || (*verdict == PathVerdict::Readonly && in_project)
        }));
        found.into_iter().min_by_key(|(verdict, _)| *verdict != PathVerdict::Hidden)
    }

    /// Whether the box has this program.
    pub fn program(&mut self, name: &OsStr) -> (bool, Reason) {
        let Layout { draft, programs, .. } = &mut self.0;
        if let Some(image) = draft.image().filter(|_| !programs.names.contains_key(name)) {
            return (
                has_program(&image, name),
                Reason::new("if the image has it", &draft.policy.image.source),
            );
        }
        let installed = match name.as_encoded_bytes().contains(&b'/') {
            true => vec![draft.absolute(name.as_ref())],
            false => programs.installed(draft, name),
        };
        let reason = programs.names.get(name).or(programs.all.as_ref()).cloned();
        let found = installed.iter().find(|path| is_visible(draft, path));
        match found.map(|path| draft.host.resolve(path).real) {
            Some(real) if !*draft.policy.enforce || programs.may_execute(&real) => {
                let shown_by =
                    draft.mount_tree.governing(&real).map(|(_, entry)| entry.reason.clone());
                (true, reason.or(shown_by).unwrap_or(Reason::built_in("in the box")))
            }
            None if installed.is_empty() && reason.is_some() => {
                (false, Reason::built_in("not installed on this host"))
            }
            _ => (false, not_allowed(draft)),
        }
    }
}
