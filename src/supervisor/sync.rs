//! `home.sync`: one login, kept the same in the login home and the box's.
//!
//! A record of what both sides last agreed on tells which one has changed since. It is kept beside
//! the home, where the box cannot reach it, so clocks and file times play no part.

use super::home::{enter, set_aside};
use crate::config::short_digest;
use crate::plan::home::Transfer;
use crate::sys::dir::{self, Dir, if_present};
use std::ffi::OsString;
use std::io;
use std::path::Path;

const MAX_FILE: u64 = 1 << 20;

pub fn reconcile(store: &Dir, files: &Dir, file: &Transfer) -> io::Result<()> {
    let records = enter(store, "synced".as_ref())?;
    records.lock()?;
    let record = OsString::from(short_digest(file.inside.as_os_str().as_encoded_bytes()));
    let read = |(folder, name): (Dir, _)| dir::read_all(&folder.file(name)?, MAX_FILE);
    let agreed = if_present(records.parent_of(record.as_ref()).and_then(read))?;
    let digest = |contents: &[u8]| short_digest(contents).into_bytes();
    let agree_on = |contents: &[u8]| records.replace(&record, &digest(contents), 0o600);

    let host = if_present(Dir::holding(&file.host).and_then(read))?;
    let boxed = files.parent_of(&file.inside).and_then(read);
    let host_changed = host.as_deref().map(digest) != agreed;
    let mut refusal = Ok(());
    match boxed {
        Ok(boxed) if Some(&boxed) == host.as_ref() => {
            return if host_changed { agree_on(&boxed) } else { Ok(()) };
        }
        // If both have changed, the host's wins.
        _ if host_changed => {}
        Ok(boxed) => match validate(&file.inside, &boxed) {
            Ok(()) => return write_to_host(&file.host, &boxed).and_then(|()| agree_on(&boxed)),
            Err(error) => refusal = Err(error),
        },
        // A box cannot log the host out: a file that it removed comes back.
        Err(error) if error.kind() == io::ErrorKind::NotFound && host.is_none() => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => {
            refusal = Err(io::Error::other(format!("the box's copy is unusable: {error}")))
        }
    }

    let (folder, name) = files.walk_to(&file.inside, enter)?;
    set_aside(&folder, name)?;
    match host {
        Some(host) => folder.replace(name, &host, 0o600).and_then(|()| agree_on(&host))?,
        None => folder.remove(name).and_then(|()| records.remove(&record))?,
    }
    refusal
}

fn validate(name: &Path, contents: &[u8]) -> io::Result<()> {
    let is_json = name.extension().is_some_and(|extension| extension == "json");
    if contents.is_empty() {
        Err(io::Error::other("the box's copy is empty"))
    } else if is_json
        && !serde_json::from_slice(contents).is_ok_and(|v: serde_json::Value| v.is_object())
    {
        Err(io::Error::other("the box's copy is not a JSON object"))
    } else {
        Ok(())
    }
}

fn write_to_host(path: &Path, contents: &[u8]) -> io::Result<()> {
    Dir::create(path.parent().unwrap_or(path))?;
    let (folder, name) = Dir::holding(path)?;
    folder.replace(name, contents, 0o600)?;
    folder.file(name)?.sync_all()
}
