//! `boxrun run`, which is also what `boxrun` alone does, and `boxrun shell`.

use super::console::Console;
use super::options::Options;
use super::running::refuse_in_box;
use super::{background, dry_run, on, output, protected, session, unboxed};
use crate::config::{self, HostPaths, Profile, Target, environment, shims};
use crate::failure::{Failure, status};
use crate::plan::Request;
use crate::policy::PolicyLayer;
use crate::policy::value::ImageSpec;
use crate::remote::near::Sending;
use crate::run::{self, Job, Ui};
use anyhow::{Result, bail};
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Stdio;

#[derive(clap::Args, Default)]
#[command(mut_arg("on", |it| it.conflicts_with("session")))]
pub struct Args {
    /// Run PROG in place of the profile's command
    #[arg(long, value_name = "PROG")]
    entrypoint: Option<OsString>,
    /// Run in the background, and print the run's id for `boxrun wait` and `boxrun stop`
    #[arg(short, long, conflicts_with_all = ["session", "dry_run"])]
    detach: bool,
    #[command(flatten)]
    session: session::Args,
    /// Print the plan, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Print errors only
    #[arg(short, long, conflicts_with = "verbose")]
    quiet: bool,
    /// Say which project, profile and home the box gets
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    on: on::Args,
    /// A command, or an agent's name, and its arguments. With --profile, that profile's arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND", help_heading = None)]
    pub args: Vec<OsString>,
}

impl Args {
    pub fn of_command(args: Vec<OsString>) -> Self {
        Self { args, ..Self::default() }
    }

    /// The command's first word, unless `--` comes before it or a flag says what to run.
    pub fn bare_word(&self) -> Option<&OsStr> {
        let is_open = self.options.profile.is_none() && self.entrypoint.is_none();
        self.args.first().filter(|_| is_open && !follows_dashes(&self.args)).map(|word| &**word)
    }

    /// Reads `boxrun claude --resume` as `boxrun --profile claude -- --resume`.
    fn take_agents_name(&mut self) -> Result<()> {
        let Some(word) = self.bare_word().map(OsString::from) else { return Ok(()) };
        let host_paths = self.options.project.host_paths()?;
        if is_profile(&word, &host_paths)
            && !config::load(&host_paths, Some(&word), PolicyLayer::new())?
                .policy
                .command
                .0
                .is_empty()
        {
            let has_dashes = self.args.get(1).is_some_and(|next| next == "--");
            self.args.drain(..=usize::from(has_dashes));
            self.options.profile = Some(word);
        }
        Ok(())
    }
}

/// Whether this process's last arguments, `tail`, come directly after a `--`.
pub fn follows_dashes(tail: &[OsString]) -> bool {
    std::env::args_os().nth_back(tail.len()).is_some_and(|word| word == "--")
}

pub fn is_profile(word: &OsStr, host_paths: &HostPaths) -> bool {
    word.to_str().and_then(shims::Name::new).is_some()
        && Profile::find(word, &host_paths.cwd, host_paths).is_ok()
}

pub fn main(mut args: Args) -> Result<u8> {
    args.take_agents_name()?;
    start(args, false)
}

pub fn shell(args: Args) -> Result<u8> {
    start(args, true)
}

