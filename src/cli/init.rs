//! `boxrun init`: a first .boxrun.toml.

use super::options::Project;
use super::output::print_line;
use crate::config::data::PROGRAMS;
use crate::config::{PROJECT_FILE, Places};
use crate::failure::Failure;
use crate::workspace::aside;
use anyhow::{Result, bail};

/// Folders that are run or deployed from outside the box, if the project has them.
const WORTH_PROTECTING: &[&str] =
    &[".github/workflows/", ".circleci/", ".devcontainer/", "deploy/"];

pub fn main(project: Project) -> Result<u8> {
    let places = project.places()?;
    places.check_project()?;
    let path = places.project.join(PROJECT_FILE);
    if path.symlink_metadata().is_ok() {
        let cause = format!("{} already exists", places.show(&path));
        bail!(Failure::new(cause).hint("edit it, or remove it and run this again"));
    }
    aside::write_own(&places, &path, template(&places).as_bytes())?;
    print_line(format!("Wrote {}. `boxrun explain` shows the policy.", places.show(&path)));
    Ok(0)
}

/// Whatever widens is commented out, so the new file needs no trust.
fn template(places: &Places) -> String {
    let has = |name: &str| places.project.join(name).exists();
    let marked =
        PROGRAMS.groups.iter().filter(|(_, group)| group.markers.iter().any(|name| has(name)));
    let mut programs: Vec<_> = marked.map(|(name, _)| format!("@{name}")).collect();
    programs.push("jq".into());
    let protect = match Vec::from_iter(WORTH_PROTECTING.iter().filter(|name| has(name))) {
        found if found.is_empty() => "# protect = [\"deploy/\"]".into(),
        found => format!("protect = {found:?}"),
    };
    format!(
        r#"# boxrun's policy for this project. `boxrun explain` shows what is in force.
# What tightens always counts. What widens counts after `boxrun trust`.

[filesystem]
# Never readable, and never writable, in gitignore syntax. Untracked .env files are hidden already.
# hide = ["*.pem", "secrets/"]
{protect}
# Paths outside the project.
# readonly = ["~/notes"]
# writable = ["../shared-lib"]

[programs]
# For profiles that do not allow every program.
# allow = {programs:?}

[network]
# allow = ["api.example.com"]
"#
    )
}
