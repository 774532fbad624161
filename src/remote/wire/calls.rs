//! What the near side can ask. Each call is safe to make again after a lost link.

use super::session::{Screen, SessionId, Visit};
use crate::config::Profile;
use crate::config::environment::Environment;
use crate::plan::{Carried, Install, SentImage};
use crate::policy::Policy;
use crate::run::PackOrder;
use crate::workspace::RunId;
use crate::workspace::branch::shipment::Manifest;
use crate::workspace::branch::{Part, Record};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// The first message of a stream. The reply is `()`, unless another is named.
#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Gives what `boxrun doctor --json` prints there, and a `Result<String, Message>` about git.
    Doctor,
    /// Makes room for a run, and gives the path at which its box has the project, as an `OsString`.
    /// `key` is the same for all runs of one project.
    Open {
        run: RunId,
        key: String,
        name: OsString,
    },
    /// Gives and takes `()`, to see that the link is still up. Then for each repository in turn, gives the commits that it has, and takes two packs and the Git
    /// LFS contents. Then it gives the warnings, as `Vec<Message>`.
    Clone {
        run: RunId,
        record: Record,
        manifests: Vec<Manifest>,
    },
    /// Gives whether it has the image.
    HasImage(SentImage),
    /// The image's archive follows.
    Image(SentImage),
    /// A [`Work`] follows. Does nothing if the session has been started.
    Start(SessionId, Option<Screen>),
    /// Gives the offset of the first event, and then each `Event` as it comes.
    Follow {
        session: SessionId,
        from: u64,
    },
    /// The events before this offset have been shown, and need no room any more.
    Release {
        session: SessionId,
        before: u64,
    },
    Visit(SessionId, Visit),
    /// Gives whether the run's `Start` has arrived.
    HasSession(RunId),
    /// Gives a [`Phase`].
    Phase(RunId),
    /// Has no reply. The rest of the stream is a connection to the supervisor's control socket.
    Control(RunId),
    /// Gives whether the box has accepted a connection to this port, which is then the rest of the stream.
    Dial(RunId, u16),
    /// Gives the ports that the box listens on whenever they change, as `Some(BTreeSet<u16>)`, and
    /// `None` once the run has ended.
    Ports(RunId),
    /// Gives whether there was a session to stop.
    Stop(RunId),
    /// Gives the run's lines of the log.
    Log(RunId),
    /// Gives `Option<Settled>`, which is `None` if no box has had the clone. Unless it `only_looks`,
    /// this waits for the run's end.
    Settle {
        run: RunId,
        only_looks: bool,
    },
    /// What the packing box has printed follows the reply.
    Pack {
        run: RunId,
        order: PackOrder,
        only_looks: bool,
    },
    /// The Git LFS contents of one repository follow the reply.
    Lfs(RunId, Part),
    /// Ends the run if need be, and removes it with all its work.
    Forget(RunId),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Starting,
    Running,
    /// With no status if it was killed.
    Ended(Option<u8>),
}

/// What the far side has added to the clone's [`Record`].
#[derive(Serialize, Deserialize)]
pub struct Settled {
    pub hidden: Vec<OsString>,
    pub ended: Option<u64>,
}

/// What a session does. It may hold secrets, so it is only ever in memory and in sockets.
#[derive(Serialize, Deserialize)]
pub enum Work {
    Exec {
        argv: Vec<OsString>,
        variables: Vec<(OsString, OsString)>,
        folder: OsString,
        quiet: bool,
    },
    Run(Box<Order>),
}

/// A run, as the near side has judged it.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub profile: Profile,
    pub policy: Policy,
    pub environment: Option<Environment>,
    pub entrypoint: Option<OsString>,
    pub args: Vec<OsString>,
    pub profile_named: bool,
    pub wants_shell: bool,
    pub install: Option<Install>,
    /// Where the command starts, from the project's top.
    pub folder: OsString,
    pub carried: Carried,
    pub quiet: bool,
    pub verbose: bool,
}
