//! What runs outside the box, where nothing that a box wrote may be picked up by accident.

use crate::config::{self, Places};
use crate::failure::Failure;
use crate::policy::value::CommandMode;
use crate::policy::{Policy, Setting, Source, Sourced};
use crate::rules::programs::only_looks;
use crate::rules::reach::{self, Reach};
use crate::rules::{self, Part, Rule, RuleSet, Script, Subject};
use anyhow::Result;
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const SYSTEM_FOLDERS: [&str; 2] = ["/usr/bin", "/bin"];

/// `program`, found where no box can write, with a PATH that leads to no such place.
pub fn command(program: &str, places: &Places, policy: &Policy) -> Result<Command> {
    let path = find(program, places, policy)
        .filter(|path| !is_boxes(path, places, policy))
        .ok_or_else(|| {
            Failure::new(format!("cannot find `{program}` outside the project"))
                .hint("install it where no box can write, and put it on PATH or give its full path")
        })?;
    let mut command = Command::new(path);
    command.env("PATH", env::join_paths(search_path(places, policy))?).env_remove("BASH_ENV");
    Ok(command)
}

fn search_path(places: &Places, policy: &Policy) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let kept: Vec<_> =
        env::split_paths(&path).filter(|folder| !is_boxes(folder, places, policy)).collect();
    // An empty PATH would mean the working directory.
    if kept.is_empty() { SYSTEM_FOLDERS.map(Into::into).into() } else { kept }
}

fn find(program: &str, places: &Places, policy: &Policy) -> Option<PathBuf> {
    if program.contains('/') {
        return Some(
            program.strip_prefix("~/").map_or(program.into(), |rest| places.home.join(rest)),
        );
    }
    search_path(places, policy).into_iter().map(|folder| folder.join(program)).find(|path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
}

/// Whether a box could have chosen what is at `path`. A relative one may lead anywhere.
fn is_boxes(path: &Path, places: &Places, policy: &Policy) -> bool {
    let mut on_the_way = path.ancestors().filter_map(|step| step.canonicalize().ok());
    let granted = policy.writable.iter().filter_map(|grant| {
        let in_home = grant.0.strip_prefix("~").map(|rest| places.home.join(rest));
        in_home.unwrap_or_else(|_| places.project.join(&grant.0)).canonicalize().ok()
    });
    let writable: Vec<_> = granted.chain([places.project.clone(), places.state.clone()]).collect();
    path.is_relative() || on_the_way.any(|real| writable.iter().any(|top| real.starts_with(top)))
}

/// Whether one of the programs is the project's own, and no rule spells out its path.
pub fn runs_unnamed_project_file(
    script: &Script,
    rules: &RuleSet,
    places: &Places,
    policy: &Policy,
) -> bool {
    script.parts.iter().any(|part| {
        let text = part.text();
        let is_named = |program: &str| {
            rules.unboxed.iter().filter(|rule| rule.matches_command(&text)).any(|rule| {
                matches!(&rule.subject, Subject::Command { pattern, .. }
                    if pattern.pieces()[0].split(' ').any(|word| word == program))
            })
        };
        [part.words.first(), part.unwrapped().first()].into_iter().flatten().any(|word| {
            let path = find(word.value.as_deref().unwrap_or(&word.text), places, policy);
            path.is_some_and(|path| is_boxes(&path, places, policy))
                && !(word.text.contains('/') && is_named(&word.text))
        })
    })
}

/// Whether the admin lets the user take a command out of its box at a prompt. One who forbids
/// `everything`, or lists what may be unboxed, does not.
pub fn is_open(places: &Places) -> bool {
    let any = String::from("Bash(*)");
    let wishes =
        [Setting::CommandMode(CommandMode::Everything), Setting::CommandUnboxed(any.clone())];
    let flags = wishes.map(|value| Sourced { value, source: Source::Flag }).into();
    config::load(places, Some("default".as_ref()), flags).is_ok_and(
        |config::Loaded { policy, .. }| {
            *policy.command_mode == CommandMode::Everything
                && policy.command_unboxed.iter().any(|rule| rule.value == any)
        },
    )
}

/// The entries for `commands.unboxed` that let `command` and its like out. `None` if none could.
pub fn patterns(command: &str) -> Option<Vec<String>> {
    let script = rules::split(command).filter(Script::is_plain)?;
    let mut patterns = script.parts.iter().map(pattern).collect::<Option<Vec<_>>>()?;
    patterns.dedup();
    (!patterns.is_empty()).then_some(patterns)
}

fn pattern(part: &Part) -> Option<String> {
    let text = part.text();
    // A rule has no way to spell a plain star.
    if text.contains('*') || part.words.iter().any(|word| word.value.is_none()) {
        return None;
    }
    let may_widen = reach::of(part) <= Reach::Network
        && reach::hosts(part).is_empty()
        && !reach::runs_any_code(part)
        && !part.needs_exact_rule()
        && part.assignments.is_empty()
        && part.words.first().is_some_and(|program| program.value.as_ref() == Some(&program.text))
        && part.unwrapped().len() == part.words.len();
    let rule = match &part.words[..] {
        [program, next, ..] if may_widen && only_looks(&program.text, &next.text) => {
            let head = Part { assignments: Vec::new(), words: vec![program.clone(), next.clone()] };
            match reach::could_go_further(&head) {
                true => Rule::for_command(&text, false),
                false => Rule::for_command(&head.text(), true),
            }
        }
        _ => Rule::for_command(&text, false),
    };
    // Some text means something else in a rule.
    rule.matches_command(&text).then_some(rule.text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_harmless_subcommand_gets_a_wildcard() {
        let patterns = |line| super::patterns(line).map(|patterns| patterns.join(" "));
        assert_eq!(patterns("docker ps -a").unwrap(), "Bash(docker ps *)");
        for line in
            ["python3 x", "rm a", "git push a", "gh pr list", "docker run a", "cat /a", "sudo ls"]
        {
            assert_eq!(patterns(line).unwrap(), format!("Bash({line})"));
        }
        for line in ["cat notes", "cat list", "make build", "git show a", "go test a", "tar xf a"] {
            assert_eq!(patterns(line).unwrap(), format!("Bash({line})"));
        }
        for line in ["a\u{a0}b", "a \"$[_]\"", "ls $A", "ls >a", "(ls)", "rm '*'", ""] {
            assert_eq!(patterns(line), None, "{line}");
        }
    }

    #[test]
    fn no_wildcard_is_offered_after_a_program_that_runs_any_code() {
        let is_wide = |line: &str| super::patterns(line).unwrap().concat().contains('*');
        let others = ["sed", "find", "npx", "bunx", "pnpx", "uvx", "pipx", "nohup"];
        for program in ["python3.12", "tsx", "pwsh", "Rscript", "osascript"].iter().chain(&others) {
            assert!(!is_wide(&format!("{program} status")), "{program}");
        }
        assert!(is_wide("systemctl status"));
    }
}
