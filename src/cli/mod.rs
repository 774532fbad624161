//! The command line. All printing and prompting happens in this module.

mod allow;
mod apply;
mod arguments;
mod auto_run;
mod background;
mod batch;
#[cfg(target_os = "linux")]
mod bwrap;
mod commands;
mod completions;
mod console;
mod diff;
mod discard;
mod diverged;
mod doctor;
mod dry_run;
mod exec;
mod explain;
mod gate;
mod gc;
mod help;
mod hook;
mod init;
mod learn;
mod log;
mod man;
mod on;
mod options;
mod output;
mod overview;
mod path_order;
mod profiles;
mod progress;
mod protected;
mod ps;
mod remote;
mod requests;
mod rules;
mod run;
mod running;
mod session;
mod status;
mod status_line;
mod sudo;
mod summary;
mod system;
mod trust;
mod unboxed;
mod undo;
mod wait;
mod why;
mod wrap;
mod xdg_open;

use clap::CommandFactory;
use commands::Command;
use std::process::ExitCode;

pub use commands::Cli;

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    boxrun_sandbox::strict::serve_as_init();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if cfg!(target_feature = "crt-static")
        && let Err(error) = boxrun_sandbox::sys::name_service::use_built_in_sources()
    {
        let error = anyhow::Error::new(error).context("cannot set up the look-up of names");
        return ExitCode::from(output::report(error));
    }
    if let Some(outcome) = sudo::main().or_else(crate::system::setup::main) {
        return ExitCode::from(outcome.unwrap_or_else(output::report));
    }
    crate::os::open_files::raise();
    // If our parent ignores SIGCHLD, our children would vanish without a status.
    let _ = boxrun_sandbox::sys::process::default_action(nix::sys::signal::Signal::SIGCHLD);
    let outcome = match xdg_open::is_invoked() {
        true => xdg_open::main(),
        false => arguments::parse().and_then(carry_out),
    };
    ExitCode::from(outcome.unwrap_or_else(output::report))
}

fn carry_out(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Run(args) => run::main(args),
        Command::Shell(args) => run::shell(args),
        Command::Exec(args) => exec::main(args),
        Command::Wait(args) => wait::wait(args),
        Command::Stop(args) => wait::stop(args),
        Command::Status(args) => status::main(args),
        Command::Why(args) => why::main(args),
        Command::Requests(args) => requests::list(args),
        Command::Approve(args) => requests::approve(args),
        Command::Deny(args) => requests::deny(args),
        Command::Watch(args) => requests::watch(args),
        Command::Explain(args) => explain::main(args),
        Command::Learn(args) => learn::main(args),
        Command::Diff(args) => diff::main(args),
        Command::Apply(args) => apply::main(args),
        Command::Discard(args) => discard::main(args),
        Command::Undo(args) => undo::main(args),
        Command::Gc(args) => gc::main(args),
        Command::System(args) => system::main(args),
        Command::Gate(args) => gate::main(args),
        Command::AutoRun(args) => auto_run::main(args),
        Command::Rules(args) => rules::main(args),
        Command::Hook(args) => hook::main(args),
        Command::Init(args) => init::main(args),
        Command::Trust(args) => trust::main(args),
        Command::Profiles(args) => profiles::main(args),
        Command::Wrap(args) => wrap::main(args),
        Command::Doctor(args) => doctor::main(args),
        Command::Completions(args) => completions::main(args, Cli::command()),
        Command::Man(args) => man::main(args, Cli::command()),
        Command::Remote(args) => remote::main(args),
        Command::Log(args) => log::main(args),
        Command::Ps(args) => ps::main(args),
        Command::Allow(args) => allow::main(args),
        #[cfg(target_os = "linux")]
        Command::Bwrap { args } => Ok(bwrap::main(args.into_iter())),
        #[cfg(not(target_os = "linux"))]
        Command::Bwrap { .. } => {
            Err(crate::failure::Failure::new("bwrap needs Linux's namespaces")
                .hint("write a profile in its place")
                .into())
        }
    }
}
