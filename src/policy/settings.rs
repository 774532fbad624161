//! Every key of the policy, in one table.
//!
//! From each row come a variant of [`Setting`], a field of [`Policy`] and an entry of [`KEYS`],
//! so the parser, the merge and the printed policy cannot drift apart.

use super::hosts::{HostCeiling, HostPattern};
use super::http::HttpRules;
use super::pattern::Pattern;
use super::quantity::{Bytes, Count, Limit, Port, Published, Time};
use super::secret::{GithubRepository, Secret};
use super::value::*;
use super::web_address::WebAddress;
use super::{Source, Sourced};
use std::fmt;

/// The settings of one file, or of the command line.
pub type PolicyLayer = Vec<Sourced<Setting>>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arity {
    /// A single value: the higher layer wins.
    One,
    /// A list: layers add up.
    Many,
}

pub struct Key {
    pub name: &'static str,
    pub doc: &'static str,
    pub arity: Arity,
    pub shape: Shape,
    pub read: fn(Literal) -> Result<Setting, Invalid>,
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $key:literal => $variant:ident, $field:ident: $arity:ident<$type:ty> $(= $default:expr)?;)+) => {
        /// One value, or one item of a list.
        #[derive(Debug, Clone, PartialEq)]
        pub enum Setting {
            $($variant($type),)+
        }

        /// The merged settings of all layers. The default grants nothing but the project.
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct Policy {
            $($(#[doc = $doc])+ pub $field: $arity<$type>,)+
            /// Each admin's host lists, which also cap the rules that a run adds. A run on
            /// another machine has that one's too.
            pub host_ceilings: Vec<HostCeiling>,
            /// The trees that the admin lets a box read. They also cap implicit mounts, which no
            /// key grants.
            pub read_ceiling: Option<Vec<std::path::PathBuf>>,
            /// Whether this judges the file tools of an agent on the host, and not a box.
            pub for_file_tools: bool,
        }

        impl Default for Policy {
            fn default() -> Self {
                let (host_ceilings, read_ceiling, for_file_tools) = Default::default();
                let mut policy =
                    Self { $($field: Default::default(),)+ host_ceilings, read_ceiling, for_file_tools };
                $($(policy.$field = Sourced { value: $default, source: Source::BuiltIn };)?)+
                policy
            }
        }

        /// Each key's index in [`KEYS`].
        enum Row {
            $($variant,)+
        }

        impl Setting {
            pub fn key(&self) -> &'static Key {
                match self {
                    $(Self::$variant(_) => &KEYS[Row::$variant as usize],)+
                }
            }
        }

        impl fmt::Display for Setting {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant(value) => value.fmt(f),)+
                }
            }
        }

        pub static KEYS: &[Key] = &[$(Key {
            name: $key,
            doc: concat!($($doc),+),
            arity: Arity::$arity,
            shape: <$type as Value>::SHAPE,
            read: |literal| <$type>::read(literal).map(Setting::$variant),
        },)+];

        impl Policy {
            /// Every value and every item, in the order of [`KEYS`].
            pub fn settings(&self) -> PolicyLayer {
                let mut all = PolicyLayer::new();
                $(all.extend(self.$field.items().iter().map(|item| Sourced {
                    value: Setting::$variant(item.value.to_owned()),
                    source: item.source.clone(),
                }));)+
                all
            }

            pub fn apply(&mut self, Sourced { value, source }: Sourced<Setting>) {
                match value {
                    $(Setting::$variant(value) => self.$field.merge(Sourced { value, source }),)+
                }
            }
        }
    };
}

