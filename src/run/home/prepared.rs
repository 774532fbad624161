//! Gets the box's home ready, whatever an earlier box left in it.

use super::fields::{self, Fields};
use super::make_room::{displace, ensure_folder};
use super::records::Records;
use super::settings::SettingsFile;
use super::sync::{Login, Phase};
use super::{answers, backups, briefing, carried, claim, live_sync, packaged_etc};
use crate::config::data::HOMES;
use crate::failure::{Failure, Message};
use crate::git;
use crate::os::dir::{self, Dir, if_present};
use crate::os::waker::Waker;
use crate::plan::home::{self as planned, FILES, Transfer};
use crate::plan::{HomeFile, identity};
use crate::policy::mount_tree::Kind;
use crate::run::job::Ui;
use crate::run::mailbox::Mailbox;
use crate::secrets::{Vault, adopt_copilots_login};
use anyhow::{Context, Result};
use rustix::fs::FileType;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_COPIED_FILE: u64 = 64 << 20;
const MAX_COPIED_DEPTH: usize = 16;

pub struct Home<'a> {
    plan: &'a planned::Home,
    store: Dir,
    files: Dir,
    vault: &'a Vault,
    /// Says which kind of box uses this home.
    _claim: Option<Dir>,
    /// Open for as long as the box may have it mounted.
    _packaged_etc: Option<Dir>,
}

impl<'a> Home<'a> {
    pub fn prepare(plan: &'a planned::Home, vault: &'a Vault, ui: &dyn Ui) -> Result<Self> {
        let mut home = Self::open(plan, vault).map_err(|error| {
            Failure::new(format!(
                "cannot prepare the box's home in {}: {error}",
                plan.store.display()
            ))
            .hint("make that folder writable, or point XDG_STATE_HOME at one that is")
        })?;
        home._claim = claim::for_keys(&home.store, vault)?;
        backups::mask(&home.files, vault)
            .context("cannot take the keys out of the agent's backups")?;
        for (path, text) in &plan.held {
            Dir::open_parent(path)
                .and_then(|(folder, name)| make_file(&folder, name, text))
                .with_context(|| format!("cannot create {}", path.display()))?;
        }
        for file in plan.carried.iter().flat_map(|it| &it.home) {
            let cannot = || format!("cannot write ~/{} in the box", file.inside.display());
            carried::plant(&home.files, file).with_context(cannot)?;
        }
        let mut notes = plan.notes.clone();
        for file in &plan.copy {
            if let Err(error) = home.copy(file, MAX_COPIED_DEPTH, &mut notes) {
                ui.note(&Message::new(format!(
                    "{} was not copied into the box: {error}",
                    file.host.display()
                )));
            }
        }
        if plan.surroundings.is_some() {
            // Without them the agent only asks again.
            let _ = answers::recall(plan, &home.files);
        }
        home.remove_stale_links();
        for link in plan.links.iter().chain(&plan.shown) {
            // This fails if the box has its own file there, which is fine: the granted path still
            // works.
            let _ = home.link(link);
        }
        if let Some(Err(error)) = plan.briefing.as_ref().map(|it| briefing::write(&home.files, it))
        {
            let cause =
                "the agent is not told about its box, since its instructions cannot be written";
            notes.push(Message::new(format!("{cause}: {error}")));
        }
        home.say_new(&notes, ui);
        home.sync(ui);
        Ok(home)
    }

    fn open(plan: &'a planned::Home, vault: &'a Vault) -> io::Result<Self> {
        let store =
            if plan.temporary { claim_temporary(&plan.store)? } else { Dir::create(&plan.store)? };
        let files = ensure_folder(&store, FILES.as_ref())?;
        for (path, kind) in &plan.mount_points {
            let (folder, name) = files.walk_to(path, ensure_folder)?;
            make_mount_point(&folder, name, *kind)?;
        }
        let copy = plan.packaged_etc.as_ref().map(|(at, which)| packaged_etc::hold(at, which));
        Ok(Self { plan, store, files, vault, _claim: None, _packaged_etc: copy.transpose()? })
    }

