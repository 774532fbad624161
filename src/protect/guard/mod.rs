//! Enforces protected and hidden paths while a Linux box runs. `docs/protected.md` describes the
//! behaviour that users see.
//!
//! # Mechanisms
//!
//! 1. **Mounts** are the security boundary. Each protected path has a read-only base mount, usually
//!    with a writable private copy on top, and each hidden path has an empty mask.
//! 2. A **seccomp listener** traps the calls that write, create, rename or delete. It emulates in
//!    the copy what a mount point would refuse, such as git's unlink-then-create, and it shows when
//!    the box could have changed something. Another thread can swap a trapped call's path, so the
//!    listener never stands in for a mount. Some hosts allow no listener.
//! 3. **inotify** watches the host. The kernel detaches a mount when the host deletes or replaces
//!    the file under it, and a new file has no mount at all. The guard mounts over both, and then
//!    quarantines whatever the box could have written in the meantime.
//!
//! # Terms
//!
//! - A *guarded path* is a protected or hidden path that the guard tracks, by its path on the host.
//! - Its *cover* is its mounts in the box: the base, and the copy or whiteout on top.
//! - It is *exposed* if the box may have a way past the cover, such as an earlier descriptor.
//! - A folder above it is *pinned* by making it a mount point, which cannot be renamed.
//! - A *placeholder* is an empty file or folder on the host that exists only to be mounted on.
//!
//! # Files
//!
//! This file has the life cycle: [`Preparation`], the event loop [`Guard::serve`], and
//! [`Guard::finish`]. The data is in `state`, and `host_file` reads the host's files safely. Each
//! other file adds methods to [`Guard`]:
//!
//! | Mechanism | File | Job |
//! |---|---|---|
//! | Mounts | `roles` | Decides which paths to guard, and how |
//! | | `refresh` | Syncs each copy with the host, and notices which covers must change |
//! | | `mounts` | Builds the covers and mounts them |
//! | | `widen` | Adds the read-only paths that the user grants during the run |
//! | | `commands` | Protects a further command's folder, and checks what it has left |
//! | seccomp | `calls` | Receives, pauses and answers trapped calls |
//! | | `redirect` | Emulates a call in the copy |
//! | | `recording` | Reports each call's paths, for `boxrun undo` |
//! | | `folder_renames` | Makes folder renames work in a review workspace |
//! | | `overlays` | Handles a branch run's overlaid dependency folders |
//! | inotify | `changes` | Adds watches, dispatches events, and finds new paths to guard |
//! | | `verify` | Keeps or quarantines a change, using `state::Authors` to infer who made it |
//! | | `repositories` | Inspects and protects git repositories that appear during the run |
//! | | `tree_moves` | Follows a rename of the project itself |
//!
//! A trapped call starts at `Guard::decide`, and an inotify event at `Guard::read_changes`.

mod calls;
mod changes;
mod commands;
mod folder_renames;
mod host_file;
mod mounts;
mod overlays;
mod recording;
mod redirect;
mod refresh;
mod repositories;
mod roles;
mod state;
mod tree_moves;
mod verify;
mod widen;

pub use state::{Attempt, Guard, Options};

use super::Notifier;
use super::copies::Copies;
use super::quarantine::Quarantine;
use super::repositories::Record;
use crate::config::HostPaths;
use crate::failure::Failure;
use crate::git::hazards;
use crate::os::close_later::close_later;
use crate::os::waker::Waker;
use crate::os::watch::Watcher;
use crate::plan::host_sockets;
use crate::plan::restrict::Restricted;
use crate::policy::mount_tree::Kind;
use crate::workspace::RunId;
use anyhow::{Context, Result};
use boxrun_sandbox::strict::NamespaceHandle;
use boxrun_sandbox::strict::covers::{Base, Cover};
use boxrun_sandbox::sys::notify;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use state::{Authors, CallQueue, Placeholders, SystemCopier};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// inotify cannot watch the whole host for new Unix sockets, so they are polled at this interval.
const SOCKET_INTERVAL: Duration = Duration::from_millis(250);

/// The part of the guard's set-up that must happen before the box's mounts are made.
pub struct Preparation {
    plan: Restricted,
    host_paths: HostPaths,
    copies: Copies,
    quarantine: Quarantine,
    watcher: Watcher,
    placeholders: Placeholders,
}

fn no_watches(error: io::Error) -> Failure {
    Failure::new(format!("cannot watch the protected paths: {error}"))
}

