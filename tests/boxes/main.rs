//! Black-box tests: each one drives the real binary in a [`support::World`] of its own.
#![cfg(target_os = "linux")]

mod arguments;
mod as_root;
mod bad_input;
mod ceiling;
mod cursor_agent;
mod explain_agrees;
mod files;
mod git_work;
mod hidden;
mod home;
mod host_changes;
mod init;
mod missing_paths;
mod namespaces;
mod network;
mod network_bad_input;
mod network_clients;
mod network_company_proxy;
mod network_ports;
mod network_refusals;
mod network_rules;
mod network_streams;
mod new_repositories;
mod planted_links;
mod privileges;
mod programs;
mod protected;
mod sandbox_json;
mod seccomp;
mod support;
mod system_reads;
mod terminal;
mod toolchains;
mod trust;
