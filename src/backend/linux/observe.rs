//! Sees which paths a box names, for `boxrun learn`. Every call goes on unchanged, and a box can
//! mislead this at will, so nothing is enforced here.

use super::seccomp::AUDIT_ARCH;
use crate::plan::missed::Use;
use crate::sys::notify;
use libc::*;
use rustix::event::{PollFd, PollFlags, poll};
use std::ffi::{CStr, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::{ffi::OsStrExt, fs::FileExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Copy)]
enum Purpose {
    Is(Use),
    /// The flags of `open` follow the path.
    Open,
    /// A pointer to them does.
    OpenHow,
}

/// Calls whose first arguments are a folder's descriptor and a path.
const RELATIVE: &[(c_long, Purpose)] = &[
    (SYS_openat, Purpose::Open),
    (SYS_openat2, Purpose::OpenHow),
    (SYS_execveat, Purpose::Is(Use::Execute)),
    (SYS_mkdirat, Purpose::Is(Use::MakeFolder)),
    (SYS_newfstatat, Purpose::Is(Use::Look)),
    (SYS_statx, Purpose::Is(Use::Look)),
    (SYS_faccessat, Purpose::Is(Use::Look)),
    (SYS_faccessat2, Purpose::Is(Use::Look)),
];

/// Calls whose first argument is a path.
const PLAIN: &[(c_long, Purpose)] = &[
    (SYS_execve, Purpose::Is(Use::Execute)),
    (SYS_chdir, Purpose::Is(Use::Read)),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, Purpose::Open),
    #[cfg(target_arch = "x86_64")]
    (SYS_mkdir, Purpose::Is(Use::MakeFolder)),
    #[cfg(target_arch = "x86_64")]
    (SYS_stat, Purpose::Is(Use::Look)),
    #[cfg(target_arch = "x86_64")]
    (SYS_lstat, Purpose::Is(Use::Look)),
    #[cfg(target_arch = "x86_64")]
    (SYS_access, Purpose::Is(Use::Look)),
];

/// From here on, those calls of this process and its descendants wait for [`serve`].
pub fn install() -> io::Result<OwnedFd> {
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip = |k, if_equal, if_not| instruction(BPF_JMP | BPF_JEQ | BPF_K, k, if_equal, if_not);
    let answer = |action| instruction(BPF_RET | BPF_K, action, 0, 0);
    // Of two filters the stricter answer wins, so what the box's own refuses stays refused.
    let mut filter = vec![
        load(std::mem::offset_of!(seccomp_data, arch)),
        skip(AUDIT_ARCH, 1, 0),
        answer(SECCOMP_RET_ALLOW),
        load(std::mem::offset_of!(seccomp_data, nr)),
    ];
    for &(call, _) in RELATIVE.iter().chain(PLAIN) {
        filter.extend([skip(call as u32, 0, 1), answer(SECCOMP_RET_USER_NOTIF)]);
    }
    filter.push(answer(SECCOMP_RET_ALLOW));
    notify::listen(&filter)
}

/// Notes each path, as the box spells it, before its call goes on. Returns when the box is gone.
pub fn serve(listener: &OwnedFd, note: impl Fn(PathBuf, Use)) -> io::Result<()> {
    loop {
        let mut ready = [PollFd::new(listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
        if !ready[0].revents().contains(PollFlags::IN) {
            return Ok(());
        }
        let outcome = notify::receive(listener).and_then(|call| {
            if let Some((path, usage)) = decode(&call) {
                note(path, usage);
            }
            notify::proceed(listener, &call)
        });
        match outcome {
            Err(error) if !matches!(error.raw_os_error(), Some(ENOENT | EINTR)) => {
                return Err(error);
            }
            _ => {}
        }
    }
}

fn decode(call: &seccomp_notif) -> Option<(PathBuf, Use)> {
    let among = |calls: &[(c_long, Purpose)]| {
        calls.iter().find(|known| known.0 == c_long::from(call.data.nr)).map(|known| known.1)
    };
    let [first, second, third, ..] = call.data.args;
    let (purpose, folder, address, flags) = match among(RELATIVE) {
        Some(purpose) => (purpose, first as c_int, second, third),
        None => (among(PLAIN)?, AT_FDCWD, first, second),
    };
    let process = Path::new("/proc").join(call.pid.to_string());
    let memory = fs::File::open(process.join("mem")).ok()?;
    let mut bytes = [0; PATH_MAX as usize];
    let length = memory.read_at(&mut bytes, address).ok()?;
    let named =
        CStr::from_bytes_until_nul(&bytes[..length]).ok().filter(|name| !name.is_empty())?;
    let named = Path::new(OsStr::from_bytes(named.to_bytes()));
    let path = match folder {
        _ if named.is_absolute() => named.into(),
        AT_FDCWD => process.join("cwd").read_link().ok()?.join(named),
        _ => process.join(format!("fd/{folder}")).read_link().ok()?.join(named),
    };
    let usage = match purpose {
        Purpose::Is(usage) => usage,
        Purpose::Open => use_of(flags),
        Purpose::OpenHow => {
            let mut how = [0; size_of::<u64>()];
            memory.read_exact_at(&mut how, flags).ok()?;
            use_of(u64::from_ne_bytes(how))
        }
    };
    path.is_absolute().then(|| (path.components().collect(), usage))
}

fn use_of(flags: u64) -> Use {
    match flags as c_int {
        flags if flags & O_PATH != 0 => Use::Look,
        flags if flags & (O_WRONLY | O_RDWR) != 0 => Use::Write,
        _ => Use::Read,
    }
}
