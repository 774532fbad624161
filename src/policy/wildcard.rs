//! Text patterns whose only special character is `*`: command rules, tool names and `env.pass`.
//!
//! Path patterns, which also have `?`, `[...]` and `**`, are in [`super::pattern`].

use serde::{Deserialize, Serialize};
use wildcard::WildcardBuilder;

/// Text in which `*` matches any text, including spaces and slashes. There is no escape.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wildcard(String);

impl Wildcard {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The text before the first `*`.
    pub fn head(&self) -> &str {
        self.0.split_once('*').map_or(&self.0, |(head, _)| head)
    }

    pub fn matches(&self, text: &str) -> bool {
        let builder = WildcardBuilder::new(self.0.as_bytes());
        let pattern = builder.without_one_metasymbol().without_escape().build();
        pattern.expect("only an escape can be invalid").is_match(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!Wildcard::new("*a".repeat(200) + "b").matches(&"a".repeat(10_000)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_a_star_is_special(
            pattern in r"(a|\*|[aAé?\\/*]){0,6}",
            text in r"(a|[aAé?\\/*]){0,6}",
        ) {
            let pieces = Vec::from_iter(pattern.split('*').map(regex_lite::escape));
            let regex = regex_lite::Regex::new(&format!("^{}$", pieces.join(".*"))).unwrap();
            prop_assert_eq!(Wildcard::new(pattern).matches(&text), regex.is_match(&text));
        }
    }
}
