//! Runs the checks of `fuzz/` on its seeds, whole and damaged at random. It needs no fuzzer, and is the same each time.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::unwrap_used)]

#[path = "../fuzz/src/lib.rs"]
mod checks;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

type Check = fn(&[u8]) -> Option<()>;

const TARGETS: [(&str, Check); 8] = [
    ("answer", checks::answer),
    ("chunks", checks::chunks),
    ("form", checks::form),
    ("params", checks::params),
    ("plan", checks::plan),
    ("policy", checks::policy),
    ("request", checks::request),
    ("signature", checks::signature),
];
/// What the syntaxes give a meaning to.
const SIGNS: &[u8] = b"&=%./+<>\"\\{}[],:;$-01aA \r\n\0\xff\xa1\xbf\xc1\x81";

fn seeds() -> impl Iterator<Item = (std::path::PathBuf, Vec<u8>, Check)> {
    TARGETS.into_iter().flat_map(|(target, check)| {
        let folder = std::fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        folder.map(|entry| entry.unwrap().path()).map(move |path| (path.clone(), std::fs::read(path).unwrap(), check))
    })
}

#[test]
fn every_seed_gets_as_far_as_its_checks() {
    for (path, seed, check) in seeds() {
        assert!(check(&seed).is_some(), "{path:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_damaged_seed_fails_a_check(edits in prop::collection::vec((any::<Index>(), select(SIGNS), 0..3_usize), 1..4)) {
        for (_, mut seed, check) in seeds() {
            for (index, byte, replaced) in &edits {
                let at = index.index(seed.len() + 1);
                seed.splice(at..(at + replaced).min(seed.len()), [*byte]);
            }
            check(&seed);
        }
    }
}
