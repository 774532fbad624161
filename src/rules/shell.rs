//! Splits a command line into the simple commands in it, with a real shell parser.

use super::command::{Part, Word};
use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectTarget as Target,
    IoRedirect,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{Parser, ParserOptions};
use std::sync::mpsc;
use std::time::Duration;

pub const MAX_LENGTH: usize = 10_000;
const MAX_NESTING: usize = 16;
/// The parser backtracks and recurses, so a hostile line gets a deadline and a stack to match.
const PATIENCE: Duration = Duration::from_secs(2);
const STACK: usize = 256 << 20;

#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command, those in subshells, substitutions and loops too.
    pub parts: Vec<Part>,
    /// The files that redirections read or write.
    pub files: Vec<Word>,
    /// It has more to it than commands joined by operators.
    pub is_elaborate: bool,
    /// It could run something that is not among `parts`, as arithmetic on a variable can.
    pub is_opaque: bool,
    nesting: usize,
}

/// `None` if the line cannot be parsed, or is too long or too deeply nested.
pub fn split(line: &str) -> Option<Script> {
    if line.chars().count() > MAX_LENGTH || line.contains('\0') {
        return None;
    }
    let (sender, receiver) = mpsc::channel();
    let line = line.to_owned();
    let parse = move || {
        let mut script = Script::default();
        let _ = sender.send(script.program(&line).map(|()| script));
    };
    let parser = std::thread::Builder::new().stack_size(STACK).spawn(parse).ok()?;
    let script = receiver.recv_timeout(PATIENCE).ok()?;
    // A box may be forked next, and a thread that is ending holds the allocator's locks.
    parser.join().ok()?;
    script
}

impl Script {
    fn program(&mut self, text: &str) -> Option<()> {
        self.nesting = Some(self.nesting + 1).filter(|&nesting| nesting <= MAX_NESTING)?;
        let program = Parser::new(text.as_bytes(), &ParserOptions::default(), &Default::default())
            .parse_program()
            .ok()?;
        program.complete_commands.iter().try_for_each(|list| self.list(list))?;
        self.nesting -= 1;
        Some(())
    }

