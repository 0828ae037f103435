use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use ed25519_dalek::SigningKey;
use switchyard_link::{
    DialError, Handshaken, Identity, Listener, Listening, MAX_FRAME_BYTES, Receiver, Refusal, Sender, dial,
};
use switchyard_model::{LinkTransport, NodeId, PeerAddress};
use tokio::time::{sleep, timeout};

pub(crate) const HUB: u8 = 1;
pub(crate) const EDGE: u8 = 2;
pub(crate) const OTHER: u8 = 3;

pub(crate) fn key(seed: u8) -> SigningKey {
    SigningKey::from_bytes(&[seed; 32])
}

pub(crate) fn identity(seed: u8) -> Identity {
    Identity::new(&key(seed)).unwrap()
}

pub(crate) fn node_id(seed: u8) -> NodeId {
    NodeId(key(seed).verifying_key().to_bytes())
}

pub(crate) fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(90), work).await.expect("the test did not end in time")
}

pub(crate) async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(Duration::from_millis(5)).await;
    }
}

/// Dials as the edge, expecting the hub.
pub(crate) async fn dial_hub(transport: Option<LinkTransport>, to: SocketAddr) -> Result<Handshaken, DialError> {
    dial(&identity(EDGE), &address(transport, to), node_id(HUB)).await
}

pub(crate) fn address(transport: Option<LinkTransport>, to: SocketAddr) -> PeerAddress {
    PeerAddress { transport, host: to.ip().to_string(), port: to.port() }
}

/// A frame of `length` bytes that starts with its number.
pub(crate) fn numbered(number: u32, length: usize) -> Bytes {
    let mut frame = vec![0; length];
    frame[..4].copy_from_slice(&number.to_be_bytes());
    frame.into()
}

pub(crate) fn number_of(frame: &[u8]) -> u32 {
    u32::from_be_bytes(*frame.first_chunk().unwrap())
}

pub(crate) struct End {
    pub(crate) tx: Sender,
    pub(crate) rx: Receiver,
}

impl End {
    pub(crate) fn start(mut handshaken: Handshaken, max_frame: usize) -> Self {
        handshaken.vouch();
        let (tx, rx) = handshaken.start(max_frame);
        Self { tx, rx }
    }

    /// Skips frames up to the reason for the link's end.
    pub(crate) async fn closed(&mut self) -> switchyard_link::Closed {
        loop {
            if let Err(reason) = self.rx.recv().await {
                return reason;
            }
        }
    }
}

/// A listener, and what it has refused.
pub(crate) struct Hub {
    pub(crate) listener: Listener,
    pub(crate) addr: SocketAddr,
    refusals: Arc<Mutex<Vec<Refusal>>>,
}

impl Hub {
    pub(crate) async fn start() -> Self {
        Self::with(|_| ()).await
    }

    pub(crate) async fn with(change: impl FnOnce(&mut Listening)) -> Self {
        let refusals = Arc::new(Mutex::new(Vec::new()));
        let seen = refusals.clone();
        let mut listening = Listening {
            quic: Some(any_port()),
            noise: Some(any_port()),
            cluster_secret: [7; 32],
            on_refusal: Arc::new(move |refusal| seen.lock().unwrap().push(refusal)),
        };
        change(&mut listening);
        let listener = Listener::bind(&identity(HUB), listening).await.unwrap();
        Self { addr: listener.quic_addr().or(listener.noise_addr()).unwrap(), listener, refusals }
    }

    pub(crate) fn refusals(&self) -> Vec<Refusal> {
        self.refusals.lock().unwrap().clone()
    }

    pub(crate) async fn first_refusal(&self) -> Refusal {
        until(|| !self.refusals().is_empty()).await;
        self.refusals()[0]
    }

    /// The edge's end and the hub's, of a connection that is dialled at `via`.
    pub(crate) async fn shake(&mut self, transport: LinkTransport, via: SocketAddr) -> (Handshaken, Handshaken) {
        (dial_hub(Some(transport), via).await.unwrap(), self.listener.accept().await)
    }

    pub(crate) async fn link(&mut self, transport: LinkTransport, via: SocketAddr) -> (End, End) {
        let (edge, hub) = self.shake(transport, via).await;
        (End::start(edge, MAX_FRAME_BYTES), End::start(hub, MAX_FRAME_BYTES))
    }
}

/// The edge's end and the hub's, of a link whose listener is gone.
pub(crate) async fn link(transport: LinkTransport) -> (End, End) {
    let mut hub = Hub::start().await;
    hub.link(transport, hub.addr).await
}
