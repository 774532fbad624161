//! The flags that shape a policy.

use crate::config::{self, BranchOptions, HostPaths, ResolvedPolicy, Target};
use crate::failure::Failure;
use crate::policy::hosts::HostPattern;
use crate::policy::pattern::Pattern;
use crate::policy::quantity::{Limit, Port, Published, Time};
use crate::policy::secret::{Origin, Secret};
use crate::policy::value::*;
use crate::policy::{PolicyLayer, Setting, Source, Sourced};
use anyhow::{Result, bail};
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The values of one flag. clap would read `Vec<Vec<T>>` as something else.
pub type List<T> = Vec<T>;

#[derive(clap::Args, Default)]
pub struct Project {
    /// The project [default: the enclosing git work tree, else the current folder]
    #[arg(short = 'C', long, value_name = "DIR")]
    project: Option<PathBuf>,
}

impl Project {
    pub fn host_paths(&self) -> Result<HostPaths> {
        HostPaths::find(self.project.as_deref())
    }
}

#[derive(clap::Args, Default)]
pub struct Options {
    /// A profile's name, or a TOML file [default: the `profile` key, else default]
    #[arg(short, long, value_name = "NAME|FILE")]
    pub profile: Option<OsString>,
    #[command(flatten)]
    pub project: Project,
    /// With --dry-run or explain: the system to plan for [default: this one]
    #[arg(long, value_name = "SYSTEM", value_parser = target())]
    target: Option<Target>,
    /// Whether the run has `--on`.
    #[arg(skip)]
    pub is_sent: bool,

    /// Let the box read PATH
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    ro: Vec<PathBuf>,
    /// Let the box read and write PATH
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    rw: Vec<PathBuf>,
    /// Keep the box from reading PATH, a pattern in gitignore syntax
    #[arg(long, value_name = "PATH", value_parser = pattern(), help_heading = "Files")]
    hide: Vec<Pattern>,
    /// Make an exception to what is hidden
    #[arg(long, value_name = "PATH", value_parser = pattern(), help_heading = "Files")]
    unhide: Vec<Pattern>,
    /// Keep the box from writing PATH, a pattern in gitignore syntax
    #[arg(long, value_name = "PATH", value_parser = pattern(), help_heading = "Files")]
    protect: Vec<Pattern>,
    /// Make an exception to what is protected
    #[arg(long, value_name = "PATH", value_parser = pattern(), help_heading = "Files")]
    unprotect: Vec<Pattern>,
    /// How the project is given to the box
    #[arg(long, value_name = "MODE", value_parser = choice::<WorkspaceMode>(), help_heading = "Files")]
    workspace: Option<WorkspaceMode>,
    /// Work in a clone, and put the work on branch NAME. If that exists, go on from it
    #[arg(long, value_name = "NAME", help_heading = "Files")]
    branch: Option<String>,
    /// Work in a clone that also has your staged, unstaged and untracked changes
    #[arg(long, help_heading = "Files")]
    uncommitted: bool,
    /// Record the project first, so that the run can be undone
    #[arg(long, overrides_with = "no_checkpoint", help_heading = "Files")]
    checkpoint: bool,
    /// Make no checkpoint
    #[arg(long, help_heading = "Files")]
    no_checkpoint: bool,

    /// With writable, `sudo apt-get install` works, in a layer that this project's boxes keep
    #[arg(long, value_name = "MODE", value_parser = choice::<SystemMode>(), help_heading = "System")]
    system: Option<SystemMode>,
    /// Use an image as the root: a registry reference, an OCI layout, an archive, or `project`
    #[arg(long, value_name = "REF|PATH", value_parser = text::<ImageSpec>, help_heading = "System")]
    image: Option<ImageSpec>,

    /// Allow a program or a @group; '*' is all
    #[arg(long, value_name = "NAME", value_parser = programs, help_heading = "Programs")]
    bin: Vec<List<ProgramSpec>>,
    /// Pass a variable in, or set it
    #[arg(short, long, value_name = "NAME[=VALUE]", help_heading = "Programs")]
    #[arg(value_parser = OsStringValueParser::new().try_map(variables))]
    env: Vec<List<Setting>>,
    /// End the box after TIME, such as 90s or 2h, with status 124
    #[arg(long, value_name = "TIME", value_parser = text::<Limit<Time>>, help_heading = "Programs")]
    timeout: Option<Limit<Time>>,

