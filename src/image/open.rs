//! Opens an image by its name: from the store if it is there, and otherwise from its source.

use super::import::{Import, Imported};
use super::local::{Local, LocalPath};
use super::manifest::Manifest;
use super::progress::Progress;
use super::reference::Reference;
use super::registry::Registry;
use super::source::Parts;
use super::store::{Folders, Image, Name, Scratch};
use crate::config::HostPaths;
use crate::discover::WritableTrees;
use crate::failure::{Failure, escape};
use crate::policy::Policy;
use anyhow::{Context, Result};
use std::io;
use std::path::Path;

/// In characters. A registry or an image can put megabytes into an error.
const MAX_MESSAGE: usize = 600;

#[derive(Clone, Copy, PartialEq)]
pub enum Fetch {
    /// A stored image is used with no connection tried.
    IfMissing,
    /// The source is asked what the name means now. Stored layers are still shared.
    Always,
}

pub struct Store {
    folders: Folders,
    host_paths: HostPaths,
    writable: WritableTrees,
}

impl Store {
    pub fn open(host_paths: &HostPaths, policy: &Policy) -> Result<Self> {
        let folders = Folders::create(host_paths).map_err(|error| {
            Failure::new(format!("cannot open the store of images: {error}"))
                .hint(format!("check that {} is writable", host_paths.show(&host_paths.state)))
        })?;
        let writable = WritableTrees::of(host_paths, policy);
        Ok(Self { folders, host_paths: host_paths.clone(), writable })
    }

    /// `written` is a registry reference, or the path of an OCI layout or of an archive. A relative
    /// path starts at `base`.
    pub fn get(
        &self,
        written: &str,
        base: &Path,
        fetch: Fetch,
        progress: &dyn Progress,
    ) -> Result<Image> {
        match LocalPath::recognize(written, base, &self.host_paths) {
            Some(path) => explained(written, || self.read_local(written, &path, fetch, progress)),
            None => self.pull(written, fetch, progress),
        }
    }

    /// Never takes `reference` for a path, so it is safe for a name that a project's files give.
    pub fn pull(&self, reference: &str, fetch: Fetch, progress: &dyn Progress) -> Result<Image> {
        self.read_remote(reference, "image", fetch, progress, |import, manifest| {
            import.image(&Parts::new(import.source, &manifest)?)
        })
    }

    /// A devcontainer feature, as one folder. It may hold links that lead anywhere.
    pub fn artifact(
        &self,
        reference: &str,
        fetch: Fetch,
        progress: &dyn Progress,
    ) -> Result<Image> {
        self.read_remote(reference, "feature", fetch, progress, |import, it| import.feature(it))
    }

    /// The image that was imported under `key`, which is a digest of its build's inputs.
    pub fn built(&self, key: &str, name: &str) -> Result<Option<Image>> {
        explained(name, || Ok(self.folders.find(&built_name(key, name), name)?))
    }

    pub fn import_built(
        &self,
        key: &str,
        name: &str,
        (archive, tag): (&Path, Option<&str>),
        progress: &dyn Progress,
    ) -> Result<Image> {
        explained(name, || {
            let local = Local::open(&archive.canonicalize()?)?;
            self.save(&built_name(key, name), name, self.import_local(local, tag, progress)?)
        })
    }

    /// Opens the layout or the archive that `written` names. `None` for a registry reference.
    pub fn open_local(
        &self,
        written: &str,
        base: &Path,
    ) -> Result<Option<(Local, Option<String>)>> {
        let open = |named: LocalPath| Ok((Local::open(&named.real(&self.writable)?)?, named.tag));
        let named = LocalPath::recognize(written, base, &self.host_paths);
        explained(written, || named.map(open).transpose())
    }

    /// A private folder on the store's disk, such as for a builder's archive.
    pub fn scratch(&self) -> Result<Scratch> {
        self.folders.scratch().context("cannot make a folder in the store of images")
    }

    fn read_local(
        &self,
        written: &str,
        named: &LocalPath,
        fetch: Fetch,
        progress: &dyn Progress,
    ) -> Result<Image> {
        let (path, tag) = (named.real(&self.writable)?, &named.tag);
        let local = Local::open(&path)?;
        let suffix = tag.as_ref().map(|tag| format!(":{tag}")).unwrap_or_default();
        let name = Name {
            key: format!("path {path:?} {tag:?}"),
            shown: format!("{}{suffix}", self.host_paths.show(&path)),
            stamp: Some(local.stamp()?),
        };
        match self.stored(&name, written, fetch)? {
            Some(image) => Ok(image),
            None => self.save(&name, written, self.import_local(local, tag.as_deref(), progress)?),
        }
    }

    fn import_local(
        &self,
        local: Local,
        tag: Option<&str>,
        progress: &dyn Progress,
    ) -> Result<Imported> {
        let scratch = self.scratch()?;
        let (files, parts) = local.read(tag, scratch.path(), progress)?;
        Import { folders: &self.folders, source: &files, progress }.image(&parts)
    }

    fn read_remote(
        &self,
        written: &str,
        kind: &str,
        fetch: Fetch,
        progress: &dyn Progress,
        import: impl FnOnce(Import, Manifest) -> Result<Imported>,
    ) -> Result<Image> {
        explained(written, || {
            let reference = Reference::parse(written)?;
            let shown = reference.to_string();
            let name = Name { key: format!("{kind} {shown}"), shown, stamp: None };
            if let Some(image) = self.stored(&name, written, fetch)? {
                return Ok(image);
            }
            progress.show(&format!("asking {} for {}", reference.registry, reference.repository));
            let registry = Registry::new(&reference, &self.host_paths, &self.writable);
            let manifest = registry.manifest()?;
            let source = &registry;
            let imported = import(Import { folders: &self.folders, source, progress }, manifest)?;
            self.save(&name, written, imported)
        })
    }

    fn stored(&self, name: &Name, written: &str, fetch: Fetch) -> io::Result<Option<Image>> {
        if fetch == Fetch::Always { Ok(None) } else { self.folders.find(name, written) }
    }

    fn save(&self, name: &Name, written: &str, imported: Imported) -> Result<Image> {
        self.folders.save(name, &imported.record).context("cannot record it")?;
        Ok(Image::new(written, imported.record, imported.layers))
    }
}

fn built_name(key: &str, name: &str) -> Name {
    Name { key: format!("built {key}"), shown: name.into(), stamp: None }
}

/// Every error of this module leaves through here. It gets the image's name and a fix, and what a
/// registry or an image wrote into it is shortened and escaped.
fn explained<T>(name: &str, action: impl FnOnce() -> Result<T>) -> Result<T> {
    action().map_err(|error| {
        let tame = |text: &str| escape(&format!("{text:.MAX_MESSAGE$}"));
        let cause = tame(&format!("{error:#}"));
        let failure = Failure::new(format!("cannot get the image {}: {cause}", tame(name)));
        fixes(&error).iter().fold(failure, |failure, fix| failure.hint(tame(fix))).into()
    })
}

fn fixes(error: &anyhow::Error) -> Vec<String> {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    let io_error = error.downcast_ref::<io::Error>();
    let of_reader = io_error.and_then(|it| it.get_ref()?.downcast_ref::<Failure>());
    let fix = match error.downcast_ref::<Failure>().or(of_reader) {
        Some(failure) => return failure.message.hints.clone(),
        None if io_error.is_some_and(|it| matches!(it.kind(), StorageFull | QuotaExceeded)) => {
            "free some space on that disk; `boxrun gc` removes images that are not used"
        }
        None => "try again; if it fails the same way, build, save or push the image again",
    };
    vec![fix.into()]
}
