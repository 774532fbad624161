//! Where this project's boxes can write. On the host, boxrun uses no program or config from there.

use crate::config::HostPaths;
use crate::os::dir::is_program;
use crate::policy::Policy;
use std::env;
use std::path::{Path, PathBuf};

/// The trees, without links.
#[derive(Debug, Clone)]
pub struct WritableTrees(Vec<PathBuf>);

impl WritableTrees {
    pub fn of(host_paths: &HostPaths, policy: &Policy) -> Self {
        let granted =
            policy.writable.iter().map(|grant| host_paths.expand(&grant.0, &host_paths.project));
        let own =
            [host_paths.own_project(), &host_paths.project, &host_paths.state].map(PathBuf::from);
        Self(granted.chain(own).map(|tree| tree.canonicalize().unwrap_or(tree)).collect())
    }

    /// Whether a box could have chosen what is at `path`. A relative one may lead anywhere.
    pub fn holds(&self, path: &Path) -> bool {
        let mut on_the_way = path.ancestors().filter_map(|step| step.canonicalize().ok());
        path.is_relative() || on_the_way.any(|real| self.0.iter().any(|top| real.starts_with(top)))
    }

    /// The folders of PATH that no box can write.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&path).filter(|folder| !self.holds(folder)).collect()
    }

    /// The first program of this name on PATH that no box can write.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        self.program_in(&self.search_path(), name)
    }

    pub fn program_in(&self, folders: &[PathBuf], name: &str) -> Option<PathBuf> {
        let mut candidates = folders.iter().map(|folder| folder.join(name));
        candidates.find(|path| is_program(path) && !self.holds(path))
    }
}