    fn list(&mut self, list: &ast::CompoundList) -> Option<()> {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let later = chain
                .additional
                .iter()
                .map(|(ast::AndOr::And(pipeline) | ast::AndOr::Or(pipeline))| pipeline);
            for pipeline in [&chain.first].into_iter().chain(later) {
                pipeline.seq.iter().try_for_each(|command| self.command(command))?;
            }
        }
        Some(())
    }

    fn command(&mut self, command: &ast::Command) -> Option<()> {
        let redirects = match command {
            ast::Command::Simple(simple) => return self.simple(simple),
            ast::Command::Compound(compound, redirects)
            | ast::Command::Function(ast::FunctionDefinition {
                body: ast::FunctionBody(compound, redirects),
                ..
            }) => {
                self.compound(compound)?;
                redirects
            }
            ast::Command::ExtendedTest(test) => {
                self.opaque(&test.expr.to_string())?;
                &None
            }
        };
        self.is_elaborate = true;
        redirects.iter().flat_map(|list| &list.0).try_for_each(|redirect| self.redirect(redirect))
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Option<()> {
        match compound {
            CompoundCommand::BraceGroup(ast::BraceGroupCommand { list, .. })
            | CompoundCommand::Subshell(ast::SubshellCommand { list, .. }) => self.list(list),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0).and_then(|()| self.list(&clause.1.list))
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then]
                    .into_iter()
                    .chain(others)
                    .try_for_each(|list| self.list(list))
            }
            CompoundCommand::ForClause(clause) => {
                // `for PATH in ...` is an assignment.
                self.is_opaque |= clause.variable_name.len() > 1
                    && !clause.variable_name.contains(char::is_lowercase);
                clause
                    .values
                    .iter()
                    .flatten()
                    .try_for_each(|value| self.word(&value.value).map(drop))?;
                self.list(&clause.body.list)
            }
            CompoundCommand::CaseClause(clause) => {
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                patterns
                    .chain([&clause.value])
                    .try_for_each(|word| self.word(&word.value).map(drop))?;
                clause.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| self.list(list))
            }
            CompoundCommand::Arithmetic(command) => self.opaque(&command.expr.value),
            CompoundCommand::ArithmeticForClause(clause) => {
                let expressions = [&clause.initializer, &clause.condition, &clause.updater];
                expressions
                    .into_iter()
                    .flatten()
                    .try_for_each(|expression| self.opaque(&expression.value))?;
                self.list(&clause.body.list)
            }
        }
    }

    fn simple(&mut self, command: &ast::SimpleCommand) -> Option<()> {
        let (mut part, place) = (Part::default(), self.parts.len());
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            part.assignments.extend(self.item(item)?.map(|word| word.text));
        }
        if let Some(name) = &command.word_or_name {
            part.words.push(self.word(&name.value)?);
        }
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            part.words.extend(self.item(item)?);
        }
        self.parts.insert(place, part);
        Some(())
    }

    fn item(&mut self, item: &Item) -> Option<Option<Word>> {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect).map(|()| None),
            Item::Word(word) | Item::AssignmentWord(_, word) => self.word(&word.value).map(Some),
            Item::ProcessSubstitution(_, subshell) => {
                self.is_elaborate = true;
                self.list(&subshell.list)
                    .map(|()| Some(Word { text: "/dev/fd/63".into(), value: None }))
            }
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect) -> Option<()> {
        let is_descriptor =
            |word: &ast::Word| word.value.chars().all(|c| c.is_ascii_digit() || c == '-');
        match redirect {
            IoRedirect::File(_, _, Target::Fd(_)) => {}
            IoRedirect::File(_, _, Target::Duplicate(word)) if is_descriptor(word) => {}
            IoRedirect::File(_, _, Target::Filename(word) | Target::Duplicate(word))
            | IoRedirect::OutputAndError(word, _) => {
                let file = self.word(&word.value)?;
                self.files.extend((file.value.as_deref() != Some("/dev/null")).then_some(file));
            }
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                self.is_elaborate = true;
                self.list(&subshell.list)?;
            }
            IoRedirect::HereString(_, word) => _ = self.word(&word.value)?,
            IoRedirect::HereDocument(_, here) if here.requires_expansion => {
                self.expanded(&here.doc.value)?
            }
            IoRedirect::HereDocument(..) => {}
        }
        Some(())
    }

    /// Text that the shell evaluates. What it visibly runs is still collected, for deny rules.
    fn opaque(&mut self, text: &str) -> Option<()> {
        self.is_opaque |= text.contains(|c: char| c.is_alphabetic() || "$`_".contains(c));
        self.expanded(text)
    }

    /// Text in which expansions happen and quotes mean nothing.
    fn expanded(&mut self, text: &str) -> Option<()> {
        self.nesting = Some(self.nesting + 1).filter(|&nesting| nesting <= MAX_NESTING)?;
        // That is how text in double quotes reads, but for a double quote in it. Without those,
        // a substitution may not be what the shell sees.
        self.is_opaque |=
            text.contains('"') && ["$(", "${", "$[", "`"].iter().any(|start| text.contains(start));
        self.word(&format!("\"{} \"", text.replace('"', " ")))?;
        self.nesting -= 1;
        Some(())
    }

    fn word(&mut self, text: &str) -> Option<Word> {
        let value =
            self.pieces(text, &word::parse(text, &ParserOptions::default()).ok()?, false)?;
        Some(Word { text: text.into(), value })
    }

    /// Collects the commands in `pieces`. The inner value is their text, if nothing in it expands.
    fn pieces(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        quoted: bool,
    ) -> Option<Option<String>> {
        let mut value = Some(String::new());
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let plain = match piece {
                WordPiece::Text(text) => {
                    (quoted || !text.contains(['*', '?', '[', '{', '('])).then(|| text.clone())
                }
                WordPiece::SingleQuotedText(text) => Some(text.clone()),
                WordPiece::EscapeSequence(text) => text.strip_prefix('\\').map(String::from),
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(source, inner, true)?
                }
                WordPiece::AnsiCQuotedText(_) | WordPiece::TildePrefix(_) => None,
                WordPiece::CommandSubstitution(inner)
                | WordPiece::BackquotedCommandSubstitution(inner) => {
                    self.is_elaborate = true;
                    self.program(inner).map(|()| None)?
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.opaque(&expression.value).map(|()| None)?
                }
                WordPiece::ParameterExpansion(_) => {
                    self.parameter(source.get(*start_index..*end_index)?).map(|()| None)?
                }
            };
            value = value.zip(plain).map(|(value, plain)| value + &plain);
        }
        Some(value)
    }

    /// `$NAME`, or `${...}`, which may assign, evaluate a subscript or hold a substitution.
    fn parameter(&mut self, text: &str) -> Option<()> {
        self.is_elaborate = true;
        let inner =
            text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
        let operation = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let is_plain = operation.is_empty()
            || [":-", "-", ":+", "#", "%", "/"].iter().any(|plain| operation.starts_with(plain));
        self.is_opaque |= !is_plain || operation.contains(['[', '(']);
        self.expanded(inner)
    }
}
