//! A Linux sandbox with one fixed, strict shape.
//!
//! The command gets new user, PID, mount, IPC, UTS and cgroup namespaces, and a network namespace
//! unless the spec shares the host's. Its root is read-only and holds only what the steps put there.
//! It has no capability, cannot gain one, and runs under seccomp and Landlock. The sandbox's first
//! process stays as its init; when the command ends, or the caller does, every process is killed.
//!
//! This needs Linux 5.12 or later, with unprivileged user namespaces. Landlock is used as far as the
//! kernel has it: file rules need Linux 5.19, and the limits on signals and abstract sockets need 6.12.
//! [`probe`] tells what a host lacks. Start with [`Sandbox`].

pub mod additions;
mod bpf;
mod caller;
mod copy_up;
pub mod covers;
mod fake_root;
mod fresh;
mod handle;
mod init;
mod landlock;
mod layers;
pub mod observe;
pub mod probe;
mod readonly_file;
mod root;
mod sandbox;
mod seccomp;
mod sockets;
mod spec;
pub mod starts;
mod system;
pub mod traps;
mod unreachable;

pub use caller::{Caller, PathArgument};
pub use copy_up::{CopyUp, Moved};
pub use fake_root::pretend_to_be_root;
pub use fresh::serve_as_init;
pub use handle::{NamespaceHandle, RootHandle};
pub use readonly_file::reopen_readonly;
pub use sandbox::Sandbox;
pub use sockets::{SocketKind, Sockets};
pub use spec::{Layer, LayerSource, Limits, Namespaces, Network, Root, SandboxSpec, Traps};
pub use system::{Part, SystemTree};