settings! {
    /// The program to run, and its first arguments. Profiles only.
    "command" => Command, command: One<Words>;

    /// How the project is given to the box.
    "workspace.mode" => Workspace, workspace: One<WorkspaceMode>;
    /// Record the project before the run, so that what the box did can be undone.
    "workspace.checkpoint" => Checkpoint, checkpoint: One<bool>;

    /// Whether the box can write the system's folders, in a layer of the project's own.
    "system.mode" => System, system: One<SystemMode>;
    /// The root: "host", "project", a registry reference, or the path of an OCI layout or an archive.
    "system.image" => Image, image: One<ImageSpec>;

    /// A shell command that runs first in a fresh clone or system layer, such as "npm ci".
    "setup.run" => Setup, setup: One<Script>;

    /// Whether the box reads only what is granted, or all but the secrets.
    "filesystem.read" => Read, read: One<ReadScope>;
    /// Paths that the box may read.
    "filesystem.readonly" => Readonly, readonly: Many<PathSpec>;
    /// Paths that the box may read and write.
    "filesystem.writable" => Writable, writable: Many<PathSpec>;
    /// Patterns, in gitignore syntax, that the box may never write.
    "filesystem.protect" => Protect, protect: Many<Pattern>;
    /// Patterns, in gitignore syntax, that the box may never read.
    "filesystem.hide" => Hide, hide: Many<Pattern>;
    /// Exceptions to what is hidden.
    "filesystem.unhide" => Unhide, unhide: Many<Pattern>;
    /// Exceptions to what is protected. Profiles and the user's config only.
    "filesystem.unprotect" => Unprotect, unprotect: Many<Pattern>;
    /// Whether .cursorignore and agents' Read rules also hide what tools need, such as node_modules.
    "filesystem.imported_rules" => ImportedRules, imported_rules: One<ImportedRules>;
    /// The host's sockets to pass in.
    "filesystem.sockets" => Socket, sockets: Many<PathSpec>;
    /// What the box has at /tmp.
    "filesystem.tmp" => Tmp, tmp: One<TmpMode>;

    /// Which runs use the same home.
    "home.scope" => HomeScope, home_scope: One<HomeScope>;
    /// Files copied into the box's home when the host's are newer.
    "home.copy" => Copy, copy: Many<HomePath>;
    /// Files copied both ways, for logins whose tokens rotate.
    "home.sync" => Sync, sync: Many<HomePath>;
    /// JSON files of home.copy and home.sync, each with the only top-level fields that pass.
    "home.fields" => Fields, fields: Many<FileFields>;
    /// The host's own folders, writable in the box's home.
    "home.share" => Share, share: Many<HomePath>;
    /// The host's plugins and downloads, read-only in the box's home. A final "*" in a name is any text.
    "home.show" => Show, show: Many<HomePath>;
    /// The MCP servers, by name, whose secrets are copied into the box with them.
    "home.mcp_secrets" => McpSecrets, mcp_secrets: Many<String>;
    /// Files in a shared folder that stay read-only, each with its text for when it is missing.
    "home.hold" => Hold, hold: Many<HeldFile>;

    /// Program names, paths and @groups. "*" is every system program.
    "programs.allow" => Program, programs: Many<ProgramSpec>;
    /// Refuse to execute anything that is not allowed. Needs Landlock.
    "programs.enforce" => Enforce, enforce: One<bool>;
    /// Folders in which to look for allowed programs, after PATH.
    "programs.search" => Search, search: Many<PathSpec>;
    /// Folders shown whole, read-only, when an allowed program lives in them. "*" is any one name.
    "programs.installs" => Install, installs: Many<PathSpec>;

    /// Variables passed in from the host. "*" is any text.
    "env.pass" => Pass, pass: Many<VariablePattern>;
    /// Variables set in the box.
    "env.set" => Set, set: Many<Variable>;

    /// What the box can reach.
    "network.mode" => Network, network: One<NetworkMode>;
    /// Allow @packages, the hosts of package managers.
    "network.defaults" => NetworkDefaults, network_defaults: One<bool> = true;
    /// Names, *.domains, addresses, ranges and @groups. With no port, 80 and 443.
    "network.allow" => AllowHost, allow_hosts: Many<HostPattern>;
    /// Hosts that are refused whatever allows them. With no port, every port.
    "network.deny" => DenyHost, deny_hosts: Many<HostPattern>;
    /// Hosts that are allowed even at a private address.
    "network.allow_private" => AllowPrivate, allow_private: Many<HostPattern>;
    /// Hosts whose refusal is logged, but not reported or asked about. With no port, every port.
    "network.quiet" => QuietHost, quiet_hosts: Many<HostPattern>;
    /// Origins and pages that the box may open in the host's browser without asking.
    "network.browser" => Browser, browser: Many<WebAddress>;
    /// The box's ports to put on the host's loopback: PORT, "HOST_PORT:PORT" or "auto".
    "network.publish" => Publish, publish: Many<Published>;
    /// Ports on the host's loopback that the box may reach.
    "network.reach_ports" => ReachPort, reach_ports: Many<Port>;

    /// Values that the box gets as placeholders, which are real only on the way to their hosts.
    "secrets" => Secret, secrets: Many<Secret>;
    /// Whether an agent's own keys and logins stay outside the box, as placeholders.
    "agent.secrets" => AgentSecrets, agent_secrets: One<SecretsMode>;
    /// For each host, the methods and paths to allow, ask about and deny. The rest is refused.
    "http" => Http, http: Many<HttpRules>;
    /// Lend the box your GitHub login, as a placeholder, for this project's repositories.
    "git.github" => Github, github: One<bool>;
    /// The project's repositories on GitHub besides `origin`, as OWNER/NAME.
    "git.repositories" => Repository, repositories: Many<GithubRepository>;
    /// The branches, or full refs, that may be pushed without asking. "*" is any text.
    "git.push" => Push, push: Many<String>;

    /// Let the box make namespaces. Protected and hidden paths then do not hold in writable folders.
    "process.nested" => Nested, nested: One<bool>;
    /// The user id that the box sees. It has no capabilities either way.
    "process.user" => User, user: One<UserMode>;
    /// Pass in the host's SSH agent.
    "process.ssh_agent" => SshAgent, ssh_agent: One<bool>;
    /// Pass in the host's GPUs.
    "process.gpu" => Gpu, gpu: One<bool>;
    /// On macOS, open the keychain to the box.
    "process.keychain" => Keychain, keychain: One<bool>;

    /// How long a box may run, such as "2h".
    "limits.timeout" => Timeout, timeout: One<Limit<Time>>;
    /// How many processes a box may have.
    "limits.processes" => Processes, processes: One<Limit<Count>>;
    /// How much memory a box may use, such as "8G".
    "limits.memory" => Memory, memory: One<Limit<Bytes>>;

    /// What happens to an agent's command that no rule names.
    "commands.mode" => CommandMode, command_mode: One<CommandMode>;
    /// Commands that run with no prompt, in a box.
    "commands.allow" => CommandAllow, command_allow: Many<String>;
    /// Commands that run with no prompt and no box.
    "commands.unboxed" => CommandUnboxed, command_unboxed: Many<String>;
    /// Commands that always prompt.
    "commands.ask" => CommandAsk, command_ask: Many<String>;
    /// Commands that never run.
    "commands.deny" => CommandDeny, command_deny: Many<String>;
    /// The program that reviews commands, and its arguments.
    "commands.classifier" => Classifier, classifier: One<Words>;
    /// What the classifier is told about your wishes, in your own words.
    "commands.instructions" => Instruction, instructions: Many<String>;

    /// Arguments put first when there is an earlier chat to go on with.
    "resume.args" => ResumeArgs, resume_args: One<Words>;
    /// Files that show an earlier chat. "*" is any one name.
    "resume.when" => ResumeWhen, resume_when: Many<PathSpec>;
    /// Options and subcommands that rule resuming out.
    "resume.unless" => ResumeUnless, resume_unless: Many<String>;
    /// The command's options that take a value, which is then not mistaken for a subcommand.
    "resume.valued" => ResumeValued, resume_valued: Many<String>;
}

