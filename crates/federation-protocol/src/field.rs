//! CBOR for the model's types, as `#[cbor(with = "field")]`.

use jiff::Timestamp;
use minicbor::{
    Decode, Decoder, Encode, Encoder,
    bytes::ByteArray,
    decode::Error,
    encode::{self, Write},
};
use switchyard_model::{MessageId, NodeId, Priority};
use uuid::Uuid;

use crate::Fault;

pub fn encode(value: &impl Encode<()>) -> Vec<u8> {
    // Only the writer can fail, and a vector does not.
    minicbor::to_vec(value).unwrap_or_default()
}

pub fn decode<T: for<'b> Decode<'b, ()>>(bytes: &[u8]) -> Result<T, Fault> {
    minicbor::decode(bytes).map_err(|_| Fault::Malformed)
}

pub(crate) trait Field: Sized {
    type Wire: Encode<()> + for<'b> Decode<'b, ()>;

    fn to_wire(&self) -> Self::Wire;
    fn from_wire(wire: Self::Wire) -> Option<Self>;
}

pub(crate) mod codec {
    use super::*;

    pub(crate) fn encode<T: Field, C, W: Write>(
        value: &T,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        encoder.encode(value.to_wire()).map(drop)
    }

    pub(crate) fn decode<T: Field, C>(decoder: &mut Decoder<'_>, _: &mut C) -> Result<T, Error> {
        T::from_wire(decoder.decode()?).ok_or_else(|| Error::message("out of range"))
    }
}

impl<T: Field> Field for Option<T> {
    type Wire = Option<T::Wire>;

    fn to_wire(&self) -> Self::Wire {
        self.as_ref().map(T::to_wire)
    }

    fn from_wire(wire: Self::Wire) -> Option<Self> {
        wire.map_or(Some(None), |wire| T::from_wire(wire).map(Some))
    }
}

impl<T: Field> Field for Vec<T> {
    type Wire = Vec<T::Wire>;

    fn to_wire(&self) -> Self::Wire {
        self.iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Self::Wire) -> Option<Self> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<const N: usize> Field for [u8; N] {
    type Wire = ByteArray<N>;

    fn to_wire(&self) -> Self::Wire {
        (*self).into()
    }

    fn from_wire(wire: Self::Wire) -> Option<Self> {
        Some(*wire)
    }
}

impl Field for NodeId {
    type Wire = ByteArray<32>;

    fn to_wire(&self) -> Self::Wire {
        self.0.into()
    }

    fn from_wire(wire: Self::Wire) -> Option<Self> {
        Some(Self(*wire))
    }
}

impl Field for MessageId {
    type Wire = ByteArray<16>;

    fn to_wire(&self) -> Self::Wire {
        self.0.into_bytes().into()
    }

    fn from_wire(wire: Self::Wire) -> Option<Self> {
        Some(Self(Uuid::from_bytes(*wire)))
    }
}

/// Unix seconds and nanoseconds.
impl Field for Timestamp {
    type Wire = (i64, i32);

    fn to_wire(&self) -> Self::Wire {
        (self.as_second(), self.subsec_nanosecond())
    }

    fn from_wire((seconds, nanoseconds): Self::Wire) -> Option<Self> {
        Self::new(seconds, nanoseconds).ok()
    }
}

impl Field for Priority {
    type Wire = u8;

    fn to_wire(&self) -> u8 {
        self.rank()
    }

    fn from_wire(rank: u8) -> Option<Self> {
        Self::from_rank(rank)
    }
}
