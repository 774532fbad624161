//! How a box gets the project, and what becomes of its work.
//!
//! | Workspace | The box writes to | The way back |
//! |---|---|---|
//! | `live` | The project itself | A checkpoint, if the policy asks for one |
//! | `review` | A layer over the project; on macOS, a copy (`review_copy`) | The layer waits for `apply` |
//! | `branch` | A disposable clone | Its work comes back as a branch |
//! | `received` | A clone that another machine has sent | That machine fetches its work |

pub mod branch;
pub mod bring_back;
mod checkpoint;
mod interface;
mod live;
pub mod new_commits;
mod pack;
mod packing_box;
mod received;
pub mod review;
mod review_copy;

pub use bring_back::with_runnable;
pub use interface::{Prepared, Purpose, Workspace};
pub use pack::{PackOrder, Packer, Parcels};
pub use packing_box::PackingBox;
pub use received::Received;

use super::job::Job;
use crate::config::Target;
use crate::policy::value::WorkspaceMode;
use anyhow::Result;

pub fn open(job: Job<'_>, purpose: Purpose) -> Result<Box<dyn Workspace + '_>> {
    Ok(match (*job.resolved.policy.workspace, job.host_paths.target) {
        (WorkspaceMode::Live | WorkspaceMode::Readonly, _) => Box::new(live::Live::new(job)),
        (WorkspaceMode::Review, Target::Linux) => Box::new(review::Review::new(job)),
        (WorkspaceMode::Review, Target::Macos) => {
            Box::new(review_copy::ReviewCopy::open(job, purpose)?)
        }
        (WorkspaceMode::Branch, _) => Box::new(branch::Branch::open(job, purpose)?),
    })
}
