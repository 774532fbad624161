//! `--on`: a branch run on another machine. The user's is the *near* side, and the other the *far* one.
//!
//! ```text
//!  NEAR                                    FAR
//!  boxrun ---- ssh, or kubectl exec ----> boxrun remote serve
//!                                          '- boxrun remote call, one for each stream
//!                                              '- the keeper, which outlives the link
//!                                                  '- boxrun remote work: an ordinary supervisor
//! ```
//!
//! | Folder | Job |
//! |---|---|
//! | `wire` | What both sides know: the messages, and how streams share one link |
//! | `ssh`, `kubernetes` | How each kind of machine is reached |
//! | `near` | Judges the policy, sends the clone, attends the run, and fetches its work. `start.rs` has the steps |
//! | `far` | Answers the near side's calls. It decides nothing but what its own admin allows |
//!
//! The near side trusts nothing that the far side says, beyond what it would take from a box.

mod destination;
#[cfg_attr(not(target_os = "linux"), path = "no_far.rs")]
pub mod far;
pub mod kubernetes;
pub mod near;
mod ssh;
mod wire;

pub use destination::Destination;
pub use wire::{Phase, greeting};
