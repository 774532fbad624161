//! The types of the policy's values, and how each is checked on the way in.

use super::wildcard::Wildcard;
use crate::os::raw_path;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fmt;
use std::path::{Component, Path, PathBuf};

/// A value as a file spells it.
#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Text(String),
    Number(i64),
    Switch(bool),
    Words(Vec<String>),
    Pair(String, String),
    /// A table's name, and its fields.
    Table(String, Vec<(String, Literal)>),
}

/// Which kind of literal a type is read from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Text,
    /// A whole number, or text.
    Number,
    Choice(&'static [&'static str]),
    Switch,
    Words,
    Pair,
    /// Tables that the user names, each with these fields.
    Tables(&'static [(&'static str, Shape)]),
}

/// Why a value was refused.
#[derive(Debug, PartialEq)]
pub struct Invalid {
    pub cause: String,
    pub fix: String,
}

impl Invalid {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }

    pub fn not(shape: Shape) -> Self {
        let fix = match shape {
            Shape::Text => "write text in quotes".into(),
            Shape::Number => "write a whole number".into(),
            Shape::Choice(names) => format!("write one of \"{}\"", names.join("\", \"")),
            Shape::Switch => "write true or false, without quotes".into(),
            Shape::Words => "write a list of words, such as [\"make\", \"test\"]".into(),
            Shape::Pair => "write a table of text, such as { NAME = \"value\" }".into(),
            Shape::Tables(fields) => {
                let names = Vec::from_iter(fields.iter().map(|(name, _)| *name));
                format!("write a table under a name of its own, with {}", names.join(", "))
            }
        };
        Self { cause: "the value has the wrong type".into(), fix }
    }
}

pub trait Value: Sized {
    const SHAPE: Shape;
    fn read(literal: Literal) -> Result<Self, Invalid>;
}

/// A value that is written as one piece of text.
pub trait TextValue: Sized + fmt::Display {
    const SHAPE: Shape = Shape::Text;
    fn parse(text: &str) -> Result<Self, Invalid>;
}

impl<T: TextValue> Value for T {
    const SHAPE: Shape = <T as TextValue>::SHAPE;

    fn read(literal: Literal) -> Result<Self, Invalid> {
        match literal {
            Literal::Text(text) if text.is_empty() => {
                Err(Invalid::new("the value is empty", "fill it in, or remove it"))
            }
            Literal::Text(text) => T::parse(without_nul(&text)?),
            Literal::Number(number) if <T as TextValue>::SHAPE == Shape::Number => {
                T::parse(&number.to_string())
            }
            _ => Err(Invalid::not(<T as TextValue>::SHAPE)),
        }
    }
}

fn without_nul(text: &str) -> Result<&str, Invalid> {
    match text.contains('\0') {
        true => Err(Invalid::new("the value holds a NUL character", "remove it")),
        false => Ok(text),
    }
}

impl TextValue for String {
    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(text.into())
    }
}

impl Value for bool {
    const SHAPE: Shape = Shape::Switch;

    fn read(literal: Literal) -> Result<Self, Invalid> {
        match literal {
            Literal::Switch(on) => Ok(on),
            _ => Err(Invalid::not(Shape::Switch)),
        }
    }
}

