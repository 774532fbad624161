//! Carries out a plan. A backend knows nothing of profiles.

pub mod linux;
