//! boxrun's own records on disk: a line that names the format and its version, then the value.

use crate::sys::dir::{self, if_present};
use std::io;
use std::path::Path;

pub fn save<T: serde::Serialize>(path: &Path, format: &str, value: &T) -> io::Result<()> {
    let bytes =
        postcard::to_extend(value, format!("{format}\n").into_bytes()).map_err(io::Error::other)?;
    dir::save(path, &bytes)
}

/// `None` if there is no such record.
pub fn load<T: serde::de::DeserializeOwned>(path: &Path, format: &str) -> io::Result<Option<T>> {
    let Some(bytes) = if_present(dir::read_file(path, 4 << 30))? else { return Ok(None) };
    let value = bytes
        .strip_prefix(format!("{format}\n").as_bytes())
        .and_then(|body| postcard::from_bytes(body).ok());
    let unknown =
        || io::Error::other(format!("{} is damaged, or from a newer boxrun", path.display()));
    value.map(Some).ok_or_else(unknown)
}
