//! What a run on another machine brings along, in place of what the planner would read from the user's
//! account there.

use crate::os::raw_path;
use crate::secrets::Key;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Default, Serialize, Deserialize)]
pub struct Carried {
    /// The user's variables that the policy passes. None of them is among the keys.
    pub variables: Vec<(String, OsString)>,
    /// A login's refresh token is not among them. GitHub Copilot's token is sent whole.
    pub keys: Vec<Key>,
    /// The files of `home.copy` and `home.sync`, with placeholders.
    pub home: Vec<HomeFile>,
    /// The user's author settings for git, as a config file.
    pub git_identity: Vec<u8>,
    pub git_ignore: Vec<u8>,
    /// The environment's claims that the user trusts.
    pub trusted: Vec<String>,
    pub image: Option<SentImage>,
}

#[derive(Serialize, Deserialize)]
pub struct HomeFile {
    #[serde(with = "raw_path")]
    pub inside: PathBuf,
    pub mode: u32,
    pub contents: Vec<u8>,
}

/// An image that no registry has. It is sent as an archive, and stored under `key`.
#[derive(Clone, Serialize, Deserialize)]
pub struct SentImage {
    pub key: String,
    pub name: String,
    /// Chooses among several in the archive.
    pub tag: Option<String>,
}

impl Carried {
    /// Drops the files at or below this path of the home, with their keys. A `{placeholder}` in it
    /// stands for any name.
    pub fn leave_out(&mut self, path: &Path) {
        let plain = path.iter().take_while(|name| !name.as_encoded_bytes().contains(&b'{'));
        let path = PathBuf::from_iter(plain);
        self.home.retain(|file| !file.inside.starts_with(&path));
        self.keys.retain(|key| !key.slot.starts_with(&format!("~/{}", path.display())));
    }
}

/// Shows nothing, so that no key ends up in a message.
impl fmt::Debug for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Carried").finish_non_exhaustive()
    }
}