    /// What the box can reach
    #[arg(long, value_name = "MODE", value_parser = choice::<NetworkMode>(), help_heading = "Network")]
    net: Option<NetworkMode>,
    /// Allow a host, a *.domain, a range or a @group
    #[arg(long, value_name = "PATTERN", value_parser = list::<HostPattern>, help_heading = "Network")]
    allow_host: Vec<List<HostPattern>>,
    /// Refuse a host, whatever allows it
    #[arg(long, value_name = "PATTERN", value_parser = list::<HostPattern>, help_heading = "Network")]
    deny_host: Vec<List<HostPattern>>,
    /// Put a port of the box on the host's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT", value_parser = list::<Published>, help_heading = "Network")]
    publish: Vec<List<Published>>,
    /// Let the box reach a port on the host's loopback
    #[arg(long, value_name = "PORT", value_parser = list::<Port>, help_heading = "Network")]
    reach_port: Vec<List<Port>>,

    /// Give the box a placeholder for the variable NAME, which is real only on the way to these hosts
    #[arg(long, value_name = "NAME=HOST[,HOST...]", value_parser = secret, help_heading = "Secrets")]
    secret: Vec<Secret>,
    /// Whether an agent's own keys and logins stay outside the box
    #[arg(long, value_name = "WHERE", value_parser = choice::<SecretsMode>(), help_heading = "Secrets")]
    secrets: Option<SecretsMode>,
    /// Let git and gh use your GitHub login for this project. Risky writes ask
    #[arg(long, help_heading = "Secrets")]
    github: bool,
    /// Let the box push these branches without asking, such as 'agent/*'
    #[arg(long, value_name = "PATTERN", value_parser = list::<String>, help_heading = "Secrets")]
    push: Vec<List<String>>,

    /// Pass in your SSH agent. The box can then sign and log in with every key that it holds
    #[arg(long, help_heading = "Switches")]
    ssh_agent: bool,
    /// Pass in a socket. Its server acts outside the box: Docker's gives up the whole boundary
    #[arg(long, value_name = "PATH", help_heading = "Switches")]
    socket: Vec<PathBuf>,
    /// Pass in the GPUs. The box can then attack their kernel drivers, and read /sys
    #[arg(long, help_heading = "Switches")]
    gpu: bool,
    /// On macOS, open the keychain. The box can then ask for every password and key in it
    #[arg(long, help_heading = "Switches")]
    keychain: bool,
}

impl Options {
    pub fn load(&self) -> Result<(HostPaths, ResolvedPolicy)> {
        self.load_with(None)
    }

    /// Like [`Self::load`], with an extra setting from a flag that only one subcommand has.
    pub fn load_with(&self, flag: Option<Setting>) -> Result<(HostPaths, ResolvedPolicy)> {
        if self.is_sent && self.secrets == Some(SecretsMode::Inside) {
            let failure = Failure::new("with --on, an agent's keys always stay outside the box");
            bail!(failure.hint("leave out --secrets, or pass one variable in by name with --env"));
        }
        let target = self.target.unwrap_or(if self.is_sent { Target::Linux } else { Target::HOST });
        let host_paths = HostPaths { target, ..self.project.host_paths()? };
        let resolved = self.load_in(&host_paths, &host_paths.cwd, flag)?;
        Ok((host_paths, resolved))
    }

    /// The policy for a command that starts in `cwd`.
    pub fn load_in(
        &self,
        host_paths: &HostPaths,
        cwd: &Path,
        flag: Option<Setting>,
    ) -> Result<ResolvedPolicy> {
        let mut flags = self.layer();
        flags.extend(flag.map(|value| Sourced { value, source: Source::Flag }));
        // A profile's file is named from where boxrun was started.
        let is_file = |name: &OsStr| {
            Path::new(name).extension().is_some_and(|it| it == "toml")
                || name.as_bytes().contains(&b'/')
        };
        let profile =
            self.profile.as_ref().map(|name| match is_file(name) && cwd != host_paths.cwd {
                true => host_paths.expand(name.as_ref(), &host_paths.cwd).into(),
                false => name.clone(),
            });
        let host_paths = HostPaths { cwd: cwd.into(), ..host_paths.clone() };
        let resolved = config::load(&host_paths, profile.as_deref(), flags)?;
        if let Some(flag) = self.branch_flag()
            && *resolved.policy.workspace != WorkspaceMode::Branch
        {
            let mode = &resolved.policy.workspace;
            let fix = match self.workspace {
                Some(asked) if asked != WorkspaceMode::Branch => "leave out --workspace".into(),
                _ => format!("{} allows no more", host_paths.show_source(&mode.source)),
            };
            let cause = format!("{flag} needs a branch run, but the workspace is {}", mode.value);
            bail!(Failure::new(cause).hint(fix));
        }
        let branch = BranchOptions { name: self.branch.clone(), uncommitted: self.uncommitted };
        Ok(ResolvedPolicy { branch, ..resolved })
    }

