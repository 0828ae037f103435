//! Takes connections on both transports through the gate and their handshakes.

use std::{
    future::pending,
    io,
    net::{SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use switchyard_model::LinkTransport;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    HANDSHAKE_TIMEOUT, Handshaken, Identity,
    gate::{SharedGate, Slot},
    handshaken::HandshakeError,
    noise, quic, sockets,
};

/// The pause after a failed accept, whose usual cause is a process without a free file descriptor.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);
/// How many free UDP ports are tried for one that is free for TCP too.
const PORT_TRIES: usize = 32;

/// Where and how to listen.
#[derive(Clone)]
pub struct Listening {
    pub quic: Option<SocketAddr>,
    pub noise: Option<SocketAddr>,
    /// The same on every router of a cluster; keys QUIC's stateless resets and connection ids.
    pub cluster_secret: [u8; 32],
    /// Called for each connection that is turned away, so it must be cheap.
    pub on_refusal: Arc<dyn Fn(Refusal) + Send + Sync>,
}

/// Why a connection did not become a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Refusal {
    /// Its source, or all sources together, had too many handshakes or strangers' links.
    Flood,
    /// It spoke another protocol, failed to prove a key, or gave up.
    Handshake,
    Timeout,
}

impl Refusal {
    pub const ALL: [Self; 3] = [Self::Flood, Self::Handshake, Self::Timeout];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Flood => "flood",
            Self::Handshake => "handshake",
            Self::Timeout => "timeout",
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen for {transport} links on {address}")]
pub struct ListenError {
    pub transport: LinkTransport,
    pub address: SocketAddr,
    pub source: io::Error,
}

impl ListenError {
    fn at(transport: LinkTransport, address: SocketAddr) -> impl Fn(io::Error) -> Self {
        move |source| Self { transport, address, source }
    }
}

/// Dropping it ends the handshakes in progress and takes no more, but keeps live links.
#[derive(Debug)]
pub struct Listener {
    quic_addr: Option<SocketAddr>,
    noise_addr: Option<SocketAddr>,
    /// Bounded by the gate, since each link in it holds a slot.
    handshaken: mpsc::UnboundedReceiver<Handshaken>,
    tasks: JoinSet<()>,
}

impl Listener {
    /// If both transports have the same address with port 0, they get the same port number.
    pub async fn bind(identity: &Identity, listening: Listening) -> Result<Self, ListenError> {
        let (udp, tcp) = bind_sockets(listening.quic, listening.noise)?;
        let (admitted, handshaken) = mpsc::unbounded_channel();
        let door = Arc::new(Door { gate: SharedGate::default(), on_refusal: listening.on_refusal, admitted });
        let mut listener = Self { quic_addr: None, noise_addr: None, handshaken, tasks: JoinSet::new() };
        if let Some((socket, address)) = udp.zip(listening.quic) {
            let failed = ListenError::at(LinkTransport::Quic, address);
            listener.quic_addr = Some(socket.local_addr().map_err(&failed)?);
            let server = quic::Server::new(identity, socket, &listening.cluster_secret).map_err(failed)?;
            listener.tasks.spawn(serve_quic(server, door.clone()));
        }
        if let Some((socket, address)) = tcp.zip(listening.noise) {
            listener.noise_addr = Some(socket.local_addr().map_err(ListenError::at(LinkTransport::Noise, address))?);
            listener.tasks.spawn(serve_noise(socket, identity.clone(), door));
        }
        Ok(listener)
    }

    pub fn quic_addr(&self) -> Option<SocketAddr> {
        self.quic_addr
    }

    pub fn noise_addr(&self) -> Option<SocketAddr> {
        self.noise_addr
    }

