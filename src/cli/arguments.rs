//! Reads the command line: one of boxrun's commands, or else the box's.

use super::commands::{Cli, Command};
use super::options::Project;
use super::{help, hook, output, run};
use crate::config::shims;
use crate::failure::{Failure, status};
use anyhow::{Context, Result, bail};
use clap::{Args, FromArgMatches, Subcommand};
use std::ffi::{OsStr, OsString};
use std::path::Path;

const COMMON_FLAGS: [&str; 4] = ["-q", "--quiet", "-C", "--project"];

pub fn parse() -> Result<Command> {
    let words = Vec::from_iter(std::env::args_os());
    // Pass bubblewrap's arguments on unparsed, including any `--`.
    match &words[..] {
        [name, args @ ..] if Path::new(name).ends_with("bwrap") => {
            return Ok(Command::Bwrap { args: args.into() });
        }
        [_, first, args @ ..] if first == "bwrap" => {
            return Ok(Command::Bwrap { args: args.into() });
        }
        [_, first, args @ ..] if first == "--" => {
            return Ok(Command::Run(run::Args::of_command(args.into())));
        }
        [_, first, ..] if is_command(first) => return parse_command(words),
        _ => {}
    }
    let Some(run) = parse_alone::<run::Args>(&words) else {
        return parse_command(words);
    };
    let (flags, rest) = words[1..].split_at(words.len() - 1 - run.args.len());
    if rest.first().is_some_and(|word| is_command(word)) && !run::follows_dashes(rest) {
        // As with git, flags may come before the command.
        return parse_command([&words[..1], &rest[..1], flags, &rest[1..]].concat());
    }
    run.bare_word().map_or(Ok(()), refuse_near_miss)?;
    Ok(Command::Run(run))
}

/// `has_subcommand` knows neither clap's own command nor an alias.
fn is_command(word: &OsStr) -> bool {
    word.to_str()
        .is_some_and(|word| Command::has_subcommand(word) || ["help", "logs"].contains(&word))
}

/// Parses one command's arguments, without the time that it takes to define every other's. Help and
/// errors always come from the full parser.
fn parse_alone<A: Args>(words: &[OsString]) -> Option<A> {
    let matches = A::augment_args(clap::Command::new("boxrun")).try_get_matches_from(words);
    A::from_arg_matches(&matches.ok()?).ok()
}

/// `exec`, `gate` and `hook` run once for each command of an agent's, so they skip the full parser.
fn parse_frequent_command(words: &[OsString]) -> Option<Command> {
    match words.get(1..)? {
        [_, flag, ..] if COMMON_FLAGS.iter().any(|it| flag == it) => None,
        words @ [name, ..] if name == "exec" => parse_alone(words).map(Command::Exec),
        words @ [name, ..] if name == "gate" => parse_alone(words).map(Command::Gate),
        words @ [name, ..] if name == "hook" => parse_alone(words).map(Command::Hook),
        _ => None,
    }
}

fn parse_command(mut words: Vec<OsString>) -> Result<Command> {
    if let Some(command) = parse_frequent_command(&words) {
        return Ok(command);
    }
    let mut definition = help::command();
    take_common_flags(&mut words, &definition)?;
    let matches = definition.try_get_matches_from_mut(words);
    let cli = matches.and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = cli.inspect_err(hook::refuse_bad_usage).unwrap_or_else(|error| error.exit());
    Ok(cli.command.unwrap_or(Command::Run(cli.run)))
}

/// Carries out `-q` and `-C DIR` after the name of a command that does not have those flags itself.
fn take_common_flags(words: &mut Vec<OsString>, definition: &clap::Command) -> Result<()> {
    let Some(command) = words.get(1).and_then(|name| definition.find_subcommand(name)) else {
        return Ok(());
    };
    let lacks = |letter| command.get_arguments().all(|flag| flag.get_short() != Some(letter));
    let mut at = 2;
    while let Some(flag) = words.get(at).and_then(|word| word.to_str()) {
        match (flag, words.get(at + 1)) {
            ("-q" | "--quiet", _) if lacks('q') => {
                output::be_quiet();
                words.remove(at);
            }
            ("-C" | "--project", Some(folder)) if lacks('C') => {
                let cannot = || format!("cannot change to {}", folder.display());
                std::env::set_current_dir(folder).with_context(cannot)?;
                words.drain(at..at + 2);
            }
            ("-q" | "--quiet", _) => at += 1,
            ("-C" | "--project", _) => at += 2,
            _ => break,
        }
    }
    Ok(())
}

/// A misspelt command would otherwise be reported as a program that the box lacks.
fn refuse_near_miss(word: &OsStr) -> Result<()> {
    let Some(typed) = word.to_str().filter(|it| it.len() < 20 && !it.contains(['/', '.'])) else {
        return Ok(());
    };
    if !shims::on_path(word).is_empty() || run::is_profile(word, &Project::default().host_paths()?)
    {
        return Ok(());
    }
    let definition = help::command();
    let names = definition.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name());
    let nearest = names.map(|name| (strsim::damerau_levenshtein(typed, name), name)).min();
    if let Some((_, name)) = nearest.filter(|(edits, name)| *edits <= 1 + name.len() / 6) {
        bail!(
            Failure::new(format!(
                "`{typed}` is neither a command of boxrun's nor a program on PATH"
            ))
            .hint(format!("did you mean `boxrun {name}`?"))
            .hint(format!("to look for the program in a box: boxrun -- {typed}"))
            .status(status::USAGE)
        );
    }
    Ok(())
}
