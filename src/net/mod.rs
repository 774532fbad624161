//! The only way out of a box: its resolver, proxy and port forwarding.

mod event;

pub use event::Event;
