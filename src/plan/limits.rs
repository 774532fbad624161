//! The bounds on a box's time, processes and memory.

use crate::policy::Policy;
use crate::policy::quantity::{Bytes, Count, Limit, Time};

#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub timeout: Option<Time>,
    pub processes: Option<Count>,
    pub memory: Option<Bytes>,
}

impl Limits {
    pub fn of(policy: &Policy) -> Self {
        Self {
            timeout: bound(*policy.timeout),
            processes: bound(*policy.processes),
            memory: bound(*policy.memory),
        }
    }
}

fn bound<T>(limit: Limit<T>) -> Option<T> {
    match limit {
        Limit::At(bound) => Some(bound),
        Limit::Unlimited => None,
    }
}
