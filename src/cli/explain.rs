//! `boxrun explain`: what a box would be allowed, and why.

use super::options::Options;
use super::output::{print_json, print_line};
use crate::plan::{self, PathVerdict};
use anyhow::Result;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = ["path"])]
    kind: String,
    subject: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub fn main(args: Args) -> Result<u8> {
    let (places, loaded) = args.options.load()?;
    let (verdict, reason) = plan::survey(&places, &loaded)?.path(&args.subject);
    let verdict = match verdict {
        PathVerdict::Writable => "writable",
        PathVerdict::Readonly => "readonly",
        PathVerdict::Hidden => "hidden",
        PathVerdict::Absent => "absent",
    };
    let (rule, source) = (reason.rule, reason.source.to_string());
    match args.json {
        true => print_json(&json!({ "verdict": verdict, "rule": rule, "source": source })),
        false => print_line(format!("{verdict}: {rule} ({source})")),
    }
    Ok(0)
}
