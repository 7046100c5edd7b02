//! Streams with bytes changed at random.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn assert_printable(lines: &[u8], is_json: bool) {
    let text = str::from_utf8(lines).unwrap();
    assert!(text.ends_with('\n') && !text.contains(|c: char| c.is_control() && c != '\n'));
    for line in text.lines().filter(|_| is_json) {
        assert!(serde_json::from_str::<Value>(line).is_ok(), "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_changed_stream_prints_safely(
        choices: [u8; 2],
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()], 1..=8usize), 0..6),
    ) {
        let mut data = stream();
        for (place, byte, length) in changes {
            let start = place.index(data.len() - length);
            data[start..start + length].fill(byte);
        }
        crate::fuzz(&[&choices[..], &data].concat(), assert_printable);
    }
}
