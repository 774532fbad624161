//! The few lines that end a run which changed something.

use super::output::counted;
use crate::config::Places;
use crate::failure::Message;
use crate::supervisor::Say;
use crate::workspace::diff::{Contents, FileDiff, refs, runnable};
use crate::workspace::item::Change;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

/// The closing hint for a live run.
pub const SEE_OR_UNDO: &str = "see it with `boxrun diff`, revert it with `boxrun undo`";

/// Says nothing unless a person is watching.
pub fn print(places: &Places, changes: &[Change], hint: &str, say: Say) {
    if changes.is_empty() || !io::stderr().is_terminal() {
        return;
    }
    let (files, contents) = (FileDiff::all(changes), Contents::of(places));
    let moved = refs::movements(changes, &contents).len();
    let kinds = ["added", "modified", "renamed", "deleted"].into_iter().filter_map(|status| {
        let count = files.iter().filter(|file| file.status() == status).count();
        (count > 0).then(|| format!("{count} {status}"))
    });
    let kinds = kinds.collect::<Vec<_>>().join(", ");
    let (in_tree, in_git) = (counted(files.len(), "file"), counted(moved, "git ref"));
    let message = Message::new(match (files.len(), moved) {
        (0, 0) => return,
        (0, _) => format!("{in_git} changed"),
        (_, 0) => format!("{in_tree} changed ({kinds})"),
        _ => format!("{in_tree} changed ({kinds}), and {in_git}"),
    });
    say(&with_runnable(message, places, &runnable::among(&files, &contents)).hint(hint));
}

pub fn with_runnable(message: Message, places: &Places, paths: &[PathBuf]) -> Message {
    match paths {
        [] => message,
        _ => message.hint(format!("likely to be run outside the box: {}", places.show_some(paths))),
    }
}
