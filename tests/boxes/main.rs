//! Black-box tests: each one drives the real binary in a [`support::World`] of its own.
#![cfg(target_os = "linux")]

mod arguments;
mod as_root;
mod bad_input;
mod ceiling;
mod cursor_agent;
mod files;
mod home;
mod init;
mod namespaces;
mod network;
mod planted_links;
mod privileges;
mod programs;
mod sandbox_json;
mod seccomp;
mod support;
mod terminal;
mod toolchains;
mod trust;