    /// The next node that has proved a key, whichever key. Cancel-safe, and pending for ever with no address.
    pub async fn accept(&mut self) -> Handshaken {
        match self.handshaken.recv().await {
            Some(handshaken) => handshaken,
            None => pending().await,
        }
    }
}

fn bind_sockets(
    quic: Option<SocketAddr>,
    noise: Option<SocketAddr>,
) -> Result<(Option<UdpSocket>, Option<TcpListener>), ListenError> {
    let udp = |address| sockets::bind_udp(address).map_err(ListenError::at(LinkTransport::Quic, address));
    let tcp = |address| sockets::listen_tcp(address).map_err(ListenError::at(LinkTransport::Noise, address));
    let Some(address) = quic.filter(|address| quic == noise && address.port() == 0) else {
        return Ok((quic.map(udp).transpose()?, noise.map(tcp).transpose()?));
    };
    let mut tries = 1;
    loop {
        let socket = udp(address)?;
        match tcp(socket.local_addr().map_err(ListenError::at(LinkTransport::Quic, address))?) {
            Err(error) if error.source.kind() == io::ErrorKind::AddrInUse && tries < PORT_TRIES => tries += 1,
            listener => return Ok((Some(socket), Some(listener?))),
        }
    }
}

/// What the two transports share.
struct Door {
    gate: SharedGate,
    on_refusal: Arc<dyn Fn(Refusal) + Send + Sync>,
    admitted: mpsc::UnboundedSender<Handshaken>,
}

impl Door {
    fn admit(&self, remote: SocketAddr) -> Option<Pass> {
        let slot = self.gate.admit(remote.ip());
        if slot.is_none() {
            (self.on_refusal)(Refusal::Flood);
        }
        slot.map(|slot| Pass { slot, remote, deadline: Instant::now() + HANDSHAKE_TIMEOUT })
    }

    async fn shake(self: Arc<Self>, pass: Pass, handshake: impl Future<Output = Result<Handshaken, HandshakeError>>) {
        match timeout_at(pass.deadline, handshake).await.unwrap_or(Err(HandshakeError::Timeout)) {
            // This fails only when the listener is gone, and the link is then dropped with it.
            Ok(handshaken) => drop(self.admitted.send(handshaken.holding(pass.slot))),
            Err(error) => {
                drop(pass.slot);
                tracing::debug!(remote = %pass.remote, %error, "a link's handshake failed");
                let is_timeout = matches!(error, HandshakeError::Timeout);
                (self.on_refusal)(if is_timeout { Refusal::Timeout } else { Refusal::Handshake });
            }
        }
    }
}

/// Leave to make one handshake.
struct Pass {
    slot: Slot,
    remote: SocketAddr,
    deadline: Instant,
}

async fn serve_quic(server: quic::Server, door: Arc<Door>) {
    let mut handshakes = JoinSet::new();
    loop {
        let incoming = tokio::select! {
            incoming = server.validated() => incoming,
            Some(_) = handshakes.join_next() => continue,
        };
        let Some(incoming) = incoming else {
            return tracing::error!("the QUIC listener's socket failed");
        };
        match door.admit(incoming.remote_address()) {
            Some(pass) => drop(handshakes.spawn(door.clone().shake(pass, quic::respond(incoming)))),
            None => incoming.refuse(),
        }
    }
}

async fn serve_noise(listener: TcpListener, identity: Identity, door: Arc<Door>) {
    let mut handshakes = JoinSet::new();
    let mut is_failing = false;
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = handshakes.join_next() => continue,
        };
        match accepted {
            Ok((stream, remote)) => {
                is_failing = false;
                if let Some(pass) = door.admit(remote) {
                    handshakes.spawn(greet_noise(stream, identity.clone(), door.clone(), pass));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!(%error, "cannot accept Noise links for now");
                }
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn greet_noise(stream: TcpStream, identity: Identity, door: Arc<Door>, pass: Pass) {
    // A load balancer's health check hangs up without a word, and may share its address with real peers.
    if let Ok(Ok(0) | Err(_)) = timeout_at(pass.deadline, stream.peek(&mut [0])).await {
        return pass.slot.refund();
    }
    let remote = pass.remote;
    door.shake(pass, noise::respond(&identity.noise, stream, remote)).await;
}
