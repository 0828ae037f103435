use switchyard_plugin_protocol::*;
use switchyard_sdk::{Outcome, Remote, Target, Token};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::rig::*;

#[tokio::test]
async fn the_backend_is_open_only_while_the_lane_is_held() {
    let mut rig = Rig::new();
    let mut wire = rig.accept().await;
    wire.confirm(&extension::ALL, CREDIT).await;
    wire.lease(false, 60_000).await;
    wire.expect_quiet().await;
    assert!(rig.adapter.openings.is_empty());

    wire.lease(true, 60_000).await;
    let (_lane, mut backend) = rig.adapter.opened().await;
    wire.lease(false, 60_000).await;
    soon(backend.closed()).await;
    assert_eq!(wire.health().await.0, Health::Down);

    wire.lease(true, 60_000).await;
    let (_lane, mut backend) = rig.adapter.opened().await;
    wire.write(NodeFrame::Lease(Lease { held: true, ttl_ms: 50, checkpoints: [].into() })).await;
    soon(backend.closed()).await;
    rig.accept().await;
}

#[tokio::test]
async fn a_failed_backend_is_reported_and_opened_again() {
    let mut rig = Rig::new();
    let (mut wire, lane, backend) = rig.grant(CREDIT).await;
    lane.node.healthy();
    lane.node.gauges([("rssi", -90.0)]);
    assert_eq!(wire.health().await.0, Health::Healthy);
    assert_eq!(wire.read().await, Some(PluginFrame::Gauges { gauges: [("rssi".into(), -90.0)].into() }));
    backend.send(Err("unplugged".into())).unwrap();
    assert_eq!(wire.health().await, (Health::Down, "unplugged".into()));
    rig.adapter.opened().await.0.node.healthy();
    assert_eq!(wire.health().await.0, Health::Healthy);
}

#[tokio::test]
async fn a_drain_finishes_what_is_open_hands_back_the_rest_and_reconnects() {
    let mut rig = Rig::new();
    let (mut wire, mut lane, backend) = rig.grant(CREDIT).await;
    lane.node.submit(message("last")).await;
    let last = wire.inbound().await;
    wire.send(1).await;
    wire.send(2).await;
    let started = soon(lane.deliveries.next()).await.unwrap();
    wire.write(NodeFrame::Drain).await;
    soon(lane.node.draining()).await;
    assert!(soon(lane.deliveries.next()).await.is_none());
    assert_eq!(wire.result().await, (2, false, SendOutcome::Unavailable));
    started.finish(Outcome::sent());
    assert_eq!(wire.result().await, (1, true, SendOutcome::Sent));
    backend.send(Ok(())).unwrap();
    assert_eq!(wire.health().await.0, Health::Down);

    wire.expect_quiet().await;
    wire.acknowledge(&last, AckOutcome::Accepted).await;
    assert_eq!(wire.read().await, None);
    drop(wire);
    rig.grant(CREDIT).await.0.expect_quiet().await;
}

#[tokio::test]
async fn stopping_asks_the_node_to_drain_and_answers_the_sends_that_crossed_the_request() {
    let mut rig = Rig::new();
    let (mut wire, lane, backend) = rig.grant(CREDIT).await;
    rig.adapter.stop.cancel();
    assert_eq!(wire.read().await, Some(PluginFrame::Drain));
    soon(lane.node.draining()).await;
    backend.send(Ok(())).unwrap();
    assert_eq!(wire.health().await.0, Health::Down);
    wire.send(1).await;
    wire.write(NodeFrame::Drain).await;
    assert_eq!(wire.result().await, (1, false, SendOutcome::Unavailable));
    assert_eq!(wire.read().await, None);
    drop(wire);
    soon(rig.adapter.exit).await.unwrap().unwrap();
}

#[tokio::test]
async fn shutdown_ends_the_adapter() {
    let mut rig = Rig::new();
    let (mut wire, lane, backend) = rig.grant(CREDIT).await;
    wire.write(NodeFrame::Shutdown).await;
    soon(lane.node.draining()).await;
    backend.send(Ok(())).unwrap();
    soon(rig.adapter.exit).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_refusal_is_final_only_before_the_first_acceptance() {
    let refusal = NodeFrame::HelloAck(HelloAck {
        protocol_version: 1,
        error: Some("unknown plugin".into()),
        extensions: vec![],
        credit: None,
    });
    let rig = Rig::new();
    rig.accept().await.write(refusal.clone()).await;
    assert_eq!(soon(rig.adapter.exit).await.unwrap().unwrap_err().0, "unknown plugin");

    let mut rig = Rig::new();
    drop(rig.grant(CREDIT).await);
    rig.accept().await.write(refusal).await;
    rig.grant(CREDIT).await;
}

/// Answers one request to attach, and returns it in lower case.
async fn answer(router: &TcpListener, response: &str) -> (String, BufReader<TcpStream>) {
    let mut stream = BufReader::new(soon(router.accept()).await.unwrap().0);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        assert_ne!(soon(stream.read_line(&mut request)).await.unwrap(), 0);
    }
    stream.write_all(format!("HTTP/1.1 {response}\r\n\r\n").as_bytes()).await.unwrap();
    (request.to_lowercase(), stream)
}

#[tokio::test]
async fn routers_are_tried_in_turn_after_a_refusal_or_silence_on_standby() {
    const UPGRADED: &str = "101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: relayfabric-plugin/1";
    let listeners = [TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap()];
    let urls = listeners.iter().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
    let routers = urls.map(|url| Remote::new(&url, None).unwrap()).collect();
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "old\n").unwrap();
    let mut adapter = Running::start(Target::Routers { routers, token: Token::File(token.path().into()) });

    let (request, _refused) = answer(&listeners[0], "401 Unauthorized\r\ncontent-length: 0").await;
    assert!(request.starts_with("get /v1/adapters/radio/attach http/1.1\r\n"), "{request}");
    assert!(request.contains("upgrade: relayfabric-plugin/1\r\n") && request.contains("authorization: bearer old\r\n"));

    let mut frozen = Wire::after_hello(answer(&listeners[1], UPGRADED).await.1).await;
    std::fs::write(&token, "new\n").unwrap();
    frozen.confirm(&extension::ALL, CREDIT).await;
    frozen.write(NodeFrame::Lease(Lease { held: false, ttl_ms: 50, checkpoints: [].into() })).await;

    let (request, stream) = answer(&listeners[0], UPGRADED).await;
    assert!(request.contains("authorization: bearer new\r\n"));
    let mut wire = Wire::after_hello(stream).await;
    wire.confirm(&extension::ALL, CREDIT).await;
    wire.lease(true, 60_000).await;
    adapter.opened().await.0.node.submit(message("ok")).await;
    assert_eq!(wire.inbound().await.body, "ok");
}
