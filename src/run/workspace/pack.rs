//! Fetches the work in a clone, one repository at a time. A box packs it, here or on another machine.

use crate::workspace::branch::{Checkout, Fetched, Origin, Part, Record, Scratch, WorkPack};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Where a clone's work is packed. All that comes from there is untrusted.
pub trait Parcels {
    /// Gives the file that holds what the packing box printed.
    fn pack(&self, order: &PackOrder, scratch: &Scratch) -> Result<PathBuf>;

    /// Copies the Git LFS contents that the work may point to.
    fn fetch_lfs(&self, origin: &Origin, part: &Part, scratch: &Scratch) -> Result<()>;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PackOrder {
    pub part: Part,
    /// The submodules that have work, each with its commit.
    pub submodules: Vec<(Part, String)>,
    pub is_first: bool,
    /// The input of pack.sh.
    pub known: String,
    /// Git's variables for the author of boxrun's own commits.
    pub identity: Vec<(String, String)>,
}

pub struct Packer<'a> {
    pub origin: &'a Origin,
    pub checkout: &'a Checkout,
    pub record: &'a Record,
    pub parcels: &'a dyn Parcels,
}

/// A repository of the clone that has work, which is now among the objects of `origin`.
pub struct Packed {
    pub part: Part,
    pub origin: Origin,
    pub fetched: Fetched,
}

impl Packer<'_> {
    /// In the order of the record. No ref is made.
    pub fn fetch_all(&self) -> Result<Vec<Packed>> {
        let mut all = Vec::new();
        for (index, part) in self.record.parts.iter().enumerate() {
            let scratch = self.checkout.scratch()?;
            let packed = self.fetch(part, &all, index == 0, &scratch);
            all.extend(match part.is_top() {
                true => packed?,
                false => packed.with_context(|| format!("in submodule {}", part.path.display()))?,
            });
        }
        Ok(all)
    }

    fn fetch(
        &self,
        part: &Part,
        submodules: &[Packed],
        is_first: bool,
        scratch: &Scratch,
    ) -> Result<Option<Packed>> {
        let origin = self.origin.at(&part.path);
        let common = origin.as_ref().map(|it| it.common_commits(part, scratch)).transpose()?;
        let have = common.into_iter().flatten().map(|commit| format!("{commit} have\n"));
        let given = part.given.iter().map(|commit| format!("{commit} given\n"));
        let order = PackOrder {
            part: part.clone(),
            submodules: Vec::from_iter(
                submodules.iter().map(|it| (it.part.clone(), it.fetched.tip.clone())),
            ),
            is_first,
            known: have.chain(given).collect(),
            identity: self.origin.identity.clone(),
        };
        let Some(parcel) = WorkPack::open(&self.parcels.pack(&order, scratch)?, part)? else {
            return Ok(None);
        };
        let origin = origin.context("it is not checked out; run `git submodule update --init`")?;
        let fetched = origin.fetch(parcel, self.record, part, scratch)?;
        self.parcels.fetch_lfs(&origin, part, scratch)?;
        Ok(Some(Packed { part: part.clone(), origin, fetched }))
    }
}
