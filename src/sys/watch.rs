//! Changes to the entries of folders, through inotify.

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// One call returns about this many changes at most, so a flood cannot starve the caller.
const BATCH: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Created,
    MovedIn,
    /// Deleted, or moved away.
    Removed,
    Written,
    /// Closed by someone who had it open for writing.
    Closed,
    Attributes,
    /// The queue overflowed: anything may have happened anywhere.
    Unknown,
}

impl Change {
    /// Whether the name may now stand for another file.
    pub fn replaces(self) -> bool {
        matches!(self, Self::Created | Self::MovedIn | Self::Removed | Self::Unknown)
    }
}

pub struct Watcher {
    queue: OwnedFd,
    folders: HashMap<i32, PathBuf>,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            folders: HashMap::new(),
        })
    }

    /// Watches names come and go in `folder`, and with `writes` its files' contents too.
    /// True if it was not being watched. A folder that is not there is no error.
    pub fn add(&mut self, folder: &Path, writes: bool) -> io::Result<bool> {
        let mut flags =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        flags |= WatchFlags::ONLYDIR
            | WatchFlags::DONT_FOLLOW
            | WatchFlags::EXCL_UNLINK
            | WatchFlags::MASK_ADD;
        flags.set(WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE, writes);
        match inotify::add_watch(&self.queue, folder, flags) {
            Ok(id) => {
                Ok(self.folders.insert(id, folder.into()).is_none_or(|before| before != folder))
            }
            Err(
                Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP | Errno::NAMETOOLONG,
            ) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// What has happened since the last call, in order.
    pub fn changes(&mut self) -> io::Result<Vec<(PathBuf, Change)>> {
        let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
        let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
        let mut changes = Vec::new();
        while changes.len() < BATCH || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Err(Errno::AGAIN) => break,
                event => event?,
            };
            let kinds = [
                (ReadFlags::CREATE, Change::Created),
                (ReadFlags::MOVED_TO, Change::MovedIn),
                (ReadFlags::DELETE | ReadFlags::MOVED_FROM, Change::Removed),
                (ReadFlags::MODIFY, Change::Written),
                (ReadFlags::CLOSE_WRITE, Change::Closed),
                (ReadFlags::ATTRIB, Change::Attributes),
            ];
            let change = kinds.into_iter().find(|(flags, _)| event.events().intersects(*flags));
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                changes.push(("/".into(), Change::Unknown));
            } else if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            } else if let (Some(folder), Some((_, change))) =
                (self.folders.get(&event.wd()), change)
            {
                let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                changes
                    .push((name.map_or_else(|| folder.clone(), |name| folder.join(name)), change));
            }
        }
        Ok(changes)
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl From<Watcher> for OwnedFd {
    fn from(watcher: Watcher) -> Self {
        watcher.queue
    }
}

/// Whether any process has this file open for writing. `false` where the system cannot tell.
///
/// SIGIO must be blocked: it would announce a writer that comes just now.
pub fn has_writers(file: &std::fs::File) -> bool {
    use std::os::fd::AsRawFd;
    let lease = |kind: libc::c_int| {
        // SAFETY: F_SETLEASE takes an integer, and the descriptor is open.
        super::check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) }.into())
    };
    lease(libc::F_RDLCK)
        .and_then(|_| lease(libc::F_UNLCK))
        .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
