//! What has been decided about secrets, as plain data.

use crate::policy::hosts::HostPattern;
use crate::policy::http::HttpRules;
use crate::policy::secret::{GithubRepository, Secret, named_host};
use crate::policy::wildcard::Wildcard;
use crate::policy::{Source, Sourced};
use crate::secrets::{Binding, Key, Login, Owner};

#[derive(Clone, Default)]
pub struct Secrets {
    pub bindings: Vec<Binding>,
    pub logins: Vec<Login>,
    /// The keys of logins whose files are on another machine.
    pub lent: Vec<Key>,
    pub rules: Vec<Sourced<HttpRules>>,
    /// The full names of the refs that may be pushed.
    pub push: Vec<Wildcard>,
    /// What `--github` is for.
    pub repositories: Vec<GithubRepository>,
    /// The values of the variables that the user has put in the box, which are no stranger's keys.
    pub given: Vec<String>,
    /// The hosts whose TLS ends at the supervisor.
    pub hosts: Vec<HostPattern>,
    /// For `explain`.
    pub whereabouts: Vec<Whereabouts>,
}

#[derive(Clone)]
pub struct Whereabouts {
    pub key: String,
    pub is_inside: bool,
    /// Whether it is inside against the policy's wish.
    pub is_forced: bool,
    /// Why it is inside, or for which hosts it is outside.
    pub detail: String,
    pub source: Source,
}

impl Secrets {
    /// It takes the place of an earlier one of the same name.
    pub(super) fn bind(&mut self, secret: Sourced<Secret>, owner: Owner) {
        self.bindings.retain(|earlier| earlier.secret.name != secret.name);
        self.bindings.push(Binding { secret, owner });
    }

    /// A login counts even if there is none yet, since the user may log in during the run.
    pub(super) fn hosts_to_read(&self) -> Vec<HostPattern> {
        let logins = self.logins.iter().filter(|login| login.is_outside);
        let endpoints = logins.clone().filter_map(|login| named_host(&login.oauth()?.host).ok());
        let bound = self
            .bindings
            .iter()
            .flat_map(|it| &it.secret.hosts)
            .chain(logins.flat_map(|it| &it.hosts))
            .chain(self.lent.iter().flat_map(|it| &it.hosts));
        bound.chain(self.rules.iter().map(|table| &table.host)).cloned().chain(endpoints).collect()
    }
}
