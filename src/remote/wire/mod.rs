//! The protocol between the near side and the far side.
//!
//! The far side prints a [`Greeting`], and HTTP/2 follows, which gives many streams, flow control and
//! a heartbeat. Each stream starts with one [`Call`]. Messages are postcard, each after its length.

mod calls;
mod contents;
mod greeting;
pub mod mux;
mod session;
mod stream;

pub use calls::{Call, Order, Phase, Settled, Work};
pub use contents::{receive_lfs, send_lfs};
pub use greeting::{GREETING, Greeting, PROTOCOL, build, greeting};
pub use session::{Chunk, Event, Input, Notice, Output, Screen, SessionId, Size, Visit};
pub use stream::{Lost, Stream, frame, read_frame, splice};
