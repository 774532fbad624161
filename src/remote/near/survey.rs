//! Asks many far sides at once, since each may be slow or out of reach.

use super::record::RemoteRun;
use crate::failure::Failure;
use anyhow::Result;
use std::thread;

/// sshd starts to drop connections when ten wait to log in.
const AT_ONCE: usize = 8;

/// The answers, in the order of `runs`.
pub fn survey<T: Send>(
    runs: &[RemoteRun],
    ask: impl Fn(&RemoteRun) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let ask_some = |some: &[RemoteRun]| {
        thread::scope(|threads| {
            let asking = Vec::from_iter(
                some.iter().map(|run| thread::Builder::new().spawn_scoped(threads, || ask(run))),
            );
            let answer = |it: std::io::Result<thread::ScopedJoinHandle<_>>| {
                it?.join().unwrap_or_else(|_| Err(Failure::new("it could not be asked").into()))
            };
            Vec::from_iter(asking.into_iter().map(answer))
        })
    };
    runs.chunks(AT_ONCE).flat_map(ask_some).collect()
}
