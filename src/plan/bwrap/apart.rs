//! Tells which options only add to the box's own memory.
//!
//! Those change nothing of the host's, and mean the same in any network namespace, unlike a mount
//! on /proc/sys/net/ipv4. So init may carry them out before the line is known to be good, and
//! before it has its network.

use super::Action;
use crate::plan::Op;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

/// How many of the first actions are apart from the host.
pub fn count(actions: &[Action]) -> usize {
    // The places below which something else than the box's own folders may be.
    let mut foreign = HashSet::<PathBuf>::new();
    let is_apart = |action: &&Action| {
        let (at, is_own_folder) = match action {
            Action::Bind { at, .. } | Action::Proc(at) | Action::Dev(at) => (at, false),
            Action::Plain(step) => match step.op {
                Op::Make(..) | Op::Tmpfs { .. } => (&step.at, true),
                Op::Link(_) => (&step.at, false),
                _ => return false,
            },
            Action::Overlay { .. } => return false,
        };
        let at = Path::new("/").join(at);
        let is_apart = at.components().all(|part| part != Component::ParentDir)
            && at.ancestors().all(|place| !foreign.contains(place));
        foreign.extend((!is_own_folder).then_some(at));
        is_apart
    };
    actions.iter().take_while(is_apart).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Step;

    fn plain(at: &str, op: Op) -> Action {
        Action::Plain(Step { at: at.into(), op })
    }

    #[test]
    fn the_count_ends_at_the_first_place_that_may_lie_in_something_else() {
        let up_to = |last| {
            let first = [Action::Proc("/a/proc".into()), plain("link", Op::Link("a".into()))];
            let rest = [plain("/a", Op::FOLDER), last, plain("/b", Op::FOLDER)];
            count(&Vec::from_iter(first.into_iter().chain(rest)))
        };
        for at in ["/a/b", "/a/proc2", "linked/x"] {
            assert_eq!(up_to(plain(at, Op::FOLDER)), 5, "{at}");
        }
        for at in ["/a/proc/sys/net", "a//./proc/x", "/link/proc", "/b/../a/proc/x", "/a/proc/"] {
            assert_eq!(up_to(plain(at, Op::FOLDER)), 3, "{at}");
        }
        assert_eq!(up_to(plain("/c", Op::Chmod(0))), 3);
        assert_eq!(up_to(Action::Dev("/".into())), 4);
    }
}