fn start(mut args: Args, wants_shell: bool) -> Result<u8> {
    args.options.is_sent = args.on.on.is_some();
    let (host_paths, resolved) = args.options.load()?;
    if args.detach && args.session.detached_as.is_none() && !args.options.is_sent {
        return detach(&host_paths, resolved.unboxed.is_some());
    }
    let request = Request {
        entrypoint: args.entrypoint.take(),
        args: std::mem::take(&mut args.args),
        profile_named: args.options.profile.is_some(),
        wants_shell,
        ..Request::default()
    };
    // An agent's commands come one after another, and nobody is there to ask in between.
    let after_run =
        if args.session.session.is_some() { protected::announce } else { protected::offer };
    let Args { quiet, verbose, .. } = args;
    let console = Console { quiet, verbose, after_run: Some(after_run), on_start: None };
    let job = Job::new(&host_paths, &resolved, &request, &console);
    let reload = &|cwd: &Path| args.options.load_in(&host_paths, cwd, None);
    if let Some(outcome) = args.session.keep(job, reload) {
        return outcome;
    }
    resolved.notes.iter().for_each(|note| console.note(note));
    if let Some(source) = &resolved.unboxed {
        output::say(&unboxed::warning(source, &host_paths));
        let argv = unboxed::argv(&resolved, request.clone());
        if !args.dry_run {
            return unboxed::run(&argv, &host_paths);
        }
        unboxed::print(&argv, args.json);
        return Ok(0);
    }
    if let Some(sending) = args.on.sending()? {
        refuse_in_box("--on")?;
        let sending = Sending { detach: args.detach, quiet, verbose, ..sending };
        if !args.dry_run {
            return on::run(job, &sending);
        } else if on::dry_run(job, &sending)? {
            return Ok(0);
        }
    }
    if args.dry_run {
        run::dry_run(job, |plan, clone| {
            dry_run::print(plan, clone.map(|clone| [&*host_paths.project, clone]), args.json)
        })?;
        return Ok(0);
    }
    if let Some((status, _)) = args.session.run(job, reload, quiet)? {
        return Ok(status);
    }
    match &args.session.detached_as {
        Some(folder) => background::supervise(&host_paths, folder, |detached| {
            let console = Console { on_start: Some(&|run| detached.note_start(run)), ..console };
            run_explained(Job { is_detached: true, ui: &console, ..job })
        }),
        None => run_explained(job).inspect(|_| mention_environment(job, quiet)),
    }
}

/// This comes after the run, since an agent would draw over it at the start.
fn mention_environment(Job { host_paths, resolved, ui, .. }: Job, is_quiet: bool) {
    if !is_quiet && host_paths.target == Target::Linux && *resolved.policy.image == ImageSpec::Host
    {
        environment::notice(host_paths).inspect(|notice| ui.note(notice));
    }
}

fn run_explained(job: Job) -> Result<u8> {
    run::run(job).map_err(|error| explain_first_word(error, job))
}

fn detach(host_paths: &HostPaths, is_unboxed: bool) -> Result<u8> {
    if is_unboxed {
        let failure = Failure::new("--detach needs a box, and this project's policy turns it off");
        bail!(failure.hint("choose a profile that has one, with --profile"));
    }
    let input = if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() };
    let start = background::start(host_paths, input)?;
    output::repeat(&start.messages);
    Ok(start.outcome.map_or_else(
        |status| status,
        |run| {
            output::print_line(run);
            0
        },
    ))
}

/// A program that was not found may have been meant as a shell's command line, or as a profile.
fn explain_first_word(error: anyhow::Error, Job { host_paths, request, .. }: Job) -> anyhow::Error {
    let word = request.args.first().filter(|_| status::of_error(&error) == status::NOT_FOUND);
    let Some(word) = word.and_then(|word| word.to_str()) else { return error };
    let Some(mut message) =
        Some(Failure::message_of(&error)).filter(|it| it.headline.contains(word))
    else {
        return error;
    };
    let is_for_shell = |c: char| c.is_whitespace() || "|&;<>$*=".contains(c);
    if let Some(quoted) = shlex::try_quote(word).ok().filter(|_| word.contains(is_for_shell)) {
        message.hints = vec![
            "boxrun starts a program, with no shell in between to split or expand its name".into(),
            format!("to have a shell do that: boxrun -- sh -c {quoted}"),
        ];
    } else if is_profile(word.as_ref(), host_paths) {
        message
            .hints
            .push(format!("to use the profile of that name: boxrun --profile {word} COMMAND"));
    }
    Failure { message, status: status::NOT_FOUND }.into()
}
