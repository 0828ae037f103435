//! Frames on a byte stream: a big-endian length of four bytes, then that much CBOR.

use std::{collections::BTreeMap, convert::Infallible};

use bytes::{Buf, BufMut, BytesMut};
use serde::{Deserialize, Serialize};
use tokio_util::codec::{Decoder, Encoder};

use crate::{
    Ack, FrameError, MAX_FRAME_BYTES, MAX_NODE_FRAME_DEPTH, MAX_PLUGIN_FRAME_DEPTH, NodeFrame, PluginFrame,
    read::fields, scan,
};

const PREFIX_BYTES: usize = 4;
/// A buffer grows by no more than this ahead of what has arrived, and is given back after a larger frame.
const ORDINARY_BYTES: usize = 64 << 10;
/// Longer lists of acknowledgements are split over several frames, to stay within `MAX_FRAME_ITEMS`.
const MAX_ACKS: usize = 4096;

/// The node's end: decodes [`PluginFrame`] and encodes [`NodeFrame`].
#[derive(Debug, Default)]
pub struct NodeCodec(Framing);

/// The plugin's end: decodes [`NodeFrame`] and encodes [`PluginFrame`].
#[derive(Debug, Default)]
pub struct PluginCodec(Framing);

impl NodeCodec {
    /// Limits the frames that are read. It cannot go above [`MAX_FRAME_BYTES`].
    pub fn set_max_frame_bytes(&mut self, limit: usize) {
        self.0.read_limit = limit.min(MAX_FRAME_BYTES);
    }
}

impl PluginCodec {
    /// Encodes a frame that the caller keeps. One that the node would refuse for its size or shape is an error.
    pub fn encode_ref(&mut self, frame: &PluginFrame, dst: &mut BytesMut) -> Result<(), FrameError> {
        self.0.write(frame, dst, |body| scan::name_of(body, MAX_PLUGIN_FRAME_DEPTH).map(drop))
    }
}

impl Decoder for NodeCodec {
    type Item = PluginFrame;
    type Error = FrameError;

    fn decode(&mut self, src: &mut BytesMut) -> Result<Option<PluginFrame>, FrameError> {
        self.0.read(src, plugin_frame)
    }

    fn decode_eof(&mut self, src: &mut BytesMut) -> Result<Option<PluginFrame>, FrameError> {
        at_end(self.decode(src)?, src)
    }
}

impl Decoder for PluginCodec {
    type Item = NodeFrame;
    type Error = FrameError;

    fn decode(&mut self, src: &mut BytesMut) -> Result<Option<NodeFrame>, FrameError> {
        self.0.read(src, node_frame)
    }

    fn decode_eof(&mut self, src: &mut BytesMut) -> Result<Option<NodeFrame>, FrameError> {
        at_end(self.decode(src)?, src)
    }
}

impl Encoder<NodeFrame> for NodeCodec {
    type Error = FrameError;

    fn encode(&mut self, frame: NodeFrame, dst: &mut BytesMut) -> Result<(), FrameError> {
        let mut write = |frame: &NodeFrame| self.0.write(frame, dst, |_| Ok(()));
        match &frame {
            NodeFrame::InboundAck { acks } if acks.len() > MAX_ACKS => {
                acks.chunks(MAX_ACKS).try_for_each(|acks| write(&NodeFrame::InboundAck { acks: acks.to_vec() }))
            }
            NodeFrame::Settled { corrs } if corrs.len() > MAX_ACKS => {
                corrs.chunks(MAX_ACKS).try_for_each(|corrs| write(&NodeFrame::Settled { corrs: corrs.to_vec() }))
            }
            frame => write(frame),
        }
    }
}

impl Encoder<PluginFrame> for PluginCodec {
    type Error = FrameError;

    fn encode(&mut self, frame: PluginFrame, dst: &mut BytesMut) -> Result<(), FrameError> {
        self.encode_ref(&frame, dst)
    }
}

fn at_end<F>(frame: Option<F>, rest: &BytesMut) -> Result<Option<F>, FrameError> {
    if frame.is_none() && !rest.is_empty() { Err(FrameError::Truncated) } else { Ok(frame) }
}

// These two choose the type by the frame's name. Serde's own way with a tag would copy the whole frame first.
fn plugin_frame(body: &[u8]) -> Result<PluginFrame, FrameError> {
    #[derive(Deserialize)]
    struct Gauges {
        gauges: BTreeMap<String, f64>,
    }
    #[derive(Deserialize)]
    struct Checkpoint {
        seq: u64,
        key: String,
        value: Option<String>,
    }
    match &*scan::name_of(body, MAX_PLUGIN_FRAME_DEPTH)? {
        "hello" => fields("hello", body).map(PluginFrame::Hello),
        "inbound" => fields("inbound", body).map(PluginFrame::Inbound),
        "delivery_result" => fields("delivery_result", body).map(PluginFrame::DeliveryResult),
        "gauges" => fields("gauges", body).map(|Gauges { gauges }| PluginFrame::Gauges { gauges }),
        "pong" => Ok(PluginFrame::Pong),
        "health" => fields("health", body).map(PluginFrame::Health),
        "checkpoint" => {
            fields("checkpoint", body).map(|Checkpoint { seq, key, value }| PluginFrame::Checkpoint { seq, key, value })
        }
        "drain" => Ok(PluginFrame::Drain),
        _ => Ok(PluginFrame::Unknown),
    }
}

