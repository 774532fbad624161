//! The box's environment. A variable of the host's gets in only if the policy passes it.

use super::draft::Draft;
use super::launch::Variable;
use super::network;
use super::platform::Platform;
use super::programs::{Allowlist, HOST_PROGRAMS, VIRTUALENVS};
use crate::config::data::{KEYS, SYSTEM};
use crate::failure::Message;
use crate::os::variables::path_in;
use crate::policy::mount_tree::Reason;
use crate::policy::{Policy, Source, Sourced};
use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Appended to the box's PATH: the folders in its home where installers put programs.
const HOME_BINS: &[&str] =
    &[".local/bin", ".cargo/bin", "go/bin", ".yarn/bin", ".bun/bin", ".deno/bin"];
/// Variables that are passed in if the box can see the path that they name.
const LOCATIONS: &[&str] = &["VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT"];
/// With `[::1]` in this list, every client of Python's httpx fails as it is created.
const NOT_PROXIED: &str = "localhost,.localhost,127.0.0.1,127.0.0.0/8,::1,0.0.0.0,boxrun";

pub fn build(
    draft: &mut Draft,
    platform: &dyn Platform,
    programs: &Allowlist,
    shell: &Path,
    for_clients: Vec<(&str, OsString)>,
) -> Vec<Variable> {
    let (host_paths, policy) = (draft.host_paths, draft.policy);
    let account = &host_paths.account;
    let user = draft.user_name();
    let mut variables = BTreeMap::new();
    let mut set = |name: &str, value: OsString, private| {
        variables.insert(name.to_owned(), Variable { name: name.into(), value, private });
    };
    for (name, value) in draft.system.iter().flat_map(|system| &system.variables) {
        if steers_keys(name) {
            let note = Message::new(format!(
                "{name} of the image or the project's environment is not set"
            ));
            draft.notes.push(
                note.hint("it decides where your keys go, so give it with --env if you mean it"),
            );
        } else {
            set(name, value.into(), false);
        }
    }
    for name in LOCATIONS {
        let Some(path) = path_in(name) else {
            continue;
        };
        if let Some(found) =
            draft.locate(&path).ok().filter(|found| draft.mount_tree.backing(&found.real).is_some())
        {
            draft.show_links(&found, &Reason::built_in("named in a variable"));
            set(name, path.into(), false);
        }
    }
    // npm's own prefix is beside node, where the box cannot write.
    if programs.all.is_some()
        || draft.system.is_some()
        || programs.names.contains_key(OsStr::new("npm"))
    {
        set("NPM_CONFIG_PREFIX", draft.home.join(".local").into(), false);
    }
    for (name, value) in for_clients {
        set(name, value, false);
    }
    let users = draft.carried.as_ref().map_or_else(|| passed(policy), |it| it.variables.clone());
    for (name, value) in users {
        if is_passed(policy, &name) && !draft.wsl.blocks_variable(&name) {
            set(&name, value, true);
        }
    }
    let path = search_path(draft, platform, programs);
    if draft.system.is_some() {
        set("BOXRUN_PATH", path.clone(), false);
    }
    for (name, value) in [
        ("HOME", draft.home.clone().into()),
        ("USER", user.into()),
        ("LOGNAME", user.into()),
        ("SHELL", shell.into()),
        ("PWD", host_paths.working_directory().into()),
        ("PATH", path),
        ("BOXRUN", "1".into()),
        ("BOXRUN_PROFILE", draft.profile.name().into()),
        ("BOXRUN_ORIG_UID", account.uid.to_string().into()),
        ("BOXRUN_ORIG_GID", account.gid.to_string().into()),
    ] {
        set(name, value, false);
    }
    // For clients that honour proxy variables. The others get out without them.
    if network::is_filtered(*policy.network) {
        let direct = ["NO_PROXY", "no_proxy"].map(|name| (name, NOT_PROXIED.into()));
        for (name, value) in platform.proxy_variables().into_iter().chain(direct) {
            set(name, value.into(), false);
        }
    }
    for (name, value) in std::mem::take(&mut draft.variables) {
        set(name, value, false);
    }
    for Sourced { value: variable, source } in &policy.set {
        match (source, variable.value.to_str()) {
            (Source::Profile(_) | Source::BuiltIn, Some(text)) => {
                let ids = text
                    .replace("{uid}", &account.uid.to_string())
                    .replace("{gid}", &account.gid.to_string());
                let text = ids.replace("{sandbox}", platform.facts().sandbox_name);
                let parts = Vec::from_iter(text.split("{home}").map(OsString::from));
                set(&variable.name, parts.join(draft.home.as_os_str()), false);
            }
            _ => set(&variable.name, variable.value.clone(), true),
        }
    }
    variables.into_values().collect()
}

/// The variables of this process that the policy passes.
pub fn passed(policy: &Policy) -> Vec<(String, OsString)> {
    let named = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    named.filter(|(name, _)| is_passed(policy, name)).collect()
}

fn is_passed(policy: &Policy, name: &str) -> bool {
    policy.pass.iter().any(|pattern| pattern.matches(name))
}

/// Whether the variable names an agent's key, or the host that gets one. With a base URL of its own, an
/// image could have the real key sent there, or put into the box.
fn steers_keys(name: &String) -> bool {
    let bases =
        KEYS.variables.iter().map(|it| &it.base).chain(KEYS.logins.iter().map(|it| &it.base));
    bases.flatten().chain(KEYS.variables.iter().flat_map(|it| &it.names)).any(|it| it == name)
}

/// The host's PATH in the same order, without the folders that the box cannot see.
fn search_path(draft: &mut Draft, platform: &dyn Platform, programs: &Allowlist) -> OsString {
    let host_path = env::var_os("PATH").unwrap_or_default();
    let named = env::split_paths(&host_path).filter(|folder| folder.is_absolute());
    let mut folders = Vec::from_iter(platform.own_programs().map(PathBuf::from));
    let image = draft.image();
    if let Some(image) = &image {
        folders.extend([HOST_PROGRAMS.into()].into_iter().chain(image.search_path()));
    }
    // Over the host's system, only what the project's environment has added comes first.
    let added = draft.system.iter().filter(|_| image.is_none()).flat_map(|it| it.search_path());
    folders
        .extend(added.filter(|it| !SYSTEM.bin_folders.iter().any(|usual| it == Path::new(usual))));
    let of_host = named.chain(programs.search.iter().map(|folder| folder.real.clone()));
    for folder in of_host.filter(|_| image.is_none()) {
        let Ok(resolved) = draft.locate(&folder) else { continue };
        if resolved.kind().is_some()
            && draft.mount_tree.exposes(&resolved.real)
            && !folders.contains(&folder)
        {
            draft.show_links(&resolved, &Reason::built_in("on the PATH"));
            folders.push(folder);
        }
    }
    let virtualenvs =
        VIRTUALENVS.iter().map(|name| draft.host_paths.project.join(name).join("bin"));
    folders.extend(virtualenvs.filter(|folder| draft.host.exists(folder)));
    folders.extend(HOME_BINS.iter().map(|folder| draft.home.join(folder)));
    folders.retain(|folder| !folder.as_os_str().as_encoded_bytes().contains(&b':'));
    env::join_paths(folders).unwrap_or_default()
}