    /// Says those of `notes` that did not apply at this home's last start.
    fn say_new(&self, notes: &[Message], ui: &dyn Ui) {
        let records = Records(&self.store);
        let said: Vec<Message> = records.get("notes");
        notes.iter().filter(|note| !said.contains(note)).for_each(|note| ui.note(note));
        if said != notes {
            // If this fails, they are said again.
            let _ = records.set("notes", &notes);
        }
    }

    /// Removes the links of an earlier `home.show` whose targets the box no longer has. They would
    /// keep it from installing its own there.
    fn remove_stale_links(&self) {
        let records = Records(&self.store);
        let before: Vec<(PathBuf, PathBuf)> = records.get("shown");
        let now = self.plan.shown.iter().map(|link| (link.inside.clone(), link.host.clone()));
        let now = Vec::from_iter(now);
        for (inside, target) in before.iter().filter(|link| !now.contains(link)) {
            if let Ok((folder, name)) = self.files.parent_of(inside)
                && folder.read_link(name).is_ok_and(|found| found == *target)
            {
                let _ = folder.remove(name);
            }
        }
        if before != now {
            let _ = records.set("shown", &now);
        }
    }

    pub fn finish(self, ui: &dyn Ui) {
        if let Err(error) = adopt_copilots_login(self.vault, &self.files) {
            ui.note(&Message::new(format!("Copilot's new login stays with this project: {error}")));
        }
        self.sync(ui);
        if self.plan.surroundings.is_some() && !self.plan.temporary {
            let _ = answers::remember(self.plan, &self.files, self.plan.has_real_keys);
        }
    }

    /// For a run on another machine.
    pub fn to_carry(&self) -> io::Result<Vec<HomeFile>> {
        carried::collect(&self.files)
    }

    pub fn has_logins(&self) -> bool {
        !self.plan.sync.is_empty()
    }

    /// Syncs each login whenever it changes, until `done` is woken.
    pub fn keep_in_sync(&self, done: &Waker, mailbox: &Mailbox) {
        if let Err(error) = live_sync::follow(self.logins(), &self.plan.store.join(FILES), done) {
            mailbox.post(Message::new(format!(
                "logins will be synced only when the box ends, since they cannot be watched: \
                 {error}; raise the fs.inotify limits with sysctl"
            )));
        }
    }

    fn sync(&self, ui: &dyn Ui) {
        for login in self.logins() {
            if let Err(error) = login.reconcile(Phase::Stopped) {
                let path = login.file.host.display();
                ui.note(&Message::new(format!("{path} was not synced: {error}")));
            }
        }
    }