impl Preparation {
    /// `watcher` has watched its folders since before the plan read them.
    pub fn new(
        plan: Restricted,
        host_paths: &HostPaths,
        run: &RunId,
        watcher: Option<Watcher>,
    ) -> Result<Self> {
        let mut placeholders = Placeholders::default();
        for path in &plan.placeholders {
            let folder = path.parent().map_or(Ok(()), |it| placeholders.make(it, Kind::Folder));
            folder
                .and_then(|()| placeholders.make(path, Kind::File))
                .with_context(|| format!("cannot make {}", host_paths.show(path)))?;
        }
        let mut copies = match plan.is_disposable {
            true => Copies::under(&run.folder(host_paths), host_paths),
            false => Copies::of(host_paths),
        };
        if plan.has_writable_protected_paths {
            copies.prepare().context("cannot make a folder for the box's copies")?;
        }
        let quarantine = Quarantine::of(run, host_paths);
        let watcher = watcher.map_or_else(Watcher::new, Ok).map_err(no_watches)?;
        Ok(Self { plan, host_paths: host_paths.clone(), copies, quarantine, watcher, placeholders })
    }

    /// Starts to watch the host, and completes every cover: the plan has mounted only the bases. Call
    /// this after the box's root is built and before its command starts.
    pub fn start_guard(
        self,
        namespaces: NamespaceHandle,
        listener: Option<OwnedFd>,
        options: Options,
        notifier: &dyn Notifier,
    ) -> Result<Guard<'_>> {
        let Self { plan, host_paths, copies, quarantine, watcher, placeholders } = self;
        listener.iter().for_each(notify::wake_synchronously);
        options.recorder.iter().for_each(|recorder| recorder.lock().set_sees_all_calls(true));
        let authors = match options.traps_writes {
            true => Authors::by_calls(),
            false if !plan.has_writable_protected_paths => Authors::unknown(),
            false => {
                Authors::by_activity(namespaces.open("/proc".as_ref(), OFlags::DIRECTORY)?.into())
            }
        };
        let for_copies = listener.as_ref().filter(|_| options.copies_up);
        let mut guard = Guard {
            system_copier: for_copies.map(SystemCopier::start).transpose()?,
            repositories: Record::new(&plan.repositories),
            next_socket_check: plan.may_see_host_sockets.then(|| Instant::now() + SOCKET_INTERVAL),
            plan,
            host_paths,
            options,
            notifier,
            namespaces,
            has_started: false,
            stopped: None,
            guarded: BTreeMap::new(),
            copies,
            watched_copies: HashMap::new(),
            placeholders,
            quarantine,
            waker: Waker::new()?,
            watcher,
            names: Default::default(),
            changes: BTreeMap::new(),
            deferred_folders: None,
            stale: BTreeSet::new(),
            trees: Vec::new(),
            writers: Default::default(),
            recent_quarantines: Default::default(),
            calls: CallQueue::new(listener),
            folder_renames: Default::default(),
            authors,
            activity: Default::default(),
            sockets: Vec::new(),
            said: Default::default(),
        };
        guard.start().map_err(|error| match error.raw_os_error() {
            None if error.kind() == io::ErrorKind::QuotaExceeded => no_watches(error),
            // `Failure::message_of` adds the right hint for these.
            Some(libc::ENOSPC | libc::EMFILE) => {
                Failure::new(format!("cannot cover the protected paths: {error}"))
            }
            _ => Failure::new(format!("cannot cover the protected paths: {error}"))
                .hint("run `boxrun doctor` to see what this host allows"),
        })?;
        Ok(guard)
    }
}

