//! Lists the entries of a folder that rules could match, from a cache that lasts between runs.
//!
//! One `stat` then stands for opening and reading a folder, however large. A folder's names cannot
//! change without its ctime changing, and no process can set that.

use crate::os::dir;
use crate::policy::pattern::Segment;
use rustix::fs::{self, FileType, Mode, OFlags, Stat};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::{CStr, OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The file's name, with its format's version. Losing the file costs only time.
pub const FILE: &str = "listings-v1";
/// Do not cache a folder that changed this recently: a second change in the same clock tick would
/// not alter its ctime.
const SETTLED_SECONDS: i64 = 2;

pub type Entries = Vec<(OsString, FileType)>;

#[derive(Serialize, Deserialize)]
struct Listing {
    /// A hash of the folder's device, inode and ctime, and of the patterns that were looked for.
    stamp: u64,
    entries: Vec<(OsString, fs::RawMode)>,
    #[serde(skip)]
    used: bool,
}

#[derive(Default)]
pub struct Listings {
    known: HashMap<OsString, Listing>,
    changed: bool,
    buffer: Vec<u8>,
}

impl Listings {
    pub fn load(file: &Path) -> Self {
        let known =
            dir::read_file(file, 64 << 20).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Self { known: known.unwrap_or_default(), ..Self::default() }
    }

    /// Empties the cache. Returns the cache file's new contents, if they have changed.
    pub fn close(&mut self) -> Option<Vec<u8>> {
        let mut known = std::mem::take(&mut self.known);
        known.retain(|_, listing| listing.used);
        self.changed.then(|| postcard::to_stdvec(&known).ok())?
    }

    /// The folders and links in `folder`, and the files that match one of `wanted`.
    pub fn read(
        &mut self,
        folder: &Path,
        wanted: &[&Segment],
        seen: &mut usize,
    ) -> rustix::io::Result<Entries> {
        // The final `.` makes these calls fail without search permission on the folder.
        let inside = folder.join(".");
        let stamp = |stat: &Stat| {
            let identity = (stat.st_dev, stat.st_ino, stat.st_ctime, stat.st_ctime_nsec);
            BuildHasherDefault::<DefaultHasher>::default().hash_one((identity, wanted))
        };
        if let Some(listing) = self.known.get_mut(folder.as_os_str())
            && listing.stamp == stamp(&fs::stat(&inside)?)
        {
            listing.used = true;
            *seen += listing.entries.len();
            return Ok(listing
                .entries
                .iter()
                .map(|(name, mode)| (name.clone(), FileType::from_raw_mode(*mode)))
                .collect());
        }

        let handle =
            fs::open(&inside, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let mut entries = Entries::new();
        each_entry(&handle, &mut self.buffer, |name, kind| {
            let name = OsStr::from_bytes(name.to_bytes());
            let kind = match kind {
                FileType::Unknown => kind_of(&folder.join(name)).unwrap_or(FileType::Unknown),
                kind => kind,
            };
            *seen += 1;
            let may_have_children = kind.is_dir() || kind.is_symlink();
            if name != "."
                && name != ".."
                && (may_have_children || wanted.iter().any(|segment| segment.matches(name)))
            {
                entries.push((name.into(), kind));
            }
        })?;

        let stat = fs::fstat(&handle)?;
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        if now - stat.st_ctime > SETTLED_SECONDS && dir::has_reliable_ctime(&handle) {
            let entries =
                entries.iter().map(|(name, kind)| (name.clone(), kind.as_raw_mode())).collect();
            self.known.insert(folder.into(), Listing { stamp: stamp(&stat), entries, used: true });
            self.changed = true;
        }
        Ok(entries)
    }
}

/// Reads into one buffer, with no allocation for a name.
#[cfg(target_os = "linux")]
fn each_entry(
    folder: &OwnedFd,
    buffer: &mut Vec<u8>,
    mut visit: impl FnMut(&CStr, FileType),
) -> rustix::io::Result<()> {
    buffer.reserve(32 << 10);
    let mut listing = fs::RawDir::new(folder, buffer.spare_capacity_mut());
    while let Some(entry) = listing.next() {
        entry.map(|entry| visit(entry.file_name(), entry.file_type()))?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn each_entry(
    folder: &OwnedFd,
    _: &mut Vec<u8>,
    mut visit: impl FnMut(&CStr, FileType),
) -> rustix::io::Result<()> {
    let mut listing = fs::Dir::read_from(folder)?;
    listing.try_for_each(|entry| entry.map(|entry| visit(entry.file_name(), entry.file_type())))
}

pub fn kind_of(path: &Path) -> rustix::io::Result<FileType> {
    fs::lstat(path).map(|stat| FileType::from_raw_mode(stat.st_mode))
}
