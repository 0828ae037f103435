#![cfg(test)]

use std::collections::BTreeMap;

use bytes::BytesMut;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;
use switchyard_plugin_protocol::*;
use tokio_util::codec::{Decoder, Encoder};

fn framed(body: &[u8]) -> BytesMut {
    BytesMut::from(&[&(body.len() as u32).to_be_bytes(), body].concat()[..])
}

fn decode(body: &[u8]) -> Result<PluginFrame, FrameError> {
    NodeCodec::default().decode(&mut framed(body)).map(Option::unwrap)
}

fn refusal(body: &[u8]) -> String {
    decode(body).unwrap_err().to_string()
}

fn text(text: &str) -> Vec<u8> {
    minicbor::to_vec(text).unwrap()
}

fn map(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let entries = entries.iter().map(|(key, value)| [&text(key), *value].concat());
    [vec![0xa0 + entries.len() as u8]].into_iter().chain(entries).flatten().collect()
}

/// The plain message, with `key` added or replaced.
fn inbound_with(key: &str, value: &[u8]) -> Vec<u8> {
    let plain = [("t", "inbound"), ("endpoint", "ops"), ("sender", "n1"), ("kind", "text"), ("body", "ok")];
    let plain = plain.map(|(key, value)| (key, text(value)));
    let others = plain.iter().filter(|(other, _)| *other != key).map(|(key, value)| (*key, &value[..]));
    map(&others.chain([(key, value)]).collect::<Vec<_>>())
}

fn plain() -> Inbound {
    Inbound { endpoint: "ops".into(), sender: "n1".into(), kind: "text".into(), body: "ok".into(), ..<_>::default() }
}

fn inbound(message: Inbound) -> PluginFrame {
    PluginFrame::Inbound(Box::new(message))
}

fn to_node(frame: &PluginFrame) -> String {
    let mut wire = BytesMut::new();
    PluginCodec::default().encode(frame.clone(), &mut wire).unwrap();
    let written = hex::encode(&wire);
    assert_eq!(NodeCodec::default().decode(&mut wire).unwrap().as_ref(), Some(frame));
    written
}

fn to_plugin(frame: &NodeFrame) -> String {
    let mut wire = BytesMut::new();
    NodeCodec::default().encode(frame.clone(), &mut wire).unwrap();
    let written = hex::encode(&wire);
    assert_eq!(PluginCodec::default().decode(&mut wire).unwrap().as_ref(), Some(frame));
    written
}

#[test]
fn plugin_frames_match_the_python_sdk_byte_for_byte() {
    let hello = Hello {
        plugin: "radio".into(),
        version: "1.0".into(),
        protocol_version: 1,
        capabilities: Capabilities { groups: true, max_payload: Some(200), ..<_>::default() },
        extensions: vec![],
        window: None,
    };
    let full = Inbound {
        body: "é".into(),
        created_at: Some("2027-01-15T08:00:00.5Z".parse().unwrap()),
        priority: Some("high".into()),
        attachments: vec![Attachment { filename: "f".into(), mime: "a/b".into(), data: vec![0, 255] }],
        ..plain()
    };
    let vectors = [
        (
            PluginFrame::Hello(hello),
            "000000a5a561746568656c6c6f66706c7567696e65726164696f6776657273696f6e63312e30\
             7070726f746f636f6c5f76657273696f6e016c6361706162696c6974696573a96474657874f5\
             6f6469726563745f6d65737361676573f46667726f757073f56b6174746163686d656e7473f4\
             686c6f636174696f6ef4697265616374696f6e73f4687265636569707473f46870726573656e\
             6365f46b6d61785f7061796c6f616418c8",
        ),
        (
            inbound(plain()),
            "00000057a8617467696e626f756e6468656e64706f696e74636f70736673656e646572626e31\
             646b696e64647465787464626f6479626f6b6a637265617465645f6174f66b6174746163686d\
             656e747380687072696f72697479f6",
        ),
        (
            inbound(full),
            "00000094a8617467696e626f756e6468656e64706f696e74636f70736673656e646572626e31\
             646b696e64647465787464626f647962c3a96a637265617465645f6174781b323032372d3031\
             2d31355430383a30303a30302e3530303030305a6b6174746163686d656e747381a36866696c\
             656e616d656166646d696d6563612f6264646174614200ff687072696f726974796468696768",
        ),
        (
            PluginFrame::DeliveryResult(DeliveryResult { corr: 1, delivered: true, ..<_>::default() }),
            "0000002ca461746f64656c69766572795f726573756c7464636f7272016964656c6976657265\
             64f56664657461696cf6",
        ),
        (
            PluginFrame::DeliveryResult(DeliveryResult { corr: 300, detail: Some("busy".into()), ..<_>::default() }),
            "00000032a461746f64656c69766572795f726573756c7464636f727219012c6964656c697665\
             726564f46664657461696c6462757379",
        ),
        (
            PluginFrame::Gauges { gauges: [("rssi".into(), -90.0), ("snr".into(), 7.5)].into() },
            "0000002da261746667617567657366676175676573a26472737369fbc0568000000000006373\
             6e72fb401e000000000000",
        ),
        (PluginFrame::Pong, "00000008a1617464706f6e67"),
    ];
    for (frame, expected) in vectors {
        assert_eq!(to_node(&frame), expected);
    }
}

