//! Seeded inputs for the parsers that face the box. `make fuzz` runs many more of them.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

pub fn config() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    match config.rng_seed {
        RngSeed::Random => ProptestConfig { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}

/// `sample`, with a few bytes changed, put in or taken out.
pub fn damaged(sample: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\0\r\n :/@[]09\xc0\xff"[..])];
    prop::collection::vec((any::<Index>(), byte, 0..3), 0..6).prop_map(move |edits| {
        let mut bytes = sample.clone();
        for (at, byte, kind) in edits {
            let at = at.index(bytes.len());
            match kind {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                _ => _ = bytes.remove(at),
            }
        }
        bytes
    })
}