/// An enum of named choices, listed from the strictest to the widest.
macro_rules! choice {
    ($name:ident { $($(#[$attribute:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$attribute])* $variant),+
        }

        impl $name {
            pub const NAMES: &[&str] = &[$($text),+];
        }

        impl TextValue for $name {
            const SHAPE: Shape = Shape::Choice(Self::NAMES);

            fn parse(text: &str) -> Result<Self, Invalid> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(Invalid::new(
                        format!("`{text}` is not a choice here"),
                        $crate::failure::suggestion(text, Self::NAMES),
                    )),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(Self::NAMES[*self as usize])
            }
        }
    };
}

pub(crate) use choice;

choice!(WorkspaceMode { Readonly = "readonly", Review = "review", Branch = "branch", #[default] Live = "live" });
choice!(ReadScope { #[default] Granted = "granted", System = "system" });
choice!(ImportedRules { Literal = "literal", #[default] SpareTools = "spare-tools" });
choice!(TmpMode { Readonly = "readonly", #[default] Private = "private", Host = "host" });
choice!(HomeScope { Temporary = "temporary", #[default] Project = "project", Profile = "profile" });
choice!(NetworkMode { #[default] None = "none", Allowlist = "allowlist", Public = "public", Host = "host" });
choice!(CommandMode {
    Allowlist = "allowlist",
    Sandbox = "sandbox",
    #[default] AutoReview = "auto-review",
    Everything = "everything",
});
choice!(SecretsMode { Outside = "outside", #[default] Inside = "inside" });
choice!(SystemMode { #[default] Readonly = "readonly", Writable = "writable" });
choice!(UserMode { #[default] Own = "self", Root = "root" });

/// What a box has as its root file system.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum ImageSpec {
    #[default]
    Host,
    /// The one that the project's own files describe.
    Project,
    /// A registry reference, or the path of a layout or an archive.
    Named(String),
}

impl TextValue for ImageSpec {
    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(match text {
            "host" => Self::Host,
            "project" => Self::Project,
            _ => Self::Named(text.into()),
        })
    }
}

impl fmt::Display for ImageSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Host => "host",
            Self::Project => "project",
            Self::Named(name) => name,
        })
    }
}

/// A program and its arguments.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Words(pub Vec<String>);

impl Value for Words {
    const SHAPE: Shape = Shape::Words;

    fn read(literal: Literal) -> Result<Self, Invalid> {
        let Literal::Words(words) = literal else { return Err(Invalid::not(Shape::Words)) };
        words.iter().try_for_each(|word| without_nul(word).map(drop))?;
        Ok(Self(words))
    }
}

impl fmt::Display for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// A command for `sh -c`. Empty if there is none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Script(pub String);

impl Script {
    /// It must fit in one argument, and in the message that carries the plan.
    pub const MAX_LENGTH: usize = 32 << 10;
}

impl TextValue for Script {
    fn parse(text: &str) -> Result<Self, Invalid> {
        match text.len() <= Self::MAX_LENGTH {
            true => Ok(Self(text.into())),
            false => Err(Invalid::new("the command is over 32 KiB", "move it to a script")),
        }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A path as written: absolute, from `~`, or from the project, perhaps with `{placeholders}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PathSpec(#[serde(with = "raw_path")] pub PathBuf);

impl TextValue for PathSpec {
    fn parse(text: &str) -> Result<Self, Invalid> {
        if text.starts_with('~') && text != "~" && !text.starts_with("~/") {
            let cause = format!("`{text}` names another user's home");
            return Err(Invalid::new(cause, "write the path in full"));
        }
        Ok(Self(Path::new(text).components().collect()))
    }
}

impl fmt::Display for PathSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// A path strictly inside a home, kept without its `~/`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HomePath(pub PathBuf);

impl TextValue for HomePath {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let inside = text.strip_prefix("~/").map(Path::new).filter(|path| {
            path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_)))
        });
        inside.map(|path| Self(path.components().collect())).ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not inside the home"),
                "start it with ~/ and use no ..",
            )
        })
    }
}

impl fmt::Display for HomePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "~/{}", self.0.display())
    }
}

/// Top-level fields of a JSON file, written with spaces between them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileFields {
    pub path: HomePath,
    pub names: Vec<String>,
}

impl Value for FileFields {
    const SHAPE: Shape = Shape::Pair;

    fn read(literal: Literal) -> Result<Self, Invalid> {
        let Literal::Pair(path, names) = literal else { return Err(Invalid::not(Shape::Pair)) };
        let names = names.split_whitespace().map(String::from).collect();
        Ok(Self { path: HomePath::read(Literal::Text(path))?, names })
    }
}

impl fmt::Display for FileFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:?}", self.path, self.names.join(" "))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldFile {
    pub path: HomePath,
    pub text_if_missing: String,
}

impl Value for HeldFile {
    const SHAPE: Shape = Shape::Pair;

    fn read(literal: Literal) -> Result<Self, Invalid> {
        let Literal::Pair(path, text) = literal else { return Err(Invalid::not(Shape::Pair)) };
        Ok(Self { path: HomePath::read(Literal::Text(path))?, text_if_missing: text })
    }
}

impl fmt::Display for HeldFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:?}", self.path, self.text_if_missing)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ProgramSpec {
    All,
    Group(String),
    Name(String),
    Path(PathSpec),
}

impl TextValue for ProgramSpec {
    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(match text.strip_prefix('@') {
            Some(group) => Self::Group(group.into()),
            None if text == "*" => Self::All,
            None if text.contains('/') => Self::Path(PathSpec::parse(text)?),
            None => Self::Name(text.into()),
        })
    }
}

impl fmt::Display for ProgramSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("*"),
            Self::Group(name) => write!(f, "@{name}"),
            Self::Name(name) => f.write_str(name),
            Self::Path(path) => path.fmt(f),
        }
    }
}

/// A variable's name, in which `*` stands for any text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VariablePattern(Wildcard);

impl VariablePattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl TextValue for VariablePattern {
    fn parse(text: &str) -> Result<Self, Invalid> {
        Variable::check_name(text).map(|()| Self(Wildcard::new(text)))
    }
}

impl fmt::Display for VariablePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: OsString,
}

impl Variable {
    pub fn new(name: &str, value: OsString) -> Result<Self, Invalid> {
        Self::check_name(name).map(|()| Self { name: name.into(), value })
    }

    pub fn check_name(name: &str) -> Result<(), Invalid> {
        if name.is_empty() || name.contains(['=', '\0']) {
            let cause = format!("`{name}` is not a variable's name");
            return Err(Invalid::new(cause, "a name is not empty and has no `=`"));
        }
        Ok(())
    }
}

impl Value for Variable {
    const SHAPE: Shape = Shape::Pair;

    fn read(literal: Literal) -> Result<Self, Invalid> {
        let Literal::Pair(name, value) = literal else { return Err(Invalid::not(Shape::Pair)) };
        Self::new(&name, without_nul(&value)?.into())
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={:?}", self.name, self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_in_a_variable_pattern_is_any_text() {
        let matches = |pattern, name| VariablePattern::parse(pattern).unwrap().matches(name);
        assert!(matches("TERM", "TERM") && !matches("TERM", "TERMINFO"));
        assert!(matches("LC_*", "LC_ALL") && !matches("LC_*", "XLC_ALL"));
        assert!(matches("A*B*C", "AxByC") && !matches("A*B*C", "AC"));
        assert!(!matches("AB*BC", "ABC"));
    }

    #[test]
    fn a_home_path_cannot_leave_the_home() {
        assert_eq!(HomePath::parse("~/a/b/"), Ok(HomePath("a/b".into())));
        for outside in ["~", "~/", "~/..", "~/a/../..", "~//etc", "/etc", "a"] {
            assert!(HomePath::parse(outside).is_err(), "{outside}");
        }
    }
}
