//! Asks the user's package managers which hosts they use, without the network.

mod conda;
pub mod node;
pub mod python;
pub mod rust;
mod system;

use super::text::Url;
use super::user::User;
use crate::policy::hosts::HostPattern;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread;

pub struct Manager {
    /// The programs and files that the answer depends on.
    pub programs: &'static [&'static str],
    pub files: fn(&User) -> Vec<PathBuf>,
    /// All are asked at once.
    questions: &'static [fn(&User) -> Vec<HostPattern>],
}

pub const ALL: [Manager; 5] =
    [node::MANAGER, python::MANAGER, rust::MANAGER, conda::MANAGER, system::MANAGER];

pub fn ask(user: &User) -> Vec<String> {
    let hosts: BTreeSet<_> = thread::scope(|threads| {
        let questions = ALL.iter().flat_map(|manager| manager.questions);
        let start = |ask: &'static fn(&User) -> _| {
            (ask, thread::Builder::new().spawn_scoped(threads, move || ask(user)))
        };
        let answers = Vec::from_iter(questions.map(start)).into_iter().flat_map(|(ask, thread)| {
            thread.map_or_else(|_| ask(user), |thread| thread.join().unwrap_or_default())
        });
        answers.map(|host: HostPattern| host.to_string()).collect()
    });
    hosts.into_iter().collect()
}

fn hosts(urls: impl IntoIterator<Item = Url>) -> Vec<HostPattern> {
    urls.into_iter().map(|url| url.pattern).collect()
}

/// The URLs in the variables whose names are `wanted`.
fn in_variables(user: &User, wanted: impl Fn(&str) -> bool) -> Vec<Url> {
    let named = user.variables.iter().filter(|(name, _)| wanted(&name.to_ascii_uppercase()));
    named.flat_map(|(_, value)| super::text::urls(value)).collect()
}
