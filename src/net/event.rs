//! What the network tells the supervisor.

use crate::policy::hosts::Host;
use crate::policy::view::Reason;

#[derive(Debug, Clone)]
pub enum Event {
    /// A connection to an allowed host has been made.
    Opened { host: Host, port: u16 },
    /// It has ended, after this many bytes from and to the box.
    Closed { host: Host, port: u16, sent: u64, received: u64 },
    /// There is no port when it was the name's lookup that was refused.
    Refused { host: Host, port: Option<u16>, reason: Reason },
    /// An allowed host could not be reached.
    Failed { host: Host, port: u16, cause: String },
    /// `publish = ["auto"]` has put one of the box's ports on the host's loopback.
    Published { port: u16 },
}
