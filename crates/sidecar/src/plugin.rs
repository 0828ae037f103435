//! The connection to a plugin that has been welcomed.

use std::{collections::BTreeMap, io, net::Shutdown, os::unix::net, pin::Pin, task::Poll, time::Duration};

use bytes::{Buf, BytesMut};
use futures_util::StreamExt;
use switchyard_plugin_protocol::{
    Capabilities, FrameError, Hello, NodeCodec, NodeFrame, Outbound, PluginFrame, SendDirect,
};
use switchyard_sdk::Delivery;
use tokio::{io::AsyncWrite, net::UnixStream, time::Instant};
use tokio_util::codec::{Encoder, FramedRead};
use tracing::warn;

use crate::door::Connection;

const PING_INTERVAL: Duration = Duration::from_secs(20);
/// For reading nothing, or for saying nothing after it has once answered a ping.
const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) struct Plugin {
    pub(crate) capabilities: Capabilities,
    pub(crate) gauges: BTreeMap<String, f64>,
    frames: FramedRead<UnixStream, NodeCodec>,
    socket: net::UnixStream,
    unwritten: BytesMut,
    is_hung_up: bool,
    ping_due: Option<Instant>,
    answers_pings: bool,
    heard_at: Instant,
    written_at: Instant,
}

impl Plugin {
    pub(crate) fn new(hello: &Hello, Connection { frames, socket }: Connection, ping: bool, now: Instant) -> Self {
        Self {
            // These rest on keys that plain v1 lacks. Without them the node says the same in the text.
            capabilities: Capabilities {
                replies: false,
                reactions: false,
                edits: false,
                location: false,
                ..hello.capabilities
            },
            gauges: BTreeMap::new(),
            frames,
            socket,
            unwritten: BytesMut::new(),
            is_hung_up: false,
            ping_due: ping.then(|| now + PING_INTERVAL),
            answers_pings: false,
            heard_at: now,
            written_at: now,
        }
    }

    /// Writes what is queued and, if `reading`, waits for a frame. Cancelling it loses nothing.
    pub(crate) async fn next(&mut self, reading: bool) -> Option<Result<PluginFrame, FrameError>> {
        let frame = std::future::poll_fn(|context| {
            while !self.unwritten.is_empty() {
                match Pin::new(self.frames.get_mut()).poll_write(context, &self.unwritten) {
                    Poll::Ready(written) => self.wrote(written),
                    Poll::Pending => break,
                }
            }
            if reading { self.frames.poll_next_unpin(context) } else { Poll::Pending }
        });
        let frame = frame.await;
        self.heard_at = Instant::now();
        self.answers_pings |= matches!(frame, Some(Ok(PluginFrame::Pong)));
        frame
    }

    fn wrote(&mut self, written: io::Result<usize>) {
        self.written_at = Instant::now();
        match written {
            Ok(count) if count > 0 => self.unwritten.advance(count),
            _ => self.hang_up(),
        }
    }

    /// The node may have gone by the capabilities of an earlier plugin, and this one would never answer.
    pub(crate) fn would_ignore(&self, delivery: &Delivery) -> bool {
        delivery.person().is_some() && !self.capabilities.direct_messages
    }

    /// Only the keys of plain v1 are passed on. A part of a split text needs no other: it has its own `corr`.
    pub(crate) fn send(&mut self, message: &Delivery, now: Instant) -> Result<(), FrameError> {
        if let Some(person) = message.person() {
            let direct = SendDirect { corr: message.corr, native_ref: person.to_owned(), body: message.body.clone() };
            return self.write(NodeFrame::SendDirect(direct), now);
        }
        let plain = Outbound {
            corr: message.corr,
            endpoint: message.endpoint.clone(),
            kind: message.kind.clone(),
            body: message.body.clone(),
            attachments: message.attachments.clone(),
            ..Outbound::default()
        };
        self.write(NodeFrame::Send(Box::new(plain)), now)
    }

    fn write(&mut self, frame: NodeFrame, now: Instant) -> Result<(), FrameError> {
        if self.unwritten.is_empty() {
            self.written_at = now;
        }
        NodeCodec::default().encode(frame, &mut self.unwritten)
    }

    pub(crate) fn is_behind(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// The plugin can write no more, but what it has written is still read, up to the end of the stream.
    pub(crate) fn hang_up(&mut self) {
        self.socket.shutdown(Shutdown::Both).ok();
        self.unwritten = BytesMut::new();
        self.is_hung_up = true;
    }

    pub(crate) fn is_hung_up(&self) -> bool {
        self.is_hung_up
    }

    /// A plugin that is not being read may be blocked in a write, so that time is not held against it.
    pub(crate) fn tick(&mut self, reading: bool, now: Instant) {
        if !reading || self.is_hung_up {
            (self.heard_at, self.written_at) = (now, now);
        } else if self.is_behind() && now >= self.written_at + PATIENCE {
            warn!("disconnecting the plugin: it has not read its frames for {} s", PATIENCE.as_secs());
            self.hang_up();
        } else if self.ping_due.is_some() && self.answers_pings && now >= self.heard_at + PATIENCE {
            warn!("disconnecting the plugin: no frame came for {} s", PATIENCE.as_secs());
            self.hang_up();
        } else if self.ping_due.is_some_and(|due| due <= now) {
            self.ping_due = Some(now + PING_INTERVAL);
            self.write(NodeFrame::Ping, now).ok();
        }
    }
}
