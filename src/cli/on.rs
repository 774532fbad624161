//! `--on`: the flags of a run on another machine, and its start.

use super::output::{self, print_json, print_line};
use crate::failure::{Failure, Message};
use crate::remote::Destination;
use crate::remote::near::{self, Manner, Outcome, Sending};
use crate::run::Job;
use anyhow::{Result, bail};

/// For a command that the user waits for, about one machine.
pub const ATTENDED: Manner = Manner::Attended(output::say);

#[derive(clap::Args, Default)]
#[group(skip)]
#[command(next_help_heading = "Another machine")]
pub struct Args {
    /// Use ssh://[USER@]HOST[:PORT], or kubernetes://CONTEXT/NAMESPACE. The work comes back as a branch
    #[arg(long, value_name = "ADDRESS", value_parser = destination)]
    pub on: Option<Destination>,
    /// Over ssh, copy this boxrun there if need be, without asking
    #[arg(long, requires = "on")]
    copy_boxrun: bool,
    /// On Kubernetes, the pod's image [default: from the namespace's ConfigMap `boxrun`]
    #[arg(long, value_name = "REF", requires = "on")]
    pod_image: Option<String>,
}

fn destination(text: &str) -> Result<Destination, String> {
    Destination::parse(text)
        .map_err(|it| [&[it.message.headline], &it.message.hints[..]].concat().join("; "))
}

impl Args {
    /// `None` without `--on`.
    pub fn sending(&self) -> Result<Option<Sending<'_>>> {
        let Some(destination) = &self.on else { return Ok(None) };
        match destination {
            Destination::Ssh(_) if self.pod_image.is_some() => {
                bail!(
                    Failure::new("--pod-image is for Kubernetes")
                        .hint("--image chooses the box's own system")
                )
            }
            Destination::Kubernetes(_) if self.copy_boxrun => {
                bail!(
                    Failure::new("--copy-boxrun is for ssh")
                        .hint("a pod has the boxrun of its image")
                )
            }
            _ => {}
        }
        Ok(Some(Sending {
            destination,
            pod_image: self.pod_image.as_deref(),
            manner: ATTENDED,
            consent: if self.copy_boxrun { &|_| Some(true) } else { &output::ask },
            detach: false,
            quiet: false,
            verbose: false,
        }))
    }
}

pub fn run(job: Job, sending: &Sending) -> Result<u8> {
    Ok(match near::start(job, sending)? {
        Outcome::Ended(status) => status,
        Outcome::Detached(run) => {
            print_line(run.to_string());
            0
        }
    })
}

/// Prints a cluster's manifest. False if the box's own plan is all that there is to show.
pub fn dry_run(job: Job, sending: &Sending) -> Result<bool> {
    let manifest = near::manifest(job, sending)?.inspect(print_json);
    if manifest.is_none() {
        let note =
            format!("this is the plan for this machine; {} makes its own", sending.destination);
        job.ui.note(&Message::new(note));
    }
    Ok(manifest.is_some())
}
