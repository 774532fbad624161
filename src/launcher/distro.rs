//! Reads wsl.exe's list of distributions, and chooses one.

use crate::failure::Failure;

/// These exist to run a container engine, and nobody works in them.
const ENGINES: [&str; 2] = ["docker-desktop", "rancher-desktop"];

#[derive(Debug, PartialEq)]
pub struct Distro {
    pub name: String,
    version: u8,
    is_default: bool,
}

/// wsl.exe's own text is UTF-16, unless it is new enough to obey `WSL_UTF8`.
pub fn decode(output: &[u8]) -> String {
    let text = match str::from_utf8(output) {
        Ok(text) if !text.contains('\0') => text.into(),
        _ => {
            let units = output.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
    };
    text.trim_start_matches('\u{feff}').into()
}

/// Reads `wsl --list --verbose` by position, since its header and states come in any language.
pub fn parse_list(text: &str) -> Vec<Distro> {
    let row = |line: &str| {
        let mut words = line.trim_start_matches('*').split_whitespace();
        let (name, version) = (words.next()?.into(), words.last()?.parse().ok()?);
        Some(Distro { name, version, is_default: line.starts_with('*') })
    };
    text.lines().skip(1).filter_map(row).collect()
}

/// `named` has each distribution that `--distro` or a path names.
pub fn choose<'a>(all: &'a [Distro], named: &[&str]) -> Result<&'a Distro, Failure> {
    let chosen = match named {
        [] => usual(all)?,
        [name, others @ ..] => {
            if let Some(other) = others.iter().find(|other| !other.eq_ignore_ascii_case(name)) {
                let cause = format!("this run names two WSL distributions, `{name}` and `{other}`");
                return Err(Failure::new(cause)
                    .hint("keep --distro, the current folder and every path to one of them"));
            }
            by_name(all, name)?
        }
    };
    let Distro { name, version, .. } = chosen;
    if *version < 2 {
        return Err(Failure::new(format!("`{name}` runs on WSL1, which cannot make a box"))
            .hint(format!("convert it with: wsl --set-version {name} 2")));
    }
    Ok(chosen)
}

pub fn none_installed() -> Failure {
    Failure::new("WSL has no Linux distribution to run boxrun in")
        .hint("install one with: wsl --install Ubuntu")
}

fn by_name<'a>(all: &'a [Distro], name: &str) -> Result<&'a Distro, Failure> {
    if all.is_empty() {
        return Err(none_installed());
    }
    all.iter().find(|distro| distro.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known: Vec<_> = all.iter().map(|distro| &distro.name).collect();
        Failure::new(format!("there is no WSL distribution `{name}`")).suggest(name, &known)
    })
}

/// The default, or else the only one that would do. It is on WSL1 only if all are.
fn usual(all: &[Distro]) -> Result<&Distro, Failure> {
    let is_engine = |distro: &Distro| ENGINES.iter().any(|name| distro.name.starts_with(name));
    let mut own: Vec<_> = all.iter().filter(|distro| !is_engine(distro)).collect();
    own.sort_by_key(|distro| !distro.is_default);
    let usable: Vec<_> = own.iter().copied().filter(|distro| distro.version >= 2).collect();
    match usable[..] {
        [] => own.first().copied().ok_or_else(none_installed),
        [first, ..] if first.is_default || usable.len() == 1 => Ok(first),
        _ => {
            let names: Vec<_> = usable.iter().map(|distro| distro.name.as_str()).collect();
            Err(Failure::new(
                "the default WSL distribution cannot run boxrun, and several others can",
            )
            .hint(format!("pass --distro with one of: {}", names.join(", ")))
            .hint("or make one the default with: wsl --set-default NAME"))
        }
    }
}
