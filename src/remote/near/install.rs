//! Makes sure that the far side is this build of boxrun, and offers to copy this one if not.

use super::peer::Peer;
use crate::failure::Failure;
use crate::remote::destination::Destination;
use crate::remote::wire::{Greeting, build};
use crate::workspace::branch::git::stderr_summary;
use anyhow::{Context, Result, bail};
use std::env;
use std::fs::File;

/// Asks the user a question. `None` if they cannot be asked.
pub type Consent<'a> = &'a dyn Fn(&str) -> Option<bool>;

pub fn same_build(peer: &Peer, consent: Consent) -> Result<Greeting> {
    let (greeting, on) = (peer.any_link()?.greeting.clone(), &peer.destination);
    if !greeting.platform.starts_with("linux ") {
        bail!(Failure::new(format!("{on} runs {}", greeting.platform)).hint("use a Linux machine"));
    } else if greeting.is_this_build() {
        return Ok(greeting);
    }
    let problem = match &*greeting.build {
        "missing" => format!("{on} has no boxrun"),
        "old" => format!("the boxrun on {on} is too old, or too new, for this one"),
        other => format!("{on} has boxrun {other}, and this is {}", build()),
    };
    let version = env!("CARGO_PKG_VERSION");
    let Destination::Ssh(host) = on else {
        bail!(Failure::new(problem).hint(format!("build the pod's image with boxrun {version}")));
    };
    let by_hand = format!(
        "install boxrun {version} for {} there, on PATH or in ~/.local/bin",
        greeting.platform
    );
    if !greeting.is_this_platform() {
        bail!(Failure::new(problem).hint(by_hand));
    } else if consent(&format!("boxrun: {problem}. Copy this one there?")) != Some(true) {
        bail!(
            Failure::new(problem)
                .hint("add --copy-boxrun to copy this one there")
                .hint(format!("or {by_hand}"))
        );
    }
    let own = env::current_exe().and_then(File::open).context("cannot read boxrun's own file")?;
    let copied = host.install(peer.ssh()?).stdin(own).output().context("cannot run ssh")?;
    let greeting = peer.connect()?.greeting.clone();
    if !greeting.is_this_build() {
        let cause = format!("cannot copy boxrun to {on}: {}", stderr_summary(&copied.stderr));
        bail!(
            Failure::new(cause).hint("if it lacks libraries there, use a release's static binary")
        );
    }
    Ok(greeting)
}
