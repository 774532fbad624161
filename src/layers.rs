//! Holds the modules to their order in lib.rs.

use regex_lite::Regex;
use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then_some(path)),
    }
}

/// The names that `code` takes from the crate's root, which is `depth` modules above it.
fn imports(code: &str, depth: usize) -> Vec<String> {
    let code = Vec::from_iter(code.lines().filter(|line| !line.trim().starts_with("//"))).join(" ");
    let root = format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*)");
    // In a group, a name after `::` or in inner braces is not the root's.
    let inner = Regex::new(r"::(\w+|\{[^{}]*\})").unwrap();
    let mut names = Vec::new();
    for found in Regex::new(&root).unwrap().captures_iter(&code) {
        let outer = inner.replace_all(&found[1], "");
        let words = outer.split(|c: char| !c.is_alphanumeric() && c != '_');
        names.extend(words.filter(|word| !word.is_empty()).map(String::from));
    }
    names
}

#[test]
fn each_module_uses_only_those_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lines = include_str!("lib.rs").lines();
    let order: Vec<_> =
        lines.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let mut wrong = Vec::new();
    for file in sources(src.clone()) {
        let name = file.strip_prefix(&src).unwrap().with_extension("");
        let module = name.iter().next().unwrap();
        let Some(place) = order.iter().position(|one| module == *one) else {
            assert!(module == "lib" || module == "main", "lib.rs lacks {module:?}");
            continue;
        };
        let depth = name.iter().filter(|part| *part != "mod").count();
        for used in imports(&fs::read_to_string(&file).unwrap(), depth) {
            if order[place + 1..].contains(&&*used) {
                wrong.push(format!("src/{}.rs uses {used}", name.display()));
            }
        }
    }
    assert!(wrong.is_empty(), "against the order in src/lib.rs: {wrong:#?}");
}

#[test]
fn imports_are_found_however_they_are_written() {
    let code =
        "use crate::a::b;\nuse crate::{c::{d, e}, f};\n// crate::g\nsuper::super::h(super::i)";
    assert_eq!(imports(code, 2), ["a", "c", "f", "h"]);
}
