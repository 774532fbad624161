//! The target `kubernetes://CONTEXT/NAMESPACE`.

use crate::failure::{Failure, status};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub(super) context: String,
    pub(super) namespace: String,
}

impl Cluster {
    /// `text` is what follows `kubernetes://`. A context may hold slashes, as those of EKS do.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let invalid = |cause: String| Failure::new(cause).status(status::USAGE);
        let parts = text.rsplit_once('/').filter(|(context, namespace)| {
            !context.is_empty() && !namespace.is_empty() && !context.contains(char::is_control)
        });
        let Some((context, namespace)) = parts else {
            return Err(invalid(format!("`kubernetes://{text}` needs a context and a namespace"))
                .hint("write kubernetes://CONTEXT/NAMESPACE, such as kubernetes://dev/agents")
                .hint("`kubectl config get-contexts` lists your contexts"));
        };
        if !is_dns_label(namespace) {
            return Err(invalid(format!("`{namespace}` is not the name of a namespace")).hint(
                "write up to 63 lower-case letters, digits and hyphens, with no hyphen at either end",
            ));
        }
        Ok(Self { context: context.into(), namespace: namespace.into() })
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.context, self.namespace)
    }
}

/// The form of a namespace's name, and of a Job's.
pub fn is_dns_label(name: &str) -> bool {
    is_label_value(name) && !name.contains(|c: char| c.is_ascii_uppercase() || "_.".contains(c))
}

pub fn is_label_value(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_namespace_follows_the_last_slash() {
        let text = "me@arn:aws:eks:eu-west-1:1234:cluster/dev/agents";
        let cluster = Cluster::parse(text).unwrap();
        assert_eq!(cluster.context, "me@arn:aws:eks:eu-west-1:1234:cluster/dev");
        assert_eq!(cluster.namespace, "agents");
        assert_eq!(cluster.to_string(), text);
    }

    #[test]
    fn a_missing_part_or_a_bad_namespace_is_a_usage_error() {
        let long = format!("dev/{}", "a".repeat(64));
        for text in
            ["", "dev", "dev/", "/a", "d\0v/a", "dev/A", "dev/-a", "dev/a.b", "dev/é", &long]
        {
            let failure = Cluster::parse(text).unwrap_err();
            assert_eq!(failure.status, status::USAGE, "{text}");
            assert!(!failure.message.hints.is_empty(), "{text}");
        }
    }
}
