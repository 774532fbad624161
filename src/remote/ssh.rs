//! Reaches a machine with the user's own `ssh`. The commands that it runs there hold none of their text.

use super::wire::{GREETING, PROTOCOL, build};
use crate::failure::Failure;
use std::fmt;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;
use std::process::Command;

/// Where the copies of boxrun go, each in a folder named for its build. This is in the folder of the
/// shims, which no box may write. The state folder would not do, since a box must be able to run boxrun.
const COPIES: &str = "${XDG_DATA_HOME:-$HOME/.local/share}/boxrun/bin/builds";

#[derive(Clone, PartialEq)]
pub struct Host {
    user: Option<String>,
    name: String,
    port: Option<NonZeroU16>,
}

impl Host {
    /// Reads `[USER@]HOST[:PORT]`. An ssh config may put both names into a shell's command line, so
    /// they must be plain.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let invalid = |part: &str| {
            Failure::new(format!("its {part} is not valid")).hint("write ssh://[USER@]HOST[:PORT]")
        };
        let is_plain = |word: &str, also: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || also.contains(c);
            (1..=255).contains(&word.len())
                && !word.starts_with('-')
                && word.chars().all(is_allowed)
        };
        let text = text.strip_suffix('/').unwrap_or(text);
        let (user, rest) =
            text.rsplit_once('@').map_or((None, text), |(user, it)| (Some(user), it));
        let with_port = rest.rsplit_once(':').filter(|_| !rest.ends_with(']'));
        let (name, port) = with_port.map_or((rest, None), |(name, port)| (name, Some(port)));
        let name = match name.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(address) if address.parse::<Ipv6Addr>().is_ok() => address,
            _ if is_plain(name, "-_.") => name,
            _ => return Err(invalid("host")),
        };
        if user.is_some_and(|user| !is_plain(user, "-_.@+")) {
            return Err(invalid("user"));
        }
        let port = port.map(str::parse).transpose().map_err(|_| invalid("port"))?;
        Ok(Self { user: user.map(String::from), name: name.into(), port })
    }

    /// Starts the far side: this very build if the machine has it, or else any that speaks this
    /// protocol. With neither, it greets with protocol 0.
    pub fn serve(&self, ssh: Command, may_ask: bool) -> Command {
        let build = build();
        let places = format!(
            r#""{COPIES}"/*/boxrun boxrun "$HOME/.local/bin/boxrun" "$HOME/.cargo/bin/boxrun""#
        );
        let script = format!(
            r#"cd /; found=missing; for wanted in "{PROTOCOL} {build} " "{PROTOCOL} "; do for it in {places}; do
                command -v "$it" >/dev/null || continue; found=old;
                case $("$it" remote greet </dev/null 2>/dev/null) in "{GREETING} $wanted"*) exec "$it" remote serve;; esac;
            done; done; echo; echo {GREETING} 0 $found $(uname -sm)"#
        );
        self.run(ssh, may_ask, &script)
    }

    /// Installs the program on its standard input, if that runs there.
    pub fn install(&self, ssh: Command) -> Command {
        let script = format!(
            r#"set -e; umask 077; to="{COPIES}/{}"; mkdir -p "$to"; cd "$to"; trap "rm -f new.$$" EXIT;
            cat >new.$$; chmod 700 new.$$; ./new.$$ remote greet; mv -f new.$$ boxrun"#,
            build()
        );
        self.run(ssh, true, &script)
    }

    /// The login shell may be fish or csh, so the script is one quoted line for `sh`.
    fn run(&self, mut ssh: Command, may_ask: bool, script: &str) -> Command {
        // As scp does. The far side must not get the user's agent or screen, and a forwarded port would
        // clash between two links.
        ssh.args(["-T", "-a", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none"]);
        ssh.args((!may_ask).then_some("-oBatchMode=yes"));
        ssh.args(self.user.iter().flat_map(|user| ["-l", user]));
        ssh.args(self.port.map(|port| format!("-p{port}")));
        let line = Vec::from_iter(script.lines().map(str::trim)).join(" ");
        ssh.args(["--", &self.name, &format!("sh -c '{line}'")]);
        ssh
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        match self.name.contains(':') {
            true => write!(f, "[{}]", self.name)?,
            false => f.write_str(&self.name)?,
        }
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Host;

    #[test]
    fn an_address_reads_back_as_it_was_written() {
        for text in ["vm", "me@vm", "me@corp.test@vm.test:2222", "[2001:db8::1]", "me@[::1]:22"] {
            assert_eq!(Host::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn nothing_that_ssh_or_a_shell_would_interpret_is_an_address() {
        let options = ["-oProxyCommand=x", "-l@vm", "vm -v", "$(x)", "`x`@vm", "vm;x", "%h"];
        let broken =
            ["", "@vm", "me@", "vm:", "vm:0", "vm:65536", "vm/path", "::1", "[vm]", "vm\n"];
        for text in options.iter().chain(&broken) {
            assert!(Host::parse(text).is_err(), "{text}");
        }
    }
}
