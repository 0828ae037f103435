//! A link whose peer is known, before any frame moves.

use std::{fmt, net::SocketAddr};

use switchyard_model::{LinkTransport, NodeId};

use crate::{
    MAX_FRAME_BYTES, Receiver, Sender,
    gate::Slot,
    link::{Link, Remote},
    noise, quic,
};

/// A connection whose peer has proved its node key. Dropping it closes the connection.
pub struct Handshaken {
    peer: NodeId,
    carrier: Carrier,
    slot: Option<Slot>,
}

pub(crate) enum Carrier {
    Quic(quinn::Connection),
    Noise(Box<noise::Session>),
}

/// Why a handshake did not complete.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HandshakeError {
    #[error("no answer")]
    Timeout,
    /// It proved a key, but not the expected one.
    #[error("{0} answered")]
    Impostor(NodeId),
    #[error("{0}")]
    Failed(String),
}

impl HandshakeError {
    pub(crate) fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl Handshaken {
    pub(crate) fn new(peer: NodeId, carrier: Carrier) -> Self {
        Self { peer, carrier, slot: None }
    }

    pub(crate) fn holding(self, slot: Slot) -> Self {
        Self { slot: Some(slot), ..self }
    }

    pub fn peer(&self) -> NodeId {
        self.peer
    }

    pub fn transport(&self) -> LinkTransport {
        match self.carrier {
            Carrier::Quic(_) => LinkTransport::Quic,
            Carrier::Noise(_) => LinkTransport::Noise,
        }
    }

    pub fn remote(&self) -> SocketAddr {
        self.remote_end().address()
    }

    fn remote_end(&self) -> Remote {
        match &self.carrier {
            Carrier::Quic(connection) => Remote::Migrating(connection.clone()),
            Carrier::Noise(session) => Remote::Fixed(session.remote),
        }
    }

    /// For a configured peer: its handshake is given back to its source's allowance, and its slot is freed. A stranger
    /// keeps the slot until its link ends, and on QUIC has a small receive window.
    pub fn vouch(&mut self) {
        let Some(slot) = self.slot.take() else { return };
        slot.refund();
        if let Carrier::Quic(connection) = &self.carrier {
            quic::widen_window(connection);
        }
    }

    /// Spawns the link's task. A frame over `max_frame`, or over [`MAX_FRAME_BYTES`], from the peer closes the link.
    pub fn start(self, max_frame: usize) -> (Sender, Receiver) {
        let max_frame = max_frame.min(MAX_FRAME_BYTES);
        let (sender, receiver, link) = Link::open(self.remote_end());
        let slot = self.slot;
        // Two kinds of task, so that neither has the size of the other. The slot is free before the caller hears.
        match self.carrier {
            Carrier::Quic(connection) => tokio::spawn(async move {
                quic::drive(&connection, &link, max_frame).await;
                drop((slot, link));
            }),
            Carrier::Noise(session) => tokio::spawn(async move {
                noise::drive(session, &link, max_frame).await;
                drop((slot, link));
            }),
        };
        (sender, receiver)
    }
}

impl fmt::Debug for Handshaken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {} over {}", self.peer, self.remote(), self.transport())
    }
}