    /// A flag that is given, and implies a branch run.
    fn branch_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--branch", self.branch.is_some()),
            ("--uncommitted", self.uncommitted),
            ("--on", self.is_sent),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    fn layer(&self) -> PolicyLayer {
        let path = |path: &PathBuf| PathSpec(path.components().collect());
        let mut settings = self.env.concat();
        settings.extend(self.ro.iter().map(path).map(Setting::Readonly));
        settings.extend(self.rw.iter().map(path).map(Setting::Writable));
        settings.extend(self.hide.iter().cloned().map(Setting::Hide));
        settings.extend(self.unhide.iter().cloned().map(Setting::Unhide));
        settings.extend(self.protect.iter().cloned().map(Setting::Protect));
        settings.extend(self.unprotect.iter().cloned().map(Setting::Unprotect));
        let implied = self.branch_flag().map(|_| WorkspaceMode::Branch);
        settings.extend(self.workspace.or(implied).map(Setting::Workspace));
        settings.extend(self.system.map(Setting::System));
        settings.extend(self.image.clone().map(Setting::Image));
        settings.extend(self.bin.concat().into_iter().map(Setting::Program));
        settings.extend(self.timeout.map(Setting::Timeout));
        settings.extend(self.net.map(Setting::Network));
        settings.extend(self.allow_host.concat().into_iter().map(Setting::AllowHost));
        settings.extend(self.deny_host.concat().into_iter().map(Setting::DenyHost));
        settings.extend(self.publish.concat().into_iter().map(Setting::Publish));
        settings.extend(self.reach_port.concat().into_iter().map(Setting::ReachPort));
        settings.extend(self.secret.iter().cloned().map(Setting::Secret));
        let outside = self.is_sent.then_some(SecretsMode::Outside);
        settings.extend(self.secrets.or(outside).map(Setting::AgentSecrets));
        settings.extend(self.github.then_some(Setting::Github(true)));
        settings.extend(self.push.concat().into_iter().map(Setting::Push));
        settings.extend(self.socket.iter().map(path).map(Setting::Socket));
        settings.extend(self.ssh_agent.then_some(Setting::SshAgent(true)));
        settings.extend(self.gpu.then_some(Setting::Gpu(true)));
        settings.extend(self.keychain.then_some(Setting::Keychain(true)));
        if self.checkpoint || self.no_checkpoint {
            settings.push(Setting::Checkpoint(self.checkpoint));
        }
        settings.into_iter().map(|value| Sourced { value, source: Source::Flag }).collect()
    }
}

fn usage(Invalid { cause, fix }: Invalid) -> Failure {
    Failure::new(format!("{cause}; {fix}"))
}

pub fn text<T: TextValue>(text: &str) -> Result<T, Failure> {
    T::read(Literal::Text(text.into())).map_err(usage)
}

/// Values with commas between them. A URL is always one value.
pub fn list<T: TextValue>(written: &str) -> Result<Vec<T>, Failure> {
    let most = if written.contains("://") { 1 } else { usize::MAX };
    written.splitn(most, ',').map(text).collect()
}

fn secret(written: &str) -> Result<Secret, Failure> {
    let no_hosts = || Failure::new("it names no host; write NAME=HOST, where NAME is a variable");
    let (name, hosts) = written.split_once('=').ok_or_else(no_hosts)?;
    Secret::new(name, hosts.split(','), Origin::Variable).map_err(usage)
}

/// A path is always one value too.
pub fn programs(written: &str) -> Result<Vec<ProgramSpec>, Failure> {
    if written.contains('/') { Ok(vec![text(written)?]) } else { list(written) }
}

pub fn choice<T: TextValue + Clone + Send + Sync + 'static>() -> impl TypedValueParser<Value = T> {
    let names = if let Shape::Choice(names) = <T as TextValue>::SHAPE { names } else { &[] };
    PossibleValuesParser::new(names).try_map(|name| text(&name))
}

fn target() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(["linux", "macos"])
        .map(|name| if name == "macos" { Target::Macos } else { Target::Linux })
}

/// A name that is not UTF-8 is taken as it is, with no wildcards.
fn pattern() -> impl TypedValueParser<Value = Pattern> {
    OsStringValueParser::new().try_map(|argument| match argument.to_str() {
        Some(written) => text(written),
        None => Ok(Pattern::literal(Path::new(&argument), argument.as_bytes().ends_with(b"/"))),
    })
}

/// One variable with its value, or the names of any number.
fn variables(argument: OsString) -> Result<Vec<Setting>, Failure> {
    let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
    match parts.next() {
        Some(value) => Variable::new(&name, OsStr::from_bytes(value).into())
            .map(|it| vec![Setting::Set(it)])
            .map_err(usage),
        None => Ok(list(&name)?.into_iter().map(Setting::Pass).collect()),
    }
}
