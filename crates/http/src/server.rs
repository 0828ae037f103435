//! The listeners, from binding to the end of their last request.

mod connection;
mod slots;
mod socket;
mod tls;
mod wire;

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use axum::Router;
use futures_util::future::OptionFuture;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::slots::{Peer, Slot};
use self::{connection::Connections, slots::Slots, socket::AdminSocket, tls::Tls, wire::Wire};
use crate::{
    Api,
    access::{Grant, Grants},
    limits::{DRAIN_DEADLINE, MAX_CONNECTIONS, PATIENCE},
    public,
    routes::{self, Context},
};

/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Debug, Clone)]
pub struct Listeners {
    pub socket: PathBuf,
    /// A second socket, which every user can connect to.
    pub shared_socket: Option<PathBuf>,
    pub grants: Vec<Grant>,
    pub admin: Option<SocketAddr>,
    /// For `admin`.
    pub tls: Option<TlsFiles>,
    pub metrics: Option<SocketAddr>,
    pub public: Option<SocketAddr>,
}

impl Listeners {
    fn check(&self) -> Result<(), BindError> {
        let checks_clients = self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some());
        let (of_certificates, of_users): (Vec<_>, Vec<_>) = self.grants.iter().partition(|it| it.is_for_certificate());
        match (self.admin, &self.tls) {
            _ if !of_certificates.is_empty() && !checks_clients => {
                Err(BindError::IdleGrant("a certificate", "--tls-client-ca"))
            }
            _ if !of_users.is_empty() && self.shared_socket.is_none() => {
                Err(BindError::IdleGrant("a user or a group", "--shared-socket"))
            }
            (Some(address), None) if !address.ip().to_canonical().is_loopback() => Err(BindError::NeedsTls(address)),
            (None, Some(_)) => Err(BindError::NothingToSecure),
            _ => Ok(()),
        }
    }
}

/// PEM files. They are read again when they change.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// The authorities whose certificates a client may identify itself with.
    pub client_ca: Option<PathBuf>,
    pub requires_client_cert: bool,
}

/// Each message is complete, with its cause.
#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("the admin listener {0} is not on loopback, so it needs TLS; set --tls-cert and --tls-key")]
    NeedsTls(SocketAddr),
    #[error("--tls-cert and --tls-key are for the admin listener, which is off; set --listen")]
    NothingToSecure,
    #[error("a --grant to {0} has no effect without {1}")]
    IdleGrant(&'static str, &'static str),
    #[error("cannot use {} for TLS: {cause}", path.display())]
    Tls { path: PathBuf, cause: String },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot listen on {}: {cause}", path.display())]
    Socket { path: PathBuf, cause: io::Error },
}

/// Listeners that are bound. Clients wait until [`Server::run`].
pub struct Server {
    socket: AdminSocket,
    shared_socket: Option<AdminSocket>,
    grants: Grants,
    admin: Option<TcpListener>,
    tls: Option<Tls>,
    metrics: Option<TcpListener>,
    public: Option<TcpListener>,
}

impl Server {
    pub async fn bind(listeners: Listeners) -> Result<Self, BindError> {
        listeners.check()?;
        let Listeners { socket, shared_socket, grants, admin, tls, metrics, public } = listeners;
        let tls = OptionFuture::from(tls.map(Tls::load)).await.transpose()?;
        let (admin, metrics) = (admin.map(listen).transpose()?, metrics.map(listen).transpose()?);
        let public = public.map(listen).transpose()?;
        let bind = async |path: PathBuf, mode| {
            AdminSocket::bind(&path, mode).await.map_err(|cause| BindError::Socket { path, cause })
        };
        let socket = bind(socket, 0o600).await?;
        let shared_socket = OptionFuture::from(shared_socket.map(|path| bind(path, 0o666))).await.transpose()?;
        Ok(Self { socket, shared_socket, grants: Grants(grants.into()), admin, tls, metrics, public })
    }

    pub fn admin_addr(&self) -> Option<SocketAddr> {
        self.admin.as_ref()?.local_addr().ok()
    }

    pub fn public_addr(&self) -> Option<SocketAddr> {
        self.public.as_ref()?.local_addr().ok()
    }

    pub fn metrics_addr(&self) -> Option<SocketAddr> {
        self.metrics.as_ref()?.local_addr().ok()
    }

