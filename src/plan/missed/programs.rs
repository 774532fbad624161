//! The programs that a box looked for in vain.

use super::{Missed, Use, paths, secrets};
use crate::config::data::SYSTEM;
use crate::plan::Survey;
use crate::plan::host::Found;
use crate::sys::script;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The folders in which a program is looked for by name.
pub fn search_folders(survey: &Survey) -> Vec<PathBuf> {
    let path = survey.0.environment.iter().filter(|variable| variable.name == "PATH");
    let folders = path.flat_map(|path| std::env::split_paths(&path.value));
    let system = SYSTEM.bin_folders.iter().map(PathBuf::from);
    // The command's own name comes with no folder.
    folders.chain(system).chain([PathBuf::new()]).collect()
}

/// False if `path` has nothing to do with programs.
pub fn judge(
    survey: &mut Survey,
    path: &Path,
    usage: Use,
    search: &[PathBuf],
    missed: &mut Missed,
) -> bool {
    let is_searched = |folder: &Path| search.iter().any(|known| known == folder);
    match path.parent().zip(path.file_name()) {
        _ if is_searched(path) => {}
        Some((folder, name)) if is_searched(folder) => by_name(survey, name, missed),
        _ if usage == Use::Execute => {
            let Some(program) = paths::on_host(survey, path) else { return true };
            by_path(survey, &program, missed);
            // The kernel opens a script's interpreter itself, with no call to observe.
            if let Some(interpreter) = interpreter(survey, &program) {
                match interpreter.parent().zip(interpreter.file_name()) {
                    Some((folder, name)) if is_searched(folder) => by_name(survey, name, missed),
                    _ => by_path(survey, &interpreter, missed),
                }
            }
        }
        _ => return false,
    }
    true
}

fn by_name(survey: &mut Survey, name: &OsStr, missed: &mut Missed) {
    // In the list, these would mean a group or every program.
    let Some(text) = name.to_str().filter(|text| !text.starts_with('@') && *text != "*") else {
        return;
    };
    let layout = &mut survey.0;
    let installed = layout.programs.installed(&mut layout.draft, name);
    if installed.first().is_some_and(|path| may_propose(survey, path)) && !survey.program(name).0 {
        missed.programs.insert(text.into());
    }
}

fn by_path(survey: &mut Survey, path: &Path, missed: &mut Missed) {
    if may_propose(survey, path) && !survey.program(path.as_os_str()).0 {
        missed.programs.extend(paths::spell(survey, path));
    }
}

fn may_propose(survey: &mut Survey, path: &Path) -> bool {
    let program = survey.0.draft.locate(path);
    program.is_ok_and(|program| {
        program.found == Found::Program && secrets::may_propose(survey, &program)
    })
}

fn interpreter(survey: &mut Survey, file: &Path) -> Option<PathBuf> {
    let start = may_propose(survey, file).then(|| script::start(file))?.ok()?;
    script::words(&start).next().map(PathBuf::from).filter(|path| path.is_absolute())
}
