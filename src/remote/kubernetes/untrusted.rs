//! Reads the cluster's JSON, in which any field may be missing, of another type, or huge.

use serde_json::Value;

const LONGEST_QUOTE: usize = 600;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The cluster's words as one line of bounded length. They are escaped when printed.
pub fn quote(words: &str) -> String {
    let mut rest =
        words.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let line: String = rest.by_ref().take(LONGEST_QUOTE).collect();
    if rest.next().is_some() { line + "..." } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_one_bounded_line() {
        assert_eq!(quote(" a\n  b\n"), "a b");
        assert_eq!(quote(&"é".repeat(100_000)), "é".repeat(LONGEST_QUOTE) + "...");
    }
}
