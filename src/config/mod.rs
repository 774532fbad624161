//! Reads profiles and other policy files into layers that remember file and line.

mod agent_rules;
pub mod allow_list;
pub mod amend;
mod ceiling;
mod cursor_ignore;
mod cursor_layers;
pub mod data;
mod digest;
mod dir_cache;
mod document;
pub mod environment;
mod files;
mod fingerprint;
pub mod host_groups;
mod host_paths;
pub mod imported_rules;
mod in_clone;
mod loader;
mod notes;
mod path_rules;
mod profiles;
#[cfg(test)]
mod properties;
mod received;
mod resolved;
mod sandbox_json;
pub mod schema;
pub mod shims;
mod state_key;
mod target;
mod text;
pub mod trust;
mod widen;

pub use digest::short_digest;
pub use dir_cache::DirCache;
pub use files::PROJECT_FILE;
pub use fingerprint::Fingerprint;
pub use host_paths::HostPaths;
pub use loader::{claims, load, rules_in};
pub use profiles::Profile;
pub use received::received;
pub use resolved::{BranchOptions, ResolvedPolicy};
pub use state_key::StateKey;
pub use target::Target;
pub use widen::{browser_ceiling, widen};
