//! What `--on` names.

use super::kubernetes::Cluster;
use super::ssh::Host;
use crate::failure::Failure;
use std::fmt;

#[derive(Clone, PartialEq)]
pub enum Destination {
    Ssh(Host),
    Kubernetes(Cluster),
}

impl Destination {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        match text.split_once("://") {
            Some(("ssh", rest)) => Host::parse(rest).map(Self::Ssh),
            Some(("kubernetes", rest)) => Cluster::parse(rest).map(Self::Kubernetes),
            _ => Err(Failure::new("it is no address that boxrun knows")
                .hint("write ssh://[USER@]HOST[:PORT], or kubernetes://CONTEXT/NAMESPACE")),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssh(host) => write!(f, "ssh://{host}"),
            Self::Kubernetes(cluster) => write!(f, "kubernetes://{cluster}"),
        }
    }
}
