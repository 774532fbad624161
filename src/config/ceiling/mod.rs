//! Applies the admin's policy: grants are intersected with its lists, its deny rules are added, and
//! its single values are upper bounds.

mod file;
mod paths;
mod programs;

pub use file::{Ceiling, PATH};

use crate::policy::hosts::{HostCeiling, HostPattern};
use crate::policy::quantity::Published;
use crate::policy::stack::{LeftOut, Obstacle};
use crate::policy::value::{
    ImageSpec, NetworkMode, ReadScope, SecretsMode, SystemMode, TmpMode, VariablePattern,
};
use crate::policy::web_address::WebAddress;
use crate::policy::{Arity, Policy, PolicyLayer, Setting, Sourced};

impl Ceiling<'_> {
    pub fn cap(&self, policy: &Policy, left_out: &mut Vec<LeftOut>) -> Policy {
        let mut capped = Policy::default();
        for setting in policy.settings() {
            match self.remainder_of(&setting) {
                None => capped.apply(setting),
                Some(rest) => {
                    left_out.push(LeftOut::new(&setting, Obstacle::Admin));
                    rest.into_iter().for_each(|setting| capped.apply(setting));
                }
            }
        }
        for setting in self.layer.iter().filter(|setting| is_imposed(setting)) {
            capped.apply(setting.clone());
        }
        self.close_bypasses(&mut capped, left_out);
        let list = |key, hosts: &[Sourced<HostPattern>]| {
            let value = hosts.iter().map(|host| host.value.clone()).collect();
            self.source_of(key).map(|source| Sourced { value, source: source.clone() })
        };
        capped.host_ceilings = policy.host_ceilings.clone();
        capped.host_ceilings.push(HostCeiling {
            allow: list("network.allow", &self.admin.allow_hosts),
            allow_private: list("network.allow_private", &self.admin.allow_private),
        });
        capped.read_ceiling = match (policy.read_ceiling.clone(), self.file_trees(paths::Use::Read))
        {
            (Some(earlier), Some(own)) => Some(paths::in_both(&earlier, &own)),
            (earlier, own) => earlier.or(own),
        };
        capped
    }

    /// The only pages that may open in the host's browser, if the admin has listed any.
    pub fn pages(&self) -> Option<Sourced<Vec<WebAddress>>> {
        let value = self.admin.browser.iter().map(|page| page.value.clone()).collect();
        self.source_of("network.browser").map(|source| Sourced { value, source: source.clone() })
    }

    /// The part of `setting` that the admin allows, or `None` if it is allowed unchanged.
    fn remainder_of(&self, setting: &Sourced<Setting>) -> Option<PolicyLayer> {
        use Setting::*;
        let key = setting.key();
        let admins = || self.layer.iter().filter(|own| own.key().name == key.name);
        let rest = match &setting.value {
            Readonly(_) | Writable(_) | Socket(_) | Copy(_) | Sync(_) | Share(_) | Search(_)
            | Install(_) | Show(_) => self.path_remainder_of(setting)?,
            Program(_) | Command(_) => self.program_remainder_of(setting)?,
            // The host rules are capped when a host is judged.
            AllowHost(_) | AllowPrivate(_) => return None,
            value if is_imposed(value) || !self.has_key(key.name) => return None,
            value if key.arity == Arity::One => {
                return self.admin.is_widened_by(value).then(|| admins().cloned().collect());
            }
            Pass(wanted) => self.variables_remainder_of(wanted)?,
            Browser(page) if self.admin.browser.iter().any(|own| own.covers(page)) => return None,
            Unhide(pattern) | Unprotect(pattern) if pattern.negated => return None,
            Publish(_) if admins().any(|own| own.value == Publish(Published::Auto)) => return None,
            value if admins().any(|own| own.value == *value) => return None,
            _ => Vec::new(),
        };
        Some(
            rest.into_iter()
                .map(|value| Sourced { value, source: setting.source.clone() })
                .collect(),
        )
    }

    fn variables_remainder_of(&self, wanted: &VariablePattern) -> Option<Vec<Setting>> {
        // Only a `*` matches a `*`, so a pattern that matches another's text covers it.
        let covers =
            |wide: &VariablePattern, narrow: &VariablePattern| wide.matches(&narrow.to_string());
        let allowed = self.admin.pass.iter().map(|pattern| &pattern.value);
        if allowed.clone().any(|own| covers(own, wanted)) {
            return None;
        }
        Some(allowed.filter(|own| covers(wanted, own)).cloned().map(Setting::Pass).collect())
    }

    /// Lowers any mode that would bypass one of the admin's lists, as `network.mode = "host"` does.
    fn close_bypasses(&self, policy: &mut Policy, left_out: &mut Vec<LeftOut>) {
        let has_deny = !self.admin.deny_hosts.is_empty();
        let (read, tmp) = (!self.has_key("filesystem.read"), !self.has_key("filesystem.tmp"));
        // SSH_AUTH_SOCK can name any socket.
        let agent = !self.has_key("process.ssh_agent");
        let keychain = !self.has_key("process.keychain");
        for (list, applies, most) in [
            ("network.allow", true, Setting::Network(NetworkMode::Public)),
            ("network.allow_private", true, Setting::Network(NetworkMode::Public)),
            ("network.reach_ports", true, Setting::Network(NetworkMode::Public)),
            ("http", true, Setting::Network(NetworkMode::Public)),
            (
                "agent.secrets",
                *self.admin.agent_secrets == SecretsMode::Outside,
                Setting::Network(NetworkMode::Public),
            ),
            ("network.deny", has_deny, Setting::Network(NetworkMode::Public)),
            ("filesystem.readonly", read, Setting::Read(ReadScope::Granted)),
            ("filesystem.readonly", tmp, Setting::Tmp(TmpMode::Private)),
            ("filesystem.writable", tmp, Setting::Tmp(TmpMode::Private)),
            ("programs.allow", !self.has_key("system.mode"), Setting::System(SystemMode::Readonly)),
            ("programs.allow", !self.has_key("system.image"), Setting::Image(ImageSpec::Host)),
            ("filesystem.sockets", agent, Setting::SshAgent(false)),
            ("filesystem.readonly", agent, Setting::SshAgent(false)),
            ("filesystem.writable", agent, Setting::SshAgent(false)),
            ("filesystem.readonly", keychain, Setting::Keychain(false)),
            ("filesystem.writable", keychain, Setting::Keychain(false)),
        ] {
            let Some(source) = self.source_of(list).filter(|_| applies) else { continue };
            let now = policy.settings().into_iter().find(|now| now.key().name == most.key().name);
            if let Some(now) = now.filter(|now| now.value != most && !policy.is_widened_by(&most)) {
                left_out.push(LeftOut::new(&now, Obstacle::Admin));
                policy.apply(Sourced { value: most, source: source.clone() });
            }
        }
    }
}

/// What the admin's file adds to every policy.
fn is_imposed(setting: &Setting) -> bool {
    use Setting::*;
    matches!(
        setting,
        Protect(_)
            | Hide(_)
            | Fields(_)
            | Hold(_)
            | Set(_)
            | DenyHost(_)
            | Http(_)
            | CommandAsk(_)
            | CommandDeny(_)
    )
}
