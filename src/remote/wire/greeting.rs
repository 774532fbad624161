//! The line with which the far side starts: `boxrun-remote PROTOCOL BUILD SYSTEM PROCESSOR`.

use crate::config::short_digest;
use crate::policy::KEYS;
use std::env::consts::{ARCH, OS};

pub const GREETING: &str = "boxrun-remote";
/// Changes with any message but the order that starts a run. So a run can be attended and fetched by
/// a later release than the one that started it.
pub const PROTOCOL: u32 = 1;

#[derive(Clone)]
pub struct Greeting {
    /// 0 if the machine has no boxrun that could serve.
    pub protocol: u32,
    pub build: String,
    /// Such as `linux x86_64`.
    pub platform: String,
}

/// To start a run, both sides must have the same, or a policy would not mean the same on both.
pub fn build() -> String {
    let keys = Vec::from_iter(KEYS.iter().map(|key| key.name)).join(" ");
    format!("{}+{:.8}", env!("CARGO_PKG_VERSION"), short_digest(keys.as_bytes()))
}

pub fn greeting() -> String {
    format!("{GREETING} {PROTOCOL} {} {OS} {ARCH}", build())
}

impl Greeting {
    pub fn parse(line: &str) -> Option<Self> {
        let [GREETING, protocol, build, system, processor] = Vec::from_iter(line.split(' '))[..]
        else {
            return None;
        };
        let platform = format!("{system:.40} {processor:.40}").to_lowercase();
        Some(Self { protocol: protocol.parse().ok()?, build: format!("{build:.40}"), platform })
    }

    pub fn is_this_build(&self) -> bool {
        self.protocol == PROTOCOL && self.build == build()
    }

    pub fn is_this_platform(&self) -> bool {
        self.platform == format!("{OS} {ARCH}")
    }
}