#[test]
fn node_frames_match_the_reference_daemon_byte_for_byte() {
    let ack = |error: Option<&str>| {
        let error = error.map(String::from);
        NodeFrame::HelloAck(HelloAck { protocol_version: 1, error, extensions: vec![], credit: None })
    };
    let send = Outbound {
        corr: 1,
        endpoint: "out".into(),
        kind: "text".into(),
        body: "[SRC-17FA]\nok".into(),
        ..<_>::default()
    };
    let vectors = [
        (NodeFrame::Ping, "00000008a161746470696e67"),
        (NodeFrame::Shutdown, "0000000ca161746873687574646f776e"),
        (ack(None), "00000026a361746968656c6c6f5f61636b7070726f746f636f6c5f76657273696f6e01656572726f72f6"),
        (
            ack(Some("unsupported protocol version")),
            "00000043a361746968656c6c6f5f61636b7070726f746f636f6c5f76657273696f6e01656572\
             726f72781c756e737570706f727465642070726f746f636f6c2076657273696f6e",
        ),
        (
            NodeFrame::Send(Box::new(send)),
            "00000045a661746473656e6464636f72720168656e64706f696e74636f7574646b696e646474\
             65787464626f64796d5b5352432d313746415d0a6f6b6b6174746163686d656e747380",
        ),
    ];
    for (frame, expected) in vectors {
        assert_eq!(to_plugin(&frame), expected);
    }
}

#[test]
fn extension_frames_survive_the_wire() {
    let native = BTreeMap::from([("radio".into(), json!({"rssi": -90, "snr": 7.5, "via": [null, true, "a", []]}))]);
    let expires_at = Some("2027-01-15T08:00:00.000000001Z".parse().unwrap());
    let cursor = Some(Cursor { key: "k".into(), value: "v".into() });
    to_node(&inbound(Inbound { seq: Some(u64::MAX), native: native.clone(), expires_at, cursor, ..plain() }));
    to_node(&PluginFrame::Checkpoint { seq: 1, key: "k".into(), value: None });
    to_node(&PluginFrame::Health(HealthReport {
        state: Health::Degraded,
        detail: None,
        capabilities: None,
        airtime: None,
    }));
    to_node(&PluginFrame::DeliveryResult(DeliveryResult {
        corr: i64::MIN,
        outcome: Some(SendOutcome::TransportAcknowledged),
        ..<_>::default()
    }));
    to_node(&PluginFrame::Drain);
    to_plugin(&NodeFrame::Send(Box::new(Outbound { corr: -1, native, expires_at, ..<_>::default() })));
    to_plugin(&NodeFrame::Settled { corrs: vec![1, -1] });
    to_plugin(&NodeFrame::Lease(Lease { held: true, ttl_ms: 5, checkpoints: [("k".into(), "v".into())].into() }));
    to_plugin(&NodeFrame::Drain);
    to_plugin(&NodeFrame::Error { message: "why".into() });
}

#[test]
fn send_direct_has_the_keys_of_v1_in_their_order() {
    let direct = SendDirect { corr: 7, native_ref: "n1".into(), body: "ok".into() };
    let keys = map(&[("t", &text("send_direct")), ("corr", &[7]), ("native_ref", &text("n1")), ("body", &text("ok"))]);
    assert_eq!(to_plugin(&NodeFrame::SendDirect(direct)), hex::encode(framed(&keys)));
}

