//! Adds to the project's own file for the user, keeping its comments and its trust.

use super::document::Text;
use super::trust::{Claim, Trust};
use super::{PROJECT_FILE, Places, claims};
use crate::failure::Failure;
use crate::policy::hosts::HostPattern;
use crate::policy::value::TextValue;
use crate::policy::{Setting, Source, Sourced, Tier};
use crate::sys::dir::Dir;
use anyhow::{Context, Result, bail};
use std::path::Path;
use toml_edit::{Array, DocumentMut, Value};

/// Puts `host` in `network.allow`, and trusts it if that trusts nothing else that is new.
pub fn allow_host(
    places: &Places,
    host: &HostPattern,
    write: impl FnOnce(&Path, &[u8]) -> Result<()>,
) -> Result<()> {
    let path = places.project.join(PROJECT_FILE);
    if path.is_symlink() {
        let cause = format!("{} is a link, which saving would replace", places.show(&path));
        bail!(Failure::new(cause).hint("add the host to network.allow there, then `boxrun trust`"));
    }
    // Of two saves at once, neither may lose the other's host.
    let turn = Dir::create(&places.project_state().join("amending"));
    let _turn =
        turn.and_then(|turn| turn.lock().map(|()| turn)).context("cannot lock the state")?;

    let before = claims(places)?;
    let old = Text::read(&path, Tier::Project)?.map(|text| text.body).unwrap_or_default();
    let new = with_host(&old, host).ok_or_else(|| {
        Failure::new(format!("cannot find where network.allow goes in {}", places.show(&path)))
            .hint("add the host by hand, then run `boxrun trust`")
    })?;
    if new != old {
        write(&path, new.as_bytes())?;
    }
    let source = Source::File { path: path.into(), line: 0, tier: Tier::Project };
    let added = Claim::of(&Sourced { value: Setting::AllowHost(host.clone()), source });
    let extended = Trust::extended(Trust::read(places), &before, &claims(places)?, &added);
    extended.map_or(Ok(()), |trust| trust.save(places))
}

fn with_host(text: &str, host: &HostPattern) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    if !document.contains_key("network") {
        let gap = if text.is_empty() {
            ""
        } else if text.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        };
        return Some(format!("{text}{gap}[network]\nallow = [\"{host}\"]\n"));
    }
    let network = document.get_mut("network")?.as_table_like_mut()?;
    let list = network.entry("allow").or_insert(toml_edit::value(Array::new())).as_array_mut()?;
    let mut listed = list.iter().filter_map(|entry| HostPattern::parse(entry.as_str()?).ok());
    if listed.any(|listed| listed == *host) {
        return Some(text.into());
    }
    drop(listed);
    append(list, host.to_string().into());
    Some(document.to_string())
}

/// In a list of several lines the entry gets its own, after the last one's comment.
fn append(list: &mut Array, entry: Value) {
    let mut tail = list.trailing().as_str().unwrap_or_default().to_owned();
    let has_comma = list.trailing_comma();
    if let Some(last) = list.iter_mut().last().filter(|_| !has_comma) {
        tail.insert_str(0, last.decor().suffix().and_then(|raw| raw.as_str()).unwrap_or_default());
        last.decor_mut().set_suffix("");
    }
    match tail.rsplit_once('\n') {
        Some((comments, indent)) => {
            list.push_formatted(entry.decorated(format!("{comments}\n{indent}  "), ""));
            list.set_trailing(format!("\n{indent}"));
            list.set_trailing_comma(true);
        }
        None => list.push(entry),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_added_in_the_style_of_the_file() {
        let host = HostPattern::parse("b.test").unwrap();
        for (old, new) in [
            ("# mine", "# mine\n\n[network]\nallow = [\"b.test\"]\n"),
            ("network.allow = ['a'] # why\n", "network.allow = ['a', \"b.test\"] # why\n"),
            ("[network]\nallow = ['B.test']\n", "[network]\nallow = ['B.test']\n"),
            (
                "[network]\nallow = [\n  'a' # why\n]\n",
                "[network]\nallow = [\n  'a', # why\n  \"b.test\",\n]\n",
            ),
        ] {
            assert_eq!(with_host(old, &host).as_deref(), Some(new));
        }
    }
}
