//! The far side. Nothing of it runs unless a link is up, or a run has not ended.

mod calls;
mod clone;
mod control;
mod keeper;
mod served;
mod spool;
mod streams;
mod supervisor;
mod visits;
mod work;

pub use calls::call;
pub use supervisor::work;

use super::wire::{greeting, mux};
use anyhow::Result;
use served::own_command;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

/// `boxrun remote serve`: gives each stream of the link on its standard streams a process. A box can be
/// started only by a process with one thread.
pub fn serve() -> Result<u8> {
    keeper::keep_memory_private()?;
    // A login script may have printed half a line.
    write!(io::stdout(), "\n{}\n", greeting()).and_then(|()| io::stdout().flush())?;
    let streams =
        [io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?];
    mux::serve(streams, accept).map(|()| 0)
}

/// If this fails, the stream ends, and the near side tries again.
fn accept(stream: UnixStream) {
    let mut command = own_command("call");
    command.stdin(OwnedFd::from(stream)).stdout(Stdio::null()).stderr(Stdio::null());
    if let Ok(mut child) = command.spawn() {
        let _ = std::thread::Builder::new().spawn(move || child.wait());
    }
}
