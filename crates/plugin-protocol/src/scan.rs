//! A first pass that allocates nothing and bounds what decoding a frame can cost.

use std::borrow::Cow;

use minicbor::{Decoder, data::Type};

use crate::{FrameError, read};

/// Keys, values and string chunks in one frame.
const MAX_FRAME_ITEMS: usize = 1 << 16;
/// Nesting in a frame from a plugin. The frame's own map is the first level.
pub const MAX_PLUGIN_FRAME_DEPTH: usize = 32;
/// Nesting in a frame from the node, which may pass on metadata that it took as JSON of up to 128 levels.
pub const MAX_NODE_FRAME_DEPTH: usize = 136;

/// Checks the first item of `body` against the limits and returns the frame's name.
pub(crate) fn name_of(body: &[u8], max_depth: usize) -> Result<Cow<'_, str>, FrameError> {
    if body.is_empty() {
        return Err(FrameError::Empty);
    }
    let mut scan = Scan { input: Decoder::new(body), items: 0, max_depth };
    if !matches!(scan.input.datatype(), Ok(Type::Map | Type::MapIndef)) {
        return Err(FrameError::NotMap);
    }
    let mut name = None;
    let mut left = scan.input.map().map_err(not_cbor)?;
    while read::has_next(&mut scan.input, &mut left).map_err(not_cbor)? {
        let mut key = scan.input.clone();
        scan.item(1)?;
        let mut value = scan.input.clone();
        scan.item(1)?;
        if name.is_none() && read::text(&mut key).is_ok_and(|key| key == "t") {
            name = Some(read::text(&mut value).map_err(|_| FrameError::Unnamed)?);
        }
    }
    name.ok_or(FrameError::Unnamed)
}

fn not_cbor(_: minicbor::decode::Error) -> FrameError {
    FrameError::NotCbor
}

struct Scan<'a> {
    input: Decoder<'a>,
    items: usize,
    max_depth: usize,
}

impl Scan<'_> {
    /// Passes over one item that lies inside `depth` containers.
    fn item(&mut self, depth: usize) -> Result<(), FrameError> {
        self.count()?;
        match self.input.datatype().map_err(not_cbor)? {
            Type::Array | Type::ArrayIndef => {
                let length = self.input.array().map_err(not_cbor)?;
                self.contents(length, 1, depth)
            }
            Type::Map | Type::MapIndef => {
                let length = self.input.map().map_err(not_cbor)?;
                self.contents(length, 2, depth)
            }
            Type::Tag => {
                self.input.tag().map_err(not_cbor)?;
                self.contents(Some(1), 1, depth)
            }
            chunked @ (Type::StringIndef | Type::BytesIndef) => {
                self.input.set_position(self.input.position() + 1);
                while read::has_next(&mut self.input, &mut None).map_err(not_cbor)? {
                    self.count()?;
                    match chunked {
                        Type::StringIndef => self.input.str().map(drop).map_err(not_cbor)?,
                        _ => self.input.bytes().map(drop).map_err(not_cbor)?,
                    }
                }
                Ok(())
            }
            Type::Break | Type::Unknown(_) => Err(FrameError::NotCbor),
            _ => self.input.skip().map_err(not_cbor),
        }
    }

    fn contents(&mut self, mut left: Option<u64>, items_per_entry: usize, depth: usize) -> Result<(), FrameError> {
        if depth >= self.max_depth {
            return Err(FrameError::TooDeep { limit: self.max_depth });
        }
        while read::has_next(&mut self.input, &mut left).map_err(not_cbor)? {
            (0..items_per_entry).try_for_each(|_| self.item(depth + 1))?;
        }
        Ok(())
    }

    fn count(&mut self) -> Result<(), FrameError> {
        self.items += 1;
        if self.items > MAX_FRAME_ITEMS { Err(FrameError::TooManyItems { limit: MAX_FRAME_ITEMS }) } else { Ok(()) }
    }
}
