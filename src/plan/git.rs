//! The box's own git configuration, which keeps git working around mounts and masks.

use super::draft::Draft;
use super::restrict::{Restricted, Status};
use super::system::{GENERATED, place, put};
use crate::git::config::{self, Variable};
use crate::git::settings::{Scope, Settings};
use crate::git::{MAX_FILE, Repository};
use crate::policy::view::Node;
use crate::sys::dir;
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const CONFIG: &str = "/.boxrun/git/config";
/// The part that must win over a repository's own settings.
const MASKS: &str = "/.boxrun/git/masks";
const IGNORE: &str = "/.boxrun/git/ignore";

/// Writes the files, and sets the variables that lead git to them.
pub fn configure(draft: &mut Draft, restricted: &Restricted) {
    let project = &draft.places.project;
    let [config_file, masks_file, ignore_list] =
        [CONFIG, MASKS, IGNORE].map(|usual| place(draft, usual));
    let own = restricted
        .repositories
        .checked_out
        .iter()
        .find(|repository| repository.work_tree == *project);
    let settings = Settings::read(&draft.places.home, own);
    let ignore_file = draft.locate(&settings.ignore_file());
    let mut ignore = ignore_file
        .ok()
        .and_then(|file| dir::read_file(&file.real, MAX_FILE).ok())
        .unwrap_or_default();
    ignore.push(b'\n');

    let system =
        settings.all.iter().filter(|setting| setting.applies && setting.scope == Scope::System);
    let mut variables: Vec<_> =
        system.map(|setting| setting.variable.clone()).filter(|v| !v.is_credential()).collect();
    variables.extend(super::identity::variables(draft, &settings));
    variables.extend([
        // Both would otherwise try to record an upstream in the read-only config.
        Variable::new("push.default", None, "current"),
        Variable::new("branch.autosetupmerge", None, "false"),
        Variable::new("core.excludesfile", None, ignore_list.as_os_str().as_bytes()),
        Variable::new("include.path", None, masks_file.as_os_str().as_bytes()),
    ]);
    let config = config::render(&variables);
    // Also where a git finds it that was started with a cleared environment.
    let usual = Path::new("/etc/gitconfig");
    if !draft.is_macos() && (draft.view.backing(usual).is_none() || draft.host.exists(usual)) {
        put(draft, usual, config.clone());
    }
    put(draft, &config_file, config);

    let mut masks = exclude_mounts(draft, restricted, &ignore);
    if !draft.is_macos() {
        masks.extend(keep_tracked(draft, restricted));
    }
    put(draft, &masks_file, config::render(&masks));
    put(draft, &ignore_list, ignore);

    let mut environment = vec![("GIT_CONFIG_SYSTEM", config_file)];
    if restricted.found.with(Status::Hidden).any(|(path, _)| path.starts_with(project)) {
        environment.extend([
            ("GIT_CONFIG_COUNT", "1".into()),
            ("GIT_CONFIG_KEY_0", "include.path".into()),
            ("GIT_CONFIG_VALUE_0", masks_file),
        ]);
    }
    draft.variables.extend(environment.into_iter().map(|(name, value)| (name, value.into())));
}

/// Has each repository ignore the mounts in it, which git could neither add nor clean away.
fn exclude_mounts(draft: &mut Draft, restricted: &Restricted, ignore: &[u8]) -> Vec<Variable> {
    let project = &draft.places.project;
    let to_be_made = Repository {
        work_tree: project.clone(),
        git_dir: project.join(".git"),
        common_dir: project.join(".git"),
    };
    let mut lists: BTreeMap<&Path, Vec<u8>> = BTreeMap::new();
    for path in restricted.found.paths.keys() {
        let in_project = path.strip_prefix(project).ok().map(|rest| (&to_be_made, rest));
        if let Some((repository, rest)) = restricted.repositories.holding(path).or(in_project) {
            let list = lists.entry(&repository.git_dir).or_insert_with(|| ignore.into());
            list.extend([b"/", &*exactly(rest), b"\n"].concat());
        }
    }
    let mut includes = Vec::new();
    for (number, (git_dir, list)) in lists.into_iter().enumerate() {
        let [list_file, config_file] =
            [IGNORE, CONFIG].map(|usual| place(draft, &format!("{usual}-{number}")));
        put(
            draft,
            config_file.as_ref(),
            config::render([&Variable::new(
                "core.excludesfile",
                None,
                list_file.as_os_str().as_bytes(),
            )]),
        );
        put(draft, list_file.as_ref(), list);
        includes.push(Variable::new(
            "includeif.path",
            Some(&[b"gitdir:", &*exactly(git_dir)].concat()),
            config_file.as_os_str().as_bytes(),
        ));
    }
    includes
}

/// Has git read each hidden tracked file from the index, so that its stand-in is never committed.
fn keep_tracked(draft: &mut Draft, restricted: &Restricted) -> Vec<Variable> {
    let mut lists: BTreeMap<_, Vec<u8>> = BTreeMap::new();
    for (repository, rest) in
        restricted.tracked.iter().filter_map(|path| restricted.repositories.holding(path))
    {
        // No `.gitattributes` can overrule this file.
        let list =
            lists.entry(repository.common_dir.join("info/attributes")).or_insert_with_key(|file| {
                let own = draft
                    .locate(file)
                    .ok()
                    .and_then(|file| dir::read_file(&file.real, MAX_FILE).ok());
                [own.unwrap_or_default(), b"\n".into()].concat()
            });
        list.extend(
            [b"/", &*exactly(rest), b" filter=boxrun-hidden -text -ident !working-tree-encoding\n"]
                .concat(),
        );
    }
    for (file, list) in lists {
        if restricted.found.paths.contains_key(&file)
            || (draft.host.exists(&file) && draft.view.backing(&file).is_some())
        {
            draft.view.set(file, Node::Generated(list), GENERATED);
        }
    }
    let filter = [
        ("filter.clean", "git cat-file blob :0:%f"),
        ("filter.smudge", "cat"),
        ("filter.required", "true"),
    ];
    filter.map(|(key, value)| Variable::new(key, Some(b"boxrun-hidden"), value)).into()
}

/// A pattern of git's for this path. White space would end it, so `?` stands in for that.
fn exactly(path: &Path) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'*' | b'?' | b'[' | b'\\' => pattern.extend([b'\\', byte]),
            b' ' => pattern.extend(b"[[:blank:]]"),
            _ if byte.is_ascii_whitespace() => pattern.push(b'?'),
            _ => pattern.push(byte),
        }
    }
    pattern
}
