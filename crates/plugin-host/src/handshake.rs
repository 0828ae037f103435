//! From a new connection to an agreement on who it is and what it speaks.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use switchyard_plugin_protocol::{
    HELLO_DEADLINE, Hello, HelloAck, HelloError, MAX_FRAME_BYTES, MAX_HELLO_BYTES, NodeCodec, NodeFrame,
    PROTOCOL_VERSION, check_hello, extension,
};
use tokio::{
    io::{ReadHalf, WriteHalf},
    time::timeout,
};
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::{Stream, allowance::CREDIT};

const BUFFER_BYTES: usize = 64 << 10;

pub(crate) type Frames = FramedRead<ReadHalf<Box<dyn Stream>>, NodeCodec>;
pub(crate) type Wire = FramedWrite<WriteHalf<Box<dyn Stream>>, NodeCodec>;

/// The extensions that both ends know.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Agreed {
    pub(crate) ack: bool,
    pub(crate) credit: bool,
    pub(crate) results: bool,
    pub(crate) health: bool,
    pub(crate) envelope: bool,
    pub(crate) checkpoints: bool,
    pub(crate) lease: bool,
}

impl Agreed {
    pub(crate) fn with(offered: &[String]) -> Self {
        let has = |name| offered.iter().any(|offer| offer == name);
        let (ack, lease) = (has(extension::ACK), has(extension::LEASE));
        Self {
            ack,
            credit: has(extension::CREDIT),
            results: has(extension::RESULTS),
            health: has(extension::HEALTH),
            envelope: has(extension::ENVELOPE),
            checkpoints: has(extension::CHECKPOINTS) && ack && lease,
            lease,
        }
    }

    pub(crate) fn names(self) -> Vec<String> {
        let all = [
            (extension::ACK, self.ack),
            (extension::CREDIT, self.credit),
            (extension::RESULTS, self.results),
            (extension::HEALTH, self.health),
            (extension::ENVELOPE, self.envelope),
            (extension::CHECKPOINTS, self.checkpoints),
            (extension::LEASE, self.lease),
        ];
        all.into_iter().filter(|(_, agreed)| *agreed).map(|(name, _)| name.to_owned()).collect()
    }

    pub(crate) fn welcome(self) -> NodeFrame {
        let (extensions, credit) = (self.names(), (self.credit && self.ack).then_some(CREDIT));
        NodeFrame::HelloAck(HelloAck { protocol_version: PROTOCOL_VERSION, error: None, extensions, credit })
    }
}

fn framed(stream: Box<dyn Stream>) -> (Frames, Wire) {
    let (reading, writing) = tokio::io::split(stream);
    let mut frames = FramedRead::with_capacity(reading, NodeCodec::default(), BUFFER_BYTES);
    frames.decoder_mut().set_max_frame_bytes(MAX_HELLO_BYTES);
    let mut wire = FramedWrite::new(writing, NodeCodec::default());
    wire.set_backpressure_boundary(BUFFER_BYTES);
    (frames, wire)
}

async fn read_hello(frames: &mut Frames, adapter: &str) -> Result<Hello, HelloError> {
    let first = timeout(HELLO_DEADLINE, frames.next()).await.map_err(|_| HelloError::Late)?;
    check_hello(first.ok_or(HelloError::Closed)?, adapter)
}

async fn refuse(mut wire: Wire, why: &str) {
    let answer = HelloAck::plain(Some(why.to_owned()));
    let refusal = async { wire.send(NodeFrame::HelloAck(answer)).await.and(wire.close().await) };
    let _peer_left = timeout(Duration::from_secs(1), refusal).await;
}

/// Reads a `hello` and checks it. A good one is not yet answered; the peer has been told the error.
pub(crate) async fn greet(stream: Box<dyn Stream>, adapter: &str) -> Result<(Hello, Frames, Wire), String> {
    let (mut frames, wire) = framed(stream);
    let why = match read_hello(&mut frames, adapter).await {
        Ok(hello) => {
            frames.decoder_mut().set_max_frame_bytes(MAX_FRAME_BYTES);
            return Ok((hello, frames, wire));
        }
        Err(why) => why.to_string(),
    };
    refuse(wire, &why).await;
    Err(why)
}

/// Refuses a connection whatever it says.
pub(crate) async fn turn_away(stream: Box<dyn Stream>, why: &'static str) {
    let (mut frames, wire) = framed(stream);
    // Closing before its hello is read would reset the connection, and the plugin would never see why.
    let _unheard = timeout(Duration::from_secs(1), frames.next()).await;
    refuse(wire, why).await;
}
