use std::io::Cursor;

use prost::Message;
use switchyard_radio::{Framing, Wire};
use tokio::io;

use crate::{
    frames::{self, Frame, Reply},
    message::{self, Origin},
    proto::{FromRadio, Position, ServiceEnvelope, Telemetry, User, node_name, node_number},
};

const MESHTASTIC: Framing =
    Framing { to_radio: b"\x94\xc3", from_radio: b"\x94\xc3", is_big_endian: true, max_bytes: 512 };

/// Every frame that is found amid the noise. Memory is always ready, so no read waits.
fn read_all<T>(data: &[u8], framing: Framing, parse: impl Fn(&[u8]) -> Option<T> + Copy) -> Vec<T> {
    let mut wire = Wire::reliable(io::join(Cursor::new(data.to_vec()), io::sink()), framing);
    std::iter::from_fn(|| futures_util::FutureExt::now_or_never(wire.read(parse)).unwrap().ok()).collect()
}

pub fn check(data: &[u8]) {
    for frame in read_all(data, frames::FRAMING, Frame::decode).into_iter().chain(Frame::decode(data)) {
        if let Frame::Reply(Reply::Message(heard)) = frame {
            message::inbound(&heard, Origin::Channel { endpoint: "public", key: &[1; 16] });
            message::inbound(&heard, Origin::Contact { prefix: &[2; 6], key: Some(&[2; 32]) });
        }
    }
    read_all(data, MESHTASTIC, |body| FromRadio::decode(body).ok());
    let _any_outcome =
        (ServiceEnvelope::decode(data), Position::decode(data), Telemetry::decode(data), User::decode(data));
    if let Some(number) = str::from_utf8(data).ok().and_then(node_number) {
        assert_eq!(node_number(&node_name(number)), Some(number));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let channel = b"\x11\x14\0\0\0\x02\0\0\xf1\x53\x65Ann: hello";
    let direct = b"\x10\x14\0\0\x02\x02\x02\x02\x02\x02\xff\x02\0\xf1\x53\x65\x01\x02\x03\x04hello";
    let framed = [b"boot\r\n>".as_slice(), &(channel.len() as u16).to_le_bytes(), channel].concat();
    vec![channel.into(), direct.into(), framed, b"INFO\n\x94\xc3\0\x02\x38\x01".into(), b"!0a1b2c3d".into()]
}
