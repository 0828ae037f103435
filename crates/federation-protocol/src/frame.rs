//! One frame of a link. RelayFabric's are CBOR maps and the extensions are arrays, which it ignores.

use jiff::Timestamp;
use minicbor::{Decode, Encode};

use crate::{Parcel, Piece, Reply, SignedOffers, decode, encode, field::codec, v1};

pub enum Frame {
    V1(v1::Frame),
    Extension(Extension),
}

/// A Switchyard node's first frame. It is sent again when it changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Hello {
    #[cbor(n(0), with = "codec")]
    pub now: Timestamp,
    /// It closes a link that is silent for this long.
    #[n(1)]
    pub timeout_ms: u32,
    /// Whether it takes the other's messages.
    #[n(2)]
    pub welcome: bool,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub enum Cargo {
    #[n(0)]
    Parcel(#[n(0)] Parcel),
    #[n(1)]
    Reply(#[n(0)] Reply),
    /// An `envelope` or a `sealed` frame, which keeps the signatures that it has.
    #[n(2)]
    V1(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>),
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Answer {
    /// It is committed, now or earlier.
    #[n(0)]
    Taken,
    /// The sender is to keep it, and try again.
    #[n(1)]
    Busy,
    /// A chunk of its files is not there.
    #[n(2)]
    Incomplete,
    /// With a reason such as `ROUTE_NOT_ALLOWED`.
    #[n(3)]
    Refused(#[n(0)] String),
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Joined {
    /// The inviting node's name.
    #[n(0)]
    pub backbone: String,
    /// The new peer's name there.
    #[n(1)]
    pub peer: String,
    /// The inviting node's routes that the peer may send into.
    #[n(2)]
    pub may_send_into: Vec<String>,
    /// The peer's routes that the inviting node's routes name.
    #[n(3)]
    pub sends_into: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum JoinAnswer {
    #[n(0)]
    Joined(#[n(0)] Joined),
    #[n(1)]
    Refused(#[n(0)] String),
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub enum Extension {
    #[n(0)]
    Hello(#[n(0)] Hello),
    /// The sender's time. It keeps an idle link open.
    #[n(1)]
    Beat(#[cbor(n(0), with = "codec")] Timestamp),
    #[n(2)]
    Carry {
        #[n(0)]
        number: u64,
        /// It is judged ahead of the others. That gives it no standing once it is stored.
        #[n(1)]
        is_urgent: bool,
        /// A [`Cargo`]. One that cannot be decoded can so still be answered.
        #[cbor(n(2), with = "minicbor::bytes")]
        cargo: Vec<u8>,
        /// The files, by number, that it comes without.
        #[n(3)]
        left_out: Vec<u8>,
        /// Once one of a run is left with its sender, so is the rest.
        #[n(4)]
        run: Option<u64>,
    },
    #[n(3)]
    Answers(#[n(0)] Vec<(u64, Answer)>),
    #[n(4)]
    Piece(#[n(0)] Piece),
    /// An `advert` frame, and what the receiver may name.
    #[n(5)]
    Advert(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>, #[n(1)] SignedOffers),
    /// Ends the sender's advertisement before its time.
    #[n(6)]
    Withdraw,
    #[n(7)]
    Join {
        #[n(0)]
        peer: String,
        #[cbor(n(1), with = "codec")]
        secret: [u8; 32],
    },
    #[n(8)]
    JoinAnswer(#[n(0)] JoinAnswer),
}

impl Frame {
    /// `None` for a frame that is unknown or cannot be decoded.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        const ARRAY: u8 = 4;
        match bytes.first()? >> 5 {
            ARRAY => decode(bytes).ok().map(Self::Extension),
            _ => v1::Frame::decode(bytes).ok().map(Self::V1),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::V1(frame) => frame.encode(),
            Self::Extension(frame) => encode(frame),
        }
    }
}

impl From<v1::Frame> for Frame {
    fn from(frame: v1::Frame) -> Self {
        Self::V1(frame)
    }
}

impl From<Extension> for Frame {
    fn from(frame: Extension) -> Self {
        Self::Extension(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOW;

    #[test]
    fn a_later_versions_fields_are_skipped_and_its_frames_ignored() {
        let longer = encode(&(0, (((NOW.as_second(), 0), 5, true, "later"), "later")));
        let Some(Frame::Extension(hello)) = Frame::decode(&longer) else { panic!("not decoded") };
        assert!(hello == Extension::Hello(Hello { now: NOW, timeout_ms: 5, welcome: true }));
        assert!(Frame::decode(&encode(&(99, ()))).is_none());
    }

    #[test]
    fn deep_nesting_and_false_lengths_are_survived() {
        let in_a_map = [&b"\xa2\x61x"[..], &[0x81; 100_000], b"\x00\x61t\x64ping"].concat();
        let in_an_extension = [&b"\x82\x01\x82\x82\x00\x00"[..], &[0x9f; 100_000]].concat();
        let endless = b"\x82\x03\x81\x9b\x7f\xff\xff\xff\xff\xff\xff\xff".to_vec();
        for frame in [in_a_map, in_an_extension, endless, Vec::new()] {
            assert!(Frame::decode(&frame).is_none());
        }
    }
}
