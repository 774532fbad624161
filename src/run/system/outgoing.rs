//! The image of a run on another machine, where that machine cannot pull it.

use super::{image, project};
use crate::config::environment::Base;
use crate::config::short_digest;
use crate::image::Store;
use crate::plan::SentImage;
use crate::policy::Sourced;
use crate::policy::value::ImageSpec;
use crate::run::job::Job;
use anyhow::Result;
use std::fs::File;
use std::path::Path;

type MakeArchive<'a> = Box<dyn FnOnce(&Path) -> Result<File> + 'a>;

pub struct OutgoingImage<'a> {
    pub about: SentImage,
    /// Takes an empty folder. A Dockerfile is built only now, since the other machine may have the image.
    pub archive: MakeArchive<'a>,
}

impl<'a> OutgoingImage<'a> {
    /// Fails if the image is missing, or its build is not trusted.
    pub fn of(job: Job<'a>) -> Result<Option<Self>> {
        let Job { host_paths, resolved, .. } = job;
        let base = resolved.environment.as_ref().and_then(|it| it.base.as_ref());
        if let Some(Sourced { value: Base::Build(build), source }) = base {
            let build = project::Trusted::for_another_machine(job, build, source)?;
            let about = SentImage { key: build.key(), name: build.name.clone(), tag: None };
            let archive = move |folder: &Path| Ok(File::open(build.archive(job, folder)?)?);
            return Ok(Some(Self { about, archive: Box::new(archive) }));
        }
        let ImageSpec::Named(name) = &*resolved.policy.image else { return Ok(None) };
        let store = Store::open(host_paths, &resolved.policy)?;
        let Some((local, tag)) = store.open_local(name, image::base(job))? else { return Ok(None) };
        let key = short_digest(format!("{name} {}", local.stamp()?).as_bytes());
        let archive = |folder: &Path| local.into_archive(&folder.join("image.tar"));
        Ok(Some(Self {
            about: SentImage { key, name: name.clone(), tag },
            archive: Box::new(archive),
        }))
    }
}
