//! The messages of a session: one command whose streams the far side keeps, whether or not a link is up.

use crate::workspace::RunId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct SessionId {
    pub run: RunId,
    /// For a command of `boxrun exec`.
    pub exec: Option<RunId>,
}

impl SessionId {
    pub fn of(run: &RunId) -> Self {
        Self { run: run.clone(), exec: None }
    }
}

/// The user's terminal.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Screen {
    /// Which of the standard streams it is.
    pub streams: [bool; 3],
    pub size: Size,
    /// The key that deletes a character.
    pub erase: u8,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Output(Output, Vec<u8>),
    /// The box is ready, and its command is about to start.
    Started,
    /// From here on, the command takes the keys.
    Keyboard,
    /// The last event. It has no status if the session was killed.
    Ended(Option<u8>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Terminal,
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Input {
    Keyboard,
    Stdin,
}

/// The first message to a session's keeper.
#[derive(Clone, Serialize, Deserialize)]
pub enum Visit {
    /// The keeper sends a byte whenever there are new events.
    Watch,
    /// Gives how many bytes of this `sender`'s have arrived, and takes [`Chunk`]s. Gives `()` once no
    /// more are wanted.
    Feed {
        input: Input,
        sender: RunId,
    },
    Tell(Notice),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Notice {
    /// By its name, since the numbers differ between systems.
    Signal(String),
    Resize(Size),
    /// Nobody reads this output any more.
    Hangup(Output),
}

/// Input, with its offset so that none arrives twice. An empty one ends it.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub at: u64,
    pub bytes: Vec<u8>,
}
