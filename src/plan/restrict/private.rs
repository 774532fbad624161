//! Protected files that an agent saves as it works, such as its local settings.
//!
//! Saving is a rename, which fails on a mounted file. So the file's whole folder is the box's own,
//! with each of the host's other entries mounted read-only in it.

use crate::config::data::PATHS;
use crate::config::short_digest;
use crate::plan::draft::Draft;
use crate::plan::host::Found;
use crate::policy::view::{Access, Kind, Node, Reason, View};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone)]
pub struct PrivateFolder {
    /// In the project.
    pub at: PathBuf,
    /// Beside the box's home.
    pub store: PathBuf,
    pub file: OsString,
    pub mount_points: Vec<(OsString, Kind)>,
}

pub fn show(draft: &mut Draft, granted: &View, home_store: &Path) -> Vec<PrivateFolder> {
    let files: Vec<_> = draft
        .places
        .tops()
        .flat_map(|top| PATHS.private.iter().map(|file| top.join(file)))
        .collect();
    files.iter().filter_map(|file| show_one(draft, granted, home_store, file)).collect()
}

fn show_one(
    draft: &mut Draft,
    granted: &View,
    home_store: &Path,
    file: &Path,
) -> Option<PrivateFolder> {
    let at = file.parent()?;
    let (top, entry) = draft.view.governing(file)?;
    let protected =
        matches!(entry.node, Node::Host { kind: Kind::Folder, access: Access::Readonly, .. });
    if top != at || !protected || !granted.is_writable(at) {
        return None;
    }
    let reason = entry.reason.clone();
    let store = home_store.join("private").join(short_digest(at.as_os_str().as_encoded_bytes()));
    let mut mount_points = Vec::new();
    for name in
        draft.host.list(at).to_vec().into_iter().filter(|name| Some(&**name) != file.file_name())
    {
        let path = at.join(&name);
        let found = draft.host.resolve(&path);
        let kind = if found.links.is_empty() && found.found == Found::Folder {
            Kind::Folder
        } else {
            Kind::File
        };
        draft.view.offer(
            &path,
            Node::Host { source: path.clone(), kind, access: Access::Readonly },
            &reason,
        );
        mount_points.push((name, kind));
    }
    let node = Node::Host { source: store.clone(), kind: Kind::Folder, access: Access::Writable };
    draft.view.set(at, node, Reason::built_in("the box's private copy"));
    Some(PrivateFolder { at: at.into(), store, file: file.file_name()?.into(), mount_points })
}
