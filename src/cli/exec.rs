//! `boxrun exec`: one more command in a running box.

use super::console::Console;
use super::options::Project;
use super::running::{self, Candidates, refuse_in_box};
use crate::failure::{Failure, Message};
use crate::run::{Exec, Ui};
use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;

#[derive(clap::Args)]
pub struct Args {
    /// The box, from `boxrun ps` [default: this project's latest]
    #[arg(long)]
    run: Option<String>,
    /// Set a variable for this command
    #[arg(short, long, value_name = "NAME=VALUE")]
    #[arg(value_parser = OsStringValueParser::new().try_map(assignment))]
    env: Vec<(OsString, OsString)>,
    /// Print errors only
    #[arg(short, long)]
    quiet: bool,
    /// As with Docker. The command always gets the input, and a terminal if there is one
    #[arg(short = 'i', short_alias = 't', hide = true, action = clap::ArgAction::Count)]
    _interactive: u8,
    #[command(flatten)]
    project: Project,
    /// The command [default: a shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn assignment(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let at = text.as_bytes().iter().position(|&byte| byte == b'=').filter(|&at| at > 0);
    let (name, rest) = text.as_bytes().split_at(at.ok_or("write NAME=VALUE")?);
    Ok((OsStr::from_bytes(name).into(), OsStr::from_bytes(&rest[1..]).into()))
}

pub fn main(mut args: Args) -> Result<u8> {
    refuse_in_box("exec")?;
    if args.run.is_none() {
        args.run = take_run_id(&mut args.command);
    }
    let host_paths = args.project.host_paths()?;
    let Candidates { here: boxes, far } = running::candidates(&host_paths, args.run.as_deref())?;
    let ui = &Console { quiet: args.quiet, ..Console::default() };
    let count = boxes.len() + far.len();
    let name_it = |run: &dyn Display| {
        let message = Message::new(format!("entering run {run}, the latest here"));
        (count > 1)
            .then(|| ui.note(&message.hint("`boxrun ps` lists the others, and --run names one")))
    };
    // This terminal need not be of the first command's kind.
    let terminal = std::env::vars_os().filter(|(name, _)| name == "TERM");
    let variables = terminal.chain(args.env).collect();
    let Some(running) = boxes.last() else {
        let none = || {
            running::none_here(&host_paths).hint(
                "`boxrun shell` starts one; `boxrun ps` lists those of other projects, for --run",
            )
        };
        let run = running::latest_running(far).ok_or_else(none)?;
        name_it(run.id());
        return run.exec(args.command, variables, args.quiet, ui);
    };
    name_it(&running.entry.run);
    let exec = Exec {
        host_paths: &host_paths,
        running,
        argv: &args.command,
        variables,
        policy: None,
        ui,
        is_remote: false,
    };
    let ending = || {
        Failure::new(format!("run {} is ending, so nothing was started", running.entry.run))
            .hint("`boxrun ps` lists the boxes that are running")
    };
    Ok(exec.run()?.ok_or_else(ending)?)
}

/// As in `docker exec ID COMMAND`. An id starts with a date and a dash, as no program's name does.
fn take_run_id(command: &mut Vec<OsString>) -> Option<String> {
    let (date, _) = command.first()?.to_str()?.split_once('-')?;
    (date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
    let id = command.remove(0).into_string().ok();
    command.drain(..usize::from(command.first().is_some_and(|word| word == "--")));
    id
}