#[test]
fn security_location_replies_and_parts_survive_the_wire() {
    let location = Some(Location { latitude: 51.5, longitude: -0.1, altitude: Some(11.0) });
    to_node(&inbound(Inbound { security: Some(Security { signed: true, ..<_>::default() }), location, ..plain() }));
    let capabilities = Some(Capabilities { replies: true, ..<_>::default() });
    to_node(&PluginFrame::Health(HealthReport { state: Health::Healthy, detail: None, capabilities, airtime: None }));
    to_plugin(&NodeFrame::Send(Box::new(Outbound {
        corr: 9 + (2 << 48),
        created_at: Some("2027-01-15T08:00:00Z".parse().unwrap()),
        location,
        reply_to_native: Some("41".into()),
        reply_to_sender: Some("n1".into()),
        part: Some(Part { number: 2, of: 3 }),
        author: Some("n2".into()),
        ..<_>::default()
    })));
}

#[test]
fn a_malformed_security_or_location_says_nothing_and_keeps_the_message() {
    let (yes, one, nan) = (&[0xf5][..], &[0x01][..], &b"\xf9\x7e\x00"[..]);
    let vouched = Inbound { security: Some(Security { authenticated: true, ..<_>::default() }), ..plain() };
    let security = map(&[("authenticated", yes), ("later", one)]);
    assert_eq!(decode(&inbound_with("security", &security)).unwrap(), inbound(vouched));
    let placed = Inbound { location: Some(Location { latitude: 1.0, longitude: -4.0, altitude: None }), ..plain() };
    let location = map(&[("latitude", one), ("longitude", b"\xf9\xc4\x00"), ("altitude", &[0xf6])]);
    assert_eq!(decode(&inbound_with("location", &location)).unwrap(), inbound(placed));

    let malformed = [
        ("security", yes.to_vec()),
        ("security", b"\x83\xf5\xf5\xf5".to_vec()),
        ("security", [&[0xc1], &security[..]].concat()),
        ("security", map(&[("authenticated", yes), ("signed", one)])),
        ("security", map(&[("authenticated", &[0xf4]), ("authenticated", yes)])),
        ("location", text("here")),
        ("location", b"\x9f\x01\xbf\xff\x40\xff".to_vec()),
        ("location", map(&[("latitude", one)])),
        ("location", map(&[("latitude", &text("1")), ("longitude", one)])),
        ("location", map(&[("latitude", b"\x18\x5b"), ("longitude", one)])),
        ("location", map(&[("latitude", one), ("longitude", nan)])),
        ("location", map(&[("latitude", one), ("longitude", one), ("altitude", nan)])),
    ];
    for (key, value) in malformed {
        // In front, so that the keys behind it must still be found.
        let rest = inbound_with("t", &text("inbound"));
        let body = [&[0xa6][..], &text(key), &value, &rest[1..]].concat();
        let kept = Inbound { security: (key == "security").then(Security::default), ..plain() };
        assert_eq!(decode(&body).unwrap(), inbound(kept), "{key}: {}", hex::encode(value));
    }
}

#[test]
fn a_long_list_of_acknowledgements_is_split_and_arrives_whole() {
    let some = Some("x".to_owned());
    let ack = |seq| Ack {
        seq,
        outcome: AckOutcome::Refused,
        message_id: some.clone(),
        reason: some.clone(),
        detail: some.clone(),
    };
    let sent: Vec<_> = (0..10_000).map(ack).collect();
    let (mut wire, mut received) = (BytesMut::new(), Vec::new());
    NodeCodec::default().encode(NodeFrame::InboundAck { acks: sent.clone() }, &mut wire).unwrap();
    while let Some(NodeFrame::InboundAck { acks }) = PluginCodec::default().decode(&mut wire).unwrap() {
        received.extend(acks);
    }
    assert_eq!(received, sent);
}

