//! The view as a list of operations on a fresh root.

use crate::policy::view::{Access, Kind, Node, View, rebase};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Where the files that cover others are kept. It is on the root, so it ends up read-only.
const STAGE: &str = "/.boxrun";
const EMPTY_FILE: &str = "/.boxrun/empty";

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// An empty file or folder, to mount on or to hold other steps' work.
    Make {
        at: PathBuf,
        kind: Kind,
    },
    File {
        at: PathBuf,
        contents: Vec<u8>,
    },
    Link {
        at: PathBuf,
        target: PathBuf,
    },
    /// Mounts one of the host's files or trees.
    Bind {
        at: PathBuf,
        source: PathBuf,
        access: Access,
    },
    /// Mounts something that is already in the box.
    Rebind {
        at: PathBuf,
        source: PathBuf,
        access: Access,
    },
    /// A read-only one can be filled until the last step is done.
    Tmpfs {
        at: PathBuf,
        mode: u32,
        access: Access,
    },
    Proc {
        at: PathBuf,
    },
    Terminals {
        at: PathBuf,
    },
}

impl Step {
    pub fn at(&self) -> &Path {
        match self {
            Self::Make { at, .. }
            | Self::File { at, .. }
            | Self::Link { at, .. }
            | Self::Bind { at, .. }
            | Self::Rebind { at, .. }
            | Self::Tmpfs { at, .. }
            | Self::Proc { at }
            | Self::Terminals { at } => at,
        }
    }
}

pub fn from_view(view: &View) -> Vec<Step> {
    let mut list = List::default();
    // The entries above the current one. The view gives each folder before what is in it.
    let mut above: Vec<(&Path, &Node)> = vec![(Path::new("/"), &Node::Empty)];
    for (at, entry) in view.iter() {
        while above.last().is_some_and(|(top, _)| !at.starts_with(top)) {
            above.pop();
        }
        if let Some(&(top, under)) = above.last()
            && list.add(at, &entry.node, top, under)
        {
            above.push((at, &entry.node));
        }
    }
    list.steps
}

#[derive(Default)]
struct List {
    steps: Vec<Step>,
    /// The folders that have been made or pinned.
    ready: HashSet<PathBuf>,
}

impl List {
    /// Adds the steps for `node`, which lies in `under` at `top`. False if it needs none.
    fn add(&mut self, at: &Path, node: &Node, top: &Path, under: &Node) -> bool {
        let on_host = match under {
            Node::Host { source, access, .. } => {
                rebase(at, top, source).map(|path| (path, *access))
            }
            _ => None,
        };
        match (&on_host, node) {
            (Some(_), Node::Link(_)) => return false,
            (Some((path, held)), Node::Host { source, access, .. })
                if (path, held) == (source, access) =>
            {
                return false;
            }
            (Some((_, Access::Writable)), Node::Host { access: Access::Writable, .. }) => {}
            (Some((_, Access::Writable)), _) => self.pin_between(top, at),
            (Some(_), _) => {}
            (None, _) => self.make_between(top, at),
        }
        // What is on the root, and not on a writable mount, becomes read-only with it.
        let sealed = matches!(under, Node::Empty | Node::Mask(_));
        let (exists, at) = (on_host.is_some(), at.to_owned());
        let (kind, step) = match node {
            Node::Link(target) => (None, Step::Link { at, target: target.clone() }),
            Node::Empty if sealed => (None, Step::Make { at, kind: Kind::Folder }),
            Node::Generated(contents) if sealed => {
                (None, Step::File { at, contents: contents.clone() })
            }
            Node::Generated(contents) => {
                let source = Path::new(STAGE).join(self.steps.len().to_string());
                (Some(Kind::File), self.cover(at, source, contents))
            }
            Node::Mask(Kind::File) => (Some(Kind::File), self.cover(at, EMPTY_FILE.into(), &[])),
            Node::Empty | Node::Mask(Kind::Folder) => {
                (Some(Kind::Folder), Step::Tmpfs { at, mode: 0o755, access: Access::Readonly })
            }
            Node::Scratch { mode } => {
                (Some(Kind::Folder), Step::Tmpfs { at, mode: *mode, access: Access::Writable })
            }
            Node::Host { source, kind, access } => {
                (Some(*kind), Step::Bind { at, source: source.clone(), access: *access })
            }
            Node::Proc => (Some(Kind::Folder), Step::Proc { at }),
            Node::Terminals => (Some(Kind::Folder), Step::Terminals { at }),
        };
        if let Some(kind) = kind.filter(|_| !exists) {
            self.steps.push(Step::Make { at: step.at().into(), kind });
        }
        self.steps.push(step);
        true
    }

    fn cover(&mut self, at: PathBuf, source: PathBuf, contents: &[u8]) -> Step {
        if self.ready.insert(source.clone()) {
            self.make_between(Path::new("/"), &source);
            self.steps.push(Step::File { at: source.clone(), contents: contents.into() });
        }
        Step::Rebind { at, source, access: Access::Readonly }
    }

    fn make_between(&mut self, top: &Path, at: &Path) {
        for at in self.new_folders_between(top, at) {
            self.steps.push(Step::Make { at, kind: Kind::Folder });
        }
    }

    /// A mount point cannot be renamed. Without these, `mv .git .old` would carry the read-only
    /// `.git/hooks` away and leave its name free.
    fn pin_between(&mut self, top: &Path, at: &Path) {
        for at in self.new_folders_between(top, at) {
            self.steps.push(Step::Rebind { source: at.clone(), at, access: Access::Writable });
        }
    }

    fn new_folders_between(&mut self, top: &Path, at: &Path) -> Vec<PathBuf> {
        let between = at.ancestors().skip(1).take_while(|folder| *folder != top);
        let mut new: Vec<_> =
            between.take_while(|folder| !self.ready.contains(*folder)).map(PathBuf::from).collect();
        self.ready.extend(new.iter().cloned());
        new.reverse();
        new
    }
}
