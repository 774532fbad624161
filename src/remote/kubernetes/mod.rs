//! A run as a Kubernetes Job, managed through the user's own `kubectl`.
//!
//! The pod only waits. The policy, the command and the secrets reach it later, over the standard
//! streams of `kubectl exec`, so none of them is ever in an API object.

mod access;
mod checks;
mod cluster;
mod hold;
mod job;
mod kubectl;
mod manifest;
mod refusal;
mod settings;
mod state;
mod untrusted;

pub use cluster::Cluster;
pub use hold::hold;
pub use job::Pod;
pub use kubectl::Kubectl;
pub use manifest::JobSpec;
