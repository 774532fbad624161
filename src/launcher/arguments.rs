//! Finds the paths in a command line. All other judging of it is left to the Linux boxrun.

use super::windows_path::{Mounts, WindowsPath, starts_in_windows};
use crate::failure::{Failure, status};

/// What a flag's value, or a positional argument, is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Path,
    /// In gitignore syntax.
    Pattern,
    /// A profile or a program.
    NameOrPath,
    /// The launcher's own flag.
    Distro,
}

/// Every flag that takes a value, in any command. A test checks this against clap's definition.
pub const FLAGS: &[(Kind, &[&str])] = &[
    (Kind::Path, &["-C", "--project", "--ro", "--rw", "--socket", "--dir", "--rules"]),
    (Kind::Pattern, &["--hide", "--unhide", "--protect", "--unprotect"]),
    (Kind::NameOrPath, &["-p", "--profile", "--bin", "--entrypoint", "--image"]),
    (Kind::Distro, &["--distro"]),
    (Kind::Text, &["--net", "--allow-host", "--deny-host", "--publish", "--reach-port"]),
    (Kind::Text, &["-e", "--env", "--timeout", "--workspace", "--branch", "--target"]),
    (Kind::Text, &["-c", "--mode", "--run", "--to", "--undo", "--reach", "--remove"]),
    (Kind::Text, &["--session", "--idle", "--secret", "--secrets", "--push", "--system"]),
    (Kind::Text, &["--on", "--pod-image"]),
];

/// Every command. Any other first word starts the box's command. A test checks this list too.
#[rustfmt::skip]
pub const COMMANDS: &[&str] = &[
    "allow", "apply", "approve", "auto-run", "bwrap", "completions", "deny", "diff", "discard",
    "doctor", "exec", "explain", "gate", "gc", "help", "hook", "init", "learn", "log", "logs", "man",
    "profiles", "ps", "remote", "requests", "rules", "run", "shell", "status", "stop", "system", "trust",
    "undo", "wait", "watch", "why", "wrap",
];

/// Whether a positional argument that follows these is the start of the box's command.
pub fn takes_command(earlier: &[&str]) -> bool {
    matches!(earlier, [] | ["run" | "shell" | "exec" | "learn"])
}

pub fn flag_kind(flag: &str) -> Option<Kind> {
    FLAGS.iter().find(|(_, names)| names.contains(&flag)).map(|&(kind, _)| kind)
}

/// `earlier` holds the subcommands and positional arguments before this one.
pub fn positional_kind(earlier: &[&str]) -> Kind {
    match earlier {
        ["diff" | "apply" | "discard" | "undo" | "trust", ..] | ["explain", "path"] => Kind::Path,
        ["profiles", "show"] | ["explain", "program"] => Kind::NameOrPath,
        _ => Kind::Text,
    }
}

/// Asks Windows where a path leads.
type Locate<'a> = &'a dyn Fn(&str) -> Result<WindowsPath, Failure>;

/// One argument: text, and then perhaps a path that has yet to get its Linux name.
#[derive(Debug)]
struct Word {
    text: String,
    windows_path: Option<WindowsPath>,
}

impl Word {
    fn plain(text: &str) -> Self {
        Self { text: text.into(), windows_path: None }
    }

    /// `flag` is what precedes the value in the same argument, such as `--ro=`.
    fn with_value(flag: &str, kind: Kind, value: &str, locate: Locate) -> Result<Self, Failure> {
        let (negation, path) = match value.strip_prefix('!') {
            Some(rest) if kind == Kind::Pattern => ("!", rest),
            _ => ("", value),
        };
        let is_path = match kind {
            Kind::Path | Kind::Pattern => true,
            Kind::NameOrPath => path.contains(['/', '\\']) || path.ends_with(".toml"),
            Kind::Text | Kind::Distro => false,
        };
        let is_share = kind != Kind::Pattern && path.starts_with("//");
        if is_path && (is_share || starts_in_windows(path)) {
            // With one slash, a pattern would start at the project as well as at the root.
            let anchor = if kind == Kind::Pattern { "/" } else { "" };
            Ok(Self {
                text: format!("{flag}{negation}{anchor}"),
                windows_path: Some(locate(path)?),
            })
        } else if is_path && !path.starts_with('/') {
            Ok(Self::plain(&format!("{flag}{}", value.replace('\\', "/"))))
        } else {
            Ok(Self::plain(&format!("{flag}{value}")))
        }
    }
}

#[derive(Debug, Default)]
pub struct Arguments {
    /// The last `--distro`.
    pub distro: Option<String>,
    words: Vec<Word>,
}

impl Arguments {
    pub fn read(given: &[String], locate: Locate) -> Result<Self, Failure> {
        let (mut read, mut positionals) = (Self::default(), Vec::new());
        let mut given = given.iter().map(String::as_str);
        while let Some(word) = given.next() {
            let is_own =
                word.starts_with('-') || (positionals.is_empty() && COMMANDS.contains(&word));
            // The box's command, and what follows `bwrap`, is meant for Linux and is not translated.
            if word == "--"
                || (!is_own && takes_command(&positionals))
                || (word == "bwrap" && read.words.is_empty())
            {
                read.words.extend([word].into_iter().chain(given).map(Word::plain));
                break;
            }
            if word == "-" || !word.starts_with('-') {
                read.words.push(Word::with_value("", positional_kind(&positionals), word, locate)?);
                positionals.push(word);
                continue;
            }
            match split_flag(word) {
                None => read.words.push(Word::plain(word)),
                Some((Kind::Distro, _, value)) => {
                    read.distro = Some(distro_name(value.or_else(|| given.next()))?);
                }
                Some((kind, flag, Some(value))) => {
                    read.words.push(Word::with_value(flag, kind, value, locate)?);
                }
                Some((kind, flag, None)) => {
                    read.words.push(Word::plain(flag));
                    let value = given.next().map(|value| Word::with_value("", kind, value, locate));
                    read.words.extend(value.transpose()?);
                }
            }
        }
        Ok(read)
    }

    pub fn places(&self) -> impl Iterator<Item = &WindowsPath> {
        self.words.iter().filter_map(|word| word.windows_path.as_ref())
    }

    pub fn in_linux(&self, mounts: &Mounts) -> Result<Vec<String>, Failure> {
        let spell = |Word { text, windows_path }: &Word| match windows_path {
            Some(windows_path) => Ok(format!("{text}{}", windows_path.in_linux(mounts)?)),
            None => Ok(text.clone()),
        };
        self.words.iter().map(spell).collect()
    }
}

/// Splits `--ro=X`, `-CX`, `-C=X` or `-qCX` before `X`. `None` if the flag takes no value.
fn split_flag(word: &str) -> Option<(Kind, &str, Option<&str>)> {
    let (kind, end) = if word.starts_with("--") {
        let end = word.find('=').unwrap_or(word.len());
        (flag_kind(&word[..end])?, end)
    } else {
        let mut letters = word.char_indices().skip(1);
        letters.find_map(|(at, letter)| Some((flag_kind(&format!("-{letter}"))?, at + 1)))?
    };
    let (flag, value) = word.split_at(end + usize::from(word[end..].starts_with('=')));
    Some((kind, flag, (end < word.len()).then_some(value)))
}

fn distro_name(value: Option<&str>) -> Result<String, Failure> {
    value.filter(|name| !name.is_empty() && !name.starts_with('-')).map(Into::into).ok_or_else(
        || {
            Failure::new("--distro needs the name of a WSL distribution")
                .hint("list them with: wsl --list --verbose")
                .status(status::USAGE)
        },
    )
}
