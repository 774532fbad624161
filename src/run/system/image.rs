//! The image that a flag or a policy names.

use crate::image::{Fetch, Image, Store};
use crate::plan::SentImage;
use crate::policy::Source;
use crate::run::job::Job;
use anyhow::{Context, Result};
use std::path::Path;

pub fn named(job: Job, written: &str) -> Result<Image> {
    let store = Store::open(job.host_paths, &job.resolved.policy)?;
    match (sent(job)?, &job.request.carried) {
        (Some(image), _) => Ok(image),
        (None, Some(_)) => store.pull(written, Fetch::IfMissing, &*job.ui.status()),
        (None, None) => store.get(written, base(job), Fetch::IfMissing, &*job.ui.status()),
    }
}

/// Where the image's path starts, if it is a relative one.
pub fn base(Job { host_paths, resolved, .. }: Job<'_>) -> &Path {
    let is_flag = matches!(resolved.policy.image.source, Source::Flag);
    if is_flag { &host_paths.cwd } else { host_paths.own_project() }
}

/// The image that came with a run from another machine.
pub fn sent(Job { host_paths, resolved, request, .. }: Job) -> Result<Option<Image>> {
    let find = |SentImage { key, name, .. }: &SentImage| {
        let stored = Store::open(host_paths, &resolved.policy)?.built(key, name)?;
        stored.context("the image that was sent has been removed; start the run again")
    };
    request.carried.as_ref().and_then(|it| it.image.as_ref()).map(find).transpose()
}
