//! Every command, and the type of its arguments.

use super::{
    allow, apply, auto_run, completions, diff, discard, doctor, exec, explain, gate, gc, hook,
    init, learn, log, man, profiles, ps, remote, requests, rules, run, status, system, trust, undo,
    wait, why, wrap,
};
use clap::{Parser, Subcommand};
use std::ffi::OsString;

/// A rootless sandbox for coding agents.
///
/// A box reads only what its policy shows, and writes only the project.
#[derive(Parser)]
#[command(name = "boxrun", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: run::Args,
    #[arg(long = "distro", global = true, hide = true, value_name = "NAME")]
    #[arg(value_parser = |_: &str| Err::<String, _>("only boxrun.exe, on Windows, has this flag"))]
    _distro: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command in a box (the default)
    Run(run::Args),
    /// Start a shell in a new box
    Shell(run::Args),
    /// Run a shell or a command in a running box
    Exec(exec::Args),
    /// Show the output of a run in the background or on another machine, and give its exit status
    Wait(wait::WaitArgs),
    /// End a running box in good order
    Stop(wait::StopArgs),
    /// Show this project's boxes, and all that waits for you
    Status(status::Args),
    /// Inside a box: show what it was refused, and what to ask the user for
    Why(why::Args),
    /// List what the running boxes were refused and ask for
    Requests(requests::ListArgs),
    /// Grant a request
    Approve(requests::ApproveArgs),
    /// Turn a request down
    Deny(requests::DenyArgs),
    /// Answer requests as they come
    Watch(requests::ListArgs),
    /// Show the policy, or the verdict on one path, host or program
    Explain(explain::Args),
    /// Run a command in its box, and print the rules that would allow what it missed
    Learn(learn::Args),
    /// Show what has changed in the project since a run began
    Diff(diff::Args),
    /// Write what waits into the project: a review layer, or changes to protected paths
    Apply(apply::Args),
    /// Drop what waits: a review layer, or changes to protected paths
    Discard(discard::Args),
    /// Revert what a run did to the project
    Undo(undo::Args),
    /// Remove old checkpoints, layers and images, in all projects
    Gc(gc::Args),
    /// Show, rebuild or reset what this project's boxes have installed in their system
    System(system::Args),
    /// Decide on a shell command, and run it. Rules save prompts; only the box is a boundary
    Gate(gate::Args),
    /// Switch unattended running on or off for this project
    AutoRun(auto_run::Args),
    /// Check, lint and tidy command rules. They save prompts; only the box is a boundary
    Rules(rules::Args),
    /// Answer an agent's hook, so that each of its commands is judged and boxed
    Hook(hook::Args),
    /// Write a first .boxrun.toml for this project
    Init(init::Args),
    /// Let this project's files widen its boxes, or bring back a file from quarantine
    Trust(trust::Args),
    /// List or show profiles
    Profiles(profiles::Args),
    /// Make typing an agent's name start it in a box
    Wrap(wrap::Args),
    /// Try what a box needs on this host, and say how to fix what fails
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Write the manual pages
    #[command(hide = true)]
    Man(man::Args),
    /// The parts of a run on another machine
    #[command(hide = true)]
    Remote(remote::Args),
    /// Show a run's policy, hosts, refusals and exit
    #[command(alias = "logs")]
    Log(log::Args),
    /// List the running boxes
    Ps(ps::Args),
    /// Give a running box a host, a program, a path or a port, or save it for later ones
    Allow(allow::Args),
    /// Take bubblewrap's command line, with no policy. A link named bwrap does the same
    #[command(override_usage = "boxrun bwrap [OPTIONS...] [--] COMMAND [ARGS...]")]
    #[command(after_help = "`boxrun bwrap --help` lists the options.")]
    Bwrap {
        #[arg(skip)]
        args: Vec<OsString>,
    },
}
