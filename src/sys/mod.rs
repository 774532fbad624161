//! Safe wrappers over system calls. This is the only module that may use `unsafe`.

pub mod bell;
pub mod channel;
pub mod dir;
pub mod landlock;
pub mod mount;
pub mod netlink;
pub mod notify;
pub mod process;
pub mod user;
pub mod watch;

use std::io;

/// Turns the C convention, -1 and `errno`, into a `Result`.
fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
