//! A run's secrets, from before its home is prepared until it ends.

use super::job::Job;
use crate::net::{Hooks, Interceptor};
use crate::plan::Plan;
use crate::plan::secrets::Secrets;
use crate::secrets::Vault;
use anyhow::Result;
use boxrun_sandbox::Command;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Keys {
    pub vault: Arc<Vault>,
    interceptor: Option<Arc<Interceptor>>,
    files: Vec<PathBuf>,
}

impl Keys {
    /// Reads the secrets, and takes the certificate authority out of the plan.
    pub fn read(job: Job, plan: &mut Plan) -> Result<Self> {
        let (secrets, store) = (&plan.secrets, &plan.home.store);
        let Secrets { bindings, logins, lent, .. } = secrets;
        let vault = match &job.request.carried {
            Some(carried) => Vault::of_carried(bindings, lent, &carried.keys)?,
            None => Vault::open(bindings, logins, store, job.host_paths, &job.resolved.policy)?,
        };
        let (vault, certificates) = (Arc::new(vault), plan.certificates.take());
        let files = certificates.iter().flat_map(|it| it.files.clone()).collect();
        let interceptor =
            certificates.map(|it| Arc::new(Interceptor::new(secrets.clone(), it, vault.clone())));
        Ok(Self { vault, interceptor, files })
    }

    /// Whether this process holds keys, or a certificate authority, that the box must not have.
    pub fn stay_outside(&self) -> bool {
        self.interceptor.is_some() || !self.vault.keys().is_empty()
    }

    pub fn with_placeholders(&self, mut command: Command) -> Command {
        command
            .environment
            .extend(self.vault.placeholders().map(|(name, it)| (name.into(), it.into())));
        command
    }

    pub fn intercepting(&self, hooks: Hooks) -> Hooks {
        Hooks { interceptor: self.interceptor.clone(), ..hooks }
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        self.files.iter().for_each(|file| _ = std::fs::remove_file(file));
    }
}
