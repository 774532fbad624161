//! The box's home: its files before a run, and its logins during and after one.

mod answers;
mod backups;
mod briefing;
mod carried;
mod claim;
mod fields;
mod live_sync;
mod make_room;
mod mcp_secrets;
mod mcp_servers;
pub mod packaged_etc;
mod prepared;
mod records;
mod settings;
mod sync;
mod trusted_folders;

pub use prepared::Home;