impl Policy {
    /// Whether the box's system folders are an image's or a layer's, and not the host's as they are.
    pub fn has_own_system(&self) -> bool {
        !self.for_file_tools
            && (*self.system == SystemMode::Writable || *self.image != ImageSpec::Host)
    }

    /// Whether the host can reach this port of the box.
    pub fn publishes(&self, port: Port) -> bool {
        self.publish.iter().any(|published| match published.value {
            Published::Auto => true,
            Published::Port { inside, .. } => inside == port,
        })
    }
}

impl Setting {
    /// The value for display, without a variable's value, which may be a secret.
    pub fn public_value(&self) -> String {
        match self {
            Self::Set(variable) => variable.name.clone(),
            Self::Secret(secret) => format!("{} for {}", secret.name, secret.host_list()),
            other => other.to_string(),
        }
    }
}

pub type One<T> = Sourced<T>;
pub type Many<T> = Vec<Sourced<T>>;

trait Merge<T> {
    fn merge(&mut self, item: Sourced<T>);
    fn items(&self) -> &[Sourced<T>];
}

impl<T> Merge<T> for One<T> {
    fn merge(&mut self, item: Sourced<T>) {
        *self = item;
    }

    fn items(&self) -> &[Sourced<T>] {
        std::slice::from_ref(self)
    }
}

impl<T> Merge<T> for Many<T> {
    fn merge(&mut self, item: Sourced<T>) {
        self.push(item);
    }

    fn items(&self) -> &[Sourced<T>] {
        self
    }
}
