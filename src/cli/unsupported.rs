//! Settings that can be written, and that no box enforces yet.

use crate::config::Places;
use crate::failure::Failure;
use crate::policy::{Policy, Setting};

/// A run must not go on as if it had what it asked for.
pub fn refuse(policy: &Policy, places: &Places) -> Result<(), Failure> {
    let unsupported = policy.settings().into_iter().find(|setting| {
        use Setting::*;
        matches!(setting.value, CommandAsk(_) | CommandDeny(_))
    });
    let Some(setting) = unsupported else { return Ok(()) };
    let cause = format!("this boxrun cannot enforce {} {}", setting.key().name, setting.value);
    Err(Failure::new(cause).hint(format!("remove it from {}", places.show_source(&setting.source))))
}
