//! The README and docs/ agree with the product: examples load, and what they point to exists.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::ceiling;
use crate::support::{CONFIG, World};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn pages() -> Vec<PathBuf> {
    let docs = glob::glob(&format!("{}/docs/**/*.md", glob::Pattern::escape(ROOT))).unwrap();
    docs.map(Result::unwrap).chain([Path::new(ROOT).join("README.md")]).collect()
}

/// The first group of each match.
fn find_all<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|it| it.get(1).unwrap().as_str()).collect()
}

/// A page without its fenced blocks.
fn prose(page: &Path) -> String {
    read(page).split("```").step_by(2).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Profile,
    Config,
    Project,
    Admin,
}

impl Role {
    const ALL: [Self; 4] = [Self::Profile, Self::Config, Self::Project, Self::Admin];

    /// How the manual names a file in this role.
    fn name(self) -> &'static str {
        match self {
            Self::Profile => "~/.config/boxrun/profiles/",
            Self::Config => "~/.config/boxrun/config.toml",
            Self::Project => ".boxrun.toml",
            Self::Admin => "/etc/boxrun/policy.toml",
        }
    }

    /// The roles that the paragraph before an example names. With none named, it must suit all.
    fn of_example_after(text: &str) -> Vec<Self> {
        let paragraph = text.trim_end().rsplit("\n\n").next().unwrap();
        let named =
            Vec::from_iter(Self::ALL.into_iter().filter(|it| paragraph.contains(it.name())));
        if named.is_empty() { Self::ALL.into() } else { named }
    }

    /// Puts `toml` in place, and returns a script that loads it.
    fn install(self, world: &World, toml: &str) -> &'static str {
        match self {
            Self::Profile => world.write("../.config/boxrun/profiles/example.toml", toml),
            Self::Config => world.write(CONFIG, toml),
            Self::Project => world.write(".boxrun.toml", toml),
            Self::Admin => ceiling::set(world, toml),
        }
        match self {
            Self::Profile => "boxrun explain -p example",
            Self::Project => "boxrun trust --yes; boxrun explain",
            Self::Config | Self::Admin => "boxrun explain",
        }
    }
}

#[test]
fn every_toml_example_loads_in_its_role() {
    let mut seen = Vec::new();
    for page in pages() {
        let text = read(&page);
        for (start, fence) in text.match_indices("```toml\n") {
            let (toml, _) = text[start + fence.len()..].split_once("```").unwrap();
            for role in Role::of_example_after(&text[..start]) {
                println!("{}, as {role:?}:\n{toml}", page.display());
                let world = World::new();
                world.host("mkdir ~/notes").succeeds();
                world.host(role.install(&world, toml)).succeeds();
                // The control: boxrun does read the file.
                let broken = format!("no_such_key = 1\n{toml}");
                world.host(role.install(&world, &broken)).exits(125).says("no_such_key");
                seen.push(role);
            }
        }
    }
    assert!(Role::ALL.iter().all(|role| seen.contains(role)), "only {seen:?} have an example");
}

#[test]
fn every_test_that_the_security_page_names_exists() {
    let page = read(&Path::new(ROOT).join("docs/security.md"));
    let names = find_all(r"`(\w+::\w+)`", &page);
    assert!(!names.is_empty());
    for name in names {
        let (module, function) = name.split_once("::").unwrap();
        let is_in = |suite: &str| {
            let folder = Path::new(ROOT).join("tests").join(suite);
            read(&folder.join("main.rs")).contains(&format!("mod {module};"))
                && read(&folder.join(format!("{module}.rs")))
                    .contains(&format!("#[test]\nfn {function}()"))
        };
        assert!(is_in("boxes") || is_in("portable"), "there is no test {name}");
    }
}

/// The fragment that leads to a heading.
fn anchor(heading: &str) -> String {
    let kept = |it: &char| it.is_alphanumeric() || "-_".contains(*it);
    heading.to_lowercase().replace(' ', "-").chars().filter(kept).collect()
}

#[test]
fn every_relative_link_leads_to_a_file_and_its_heading() {
    let mut linked = Vec::new();
    for page in pages() {
        for link in find_all(r"\]\(([^):]+)\)", &prose(&page)) {
            let (path, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            assert!(target.exists(), "{}: {link} leads nowhere", page.display());
            if !fragment.is_empty() {
                let text = prose(&target);
                let found =
                    find_all(r"(?m)^#+ (.+)$", &text).iter().any(|it| anchor(it) == fragment);
                assert!(found, "{}: {link} leads to no heading", page.display());
            }
            linked.push(target);
        }
    }
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        assert!(linked.contains(page), "nothing links to {}", page.display());
    }
}