    /// Serves until `stop`. Then it ends streams and long polls, and waits for the other requests in flight.
    pub async fn run(self, api: Api, stop: CancellationToken) {
        let (context, connections) =
            (Context::new(api, self.tls.is_some(), self.public.is_some()), Connections::new(stop.clone()));
        let (admin, metrics, public) = (routes::admin(&context), routes::metrics(&context), public::router(&context));
        let accepting = async {
            tokio::join!(
                serve_socket(Some(&self.socket), &self.grants, &admin, &connections),
                serve_socket(self.shared_socket.as_ref(), &self.grants, &admin, &connections),
                serve_tcp(self.admin.as_ref(), self.tls.as_ref().map(|tls| (tls, &self.grants)), &admin, &connections),
                serve_tcp(self.metrics.as_ref(), None, &metrics, &connections),
                serve_tcp(self.public.as_ref(), None, &public, &connections),
                OptionFuture::from(self.tls.as_ref().map(|tls| tls.follow_files(&context.engine))),
            )
        };
        stop.run_until_cancelled(accepting).await;
        drop(self);
        context.engine.begin_drain();
        connections.drain(DRAIN_DEADLINE).await;
    }
}

fn listen(address: SocketAddr) -> Result<TcpListener, BindError> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(MAX_CONNECTIONS as u32)
    };
    bind().map_err(|cause| BindError::Listen { address, cause })
}

async fn serve_socket(socket: Option<&AdminSocket>, grants: &Grants, router: &Router, connections: &Connections) {
    let Some(socket) = socket else { return };
    let slots = Slots::default();
    loop {
        match socket.accept().await {
            Ok((stream, credentials)) => {
                let slot = slots.take(socket::peer_of(credentials)).await;
                let (grants, router, stop) = (grants.clone(), router.clone(), connections.stop.clone());
                connections.spawn(&slot.clone(), async move {
                    socket::principal_of(credentials, grants).await.map(|principal| slot.vouched.set(principal));
                    connection::serve(Wire::new(stream, slot.clone(), stop.clone()), slot, router, stop).await;
                });
            }
            Err(error) => recover(&slots, error).await,
        }
    }
}

async fn serve_tcp(
    listener: Option<&TcpListener>,
    tls: Option<(&Tls, &Grants)>,
    router: &Router,
    connections: &Connections,
) {
    let Some(listener) = listener else { return };
    let slots = Slots::default();
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                recover(&slots, error).await;
                continue;
            }
        };
        let slot = slots.take(Peer::Network(peer.ip())).await;
        let (acceptor, router, stop) =
            (tls.map(|(tls, grants)| (tls.acceptor(), grants.clone())), router.clone(), connections.stop.clone());
        connections.spawn(&slot.clone(), async move {
            // A small answer must not wait for the client's delayed ACK. This fails only if the client has gone.
            let _ = stream.set_nodelay(true);
            let wire = |stream| Wire::new(stream, slot.clone(), stop.clone());
            let Some((acceptor, grants)) = acceptor else {
                return connection::serve(wire(stream), slot.clone(), router, stop.clone()).await;
            };
            let handshake = async {
                if opens_with_tls(&stream).await? {
                    acceptor.accept(wire(stream)).await.map(Ok)
                } else {
                    Ok(Err(stream))
                }
            };
            match stop.run_until_cancelled(timeout(PATIENCE, handshake)).await {
                Some(Ok(Ok(Ok(secured)))) => {
                    let certificate = secured.get_ref().1.peer_certificates().and_then(<[_]>::first);
                    certificate.and_then(|it| grants.of_certificate(it)).map(|principal| slot.vouched.set(principal));
                    connection::serve(secured, slot, router, stop).await;
                }
                Some(Ok(Ok(Err(plain)))) => connection::refuse_plain_text(wire(plain)).await,
                Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
                Some(Err(_)) | None => {}
            }
        });
    }
}

async fn opens_with_tls(stream: &TcpStream) -> io::Result<bool> {
    let mut first = [TLS_HANDSHAKE];
    stream.peek(&mut first).await?;
    Ok(first == [TLS_HANDSHAKE])
}

/// The usual cause is that the process has no file descriptor left.
async fn recover(slots: &Slots, error: io::Error) {
    if error.kind() != io::ErrorKind::ConnectionAborted && !slots.evict().await {
        tracing::warn!(%error, "cannot accept a connection");
        sleep(Duration::from_millis(500)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(admin: &str, tls: bool) -> bool {
        let tls = tls.then(|| TlsFiles {
            cert: "cert".into(),
            key: "key".into(),
            client_ca: None,
            requires_client_cert: false,
        });
        Listeners {
            socket: "admin.sock".into(),
            shared_socket: None,
            grants: Vec::new(),
            admin: Some(admin.parse().unwrap()),
            tls,
            metrics: None,
            public: None,
        }
        .check()
        .is_ok()
    }

    #[test]
    fn the_admin_listener_needs_tls_unless_it_is_on_loopback() {
        for address in ["127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(is_allowed(address, false) && is_allowed(address, true), "{address}");
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"] {
            assert!(!is_allowed(address, false) && is_allowed(address, true), "{address}");
        }
    }
}
