//! Reads profiles and other policy files into layers that remember file and line.

mod cursor_ignore;
pub mod data;
mod document;
mod places;
mod profiles;

pub use places::{Places, short_digest};
pub use profiles::Profile;

use crate::policy::{Layer, Policy, Tier};
use anyhow::Result;

/// The policy of one run.
pub struct Loaded {
    pub profile: Profile,
    pub policy: Policy,
}

pub fn load(places: &Places, profile: Option<&std::ffi::OsStr>, flags: Layer) -> Result<Loaded> {
    let profile = Profile::find(profile.unwrap_or("default".as_ref()), &places.cwd, places)?;
    let mut policy = Policy::default();
    let ignore = document::Text::read(&places.project.join(cursor_ignore::NAME), Tier::Project)?;
    let ignored = ignore.as_ref().map(cursor_ignore::parse).transpose()?.unwrap_or_default();
    for setting in profile.layer(places)?.into_iter().chain(ignored).chain(flags) {
        policy.apply(setting);
    }
    Ok(Loaded { profile, policy })
}
