//! The program allowlist: bin folders that hold only what is allowed.
//!
//! This keeps an agent to the tools that it was given. It is not a boundary, since a box can
//! write a program of its own.

use super::Request;
use super::draft::Draft;
use super::host::{Found, Resolved};
use crate::config::data::{PROGRAMS, SYSTEM};
use crate::failure::Failure;
use crate::policy::value::ProgramSpec;
use crate::policy::view::{Node, Reason};
use crate::sys::dir;
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The kernel executes one of these along with each dynamically linked program.
const LOADERS: &[&str] = &["/lib64/ld-*", "/lib/ld-*"];

pub struct Allowlist {
    /// Why every system program is allowed, if it is.
    pub all: Option<Reason>,
    pub names: BTreeMap<OsString, Reason>,
    /// Where programs are looked for, in order. No box can write to these folders.
    pub search: Vec<Resolved>,
    /// The allowed files, and the trees that come with them.
    executable: BTreeSet<PathBuf>,
    installs: Option<Vec<Resolved>>,
}

impl Allowlist {
    pub(super) fn show(draft: &mut Draft) -> Result<Self> {
        let policy = draft.policy;
        let all = policy.programs.iter().find(|spec| spec.value == ProgramSpec::All);
        let mut list = Self {
            all: all.map(|spec| Reason::new("programs.allow *", &spec.source)),
            names: BTreeMap::new(),
            search: search_folders(draft),
            executable: BTreeSet::new(),
            installs: None,
        };
        list.show_bin_folders(draft);
        for spec in &policy.programs {
            let reason = Reason::new(format!("programs.allow {}", spec.value), &spec.source);
            match &spec.value {
                ProgramSpec::All => {}
                ProgramSpec::Group(name) => list.allow_group(draft, name, &reason)?,
                ProgramSpec::Name(name) => list.allow(draft, name.as_ref(), &reason),
                ProgramSpec::Path(path) => {
                    list.allow_file(draft, &draft.absolute(&path.0), &reason)
                }
            }
        }
        Ok(list)
    }

    fn show_bin_folders(&mut self, draft: &mut Draft) {
        let only_allowed = Reason::new("not in programs.allow", &draft.profile.source());
        for folder in SYSTEM.bin_folders.iter().map(Path::new) {
            let resolved = draft.host.resolve(folder);
            if let Some(reason) = &self.all {
                draft.show_readonly(folder, reason);
                self.executable.insert(resolved.real);
            } else if resolved.found == Found::Folder {
                draft.show_links(&resolved, &only_allowed);
                draft.view.offer(resolved.real, Node::Empty, &only_allowed);
            }
        }
        if let Some(reason) = self.all.clone() {
            for needs in &PROGRAMS.needs {
                needs.readonly.iter().for_each(|path| draft.show_readonly(path.as_ref(), &reason));
                self.executable.extend(needs.helpers.iter().map(PathBuf::from));
            }
        }
    }

    /// A profile's own command is always allowed. With `*`, so is any other that the user names.
    pub(super) fn admit_command(&mut self, draft: &mut Draft, program: &OsStr, request: &Request) {
        let command = &draft.policy.command;
        let own =
            request.entrypoint.is_none() && command.0.first().is_some_and(|own| program == &**own);
        let reason = match &self.all {
            _ if own => Reason::new("the profile's command", &command.source),
            Some(all) => all.clone(),
            None => return,
        };
        match program.as_bytes().contains(&b'/') {
            true => {
                self.allow_file(draft, &draft.places.working_directory().join(program), &reason)
            }
            false => self.allow(draft, program, &reason),
        }
    }

    fn allow_group(&mut self, draft: &mut Draft, name: &str, reason: &Reason) -> Result<()> {
        if name == "project" {
            let project = &draft.places.project;
            for (name, group) in &PROGRAMS.groups {
                if group.markers.iter().any(|marker| draft.host.exists(&project.join(marker))) {
                    self.allow_group(draft, name, reason)?;
                }
            }
            return Ok(());
        }
        let Some(group) = PROGRAMS.groups.get(name) else {
            let known = PROGRAMS.groups.keys().map(|name| format!("@{name}"));
            let known: Vec<_> = known.chain(["@project".into()]).collect();
            let cause = format!("{}: there is no group `@{name}`", reason.source);
            bail!(Failure::new(cause).suggest(&format!("@{name}"), &known));
        };
        for member in &group.programs {
            match member.strip_prefix('@') {
                Some(inner) => self.allow_group(draft, inner, reason)?,
                None => self.allow(draft, member.as_ref(), reason),
            }
        }
        Ok(())
    }