    fn logins(&self) -> impl Iterator<Item = Login<'_>> {
        let Self { plan, store, files, vault, .. } = self;
        plan.sync.iter().map(|file| Login {
            store,
            files,
            file,
            vault,
            fields: self.fields(&file.inside),
        })
    }

    fn fields(&self, inside: &Path) -> Option<Fields<'_>> {
        self.plan.fields.get(inside).map(|names| Fields(names))
    }

    /// Sets the host's `fields` in the box's file, whose other fields are the box's own.
    fn copy_fields(&self, text: &[u8], inside: &Path, fields: Fields) -> io::Result<()> {
        let Some(picked) = fields.pick(text)? else {
            return Ok(());
        };
        let (folder, name) = self.files.walk_to(inside, ensure_folder)?;
        displace(&folder, name)?;
        let own = folder.file(name).and_then(|file| dir::read_all(&file, MAX_COPIED_FILE)).ok();
        let merged = fields::merge(own.as_deref(), &picked)?;
        if own.is_some_and(|own| own == merged) {
            return Ok(());
        }
        folder.replace(name, &merged, 0o600)
    }

    fn copy(&self, file: &Transfer, levels: usize, notes: &mut Vec<Message>) -> io::Result<()> {
        let Some((source, name)) = if_present(Dir::open_parent(&file.host))? else { return Ok(()) };
        match source.kind(name) {
            Some(FileType::RegularFile) => self.copy_file(&source.file(name)?, &file.inside, notes),
            Some(FileType::Directory) if levels > 0 => {
                source.child(name)?.entries()?.iter().try_for_each(|(name, _)| {
                    let inner =
                        Transfer { host: file.host.join(name), inside: file.inside.join(name) };
                    self.copy(&inner, levels - 1, notes)
                })
            }
            Some(FileType::Directory) => Err(io::Error::other("it is more than 16 folders deep")),
            _ => Ok(()),
        }
    }

    fn copy_file(
        &self,
        source: &std::fs::File,
        inside: &Path,
        notes: &mut Vec<Message>,
    ) -> io::Result<()> {
        let read = || dir::read_all(source, MAX_COPIED_FILE);
        let text = self.vault.masks(inside).then(read).transpose()?;
        let masked = text.as_ref().map(|text| self.vault.mask(inside, text)).transpose()?.flatten();
        let (is_masked, text) = (masked.is_some(), masked.or(text));
        let read = || text.map_or_else(read, Ok);
        if let Some((kind, surroundings)) =
            HOMES.files.get(inside).zip(self.plan.surroundings.as_ref())
        {
            let (files, records) = (&self.files, Records(&self.store));
            let fields = self.fields(inside).map(|fields| fields.0);
            let file = SettingsFile { files, inside, kind, fields, records, surroundings };
            return file.copy(source, read()?, is_masked).map(|more| notes.extend(more));
        }
        if let Some(fields) = self.fields(inside) {
            return self.copy_fields(&read()?, inside, fields);
        }
        let original = source.metadata()?;
        let (folder, name) = self.files.walk_to(inside, ensure_folder)?;
        match folder.file(name).and_then(|file| file.metadata()?.modified()) {
            Ok(modified) if modified >= original.modified()? && !is_masked => return Ok(()),
            Ok(_) => {}
            Err(_) => displace(&folder, name)?,
        }
        let mut contents = read()?;
        if inside.ends_with(".gitconfig") || inside.ends_with("git/config") {
            let variables = git::config::parse(&contents).map_err(|malformed| {
                io::Error::other(format!("line {} is malformed", malformed.line))
            })?;
            contents = git::config::render(
                variables
                    .iter()
                    .filter(|variable| !variable.is_credential() && !identity::replaces(variable)),
            );
        }
        folder.replace(name, &contents, original.mode() & 0o700 | 0o600)?;
        folder.file(name)?.set_modified(original.modified()?)
    }

    fn link(&self, link: &Transfer) -> io::Result<()> {
        let (folder, name) = self.files.walk_to(&link.inside, Dir::child_or_new)?;
        match folder.read_link(name) {
            Ok(target) if target == link.host => return Ok(()),
            Ok(_) => folder.remove(name)?,
            Err(_) => {}
        }
        folder.make_link(name, &link.host)
    }
}

impl Drop for Home<'_> {
    fn drop(&mut self) {
        if self.plan.temporary
            && let Ok((all, name)) = Dir::open_parent(&self.plan.store)
        {
            let _ = all.remove(name);
        }
    }
}

/// Makes and locks a temporary home, and removes those that killed runs left unlocked.
fn claim_temporary(path: &Path) -> io::Result<Dir> {
    let all = Dir::create(path.parent().unwrap_or(path))?;
    all.lock()?;
    for (name, _) in all.entries()? {
        if all.child(&name).is_ok_and(|home| home.try_lock()) {
            let _ = all.remove(&name);
        }
    }
    let store = Dir::create(path)?;
    store.lock()?;
    Ok(store)
}

pub fn make_mount_point(folder: &Dir, name: &OsStr, kind: Kind) -> io::Result<()> {
    match kind {
        Kind::Folder => ensure_folder(folder, name).map(drop),
        // Never by rename: another box may have something mounted on it.
        Kind::File => displace(folder, name).and_then(|()| make_file(folder, name, "")),
    }
}

fn make_file(folder: &Dir, name: &OsStr, text: &str) -> io::Result<()> {
    match folder.new_file(name, 0o600) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created?.write_all(text.as_bytes()),
    }
}
