//! An error that carries its fix and its exit status.

use std::fmt;

/// The exit statuses that are boxrun's own, and not the command's.
pub mod status {
    pub const USAGE: u8 = 2;
    pub const TIMED_OUT: u8 = 124;
    pub const REFUSED: u8 = 125;
    pub const NOT_EXECUTABLE: u8 = 126;
    pub const NOT_FOUND: u8 = 127;

    pub fn of_error(error: &anyhow::Error) -> u8 {
        error.downcast_ref::<super::Failure>().map_or(REFUSED, |failure| failure.status)
    }

    pub fn of_signal(signal: i32) -> u8 {
        (128 + signal) as u8
    }
}

/// What to tell the user: one line for the cause, then lines that lead to the fix.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(unix, derive(serde::Serialize, serde::Deserialize))]
pub struct Message {
    pub headline: String,
    pub hints: Vec<String>,
}

impl Message {
    pub fn new(headline: impl Into<String>) -> Self {
        Self { headline: headline.into(), hints: Vec::new() }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }
}

#[derive(Debug)]
pub struct Failure {
    pub message: Message,
    pub status: u8,
}

impl Failure {
    pub fn new(cause: impl Into<String>) -> Self {
        Message::new(cause).into()
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.message.hints.push(hint.into());
        self
    }

    pub fn status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    /// An error's cause with its context, and its fix if it has one.
    pub fn message_of(error: &anyhow::Error) -> Message {
        let hints = error.downcast_ref::<Self>().map(|failure| failure.message.hints.clone());
        let (headline, mut hints) = (format!("{error:#}"), hints.unwrap_or_default());
        // Any step can hit a resource limit, and most errors have lost their errno by now, so match
        // the text.
        if let Some(fix) = fix_for_limit(&headline) {
            hints.insert(0, fix);
        } else if headline.contains("No space left on device") && hints.is_empty() {
            hints.push("free some space on that disk; `boxrun gc` removes old checkpoints".into());
        }
        Message { headline, hints }
    }

    /// Suggests the name nearest to a misspelt one, or lists them all.
    pub fn suggest<S: AsRef<str>>(self, wrong: &str, known: &[S]) -> Self {
        self.hint(suggestion(wrong, known))
    }
}

/// The C library's words for EMFILE, or the start of them.
pub const OUT_OF_DESCRIPTORS: &str = "Too many open files";

/// If `cause` says that a limit was reached: how high that is, and how to get past it.
#[cfg(unix)]
fn fix_for_limit(cause: &str) -> Option<String> {
    use rustix::process::{Resource, getrlimit};
    let sysctls = ["fs.inotify.max_user_watches", "fs.inotify.max_user_instances"];
    if let Some(name) = sysctls.into_iter().find(|name| cause.contains(name)) {
        let now = std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
        let more =
            now.ok().and_then(|it| it.trim().parse::<u32>().ok()).map_or(1 << 19, u64::from) * 2;
        return Some(format!(
            "close programs that watch files, or run as root: sysctl -w {name}={more}"
        ));
    }
    if cause.contains("Too many open files in system") {
        return Some("the whole machine is out of descriptors; close some programs".into());
    }
    // The second is how musl words it.
    let is_short = cause.contains(OUT_OF_DESCRIPTORS) || cause.contains("No file descriptors");
    let limit = getrlimit(Resource::Nofile);
    let (now, is_hard) = (limit.current.filter(|_| is_short)?, limit.current == limit.maximum);
    let more = now.saturating_mul(4).max(1024);
    Some(match is_hard {
        true => format!(
            "the hard limit on open files is {now}; start boxrun where `ulimit -n {more}` is allowed, or have root raise it"
        ),
        false => format!("the limit on open files is {now}; raise it with `ulimit -n {more}`"),
    })
}

#[cfg(not(unix))]
fn fix_for_limit(_: &str) -> Option<String> {
    None
}

pub fn suggestion<S: AsRef<str>>(wrong: &str, known: &[S]) -> String {
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let wrong: String = wrong.chars().take(100).collect();
    let nearest = known
        .iter()
        .map(|name| (strsim::jaro_winkler(&wrong, name), name))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, name)) if likeness > 0.8 => format!("did you mean `{name}`?"),
        _ => format!("use one of: {}", known.join(", ")),
    }
}

/// Escapes control characters and Unicode direction marks, which could forge terminal output.
pub fn escape(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

impl From<Message> for Failure {
    fn from(message: Message) -> Self {
        Self { message, status: status::REFUSED }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message.headline)
    }
}

impl std::error::Error for Failure {}