#[test]
fn takes_every_spelling_of_the_same_message() {
    let definite = inbound_with("t", &text("inbound"));
    let spellings = [
        ("name last", definite.clone()),
        ("indefinite map", [&[0xbf], &definite[1..], &[0xff]].concat()),
        ("trailing bytes", [&definite[..], b"\xff junk"].concat()),
        ("key that is not text", [&[0xa6, 0x01, 0x02], &definite[1..]].concat()),
        ("body as bytes", inbound_with("body", b"\x42ok")),
        ("body in chunks", inbound_with("body", b"\x7f\x61o\x61k\xff")),
        ("unknown key", inbound_with("later", b"\x9f\xc1\xf9\x3c\x00\xbf\x01\x82\x9f\xff\x40\xff\xf0\xff")),
    ];
    let nulls = ["created_at", "priority", "attachments", "native", "seq", "security", "location"]
        .map(|key| (key, inbound_with(key, &[0xf6])));
    for (spelling, body) in spellings.into_iter().chain(nulls) {
        assert_eq!(decode(&body).expect(spelling), inbound(plain()), "{spelling}");
    }
    let odd_priority = Inbound { priority: Some("whenever".into()), ..plain() };
    assert_eq!(decode(&inbound_with("priority", &text("whenever"))).unwrap(), inbound(odd_priority));
    assert_eq!(decode(&map(&[("t", &text("later")), ("body", &[0x01])])).unwrap(), PluginFrame::Unknown);
}

#[test]
fn a_gauge_is_any_number() {
    let numbers: [(&[u8], f64); 8] = [
        (b"\xf9\xc4\x00", -4.0),
        (b"\xf9\x00\x01", 2f64.powi(-24)),
        (b"\xf9\x7c\x00", f64::INFINITY),
        (b"\xfa\x47\xc3\x50\x00", 100_000.0),
        (b"\xfb\x3f\xf1\x99\x99\x99\x99\x99\x9a", 1.1),
        (b"\x18\x64", 100.0),
        (b"\x38\x63", -100.0),
        (b"\x3b\xff\xff\xff\xff\xff\xff\xff\xff", -(2f64.powi(64))),
    ];
    for (number, expected) in numbers {
        let body = map(&[("gauges", &map(&[("g", number)])), ("t", &text("gauges"))]);
        assert_eq!(decode(&body).unwrap(), PluginFrame::Gauges { gauges: [("g".into(), expected)].into() });
    }
}

#[test]
fn a_refusal_names_the_fault_and_quotes_nothing() {
    let secret = text("SECRET");
    let tagged_time = [&[0xc0][..], &text("2027-01-15T08:00:00Z")].concat();
    let attachment = [&[0x81][..], &map(&[("filename", &secret)])].concat();
    let cases = [
        (vec![], "it is empty"),
        (secret.clone(), "not a CBOR map"),
        (b"\xa1\x61t".to_vec(), "not well-formed CBOR"),
        (inbound_with("body", b"\x62\xff\xfe"), "not well-formed CBOR"),
        (inbound_with("later", b"\x5b\xff\xff\xff\xff\xff\xff\xff\xff"), "not well-formed CBOR"),
        (map(&[("SECRET", &secret)]), "no text under the key `t`"),
        (inbound_with("sender", &[0xf6]), "malformed `inbound` frame: `sender` is missing"),
        (inbound_with("seq", &secret), "`seq` has the wrong type"),
        (inbound_with("body", b"\x47SECRET\xff"), "`body` has an invalid value"),
        (inbound_with("created_at", &secret), "`created_at` has an invalid value"),
        (inbound_with("created_at", &tagged_time), "`created_at` has the wrong type"),
        (inbound_with("created_at", &[0x01]), "`created_at` has the wrong type"),
        (inbound_with("attachments", &attachment), "`attachments.mime` is missing"),
        (inbound_with("native", &map(&[("SECRET", b"\x46SECRET")])), "`native` has the wrong type"),
        (map(&[("t", &text("health")), ("state", &secret)]), "`state` must be one of healthy, degraded, down"),
    ];
    for (body, expected) in cases {
        let refusal = refusal(&body);
        assert!(refusal.contains(expected) && !refusal.contains("SECRET"), "{refusal}, not {expected}");
    }
}

