//! Decides which paths to guard, and the [`Role`] of each.

use super::host_file::{file_type, kind_of, stat};
use super::state::{Guard, GuardedPath, Role};
use crate::config::data::PATHS;
use crate::git::hazards::Part;
use crate::os::watch::Level;
use crate::plan::restrict::{Finding, Status};
use crate::policy::mount_tree::Kind;
use crate::policy::restrictions::{Effect, Rank};
use crate::protect::copies::upgrade;
use std::io;
use std::path::Path;

impl Guard<'_> {
    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.plan.scanner.granted.is_writable(path)
    }

    /// The nearest guarded folder above `path`. `None` if there is none, or it is `Unprotected`.
    pub(super) fn enclosing(&self, path: &Path) -> Option<(&Path, &GuardedPath)> {
        // A folder sorts before what is in it, so most of those above need no look-up.
        let first = self.guarded.keys().next()?;
        let folders = path.ancestors().skip(1).take_while(|folder| folder >= first);
        let mut above = folders.filter_map(|folder| self.guarded.get_key_value(folder));
        let (folder, guarded) = above.find(|(_, guarded)| guarded.mounts.is_some())?;
        (guarded.role != Role::Unprotected).then_some((folder, guarded))
    }

    /// The rules' verdict on a path, which need not exist. `kind` is `None` for a symbolic link.
    pub(super) fn finding(&mut self, path: &Path, kind: Option<Kind>) -> Option<Finding> {
        let scanner = &mut self.plan.scanner;
        let (status, rule) = match scanner.judge(path, kind.map(|kind| kind == Kind::Folder)) {
            (Status::Open, _) if kind.is_none() => (Status::Protected, scanner.against_link(path)),
            (Status::Hidden, rule) if kind.is_none() => (Status::Protected, rule),
            judged => judged,
        };
        Some(Finding { status, kind: kind.unwrap_or(Kind::File), rule: rule?.clone() })
    }

    /// `None` if the path need not be guarded.
    pub(super) fn role(&self, path: &Path, Finding { status, rule, .. }: &Finding) -> Option<Role> {
        let is_in_copy = || {
            let mut above = path.ancestors().skip(1).filter_map(|folder| self.guarded.get(folder));
            above.next().is_some_and(|guarded| guarded.role == Role::Copied)
        };
        let is_plain = || stat(path).is_none_or(|it| file_type(&it).is_file());
        Some(match status {
            Status::Open => {
                (self.is_writable(path) && is_in_copy()).then_some(Role::Unprotected)?
            }
            Status::Hidden if self.plan.passed_sockets.iter().any(|it| it == path) => return None,
            Status::Hidden => Role::Hidden,
            _ if !self.is_writable(path) => {
                (!self.has_started && rule.is_named()).then_some(Role::Readonly)?
            }
            _ if rule.effect != Effect::Protect
                || self.copies.key(path).is_none()
                || self.plan.generated.contains_key(path)
                || path.ends_with(".git") =>
            {
                Role::Readonly
            }
            _ if rule.is_named() => Role::Named,
            _ => match self.git_part(path) {
                Some(Part::Pointer) => Role::Readonly,
                Some(Part::Settings) if is_plain() => Role::Settings,
                _ => Role::Copied,
            },
        })
    }

    /// Starts to guard `path`; the next [`Self::refresh`] covers it. Returns false if it need not
    /// be guarded.
    pub(super) fn register(&mut self, path: &Path, finding: &Finding) -> bool {
        let Some(role) = self.role(path, finding) else { return false };
        // The scan reports a symbolic link in a copied folder separately, but that folder's copy
        // includes it.
        let above = path.ancestors().skip(1).find_map(|folder| self.guarded.get(folder));
        if role == Role::Copied && above.is_some_and(|guarded| guarded.role == Role::Copied) {
            return false;
        }
        let is_new = self.has_started && !self.guarded.contains_key(path);
        let may_be_visible = role == Role::Hidden && (finding.rule.rank == Rank::Dotenv || is_new);
        self.register_as(path, role, may_be_visible);
        true
    }

    pub(super) fn register_as(&mut self, path: &Path, role: Role, may_be_visible: bool) {
        let new = GuardedPath {
            role,
            may_be_visible,
            mounts: None,
            was_covered: false,
            lost_cover: false,
            is_exposed: false,
            last_good: None,
            is_removed: false,
        };
        let guarded = self.guarded.entry(path.into()).or_insert(new);
        if guarded.mounts.is_none() {
            guarded.role = role;
        }
        path.iter().for_each(|name| self.names.add(name));
        self.stale.insert(path.into());
    }

    /// Registers the paths that the plan's scan did not list: visible `.env` files, and protected
    /// paths that exist only in the copy.
    pub(super) fn register_unscanned_paths(&mut self) -> io::Result<()> {
        for path in std::mem::take(&mut self.plan.shown_dotenv) {
            self.register_as(&path, Role::Hidden, true);
        }
        self.register_copies()
    }

    /// Registers the protected paths that exist only in the copy.
    pub(super) fn register_copies(&mut self) -> io::Result<()> {
        if !self.plan.has_writable_protected_paths {
            return Ok(());
        }
        self.take_over_private_copies()?;
        for path in self.copies.other_slots(self.guarded.keys())? {
            if stat(&path).is_some() || !self.is_writable(&path) {
                continue;
            }
            let mut slot = self.copies.open(&path)?;
            self.sync(&mut slot, Role::Copied)?;
            let Some(own) = slot.stat() else { continue };
            let kind = Some(kind_of(&own)).filter(|_| !file_type(&own).is_symlink());
            if let Some(finding) = self.finding(&path, kind).filter(|it| it.status != Status::Open)
            {
                self.register(&path, &finding);
            }
        }
        self.watcher.add(self.copies.folder(), Level::NewNames).map(drop)
    }

    fn take_over_private_copies(&mut self) -> io::Result<()> {
        let files = self
            .host_paths
            .settings_folders()
            .flat_map(|top| PATHS.private.iter().map(|file| top.join(file)));
        for file in Vec::from_iter(files.filter(|_| !self.plan.is_disposable)) {
            let old = upgrade::private_copy(
                &self.options.home_store,
                &self.host_paths.state_key.as_recorded(&file),
            );
            if let Some((old, folder)) = old.zip(file.parent().filter(|it| self.is_writable(it))) {
                let mut slot = self.copies.open(folder)?;
                // If this fails, the old file stays for the next run.
                let _ = self.sync(&mut slot, Role::Copied).and_then(|()| slot.migrate(&old));
            }
        }
        Ok(())
    }
}
