//! For `#[serde(with)]`: a path as its bytes, which need not be UTF-8.

use serde::{Deserialize, Deserializer, Serializer};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(path.as_os_str().as_bytes())
}

pub fn deserialize<'de, D: Deserializer<'de>, P: From<PathBuf>>(from: D) -> Result<P, D::Error> {
    Ok(PathBuf::from(std::ffi::OsStr::from_bytes(<&[u8]>::deserialize(from)?)).into())
}
