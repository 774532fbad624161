//! The command that a box starts.

use super::Variable;
use crate::sys::channel::raw_path;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub environment: Vec<Variable>,
    #[serde(with = "raw_path")]
    pub cwd: PathBuf,
}

impl Launch {
    /// Sets a variable, unless the policy has.
    pub fn offer(&mut self, name: &str, value: impl Into<OsString>) {
        if self.environment.iter().all(|variable| variable.name != name) {
            self.environment.push(Variable {
                name: name.into(),
                value: value.into(),
                private: true,
            });
        }
    }

    /// The paths at which the command is looked for, in order.
    pub fn candidates(&self) -> Vec<PathBuf> {
        let program = &self.argv[0];
        if program.as_encoded_bytes().contains(&b'/') {
            return vec![program.into()];
        }
        let path = self
            .environment
            .iter()
            .filter(|variable| variable.name == "PATH" && !program.is_empty());
        path.flat_map(|path| std::env::split_paths(&path.value))
            .map(|folder| folder.join(program))
            .collect()
    }
}
