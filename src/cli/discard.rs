//! `boxrun discard`

use super::options::Options;
use super::{output, review};
use crate::failure::Message;
use crate::workspace::layer::Layer;
use anyhow::{Context, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Ask nothing, even in a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    options: Options,
}

/// The layer is not read, so one that is damaged goes too.
pub fn main(Args { yes, options }: Args) -> Result<u8> {
    let (places, _) = options.load()?;
    let layer = review::lock(&places)?;
    if !Layer::exists(&places) {
        output::say(&Message::new("there is nothing to discard in this project"));
    } else if !yes && output::ask("Drop all that waits for review, for good?") == Some(false) {
        return Ok(1);
    }
    layer.discard().context("cannot remove the review layer")?;
    Ok(0)
}
