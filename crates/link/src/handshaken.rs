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
    #[error("its proof of identity is not signed by the node that it names")]
    Forged,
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

/// QUIC peers that break the rules, which the public API cannot make.
#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use ed25519_dalek::SigningKey;
    use futures_util::FutureExt;
    use tokio::{sync::mpsc, time::timeout};

    use super::*;
    use crate::{Closed, Identity, Listener, Listening, Refusal};

    const PATIENCE: Duration = Duration::from_secs(30);

    fn identity(seed: u8) -> Identity {
        Identity::new(&SigningKey::from_bytes(&[seed; 32])).unwrap()
    }

    /// Shows the public key of `seed`, but signs with another key.
    fn forged(seed: u8) -> Identity {
        let mut forged = identity(seed);
        forged.tls = Arc::new(rustls::sign::CertifiedKey::new(forged.tls.cert.clone(), identity(99).tls.key.clone()));
        forged
    }

    async fn listen(identity: &Identity) -> (Listener, SocketAddr, mpsc::UnboundedReceiver<Refusal>) {
        let (refused, refusals) = mpsc::unbounded_channel();
        let on_refusal = Arc::new(move |refusal| refused.send(refusal).unwrap_or_default());
        let quic = Some(([127, 0, 0, 1], 0).into());
        let listening = Listening { quic, noise: None, cluster_secret: [0; 32], on_refusal };
        let listener = Listener::bind(identity, listening).await.unwrap();
        let address = listener.quic_addr().unwrap();
        (listener, address, refusals)
    }

    #[tokio::test]
    async fn a_key_that_is_only_shown_proves_nothing() {
        let (mut listener, address, mut refusals) = listen(&identity(1)).await;
        let _dialled = quic::initiate(&forged(2), address, identity(1).node_id()).await;
        assert_eq!(timeout(PATIENCE, refusals.recv()).await, Ok(Some(Refusal::Handshake)));
        assert!(listener.accept().now_or_never().is_none());

        let (_listener, address, _) = listen(&forged(1)).await;
        let dialled = quic::initiate(&identity(2), address, identity(1).node_id()).await;
        assert!(matches!(dialled, Err(HandshakeError::Failed(_))), "{dialled:?}");
    }

    #[tokio::test]
    async fn only_one_stream_of_whole_frames_for_each_class_is_allowed() {
        let cases: [(&[&[u8]], Closed); 5] = [
            (&[b""], Closed::Protocol("a stream names no class")),
            (&[b"\x04"], Closed::Protocol("a stream names an unknown class")),
            (&[b"\x02", b"\x02"], Closed::Protocol("a class has a second stream")),
            (&[b"\x02\0\0\0\x02x"], Closed::Protocol("a stream ends inside a frame")),
            (&[b"\x00\0\0\x01\0"], Closed::Oversized { declared: 256, limit: 100 }),
        ];
        let (mut listener, address, _) = listen(&identity(1)).await;
        for (streams, reason) in cases {
            let dialled = quic::initiate(&identity(2), address, identity(1).node_id()).await.unwrap();
            let Carrier::Quic(connection) = dialled.carrier else { panic!("not QUIC") };
            assert!(connection.max_datagram_size().is_none() && connection.open_bi().now_or_never().is_none());
            let (_sender, mut receiver) = listener.accept().await.start(100);
            for bytes in streams {
                connection.open_uni().await.unwrap().write_all(bytes).await.unwrap();
            }
            assert_eq!(timeout(PATIENCE, receiver.recv()).await, Ok(Err(reason)));
        }
    }
}