#[test]
fn bounds_depth_and_items_even_under_an_unknown_key() {
    let filled = |head: &[u8], byte| inbound_with("later", &[head, &vec![byte; MAX_FRAME_BYTES - 100]].concat());
    for nesting in [0x81, 0x9f, 0xa1, 0xc1] {
        assert!(matches!(decode(&filled(&[], nesting)), Err(FrameError::TooDeep { .. })));
    }
    for (container, item) in [(0x9f, 0x00), (0xbf, 0x80), (0x7f, 0x60), (0x5f, 0x40)] {
        assert!(matches!(decode(&filled(&[container], item)), Err(FrameError::TooManyItems { .. })));
    }
    let nested = |levels| inbound_with("later", &[vec![0x81; levels], vec![0x00]].concat());
    assert!(decode(&nested(MAX_PLUGIN_FRAME_DEPTH - 1)).is_ok());
    assert!(decode(&nested(MAX_PLUGIN_FRAME_DEPTH)).is_err());
}

#[test]
fn a_plugin_takes_the_deepest_metadata_that_json_allows_but_cannot_send_it() {
    let native: BTreeMap<_, _> = [("deep".into(), (0..128).fold(json!(0), |inner, _| json!([inner])))].into();
    to_plugin(&NodeFrame::Send(Box::new(Outbound { native: native.clone(), ..<_>::default() })));

    let mut wire = BytesMut::from("earlier");
    let mut encode = |message| PluginCodec::default().encode(inbound(message), &mut wire);
    assert!(matches!(encode(Inbound { native, ..plain() }), Err(FrameError::TooDeep { .. })));
    assert!(matches!(
        encode(Inbound { body: "x".repeat(MAX_FRAME_BYTES), ..plain() }),
        Err(FrameError::TooLarge { .. })
    ));
    assert_eq!(wire, "earlier");
}

#[test]
fn the_length_is_checked_first_and_not_reserved() {
    let prefix = |bytes: usize| BytesMut::from(&(bytes as u32).to_be_bytes()[..]);
    let mut codec = NodeCodec::default();
    assert!(matches!(codec.decode(&mut prefix(MAX_FRAME_BYTES + 1)), Err(FrameError::TooLarge { .. })));
    let mut wire = prefix(MAX_FRAME_BYTES);
    assert!(codec.decode(&mut wire).unwrap().is_none());
    assert!(wire.capacity() < 1 << 20);
    assert!(matches!(codec.decode_eof(&mut wire), Err(FrameError::Truncated)));
    codec.set_max_frame_bytes(100);
    assert!(matches!(codec.decode(&mut prefix(101)), Err(FrameError::TooLarge { bytes: 101, limit: 100 })));
}

#[test]
fn buffers_are_given_back_after_a_large_frame() {
    let (mut plugin, mut node, mut wire) = (PluginCodec::default(), NodeCodec::default(), BytesMut::new());
    let large = inbound(Inbound { body: "x".repeat(4 << 20), ..plain() });
    plugin.encode_ref(&large, &mut wire).unwrap();
    plugin.encode(PluginFrame::Pong, &mut wire).unwrap();
    let mut received = wire.clone();

    assert_eq!(node.decode(&mut received).unwrap(), Some(large));
    assert_eq!(node.decode(&mut received).unwrap(), Some(PluginFrame::Pong));
    assert!(!received.try_reclaim(1 << 20));

    wire.clear();
    plugin.encode(PluginFrame::Pong, &mut wire).unwrap();
    assert!(!wire.try_reclaim(1 << 20));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn messages_survive_any_fragmentation(bodies in prop::collection::vec(".{0,300}", 1..5), piece in 1..200usize) {
        let sent: Vec<_> = bodies.into_iter().map(|body| inbound(Inbound { body, ..plain() })).collect();
        let wire = hex::decode(sent.iter().map(to_node).collect::<String>()).unwrap();
        let (mut codec, mut buffer, mut received) = (NodeCodec::default(), BytesMut::new(), Vec::new());
        for piece in wire.chunks(piece) {
            buffer.extend_from_slice(piece);
            received.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
        }
        prop_assert_eq!(received, sent);
    }

    #[test]
    fn damage_is_refused_or_decodes_to_a_frame_that_round_trips(damage in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let mut body = inbound_with("native", &map(&[("k", b"\x83\x01\x61a\xa0")]));
        for (place, byte) in damage {
            let place = place % body.len();
            body[place] = byte;
        }
        if let Ok(frame) = decode(&body) {
            to_node(&frame);
        }
    }
}
