//! The files of a box's home, on their way to another machine and at their arrival.

use super::make_room::{displace, ensure_folder};
use crate::os::dir::{self, Dir};
use crate::plan::HomeFile;
use rustix::fs::FileType;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

const MAX_TOTAL: u64 = 64 << 20;

/// Every plain file in `home`.
pub fn collect(home: &Dir) -> io::Result<Vec<HomeFile>> {
    let (mut all, mut room) = (Vec::new(), MAX_TOTAL);
    let mut folders = vec![(PathBuf::new(), home.child(".".as_ref())?)];
    while let Some((path, folder)) = folders.pop() {
        for (name, kind) in folder.entries()? {
            let inside = path.join(&name);
            if kind == FileType::Directory {
                folders.push((inside, folder.child(&name)?));
            } else if kind == FileType::RegularFile {
                let file = folder.file(&name)?;
                let about = file.metadata()?;
                let too_large = || io::Error::other("they come to over 64 MiB");
                room = room.checked_sub(about.len()).ok_or_else(too_large)?;
                let contents = dir::read_all(&file, MAX_TOTAL)?;
                all.push(HomeFile { inside, mode: about.mode() & 0o700, contents });
            }
        }
    }
    Ok(all)
}

pub fn plant(home: &Dir, HomeFile { inside, mode, contents }: &HomeFile) -> io::Result<()> {
    let (folder, name) = home.walk_to(inside, ensure_folder)?;
    displace(&folder, name)?;
    folder.replace(name, contents, *mode)
}
