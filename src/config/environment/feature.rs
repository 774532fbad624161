//! Reads a feature's devcontainer-feature.json.

use super::description::{Additions, Environment, FeatureId, FeatureRequest};
use super::devcontainer::Reader;
use super::{inside, json, variables};
use crate::config::text::Text;
use crate::failure::Failure;
use crate::policy::mount_tree::follow;
use crate::policy::{Source, Sourced};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const NAME: &str = "devcontainer-feature.json";

#[derive(Debug)]
pub struct Feature {
    /// Its devcontainer-feature.json, without links.
    pub file: PathBuf,
    defaults: BTreeMap<String, String>,
    /// The features that it brings with it, and that are installed before it.
    pub depends_on: Vec<Sourced<FeatureRequest>>,
    /// The names of features that are installed before it, if they are installed at all.
    pub installs_after: Vec<String>,
    pub additions: Additions,
}

impl Feature {
    /// For one environment, with those that others bring.
    pub const MAX_COUNT: usize = 64;

    pub fn too_many() -> Failure {
        Failure::new(format!("the project has over {} features", Self::MAX_COUNT))
            .hint("remove some of them, or build them into an image")
    }

    pub fn in_project(folder: &Path, of: &Environment, project: &Path) -> Result<Self, Failure> {
        Self::in_clone(folder, of, [project, project])
    }

    /// Like [`Self::in_project`], while the project's files are still in `clone`.
    pub fn in_clone(
        folder: &Path,
        of: &Environment,
        [project, clone]: [&Path; 2],
    ) -> Result<Self, Failure> {
        let mut file = folder.join(NAME);
        follow(&mut file, [project, clone]);
        let (text, mut file) = inside::text(&file, clone)?;
        follow(&mut file, [clone, project]);
        Self::parse((text, file), of, project)
    }

    /// Only the project's own features may depend on its folders.
    pub fn pulled(folder: &Path, of: &Environment, project: &Path) -> Result<Self, Failure> {
        let feature = Self::parse(inside::text(&folder.join(NAME), folder)?, of, project)?;
        match feature.depends_on.iter().find(|it| matches!(it.id, FeatureId::Folder(_))) {
            Some(local) => Err(Failure::new(format!("it depends on the folder {}", local.id))
                .hint("a feature from a registry can depend only on others from a registry")),
            None => Ok(feature),
        }
    }

    fn parse(
        (text, file): (Text, PathBuf),
        of: &Environment,
        project: &Path,
    ) -> Result<Self, Failure> {
        let mut reader = Reader::new(project, of.file.parent().unwrap_or(project));
        json::read(&text, |top| {
            let mut defaults = BTreeMap::new();
            for option in top.object()?.members_of("options")? {
                if let Some(default) = option.get("default") {
                    defaults.insert(option.name.into(), default.scalar()?);
                }
            }
            for field in top.members_of("containerEnv")? {
                let value = variables::from_dockerfile_syntax(&field.scalar()?);
                reader.additions.variables.push((field.variable_name()?, Some(value)));
            }
            reader.hooks(top)?;
            Ok(Self {
                file,
                defaults,
                depends_on: reader.features(top, "dependsOn")?,
                installs_after: reader.feature_names(top, "installsAfter")?,
                additions: reader.additions,
            })
        })
    }

    /// Makes messages name the feature, and not its place in boxrun's store.
    pub fn attribute_to(&mut self, source: &Source) {
        self.additions.hooks.iter_mut().for_each(|hook| hook.source = source.clone());
        self.depends_on.iter_mut().for_each(|request| request.source = source.clone());
    }

    /// The options, as the variables that install.sh gets.
    pub fn variables(&self, request: &FeatureRequest) -> BTreeMap<String, String> {
        let options = self.defaults.iter().chain(&request.options);
        options.map(|(name, value)| (option_variable(name), value.clone())).collect()
    }
}

fn option_variable(option: &str) -> String {
    let word = option.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
    match word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_') {
        rest if rest.len() == word.len() && !rest.is_empty() => word,
        rest => format!("_{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_becomes_a_variable_as_the_specification_says() {
        let names = ["version", "install-Tools", "3d.mode", "__x", ""].map(option_variable);
        assert_eq!(names, ["VERSION", "INSTALL_TOOLS", "_D_MODE", "_X", "_"]);
    }
}
