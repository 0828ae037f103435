use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};
use switchyard_model::{Envelope, NativeMetadata, Priority, Trail, Vouched};

pub(crate) const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub(crate) fn envelope(source: &str, body: &str) -> Envelope {
    Envelope {
        id: "00000000-0000-7000-8000-000000000001".parse().unwrap(),
        source: source.parse().unwrap(),
        sender: "n1".to_owned(),
        kind: "text".to_owned(),
        body: body.to_owned(),
        attachments: Vec::new(),
        notes: Vec::new(),
        priority: Priority::Normal,
        created_at: NOW,
        received_at: NOW,
        deadline: None,
        reply_to: None,
        trail: Trail::default(),
        native: NativeMetadata::new(),
        native_id: None,
        location: None,
        vouched: Vouched::default(),
        passage: None,
    }
}

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
