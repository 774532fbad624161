//! Every key of the policy, in one table.
//!
//! From each row come a variant of [`Setting`], a field of [`Policy`] and an entry of [`KEYS`],
//! so the parser, the merge and the printed policy cannot drift apart.

use super::Sourced;
use super::pattern::Pattern;
use super::value::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arity {
    /// A single value: the higher layer wins.
    One,
    /// A list: layers add up.
    Many,
}

pub struct Key {
    pub name: &'static str,
    pub arity: Arity,
    pub shape: Shape,
    pub read: fn(Literal) -> Result<Setting, Invalid>,
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $key:literal => $variant:ident, $field:ident: $arity:ident<$type:ty>;)+) => {
        /// One value, or one item of a list.
        #[derive(Debug, Clone, PartialEq)]
        pub enum Setting {
            $($variant($type),)+
        }

        /// What all layers say together. The default grants nothing but the project.
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct Policy {
            $($(#[doc = $doc])+ pub $field: $arity<$type>,)+
        }

        pub static KEYS: &[Key] = &[$(Key {
            name: $key,
            arity: Arity::$arity,
            shape: <$type as Value>::SHAPE,
            read: |literal| <$type>::read(literal).map(Setting::$variant),
        },)+];

        impl Policy {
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
    /// What the box has at /tmp.
    "filesystem.tmp" => Tmp, tmp: One<TmpMode>;

    /// Which runs use the same home.
    "home.scope" => HomeScope, home_scope: One<HomeScope>;
    /// Files copied into the box's home when the host's are newer.
    "home.copy" => Copy, copy: Many<HomePath>;
    /// Files copied both ways, for logins whose tokens rotate.
    "home.sync" => Sync, sync: Many<HomePath>;
    /// The host's own folders, writable in the box's home.
    "home.share" => Share, share: Many<HomePath>;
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

    /// Let the box make namespaces of its own, for an agent's own sandbox.
    "process.nested" => Nested, nested: One<bool>;
    /// The user id that the box sees. It has no capabilities either way.
    "process.user" => User, user: One<UserMode>;

    /// Arguments put first when there is an earlier chat to go on with.
    "resume.args" => ResumeArgs, resume_args: One<Words>;
    /// Files that show an earlier chat. "*" is any one name.
    "resume.when" => ResumeWhen, resume_when: Many<PathSpec>;
    /// Options and subcommands that rule resuming out.
    "resume.unless" => ResumeUnless, resume_unless: Many<String>;
    /// The command's options that take a value, which is then not mistaken for a subcommand.
    "resume.valued" => ResumeValued, resume_valued: Many<String>;
}

pub type One<T> = Sourced<T>;
pub type Many<T> = Vec<Sourced<T>>;

trait Merge<T> {
    fn merge(&mut self, item: Sourced<T>);
}

impl<T> Merge<T> for One<T> {
    fn merge(&mut self, item: Sourced<T>) {
        *self = item;
    }
}

impl<T> Merge<T> for Many<T> {
    fn merge(&mut self, item: Sourced<T>) {
        self.push(item);
    }
}