impl Guard<'_> {
    fn start(&mut self) -> io::Result<()> {
        let mut found = std::mem::take(&mut self.plan.found);
        self.names.add_rules(self.plan.scanner.rules());
        self.names.add_folder("hooks".as_ref());
        hazards::PARTS.iter().for_each(|(name, _)| self.names.add(name.as_ref()));
        self.watch_trees(&found)?;
        let watched = HashSet::<_>::from_iter(self.watcher.paths_mut().map(|it| it.as_os_str()));
        found.to_watch.retain(|folder| !watched.contains(folder.as_os_str()));
        self.watch(&found)?;
        self.watch_for_repositories()?;
        self.rescan_recent(&found)?;
        for (path, finding) in &found.paths {
            self.register(path, finding);
        }
        self.register_unscanned_paths()?;
        self.refresh()?;
        self.handle_early_changes()?;
        self.has_started = true;
        Ok(())
    }

    /// The descriptors to poll: the waker, inotify, and the seccomp listener if there is one.
    fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.waker.as_fd(), self.watcher.as_fd()]
            .into_iter()
            .chain(self.calls.listener.iter().map(AsFd::as_fd))
    }

    /// The event loop. It handles inotify events and trapped calls until `done` is woken.
    pub fn serve(guard: &Mutex<Self>, done: &Waker) {
        let sources: io::Result<Vec<OwnedFd>> =
            lock(guard).sources().map(|it| it.try_clone_to_owned()).collect();
        let outcome = sources.and_then(|sources| {
            let mut ready = Vec::from_iter(sources.iter().map(|it| PollFd::new(it, PollFlags::IN)));
            ready.insert(0, PollFd::new(done, PollFlags::IN));
            let mut deadline = Some(Instant::now());
            loop {
                let wait = deadline.map(|it| it.saturating_duration_since(Instant::now()));
                let wait = wait.and_then(|wait| Timespec::try_from(wait).ok());
                rustix::io::retry_on_intr(|| poll(&mut ready, wait.as_ref()))?;
                let [is_done, is_woken, has_changes, has_call] = [0, 1, 2, 3]
                    .map(|at| ready.get(at).is_some_and(|it| it.revents().contains(PollFlags::IN)));
                if is_done {
                    return Ok(());
                }
                if is_woken {
                    lock(guard).waker.reset();
                }
                // The listener hangs up once the box is gone.
                ready.retain(|it| !it.revents().contains(PollFlags::HUP));
                deadline = lock(guard).handle_wakeup(has_changes, has_call);
            }
        });
        lock(guard).stop_on_error(outcome);
    }

    /// Runs one iteration of the event loop, and returns the deadline for the next.
    fn handle_wakeup(&mut self, has_changes: bool, has_call: bool) -> Option<Instant> {
        let is_due = |(due, _): &(Instant, _)| self.authors.is_idle() || *due <= Instant::now();
        if self.deferred_folders.as_ref().is_some_and(is_due) {
            self.queue_deferred_folders();
        }
        let has_changes = has_changes || self.has_backlog();
        if !has_changes {
            self.authors.mark_all_handled();
        }
        // Receive the call first, since a signal can interrupt one that is still queued in the
        // kernel. Answer it last, so that whatever earlier calls created is covered by then.
        let mut outcome = if has_call { self.receive_call() } else { Ok(()) };
        if has_changes {
            outcome = outcome.and(self.handle_changes().map(drop));
        }
        self.authors.poll_threads(self.calls.paused_until().is_some());
        outcome = outcome.and_then(|()| self.answer_calls());
        if self.next_socket_check.is_some_and(|due| due <= Instant::now()) {
            outcome = outcome.and(self.cover_sockets());
        }
        self.stop_on_error(outcome);
        [
            self.has_backlog().then(Instant::now),
            self.authors.deadline(),
            self.calls.paused_until(),
            self.settle_records(),
            self.folder_renames.deadline(),
            self.next_socket_check,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub fn catch_up(&mut self) {
        let outcome = self.handle_all_changes().and_then(|_| self.cover_sockets());
        self.stop_on_error(outcome);
    }

    /// Call this after the box has exited. An error says why the guard killed the box.
    pub fn finish(mut self) -> Result<(), Failure> {
        // Dropping this waits for any running copy-up, which must end before the review layer is
        // read.
        drop(std::mem::take(&mut self.folder_renames));
        // Reverting a file causes new events, so repeat. The bound is for a host that never goes
        // quiet.
        for _ in 0..3 {
            match self.handle_all_changes() {
                Ok(false) => break,
                outcome => self.stop_on_error(outcome.map(drop)),
            }
        }
        let outcome = self.report_repositories();
        self.stop_on_error(outcome);
        let outcome = self.finish_copies();
        self.stop_on_error(outcome);
        // Release the mount namespace first. Otherwise the kernel would detach its mounts one at a
        // time, as each placeholder is removed.
        drop((self.namespaces, self.options, self.trees, self.authors));
        let mut slow_to_close = vec![self.watcher.into()];
        slow_to_close.extend(self.placeholders.release());
        close_later(slow_to_close);
        self.stopped.map_or(Ok(()), Err)
    }

    fn cover_sockets(&mut self) -> io::Result<()> {
        let Some(due) = &mut self.next_socket_check else { return Ok(()) };
        *due = Instant::now() + SOCKET_INTERVAL;
        let known = std::mem::replace(&mut self.sockets, host_sockets::on_host());
        let new =
            self.sockets.iter().filter(|it| !known.contains(it) && !self.plan.keeps_socket(it));
        let cover = |socket: &PathBuf| self.covers(socket, Base::Mask(Kind::File), None, true);
        let covers: Vec<Cover> = new.flat_map(cover).collect();
        self.mount_covers(&covers).map(drop)
    }
}

pub fn lock<'g, 'a>(guard: &'g Mutex<Guard<'a>>) -> MutexGuard<'g, Guard<'a>> {
    guard.lock().unwrap_or_else(PoisonError::into_inner)
}
