//! One line of the doctor's report.

use crate::failure::Failure;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Boxes work, but without something.
    Limited,
    /// No box can start.
    Failed,
    /// An earlier failure left nothing to try.
    Skipped,
    /// An agent that is not installed.
    Absent,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Limited => "limited",
            Self::Failed => "FAILED",
            Self::Skipped => "skipped",
            Self::Absent => "absent",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    /// The restriction behind a failure, if it is a known one.
    pub cause: Option<String>,
    pub hints: Vec<String>,
}

impl Check {
    pub fn new(name: &str, status: Status, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status, detail: detail.into(), cause: None, hints: Vec::new() }
    }

    /// A check of a feature that every box needs.
    pub fn required(name: &str, works: &str, outcome: Result<(), Failure>) -> Self {
        match outcome {
            Ok(()) => Self::new(name, Status::Ok, works),
            Err(Failure { message, .. }) => {
                Self { hints: message.hints, ..Self::new(name, Status::Failed, message.headline) }
            }
        }
    }

    /// Downgrades a failure to `Limited`. `loss` says what does not work without the feature.
    pub fn or_limited(mut self, loss: &str) -> Self {
        if self.status == Status::Failed {
            self.status = Status::Limited;
            self.hints.insert(0, loss.into());
        }
        self
    }
}