fn node_frame(body: &[u8]) -> Result<NodeFrame, FrameError> {
    #[derive(Deserialize)]
    struct InboundAck {
        acks: Vec<Ack>,
    }
    #[derive(Deserialize)]
    struct Settled {
        corrs: Vec<i64>,
    }
    #[derive(Deserialize)]
    struct Error {
        message: String,
    }
    match &*scan::name_of(body, MAX_NODE_FRAME_DEPTH)? {
        "hello_ack" => fields("hello_ack", body).map(NodeFrame::HelloAck),
        "send" => fields("send", body).map(NodeFrame::Send),
        "send_direct" => fields("send_direct", body).map(NodeFrame::SendDirect),
        "shutdown" => Ok(NodeFrame::Shutdown),
        "ping" => Ok(NodeFrame::Ping),
        "inbound_ack" => fields("inbound_ack", body).map(|InboundAck { acks }| NodeFrame::InboundAck { acks }),
        "settled" => fields("settled", body).map(|Settled { corrs }| NodeFrame::Settled { corrs }),
        "lease" => fields("lease", body).map(NodeFrame::Lease),
        "drain" => Ok(NodeFrame::Drain),
        "error" => fields("error", body).map(|Error { message }| NodeFrame::Error { message }),
        _ => Ok(NodeFrame::Unknown),
    }
}

#[derive(Debug)]
struct Framing {
    read_limit: usize,
    // A `BytesMut` does not show how large an allocation it holds on to, so these remember.
    read_buffer_grew: bool,
    write_buffer_grew: bool,
}

impl Default for Framing {
    fn default() -> Self {
        Self { read_limit: MAX_FRAME_BYTES, read_buffer_grew: false, write_buffer_grew: false }
    }
}

impl Framing {
    fn read<F>(
        &mut self,
        src: &mut BytesMut,
        parse: fn(&[u8]) -> Result<F, FrameError>,
    ) -> Result<Option<F>, FrameError> {
        let Some((prefix, rest)) = src.split_first_chunk::<PREFIX_BYTES>() else { return Ok(None) };
        let bytes = u32::from_be_bytes(*prefix) as usize;
        if bytes > self.read_limit {
            return Err(FrameError::TooLarge { bytes, limit: self.read_limit });
        }
        let Some(body) = rest.get(..bytes) else {
            src.reserve((bytes - rest.len()).min(ORDINARY_BYTES));
            return Ok(None);
        };
        let frame = parse(body);
        src.advance(PREFIX_BYTES + bytes);
        self.read_buffer_grew |= bytes > ORDINARY_BYTES;
        if self.read_buffer_grew && src.len() <= ORDINARY_BYTES {
            *src = ordinary_buffer(src);
            self.read_buffer_grew = false;
        }
        frame.map(Some)
    }

    fn write(
        &mut self,
        frame: &impl Serialize,
        dst: &mut BytesMut,
        check: fn(&[u8]) -> Result<(), FrameError>,
    ) -> Result<(), FrameError> {
        if self.write_buffer_grew && dst.len() <= ORDINARY_BYTES {
            *dst = ordinary_buffer(dst);
            self.write_buffer_grew = false;
        }
        let start = dst.len();
        dst.put_u32(0);
        let encoded = frame.serialize(&mut cbor4ii::serde::Serializer::new(Append(dst)));
        let (prefix, body) = dst[start..].split_at_mut(PREFIX_BYTES);
        self.write_buffer_grew |= body.len() > ORDINARY_BYTES;
        prefix.copy_from_slice(&(body.len() as u32).to_be_bytes());
        let verdict = match encoded {
            Err(_) => Err(FrameError::NotCbor),
            Ok(()) if body.len() > MAX_FRAME_BYTES => {
                Err(FrameError::TooLarge { bytes: body.len(), limit: MAX_FRAME_BYTES })
            }
            Ok(()) => check(body),
        };
        verdict.inspect_err(|_| dst.truncate(start))
    }
}

fn ordinary_buffer(contents: &[u8]) -> BytesMut {
    let mut buffer = BytesMut::with_capacity(ORDINARY_BYTES);
    buffer.extend_from_slice(contents);
    buffer
}

struct Append<'a>(&'a mut BytesMut);

impl cbor4ii::core::enc::Write for Append<'_> {
    type Error = Infallible;

    fn push(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}
