//! The small part of the shell's language that may leave the box.
//!
//! The parser and bash disagree in many corners, and each could hide a command. So this reads the
//! line a second time, by itself, and passes only what has one reading.

/// Whether `line` is only words, plain quotes and operators: no expansion, comment or here-document.
pub fn is_literal(line: &str) -> bool {
    let (mut chars, mut quote, mut previous) = (line.chars(), None, ' ');
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '$' | '`') => return false,
            (_, '\\') => match chars.next() {
                // Only between words does a continued line join nothing.
                Some('\n') if previous == ' ' => continue,
                None | Some('\n') => return false,
                Some('$') if quote.is_none() => return false,
                Some(_) => {}
            },
            (Some(_), _) | (None, '\t' | '\n') => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | ')') => return false,
            (None, '#') if !previous.is_ascii_alphanumeric() => return false,
            (None, '<') if previous == '<' => return false,
            (None, _) if c.is_control() => return false,
            (None, _) => {}
        }
        previous = c;
    }
    quote.is_none()
}
