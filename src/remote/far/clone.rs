//! Receives a run's clone, and its image.

use super::served::Served;
use crate::config::HostPaths;
use crate::failure::{Failure, Message};
use crate::image;
use crate::os::dir::Dir;
use crate::plan::SentImage;
use crate::policy::Policy;
use crate::remote::wire::{Stream, receive_lfs};
use crate::workspace::branch::git::HostGit;
use crate::workspace::branch::shipment::{Manifest, Store};
use crate::workspace::branch::{Checkout, Record};
use anyhow::{Result, ensure};

pub fn receive(
    stream: &Stream,
    served: &Served,
    record: &Record,
    manifests: &[Manifest],
) -> Result<Vec<Message>> {
    let Served { run, host_paths, .. } = served;
    let git = HostGit::find(host_paths, &Policy::default()).map_err(|_| {
        Failure::new("that machine has no git, which a branch run needs").hint("install it there")
    })?;
    let (checkout, mut notes) = (Checkout::create_for(host_paths, run.clone())?, Vec::new());
    // This may be a try whose link was lost long ago, and that has only now got the lock.
    ensure!(!served.session(None)?.0.exists(), "run {run} has started already");
    stream.answer(&())?;
    stream.receive::<()>()?;
    checkout.start_clone()?;
    for manifest in manifests {
        let (store, scratch) = (Store::open(host_paths, &git, manifest)?, checkout.scratch()?);
        stream.answer(&store.have()?)?;
        let history = stream.receive_file(&scratch.path().join("history"))?;
        let files = stream.receive_file(&scratch.path().join("files"))?;
        stream.answer(&())?;
        receive_lfs(stream, &Dir::open(&store.path)?, &scratch)?;
        notes.extend(store.build([history, files], &checkout, &scratch).map_err(|error| {
            let state = host_paths.show(&host_paths.state);
            Failure::new(format!("cannot make the clone on that machine: {error:#}"))
                .hint(format!("check that {state} has room there"))
                .hint(format!("if {} is damaged, remove it", host_paths.show(&store.path)))
        })?);
    }
    checkout.mark_in_use(record)?;
    Ok(notes)
}

fn images() -> Result<image::Store> {
    image::Store::open(&HostPaths::find(None)?, &Policy::default())
}

pub fn has_image(SentImage { key, name, .. }: &SentImage) -> Result<bool> {
    Ok(images()?.built(key, name)?.is_some())
}

pub fn receive_image(stream: &Stream, SentImage { key, name, tag }: &SentImage) -> Result<()> {
    let store = images()?;
    let scratch = store.scratch()?;
    let archive = scratch.path().join("image.tar");
    stream.receive_file(&archive)?;
    store.import_built(key, name, (&archive, tag.as_deref()), &()).map(drop)
}
