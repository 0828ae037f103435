//! QUIC's settings, and the two sides of its handshake.

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use quinn::{
    ClientConfig, Connection, ConnectionError, Endpoint, EndpointConfig, Incoming, ServerConfig, TokioRuntime,
    TransportConfig, TransportErrorCode, ValidationTokenConfig, VarInt,
};
use switchyard_model::NodeId;

use super::{cluster, socket::DialSocket, tls};
use crate::{
    Class, Handshaken, Identity,
    closed::printable,
    handshaken::{Carrier, HandshakeError},
};

const STREAMS: u32 = Class::ALL.len() as u32;
/// 5 MB/s for a class at a round trip of 200 ms. Windows cost memory only while they are filled.
const STREAM_WINDOW: u32 = 1 << 20;
/// A whole window for every stream, so that a class that is held up cannot hold up another.
const LINK_WINDOW: u32 = STREAMS * STREAM_WINDOW;
/// What a node that nobody has vouched for can make the listener buffer.
const STRANGER_WINDOW: u32 = 128 << 10;
/// Only a backstop: the caller watches for silence.
const IDLE_TIMEOUT_MS: u32 = 120_000;
/// Keeps a NAT's mapping, which may last only 30 s, however rarely the caller sends.
const KEEP_ALIVE: Duration = Duration::from_secs(20);
/// A lost handshake packet is repeated after three times this, so that loss alone rarely makes a dial fall back to TCP.
const INITIAL_RTT: Duration = Duration::from_millis(100);
/// First packets that wait for the listener's task, and the bytes that may follow each of them meanwhile.
const MAX_INCOMING: usize = 1024;
const INCOMING_BYTES: u64 = 4 << 10;

fn transport(receive_window: u32) -> TransportConfig {
    let mut config = TransportConfig::default();
    let mut bbr = quinn::congestion::BbrConfig::default();
    bbr.initial_window(32 * 1200);
    config
        .max_concurrent_bidi_streams(0u32.into())
        .max_concurrent_uni_streams(STREAMS.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(STREAM_WINDOW.into())
        .receive_window(receive_window.into())
        .send_window(LINK_WINDOW.into())
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
        .initial_rtt(INITIAL_RTT)
        .congestion_controller_factory(Arc::new(bbr));
    config
}

/// Gives an accepted link the window of a configured peer.
pub(crate) fn widen_window(connection: &Connection) {
    connection.set_receive_window(LINK_WINDOW.into());
}

/// A listening endpoint. Its connections outlive it.
pub(crate) struct Server(Endpoint);

impl Server {
    pub(crate) fn new(identity: &Identity, socket: UdpSocket, cluster_secret: &[u8; 32]) -> io::Result<Self> {
        // No tokens for later connections: every dial proves its address afresh.
        let mut tokens = ValidationTokenConfig::default();
        tokens.sent(0);
        let token_key = Arc::new(cluster::retry_token_key(cluster_secret));
        let mut config = ServerConfig::new(Arc::new(tls::server(identity)?), token_key);
        config
            .transport_config(Arc::new(transport(STRANGER_WINDOW)))
            .validation_token_config(tokens)
            .migration(true)
            .max_incoming(MAX_INCOMING)
            .incoming_buffer_size(INCOMING_BYTES);
        Endpoint::new(cluster::endpoint_config(cluster_secret), Some(config), socket, Arc::new(TokioRuntime)).map(Self)
    }

    /// The next dialler that has shown that it receives at its address. Any other gets a Retry, which keeps no state,
    /// so that a forged source address cannot spend a real peer's allowance. Cancel-safe.
    pub(crate) async fn validated(&self) -> Option<Incoming> {
        loop {
            // quinn's futures never yield by themselves, and a flood keeps this one ready.
            tokio::task::coop::consume_budget().await;
            let incoming = self.0.accept().await?;
            if incoming.remote_address_validated() {
                return Some(incoming);
            }
            if let Err(error) = incoming.retry() {
                error.into_incoming().ignore();
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.set_server_config(None);
    }
}

pub(crate) async fn respond(incoming: Incoming) -> Result<Handshaken, HandshakeError> {
    complete(incoming.accept()?.await?)
}

/// Dials from a fresh socket, so that a load balancer or a NAT chooses afresh too.
pub(crate) async fn initiate(
    identity: &Identity,
    remote: SocketAddr,
    expected: NodeId,
) -> Result<Handshaken, HandshakeError> {
    let verifier = Arc::new(tls::OneNode::new(expected));
    let mut transport = transport(LINK_WINDOW);
    transport.keep_alive_interval(Some(KEEP_ALIVE));
    let mut config = ClientConfig::new(Arc::new(tls::client(identity, verifier.clone())?));
    config.transport_config(Arc::new(transport));

    let socket = Arc::new(DialSocket::towards(remote)?);
    let endpoint = Endpoint::new_with_abstract_socket(EndpointConfig::default(), None, socket, Arc::new(TokioRuntime))?;
    // rustls wants a name, which is neither sent nor checked.
    let connecting = endpoint.connect_with(config, remote, "node").map_err(HandshakeError::failed)?;
    complete(connecting.await.map_err(|error| verifier.impostor().map_or(error.into(), HandshakeError::Impostor))?)
}

fn complete(connection: Connection) -> Result<Handshaken, HandshakeError> {
    let peer = tls::peer(&connection).ok_or_else(|| HandshakeError::failed("it showed no node key"))?;
    Ok(Handshaken::new(peer, Carrier::Quic(connection)))
}

impl From<ConnectionError> for HandshakeError {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::TimedOut => Self::Timeout,
            ConnectionError::ConnectionClosed(close) if close.error_code == TransportErrorCode::CONNECTION_REFUSED => {
                Self::failed("it takes no more handshakes for now")
            }
            error => Self::Failed(printable(&error.to_string())),
        }
    }
}
