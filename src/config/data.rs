//! Types for the tables in profiles/data/, which describe systems, programs and hosts.

use crate::table::table;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

table!(pub SYSTEM: System = "system");
table!(pub MACOS: Macos = "macos");
table!(pub AGENTS: BTreeMap<String, OwnSandboxOff> = "agents");
table!(pub PATHS: Paths = "paths");
table!(pub HOMES: Homes = "homes");
table!(pub HOSTS: BTreeMap<String, Vec<String>> = "hosts");
table!(pub INSTALLS: Installs = "installs");
table!(pub KEYS: Keys = "keys");
table!(pub PROBES: BTreeMap<String, Vec<String>> = "probes");
table!(pub PROGRAMS: Programs = "programs");
table!(pub RUNNABLE: Runnable = "runnable");
table!(pub TOOLS: Tools = "tools");

/// What every box sees of the operating system.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    pub bin_folders: Vec<String>,
    pub readonly: Vec<String>,
    pub etc: Vec<String>,
    pub etc_skipped: Vec<String>,
    pub etc_private: Vec<String>,
    pub layer: Vec<String>,
    pub layer_folders: Vec<String>,
    pub devices: Vec<String>,
}

/// What a box on macOS is given of the system. The file says what each list means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Macos {
    pub readonly: Vec<String>,
    pub everything: Vec<String>,
    pub devices: Vec<String>,
    pub developer_bins: Vec<String>,
    pub secrets: Vec<String>,
    pub git: Vec<String>,
    pub sysctls: Vec<String>,
    pub services: MachServices,
    pub helpers: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MachServices {
    pub always: Vec<String>,
    pub host_network: Vec<String>,
    pub keychain: Vec<String>,
}

/// How an agent's own sandbox is turned off. The file says what each field means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OwnSandboxOff {
    pub on_by_default: bool,
    pub args: Vec<String>,
    pub unless: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub settings: Vec<String>,
    pub switches: Vec<String>,
}

/// What is protected and hidden without being asked for. The file says what each list means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paths {
    pub protect: Vec<String>,
    pub unprotect: Vec<String>,
    pub unprotect_on_linux: Vec<String>,
    pub hook_settings: Vec<String>,
    pub private: Vec<String>,
    pub dotenv: Vec<String>,
    pub risky_variables: Vec<String>,
    pub dependencies: Vec<String>,
    pub build: Vec<String>,
    pub also_cloned: Vec<String>,
    pub agent_folders: Vec<String>,
    pub agent_programs: Vec<String>,
    pub agent_notes: Vec<String>,
    pub secrets: Vec<String>,
}

/// What boxrun knows of the files in a home. The file says what each field means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Homes {
    pub moves: Vec<Move>,
    pub instructions: BTreeMap<String, Vec<PathBuf>>,
    pub shown: Shown,
    pub files: BTreeMap<PathBuf, AgentFile>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Move {
    pub path: PathBuf,
    pub variable: String,
    pub to: PathBuf,
    pub if_missing: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shown {
    pub secrets: Vec<PathBuf>,
    pub sources: Vec<PathBuf>,
    pub claude_plugins: ClaudePlugins,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClaudePlugins {
    pub path: PathBuf,
    pub variable: String,
    pub marketplaces: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentFile {
    pub servers: Option<String>,
    pub trust: Option<Trust>,
    pub answers: BTreeMap<String, Shape>,
    pub plugins: Option<Plugins>,
}

/// What an answer must look like. An agent may ignore a whole file for one value of the wrong type.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Switch,
    Word,
    Words,
}

/// How an agent records the folders that its user trusts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub enum Trust {
    /// `table` has a record for each folder, which may hold MCP servers too. The `inherited` fields
    /// also count for the folders below it.
    Records { table: String, inherited: Vec<String>, fields: Vec<String> },
    /// The file maps each folder to TRUST_FOLDER, TRUST_PARENT or DO_NOT_TRUST.
    Levels,
    /// Each of these fields lists folders.
    Lists(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plugins {
    pub path: PathBuf,
    pub install: String,
}

/// Where programs live outside the system's folders. The file says what each field means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Installs {
    pub bin_folders: Vec<String>,
    pub markers: Vec<String>,
    pub secrets: Vec<String>,
    pub scratch: Vec<String>,
    pub installs: Vec<Install>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Install {
    pub at: Vec<String>,
    pub shows: Vec<String>,
    pub variable: Option<String>,
    pub programs: Vec<String>,
    pub needed_by: Vec<String>,
    pub in_home: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    pub groups: BTreeMap<String, Group>,
    pub needs: Vec<Needs>,
    pub hooks: Hooks,
}

/// Where a project's hooks name their programs. The file says what each field means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hooks {
    pub files: Vec<String>,
    pub languages: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub programs: Vec<String>,
    /// Files at a project's top that make `@project` include this group.
    #[serde(default)]
    pub markers: Vec<String>,
}

/// What some programs cannot work without.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Needs {
    pub of: Vec<String>,
    #[serde(default)]
    pub programs: Vec<String>,
    #[serde(default)]
    pub readonly: Vec<String>,
    /// Folders of helpers that they execute, for `programs.enforce`.
    #[serde(default)]
    pub helpers: Vec<String>,
}

/// What the host is likely to run. The file says what each list means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runnable {
    pub files: Vec<String>,
    pub manifests: Vec<String>,
}

/// What imported hide rules spare. The file says what each list means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tools {
    pub folders: Vec<String>,
    pub subfolders: Vec<String>,
    pub files: Vec<String>,
    pub outputs: Vec<String>,
    pub code: Vec<String>,
    pub secret_words: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_parse_and_groups_name_only_groups_that_exist() {
        assert!(SYSTEM.bin_folders.contains(&"/usr/bin".into()));
        assert!(TOOLS.files.contains(&"package.json".into()));
        assert!(!HOMES.files.is_empty());
        assert!(AGENTS["codex"].on_by_default);
        assert!(INSTALLS.installs.iter().all(|install| !install.at.is_empty()));
        let members = PROGRAMS.groups.values().flat_map(|group| &group.programs);
        for group in members.filter_map(|name| name.strip_prefix('@')) {
            assert!(PROGRAMS.groups.contains_key(group), "@{group}");
        }
    }
}

/// Where agents keep their keys, and where those may go. The file says what each field means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    pub prefixes: Vec<String>,
    pub minting: Vec<String>,
    pub variables_in: BTreeMap<PathBuf, String>,
    pub other_servers: BTreeMap<PathBuf, String>,
    pub unmaskable: BTreeMap<PathBuf, String>,
    pub variables: Vec<KeyVariables>,
    pub logins: Vec<KnownLogin>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyVariables {
    pub names: Vec<String>,
    pub hosts: Vec<String>,
    pub base: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KnownLogin {
    pub file: PathBuf,
    pub hosts: Vec<String>,
    pub base: Option<String>,
    pub keys: Vec<String>,
    pub renewing: Vec<String>,
    pub tails: Vec<String>,
    pub backups: Vec<PathBuf>,
    pub oauth: Option<Oauth>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Oauth {
    pub host: String,
    pub route: String,
    pub client: Option<String>,
    /// For each field of the endpoint's reply, where the file has that token.
    pub tokens: BTreeMap<String, String>,
    pub expiry: Option<String>,
    pub refreshed: Option<String>,
}
