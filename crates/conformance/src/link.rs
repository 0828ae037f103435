//! Frames on the socket. Writing never waits, so an adapter that does not read cannot hold up a deadline.

use std::io;

use cbor4ii::core::Value;
use futures_util::StreamExt;
use switchyard_plugin_protocol::{FrameError, NodeCodec, NodeFrame, PluginFrame};
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};
use tokio_util::{
    bytes::{BufMut, BytesMut},
    codec::{Encoder, FramedRead},
};

use crate::topic::Stop;

/// Beyond this the adapter is not reading, so we stop reading what would need an answer.
const MAX_UNWRITTEN_BYTES: usize = 8 << 20;

pub(crate) struct Link {
    reader: FramedRead<OwnedReadHalf, NodeCodec>,
    /// Gone once we have hung up.
    writer: Option<OwnedWriteHalf>,
    unwritten: BytesMut,
    hanging_up: bool,
}

impl Link {
    pub(crate) fn new(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        let reader = FramedRead::new(reader, NodeCodec::default());
        Self { reader, writer: Some(writer), unwritten: BytesMut::new(), hanging_up: false }
    }

    pub(crate) fn write(&mut self, frame: NodeFrame) -> Result<(), Stop> {
        NodeCodec::default().encode(frame, &mut self.unwritten).map_err(unwritable)
    }

    /// Writes `frame` as a later version might: with `key` set to `text`.
    pub(crate) fn write_altered(&mut self, frame: &NodeFrame, key: &str, text: &str) -> Result<(), Stop> {
        let encoded = cbor4ii::serde::to_vec(Vec::new(), frame).map_err(unwritable)?;
        let mut value = cbor4ii::serde::from_slice(&encoded).map_err(unwritable)?;
        if let Value::Map(entries) = &mut value {
            let key = Value::Text(key.to_owned());
            entries.retain(|(known, _)| *known != key);
            entries.push((key, Value::Text(text.to_owned())));
        }
        let body = cbor4ii::serde::to_vec(Vec::new(), &value).map_err(unwritable)?;
        self.unwritten.put_u32(body.len().try_into().map_err(unwritable)?);
        self.unwritten.put_slice(&body);
        Ok(())
    }

    /// The adapter will see the end of the stream after what is written. We can still read.
    pub(crate) fn hang_up(&mut self) {
        self.hanging_up = true;
        if self.unwritten.is_empty() {
            self.writer = None;
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.writer.is_none()
    }

    /// The next frame, or `None` once the adapter has hung up. It writes meanwhile, and cancelling it loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Option<PluginFrame>, FrameError> {
        loop {
            if self.writer.is_none() || (self.hanging_up && self.unwritten.is_empty()) {
                (self.writer, self.unwritten) = (None, BytesMut::new());
            }
            let may_read = self.unwritten.len() < MAX_UNWRITTEN_BYTES;
            tokio::select! {
                biased;
                // The adapter's last frames may still be unread.
                Some(written) = write_some(&mut self.writer, &mut self.unwritten) => if written.is_err() {
                    self.writer = None;
                },
                frame = self.reader.next(), if may_read => return match frame {
                    None | Some(Err(FrameError::Io(_))) => {
                        self.writer = None;
                        Ok(None)
                    }
                    Some(frame) => frame.map(Some),
                },
            }
        }
    }
}

async fn write_some(writer: &mut Option<OwnedWriteHalf>, bytes: &mut BytesMut) -> Option<io::Result<usize>> {
    Some(writer.as_mut().filter(|_| !bytes.is_empty())?.write_buf(bytes).await)
}

fn unwritable(error: impl std::fmt::Display) -> Stop {
    Stop::Fail(format!("cannot write the test's own frame: {error}"))
}
