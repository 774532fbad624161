//! Which of git's settings hold a secret, and which cannot make it run a program.

use super::config::Variable;

/// A list of what is safe, since git keeps gaining settings that name a program.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
    "core.ignorecase", "core.precomposeunicode", "core.symlinks", "core.autocrlf", "core.eol",
    "core.safecrlf", "core.quotepath", "core.sparsecheckout", "core.sparsecheckoutcone",
    "extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig",
    "extensions.relativeworktrees", "lfs.repositoryformatversion",
    "user.name", "user.email", "user.useconfigonly", "init.defaultbranch", "commit.gpgsign", "tag.gpgsign",
    "branch.merge", "branch.rebase", "branch.description",
    "branch.vscode-merge-base", "remote.fetch", "remote.push", "remote.tagopt", "remote.prune",
    "remote.gh-resolved", "submodule.active", "pull.rebase", "pull.ff",
    "push.default", "push.autosetupremote", "fetch.prune", "gc.auto", "maintenance.auto",
];

/// Harmless, unless the address names a helper program, as `ext::sh` does. Git takes an address
/// for a remote's name too.
const ADDRESSES: &[&str] = &[
    "remote.url",
    "remote.pushurl",
    "submodule.url",
    "branch.remote",
    "branch.pushremote",
    "remote.pushdefault",
];

impl Variable {
    pub fn is_harmless(&self) -> bool {
        let address = String::from_utf8_lossy(self.value.as_deref().unwrap_or_default());
        let plain = match address.split_once("://") {
            Some((scheme, _)) => ["https", "http", "ssh", "git", "file"].contains(&scheme),
            None => !address.contains("::") && !address.starts_with('-'),
        };
        HARMLESS.iter().any(|key| self.is(key))
            || (plain && ADDRESSES.iter().any(|key| self.is(key)))
    }

    /// Whether this holds a credential, or leads git to one.
    pub fn is_credential(&self) -> bool {
        const NAMES: &[&str] =
            &["token", "pass", "secret", "auth", "apikey", "api-key", "cookie", "header", "sslkey"];
        const TEXTS: &[&str] =
            &["token=", "password=", "authorization:", "bearer ", "ghp_", "github_pat_", "glpat-"];
        let name = self.name.replace("author", "");
        let mut texts = self
            .subsection
            .iter()
            .chain(&self.value)
            .map(|text| String::from_utf8_lossy(text).to_ascii_lowercase());
        self.section == "credential"
            || (self.section != "alias" && NAMES.iter().any(|word| name.contains(word)))
            || texts.any(|text| has_login(&text) || TEXTS.iter().any(|word| text.contains(word)))
            || (self.name == "proxy" && self.value.as_ref().is_some_and(|url| url.contains(&b'@')))
    }
}

/// Whether a URL in `text` has a password, or a user name that may well be a token.
fn has_login(text: &str) -> bool {
    text.match_indices("://").any(|(at, _)| {
        let authority = text[at + 3..].split('/').next().unwrap_or_default();
        let login = authority.rsplit_once('@').map(|(login, _)| login);
        login.is_some_and(|login| login.contains(':') || !text[..at].ends_with("ssh"))
    })
}

#[cfg(test)]
mod tests {
    use crate::git::config::parse;

    #[test]
    fn credentials_are_told_from_other_settings() {
        let is_credential = |text: &str| parse(text.as_bytes()).unwrap()[0].is_credential();
        for text in [
            "[credential]helper=store",
            "[http \"https://example.com\"]extraHeader=X: y",
            "[url \"https://dummy@example.com/\"]insteadOf=https://example.com/",
            "[http]proxy=me:dummy@proxy.example:8080",
            "[github]token=dummy",
            "[sendemail]smtpPass=dummy",
        ] {
            assert!(is_credential(text), "{text}");
        }
        for text in [
            "[user]email=me@example.com",
            "[url \"ssh://git@example.com/\"]insteadOf=https://example.com/",
            "[alias]authors=shortlog",
        ] {
            assert!(!is_credential(text), "{text}");
        }
    }

    #[test]
    fn only_known_settings_and_plain_addresses_are_harmless() {
        let is_harmless = |text: &str| parse(text.as_bytes()).unwrap()[0].is_harmless();
        assert!(
            is_harmless("[branch \"a\"]merge=x")
                && is_harmless("[remote \"o\"]url=git@example.com:a")
        );
        for text in ["[core]fsmonitor=x", "[include]path=x", "[remote \"o\"]url=ext::x", "[new]key"]
        {
            assert!(!is_harmless(text), "{text}");
        }
    }
}
