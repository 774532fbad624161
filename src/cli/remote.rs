//! `boxrun remote`: the processes that boxrun starts for a run on another machine. No user types these.

use super::console::Console;
use super::options::text;
use super::output::print_line;
use crate::failure::{Failure, status};
use crate::policy::quantity::Published;
use crate::remote::far;
use crate::remote::near::{linger, watchdog};
use crate::remote::{self, kubernetes};
use crate::run::{OnStart, Ui};
use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Print the protocol and the build
    Greet,
    /// Be the far side of the link on the standard streams
    Serve,
    /// Answer one call of that link
    Call,
    /// Supervise a box, or a command in it, for a keeper
    Work { keeper: i32, run: String },
    /// Be the first process of a pod
    Hold,
    /// Remove a run if its sender, which holds this process's input, dies before the start
    Watchdog { run: String },
    /// Keep a far run's ports open here, and feed it this process's input
    Linger {
        run: String,
        #[arg(value_parser = text::<Published>)]
        published: Vec<Published>,
        #[arg(long)]
        feed: bool,
    },
}

pub fn main(Args { role }: Args) -> Result<u8> {
    match role {
        Role::Greet => {
            print_line(remote::greeting());
            Ok(0)
        }
        Role::Serve => far::serve(),
        Role::Call => far::call(),
        Role::Work { keeper, run } => far::work(keeper, &run, console).map_err(say_where),
        Role::Watchdog { run } => watchdog::main(&run),
        Role::Hold => kubernetes::hold(),
        Role::Linger { run, published, feed } => linger::main(&run, &published, feed),
    }
}

/// The user reads this at their own terminal, where "this host" and "PATH" mean something else.
fn say_where(error: anyhow::Error) -> anyhow::Error {
    let failure = Failure::from(Failure::message_of(&error)).status(status::of_error(&error));
    failure.hint("this is on the machine that runs the box").into()
}

fn console<'a>([quiet, verbose]: [bool; 2], on_start: OnStart<'a>) -> Box<dyn Ui + 'a> {
    Box::new(Console { quiet, verbose, after_run: None, on_start: Some(on_start) })
}