    /// Allows every program of this name, since scripts may name any of them by its path.
    fn allow(&mut self, draft: &mut Draft, name: &OsStr, reason: &Reason) {
        if self.names.contains_key(name) {
            return;
        }
        self.names.insert(name.into(), reason.clone());
        let found = self.installed(draft, name);
        for path in &found {
            self.allow_file(draft, path, reason);
        }
        let applies =
            |of: &[String]| !found.is_empty() && of.iter().any(|program| name == &**program);
        for needs in PROGRAMS.needs.iter().filter(|needs| applies(&needs.of)) {
            needs.programs.iter().for_each(|name| self.allow(draft, name.as_ref(), reason));
            needs.readonly.iter().for_each(|path| draft.show_readonly(path.as_ref(), reason));
            self.executable.extend(needs.helpers.iter().map(PathBuf::from));
        }
    }

    /// Where the host has a program of this name.
    pub(super) fn installed(&self, draft: &mut Draft, name: &OsStr) -> Vec<PathBuf> {
        let candidates = self.search.iter().map(|folder| folder.real.join(name));
        // Most are missing, and that is much quicker to learn than where the others lead.
        let present =
            candidates.filter(|path| rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok());
        present.filter(|path| draft.host.resolve(path).found == Found::Program).collect()
    }

    fn allow_file(&mut self, draft: &mut Draft, path: &Path, reason: &Reason) {
        let Ok(program) = draft.locate(path) else { return };
        if program.found != Found::Program {
            return;
        }
        draft.show_links(&program, reason);
        if !self.executable.insert(program.real.clone()) {
            return;
        }
        if draft.view.backing(&program.real).is_none() {
            if let Some(install) = self.install_of(draft, &program.real) {
                draft.show_links(&install, reason);
                draft.show_readonly(&install.real, reason);
                self.executable.insert(install.real);
            }
            draft.show_readonly(&program.real, reason);
        }
        for word in interpreter(&program.real) {
            let path = Path::new(&word);
            if path.is_absolute() && !draft.is_untrusted(&program.real) {
                self.allow_file(draft, path, reason);
            } else if let Some(name) = path.file_name() {
                // A box may have written this line, so it can ask only for an installed program.
                self.allow(draft, name, reason);
            }
        }
    }

    fn install_of(&mut self, draft: &mut Draft, program: &Path) -> Option<Resolved> {
        let installs = self.installs.get_or_insert_with(|| {
            let patterns = draft.policy.installs.iter();
            let paths: Vec<_> = patterns.flat_map(|pattern| draft.expand(&pattern.0)).collect();
            let found = paths.iter().filter_map(|path| draft.locate(path).ok()).collect::<Vec<_>>();
            found.into_iter().filter(|tree| !draft.places.home.starts_with(&tree.real)).collect()
        });
        installs.iter().find(|install| program.starts_with(&install.real)).cloned()
    }

    /// Whether the host's `program`, a path without links, may be executed.
    pub fn may_execute(&self, program: &Path) -> bool {
        program.ancestors().any(|path| self.executable.contains(path))
    }

    /// With `programs.enforce`, all that may be executed.
    pub(super) fn enforced(&self, draft: &mut Draft) -> Result<Option<Vec<OsString>>> {
        if !*draft.policy.enforce {
            return Ok(None);
        }
        if *draft.policy.nested {
            bail!(
                Failure::new("programs.enforce and process.nested cannot both be on").hint(
                    "a process under Landlock's file rules cannot mount; turn one of them off"
                )
            );
        }
        let mut paths: Vec<_> = self.executable.iter().cloned().collect();
        paths.extend(LOADERS.iter().flat_map(|pattern| draft.expand(pattern.as_ref())));
        let found = paths.iter().map(|path| draft.host.resolve(path)).collect::<Vec<_>>();
        let shown =
            |file: &Resolved| file.kind().is_some() && draft.view.backing(&file.real).is_some();
        Ok(Some(found.into_iter().filter(shown).map(|file| file.real.into()).collect()))
    }
}

fn search_folders(draft: &mut Draft) -> Vec<Resolved> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut named: Vec<_> =
        std::env::split_paths(&path).filter(|path| path.is_absolute()).collect();
    named.extend(SYSTEM.bin_folders.iter().map(PathBuf::from));
    named.extend(draft.policy.search.iter().flat_map(|pattern| draft.expand(&pattern.0)));
    let mut folders: Vec<Resolved> = Vec::new();
    for path in named {
        let Ok(folder) = draft.locate(&path) else { continue };
        let new = folders.iter().all(|known| known.real != folder.real);
        if new && folder.found == Found::Folder && !draft.is_untrusted(&folder.real) {
            folders.push(folder);
        }
    }
    folders
}

/// The program on a script's `#!` line and, if that is `env`, the one that it starts.
fn interpreter(script: &Path) -> Vec<OsString> {
    let mut start = [0; 256];
    let length = dir::open_file(script).and_then(|mut file| file.read(&mut start)).unwrap_or(0);
    let Some(rest) = start[..length].strip_prefix(b"#!") else { return Vec::new() };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let first = words.next();
    let second = first
        .filter(|program| program.ends_with(b"/env"))
        .and_then(|_| words.find(|word| !word.starts_with(b"-") && !word.contains(&b'=')));
    first.into_iter().chain(second).map(|word| OsStr::from_bytes(word).into()).collect()
}
