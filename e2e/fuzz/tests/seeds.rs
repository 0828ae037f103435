//! The fuzzer's checks, on inputs that need no fuzzer.

use switchyard_fuzz::TARGETS;

#[test]
fn every_seed_passes_whole_cut_short_and_with_a_byte_changed() {
    for target in TARGETS {
        for seed in (target.seeds)() {
            (target.check)(&seed);
            for at in (0..seed.len()).step_by(seed.len() / 12 + 1) {
                (target.check)(&seed[..at]);
                (target.check)(&[&seed[..at], &[seed[at] ^ 0x21], &seed[at + 1..]].concat());
            }
        }
    }
}
