//! What the command line says of a run on another machine, beside its policy.

use super::install::Consent;
use super::link::Manner;
use crate::remote::destination::Destination;

pub struct Sending<'a> {
    pub destination: &'a Destination,
    pub pod_image: Option<&'a str>,
    pub manner: Manner,
    /// To copy boxrun there.
    pub consent: Consent<'a>,
    pub detach: bool,
    pub quiet: bool,
    pub verbose: bool,
}
