use std::{
    net::{Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use switchyard_link::{Listener, Listening, Refusal, dial};
use switchyard_model::{LinkTransport, PeerAddress};
use tokio::net::{TcpListener, UdpSocket};

use crate::support::{EDGE, HUB, Hub, OTHER, address, any_port, dial_hub, identity, in_time, node_id};

on_both_transports!(another_node_is_refused_before_it_learns_who_dialled, dials_a_name, the_ipv6_wildcard_takes_ipv4);

async fn another_node_is_refused_before_it_learns_who_dialled(transport: LinkTransport) {
    let mut hub = Hub::start().await;
    let error = dial(&identity(EDGE), &address(Some(transport), hub.addr), node_id(OTHER)).await.unwrap_err();
    assert!(error.is_impostor());
    let told = format!("the node at {} is {}, not the expected {}", hub.addr, node_id(HUB), node_id(OTHER));
    assert_eq!(error.to_string(), told);
    assert_eq!(hub.first_refusal().await, Refusal::Handshake);
    assert!(hub.listener.accept().now_or_never().is_none());
}

async fn dials_a_name(transport: LinkTransport) {
    let hub = Hub::start().await;
    let address = PeerAddress { transport: Some(transport), host: "localhost".into(), port: hub.addr.port() };
    assert_eq!(dial(&identity(EDGE), &address, node_id(HUB)).await.unwrap().remote(), hub.addr);
}

async fn the_ipv6_wildcard_takes_ipv4(transport: LinkTransport) {
    let any = Some(SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)));
    let mut hub = Hub::with(|listening| (listening.quic, listening.noise) = (any, any)).await;
    let (_edge, accepted) = hub.shake(transport, ([127, 0, 0, 1], hub.addr.port()).into()).await;
    assert_eq!(accepted.remote().ip(), any_port().ip());
}

#[tokio::test]
async fn one_port_serves_both_and_quic_is_preferred() {
    let hub = Hub::start().await;
    assert_eq!(hub.listener.quic_addr(), hub.listener.noise_addr());
    assert_eq!(dial_hub(None, hub.addr).await.unwrap().transport(), LinkTransport::Quic);
}

/// A UDP socket and a TCP listener on one port, which never answer.
async fn mute() -> (UdpSocket, TcpListener) {
    loop {
        let udp = UdpSocket::bind(any_port()).await.unwrap();
        if let Ok(tcp) = TcpListener::bind(udp.local_addr().unwrap()).await {
            return (udp, tcp);
        }
    }
}

#[tokio::test]
async fn falls_back_to_noise_when_udp_is_not_answered() {
    let (udp, _) = mute().await;
    let hub = Hub::with(|listening| (listening.quic, listening.noise) = (None, udp.local_addr().ok())).await;
    let started = Instant::now();
    assert_eq!(dial_hub(None, hub.addr).await.unwrap().transport(), LinkTransport::Noise);
    assert!((1500..9000).contains(&started.elapsed().as_millis()), "{:?}", started.elapsed());
}

#[tokio::test]
async fn a_mute_address_fails_in_time_and_names_each_attempt() {
    let (udp, _tcp) = mute().await;
    let (addr, started) = (udp.local_addr().unwrap(), Instant::now());
    let error = in_time(dial_hub(None, addr)).await.unwrap_err();
    assert_eq!(error.to_string(), format!("quic://{addr}: no answer; noise://{addr}: no answer"));
    assert!(!error.is_impostor() && started.elapsed() < Duration::from_secs(16));
}

#[tokio::test]
async fn a_taken_port_is_named_and_no_port_is_no_error() {
    let (_udp, tcp) = mute().await;
    let addr = tcp.local_addr().unwrap();
    let listening = |noise| Listening { quic: None, noise, cluster_secret: [0; 32], on_refusal: Arc::new(drop) };
    let error = Listener::bind(&identity(HUB), listening(Some(addr))).await.unwrap_err();
    assert_eq!(error.to_string(), format!("cannot listen for noise links on {addr}"));

    let mut listener = Listener::bind(&identity(HUB), listening(None)).await.unwrap();
    assert!(listener.accept().now_or_never().is_none());
}
