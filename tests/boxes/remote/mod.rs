//! `--on ssh://`, against a real sshd on a second host. `make test-kubernetes` covers Kubernetes.

mod basics;
mod clone;
mod commands;
mod images;
mod links;
mod machine;
mod policy;
mod secrets;
mod setup;
mod terminal;
mod untrusted;

use machine::{FAR_HOME, FAR_STATE, Machines, ON};
