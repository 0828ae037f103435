use std::time::Duration;

use switchyard_link::{Class, Refusal, dial};
use switchyard_model::LinkTransport;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
    time::sleep,
};

use crate::support::{EDGE, End, HUB, Hub, address, any_port, dial_hub, identity, in_time, node_id};

on_both_transports!(
    strangers_keep_their_slots_until_their_links_end,
    strangers_that_come_and_go_run_out_of_handshakes,
    a_crowd_of_peers_from_one_address_gets_in,
);

async fn strangers_keep_their_slots_until_their_links_end(transport: LinkTransport) {
    let mut hub = Hub::start().await;
    let mut strangers = Vec::new();
    for _ in 0..32 {
        let (dialled, accepted) = hub.shake(transport, hub.addr).await;
        strangers.push((dialled, accepted.start(100)));
    }
    dial_hub(Some(transport), hub.addr).await.unwrap_err();
    assert_eq!(hub.first_refusal().await, Refusal::Flood);

    strangers[0].1.0.finish().await;
    dial_hub(Some(transport), hub.addr).await.unwrap();
}

async fn strangers_that_come_and_go_run_out_of_handshakes(transport: LinkTransport) {
    let mut hub = Hub::start().await;
    let mut admitted = 0;
    while let Ok(_dialled) = dial_hub(Some(transport), hub.addr).await {
        drop(hub.listener.accept().await);
        admitted += 1;
    }
    assert!(admitted >= 64, "only {admitted} got in");
    assert_eq!(hub.first_refusal().await, Refusal::Flood);
}

async fn a_crowd_of_peers_from_one_address_gets_in(transport: LinkTransport) {
    // More than may shake hands at once, and more than the burst.
    const CROWD: u64 = 100;
    let mut hub = Hub::start().await;
    let (edge, mut dials) = (identity(EDGE), JoinSet::new());
    for number in 0..CROWD {
        let (edge, address) = (edge.clone(), address(Some(transport), hub.addr));
        dials.spawn(async move {
            loop {
                match dial(&edge, &address, node_id(HUB)).await {
                    Ok(dialled) => return End::start(dialled, 100),
                    Err(_) => sleep(Duration::from_millis(500 + 20 * number)).await,
                }
            }
        });
    }
    let mut accepted = Vec::new();
    for _ in 0..CROWD {
        let end = End::start(hub.listener.accept().await, 100);
        end.tx.send(Class::Control, "welcome".into());
        accepted.push(end);
    }
    for mut edge in dials.join_all().await {
        assert_eq!(edge.rx.recv().await.unwrap(), "welcome");
    }
    // Their handshakes were given back, or the allowance would now be spent.
    for _ in 0..32 {
        hub.shake(transport, hub.addr).await;
    }
}

#[tokio::test]
async fn a_handshake_that_stops_times_out() {
    let hub = Hub::start().await;
    let mut stream = TcpStream::connect(hub.addr).await.unwrap();
    assert_eq!(in_time(stream.read(&mut [0])).await.unwrap(), 0);
    assert_eq!(hub.first_refusal().await, Refusal::Timeout);
}

#[tokio::test]
async fn another_protocol_is_refused_at_once() {
    let hub = Hub::start().await;
    let mut stream = TcpStream::connect(hub.addr).await.unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(in_time(hub.first_refusal()).await, Refusal::Handshake);
}

#[tokio::test]
async fn health_checks_are_neither_counted_nor_charged() {
    let mut hub = Hub::with(|listening| (listening.quic, listening.noise) = (None, Some(any_port()))).await;
    for _ in 0..200 {
        let mut stream = TcpStream::connect(hub.addr).await.unwrap();
        stream.shutdown().await.unwrap();
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    }
    hub.shake(LinkTransport::Noise, hub.addr).await;
    assert_eq!(hub.refusals(), []);
}
