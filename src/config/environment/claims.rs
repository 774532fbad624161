//! What an environment has the host do, or adds to the policy. All of that needs `boxrun trust`.
//!
//! A pull sends a name of the file's choice to a host of its choice, with the user's login, and a
//! build runs outside any box. Commands and variables stay in the box, and need no trust.
//!
//! Each claim is trusted by itself, so that none affects the trust in the project's other files.

use super::build_inputs::BuildInputs;
use super::description::{Base, Environment, FeatureId};
use super::feature::Feature;
use crate::config::HostPaths;
use crate::config::trust::{Claim, Trust};
use crate::failure::Failure;
use crate::policy::stack::{Family, LeftOut, MayWiden};
use crate::policy::value::SystemMode;
use crate::policy::{Policy, Setting, Source, Sourced};
use anyhow::Result;

const MAX_NAMED: usize = 5;

fn claim(text: String, source: &Source) -> Claim {
    Claim { relative: true, ..Claim::new(text, source) }
}

fn of_grant(setting: &Sourced<Setting>) -> Claim {
    Claim { relative: true, ..Claim::of(setting) }
}

fn of_pull(reference: &str, source: &Source) -> Claim {
    claim(format!("pull {reference}"), source)
}

fn of_build(inputs: &BuildInputs, source: &Source, host_paths: &HostPaths) -> Claim {
    let path = inputs.dockerfile_path.as_ref();
    let name = path.map_or("its own Dockerfile".into(), |it| host_paths.show_in_project(it));
    let files = Vec::from_iter(inputs.files().map(|it| host_paths.show_in_project(&it)));
    let with = match files.len() {
        0 => String::new(),
        1..=MAX_NAMED => format!(" with {}", files.join(", ")),
        count => format!(" with {} and {} more", files[..MAX_NAMED].join(", "), count - MAX_NAMED),
    };
    // An argument can choose the base image or a command, and the Dockerfile does not show that.
    let args = inputs.build.args.iter().map(|(name, value)| format!(", {name:.80}={value:.80}"));
    let target = inputs.build.target.iter().map(|target| format!(", target {target:.80}"));
    let settings = String::from_iter(target.chain(args));
    claim(format!("build {name}{with}{settings} (digest {})", inputs.digest()), source)
}

/// What `boxrun trust` would agree to for `--image project`.
pub fn claims(host_paths: &HostPaths) -> Result<Vec<Claim>> {
    let Some(environment) = Environment::find(host_paths)? else { return Ok(Vec::new()) };
    let (project, mut claims) = (&host_paths.project, Vec::new());
    if let Some(Sourced { value: base, source }) = &environment.base {
        claims.push(match base {
            Base::Image(reference) => of_pull(reference, source),
            Base::Build(build) => of_build(&BuildInputs::read(build, project)?, source, host_paths),
        });
    }
    let (mut requests, mut next) = (environment.features.clone(), 0);
    while let Some(Sourced { value: request, source }) = requests.get(next).cloned() {
        next += 1;
        match &request.id {
            _ if next > Feature::MAX_COUNT => return Err(Feature::too_many().into()),
            FeatureId::Registry(reference) => claims.push(of_pull(reference, &source)),
            FeatureId::Folder(folder) => {
                let mut brought = Feature::in_project(folder, &environment, project)?.depends_on;
                brought.retain(|it| !requests.contains(it));
                requests.extend(brought);
            }
        }
    }
    claims.extend(environment.grants.iter().map(of_grant));
    Ok(claims)
}

/// Reads the project's environment, if it has one, and adds what that implies to `policy`.
pub fn apply(
    policy: &mut Policy,
    family: Family,
    host_paths: &HostPaths,
    left_out: &mut Vec<LeftOut>,
) -> Result<Option<Environment>> {
    let Some(environment) = Environment::find(host_paths)? else { return Ok(None) };
    if policy.system.source == Source::BuiltIn {
        policy.system =
            Sourced { value: SystemMode::Writable, source: policy.image.source.clone() };
    }
    let approvals = Approvals::read(host_paths);
    for grant in &environment.grants {
        match family.obstacle(MayWiden::Any, approvals.covers(&of_grant(grant))) {
            Some(obstacle) => left_out.push(LeftOut::new(grant, obstacle)),
            None => policy.apply(grant.clone()),
        }
    }
    Ok(Some(environment))
}

/// The claims that the user has agreed to.
pub struct Approvals<'a> {
    trust: Option<Trust>,
    /// For a run that another machine has sent: the text of each claim that is trusted there.
    carried: &'a [String],
    host_paths: &'a HostPaths,
}

impl<'a> Approvals<'a> {
    pub fn read(host_paths: &'a HostPaths) -> Self {
        Self { trust: Trust::read(host_paths), carried: &[], host_paths }
    }

    pub fn carried(host_paths: &'a HostPaths, carried: &'a [String]) -> Self {
        Self { trust: None, carried, host_paths }
    }

    /// What [`Self::carried`] takes.
    pub fn to_carry(&self) -> Result<Vec<String>> {
        let trusted = claims(self.host_paths)?.into_iter().filter(|claim| self.covers(claim));
        Ok(trusted.map(|claim| claim.text).collect())
    }

    fn covers(&self, claim: &Claim) -> bool {
        self.carried.contains(&claim.text)
            || self.trust.as_ref().is_some_and(|trust| trust.covers(claim))
    }

    pub fn check_pull(&self, reference: &str, source: &Source) -> Result<(), Failure> {
        let why = "this host would fetch it, with your login and outside the box's network rules";
        self.check(of_pull(reference, source), &format!("pull {reference:.200}"), why)
    }

    pub fn check_build(&self, inputs: &BuildInputs, source: &Source) -> Result<(), Failure> {
        let why = "a build runs outside the box, so any change to it or to the files that it copies needs trust";
        self.check(of_build(inputs, source, self.host_paths), "build its Dockerfile", why)
    }

    fn check(&self, claim: Claim, action: &str, why: &str) -> Result<(), Failure> {
        if self.covers(&claim) {
            return Ok(());
        }
        let source = self.host_paths.show_source(&claim.source);
        Err(Failure::new(format!("this project is not trusted to {action} ({source})"))
            .hint(why)
            .hint("look it over, and then run `boxrun trust`"))
    }
}
