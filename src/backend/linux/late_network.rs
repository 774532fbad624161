//! A network namespace that is made on another processor while init takes its first steps.
//!
//! Making one takes as long as fifty binds. Init cannot leave it to a thread or a child, which
//! would take the process id that the command is to have, so a child of the supervisor does it.

use super::Running;
use super::namespaces::new_network;
use crate::backend::Order;
use crate::sys::process;
use nix::sched::{CloneFlags, setns};
use nix::sys::wait::{WaitStatus, waitpid};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// For the supervisor. Only speed depends on it: if it fails, init makes the namespace itself.
pub fn offer(running: &Running) {
    let handle = &running.handle;
    let init = running.init_descriptor();
    let make = || -> io::Result<()> {
        // The user namespace that its maker is in owns it.
        setns(init?, CloneFlags::CLONE_NEWUSER)?;
        new_network()?;
        let made = File::open("/proc/self/ns/net")?;
        handle.channel.send_with(&Order::Network, &[made.as_fd()])
    };
    let maker = process::fork_to_execute(|| make().is_err().into());
    if !matches!(maker.map(|maker| waitpid(maker, None)), Ok(Ok(WaitStatus::Exited(_, 0)))) {
        handle.order(Order::Network);
    }
}

/// For init.
pub fn enter(offered: &[OwnedFd]) -> io::Result<()> {
    match offered.first().map(|made| setns(made, CloneFlags::CLONE_NEWNET)) {
        Some(Ok(())) => Ok(()),
        _ => new_network(),
    }
}
