//! The box's own git configuration, which keeps git working around mounts and masks.

use super::draft::Draft;
use super::platform::Platform;
use super::restrict::{Finding, IgnoreList, Restricted, Status};
use crate::git::config::{self, Variable};
use crate::git::settings::{Scope, Settings};
use crate::git::{MAX_FILE, Repository};
use crate::os::dir;
use crate::policy::restrictions::Effect;
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const CONFIG: &str = "/.boxrun/git/config";
/// Settings that must override a repository's own, so they are also included through
/// GIT_CONFIG_COUNT.
const MASKS: &str = "/.boxrun/git/masks";
const IGNORE: &str = "/.boxrun/git/ignore";

/// Writes git's config and ignore files, and sets the variables that point git to them.
pub fn configure(draft: &mut Draft, platform: &dyn Platform, restricted: &mut Restricted) {
    let project = &draft.host_paths.project;
    let [config_file, masks_file, ignore_list] =
        [CONFIG, MASKS, IGNORE].map(|usual| platform.generated_path(draft, usual));
    let own = restricted.repositories.at(project);
    let settings = Settings::read(&draft.host_paths.home, own);
    let (identity, mut ignore) = match draft.carried.clone() {
        Some(it) => (config::parse(&it.git_identity).unwrap_or_default(), it.git_ignore.clone()),
        None => of_user(draft, &settings),
    };
    ignore.push(b'\n');

    let system =
        settings.all.iter().filter(|setting| setting.applies && setting.scope == Scope::System);
    let mut variables: Vec<_> =
        system.map(|setting| setting.variable.clone()).filter(|v| !v.is_credential()).collect();
    variables.extend(identity);
    variables.extend(platform.git_settings());
    variables.extend(super::secrets::git_settings(draft.policy));
    variables.extend([
        Variable::new("core.excludesfile", None, ignore_list.as_os_str().as_bytes()),
        Variable::new("include.path", None, masks_file.as_os_str().as_bytes()),
    ]);
    let config = config::render(&variables);
    platform.write_etc_gitconfig(draft, &config);
    platform.write_file(draft, &config_file, config);

    let mut masks = exclude_mounts(draft, platform, restricted, &ignore);
    masks.extend(platform.filter_hidden_tracked_files(draft, restricted));
    platform.write_file(draft, &masks_file, config::render(&masks));
    platform.write_file(draft, &ignore_list, ignore);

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

/// The user's identity, and their list of what to ignore in every repository.
pub fn of_user(draft: &mut Draft, settings: &Settings) -> (Vec<Variable>, Vec<u8>) {
    let file = draft.locate(&settings.ignore_file()).ok();
    let ignore = file.and_then(|file| dir::read_file(&file.real, MAX_FILE).ok());
    (super::identity::variables(draft, settings), ignore.unwrap_or_default())
}

/// Makes each repository ignore its masked and read-only paths, which `git add` and `git clean`
/// would fail on. Returns the `includeIf` settings that load the lists.
fn exclude_mounts(
    draft: &mut Draft,
    platform: &dyn Platform,
    restricted: &mut Restricted,
    ignore: &[u8],
) -> Vec<Variable> {
    let project = &draft.host_paths.project;
    let to_be_made = Repository {
        work_tree: project.clone(),
        git_dir: project.join(".git"),
        common_dir: project.join(".git"),
    };
    let has_copies = platform.facts().copies_protected_paths;
    let unwritable = restricted.found.paths.iter().filter(|(_, Finding { rule, .. })| {
        !has_copies || rule.effect == Effect::Hide || rule.is_named()
    });
    let holding = |path| {
        let in_project = Path::strip_prefix(path, project).ok().map(|rest| (&to_be_made, rest));
        restricted.repositories.holding(path).or(in_project)
    };
    let mut lists: BTreeMap<(&Path, &Path), Vec<u8>> = BTreeMap::new();
    // Give these repositories a list even if it is empty: the supervisor may add to it during the
    // run.
    for top in draft.host_paths.settings_folders().filter(|_| has_copies) {
        let repository = restricted.repositories.at(top).or(holding(top).map(|(it, _)| it));
        lists.extend(repository.map(|it| ((&*it.work_tree, &*it.git_dir), ignore.into())));
    }
    for (repository, rest) in unwritable.filter_map(|(path, _)| holding(path)) {
        let list = lists.entry((&repository.work_tree, &repository.git_dir));
        list.or_insert_with(|| ignore.into()).extend(ignore_line(rest));
    }
    let mut includes = Vec::new();
    for (number, ((work_tree, git_dir), list)) in lists.into_iter().enumerate() {
        let [list_file, config_file] = [IGNORE, CONFIG]
            .map(|usual| platform.generated_path(draft, &format!("{usual}-{number}")));
        platform.write_file(
            draft,
            config_file.as_ref(),
            config::render([&Variable::new(
                "core.excludesfile",
                None,
                list_file.as_os_str().as_bytes(),
            )]),
        );
        platform.write_file(draft, list_file.as_ref(), list.clone());
        restricted
            .ignore_lists
            .insert(work_tree.into(), IgnoreList { at: list_file, text: list, added: Vec::new() });
        includes.push(Variable::new(
            "includeif.path",
            Some(&[b"gitdir:", &*escape_pattern(git_dir)].concat()),
            config_file.as_os_str().as_bytes(),
        ));
    }
    includes
}

/// The gitignore line that matches exactly `path`, which is relative to the work tree.
pub fn ignore_line(path: &Path) -> Vec<u8> {
    [b"/", &*escape_pattern(path), b"\n"].concat()
}

/// Escapes `path` as a git pattern. White space would end the pattern, so it becomes a wildcard.
pub fn escape_pattern(path: &Path) -> Vec<u8> {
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
