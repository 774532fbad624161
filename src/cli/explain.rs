//! `boxrun explain`: what a box would be allowed, and why.

use super::options::{Options, text};
use super::output::{self, print_json, print_line};
use super::{clone, overview, unboxed};
use crate::config::{Loaded, Places, host_groups};
use crate::failure::{Failure, Message, status};
use crate::plan;
use crate::policy::Policy;
use crate::policy::hosts::{HostPattern, HostRules, Ports};
use crate::policy::view::Reason;
use anyhow::Result;
use serde_json::json;
use std::ffi::{OsStr, OsString};

#[derive(clap::Args)]
pub struct Args {
    /// What to ask about [default: the whole policy]
    #[arg(requires = "subject", help_heading = None)]
    kind: Option<Kind>,
    /// A path, a HOST[:PORT] or URL, or a program's name
    #[arg(help_heading = None)]
    subject: Option<OsString>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Leave out warnings
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Path,
    Host,
    Program,
}

pub fn main(args: Args) -> Result<u8> {
    let (places, loaded) = args.options.load()?;
    places.check_project()?;
    if clone::is_needed(&places, &loaded) && loaded.unboxed.is_none() {
        return clone::preview(&places, &loaded, |places, loaded| {
            answer(args, places.clone(), loaded.clone())
        });
    }
    answer(args, places, loaded)
}

fn answer(args: Args, places: Places, loaded: Loaded) -> Result<u8> {
    let say = |message: &Message| {
        if !args.quiet {
            output::say(message);
        }
    };
    loaded.notes.iter().for_each(say);
    loaded.unboxed.iter().for_each(|source| output::say(&unboxed::warning(source, &places)));
    let mut survey = plan::survey(&places, &loaded)?;
    survey.notes().iter().for_each(say);

    let Some((kind, subject)) = args.kind.zip(args.subject.as_deref()) else {
        overview::print(&places, &loaded, &survey, args.json);
        return Ok(0);
    };
    let allow_or_deny = |(allowed, reason)| (if allowed { "allow" } else { "deny" }, reason);
    let (verdict, Reason { rule, source }) = match (&loaded.unboxed, kind) {
        (Some(source), _) => {
            let verdict = if kind == Kind::Path { "writable" } else { "allow" };
            (verdict, Reason::new("type insecure_none", source))
        }
        (None, Kind::Path) => {
            let (verdict, reason) = survey.path(subject.as_ref());
            (overview::verdict_name(verdict), reason)
        }
        (None, Kind::Host) => allow_or_deny(host(&loaded.policy, subject, &places)?),
        (None, Kind::Program) => allow_or_deny(survey.program(subject)),
    };
    match args.json {
        true => {
            print_json(&json!({ "verdict": verdict, "rule": rule, "source": source.to_string() }))
        }
        false => print_line(format!("{verdict}: {rule} ({})", places.show_source(&source))),
    }
    Ok(0)
}

/// The verdict before any lookup: `explain` never uses the network.
fn host(policy: &Policy, subject: &OsStr, places: &Places) -> Result<(bool, Reason), Failure> {
    let usage = |failure: Failure| failure.status(status::USAGE);
    let pattern: HostPattern = text(&subject.to_string_lossy()).map_err(usage)?;
    let (host, port) = match (pattern.single_host(), pattern.ports) {
        (Some(host), Ports::Unnamed) => (host, 443),
        (Some(host), Ports::One(port)) => (host, port),
        _ => {
            let cause = format!("`{pattern}` is more than one host or port");
            return Err(usage(Failure::new(cause).hint("ask about one, such as example.com:443")));
        }
    };
    let mut rules = HostRules::new(policy);
    if plan::network::is_filtered(*policy.network) {
        host_groups::expand(&mut rules, places, policy);
    }
    let verdict = rules.host(&host, port);
    Ok((verdict.is_ok(), verdict.unwrap_or_else(|reason| reason)))
}
