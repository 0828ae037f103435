use switchyard_plugin_protocol::*;
use switchyard_sdk::Outcome;

use crate::rig::*;

#[tokio::test]
async fn a_delivered_send_is_answered_from_memory_until_it_is_settled() {
    let mut rig = Rig::new();
    let (mut wire, mut lane, _backend) = rig.grant(CREDIT).await;
    wire.send(1).await;
    let delivery = soon(lane.deliveries.next()).await.unwrap();
    drop(wire);
    delivery.finish(Outcome::transport_acknowledged());

    let (mut wire, mut lane, _backend) = rig.grant(CREDIT).await;
    wire.send(1).await;
    assert_eq!(wire.result().await, (1, true, SendOutcome::TransportAcknowledged));
    assert!(is_pending(lane.deliveries.next()));

    wire.write(NodeFrame::Settled { corrs: vec![1] }).await;
    wire.send(1).await;
    assert_eq!(soon(lane.deliveries.next()).await.unwrap().corr, 1);
}

#[tokio::test]
async fn a_repeat_of_an_open_send_is_not_handed_over_but_that_of_a_failed_one_is() {
    let mut rig = Rig::new();
    let (mut wire, mut lane, _backend) = rig.grant(CREDIT).await;
    wire.send(1).await;
    wire.send(1).await;
    wire.expect_quiet().await;
    let delivery = soon(lane.deliveries.next()).await.unwrap();
    assert!(is_pending(lane.deliveries.next()));
    delivery.finish(Outcome::retry("busy"));
    assert_eq!(wire.result().await, (1, false, SendOutcome::Retry));

    wire.send(1).await;
    drop(soon(lane.deliveries.next()).await.unwrap());
    assert_eq!(wire.result().await, (1, false, SendOutcome::Unavailable));
}

#[tokio::test]
async fn an_expired_send_never_reaches_the_adapter() {
    let mut rig = Rig::new();
    let (mut wire, mut lane, _backend) = rig.grant(CREDIT).await;
    let expired = Outbound { corr: 1, expires_at: Some(jiff::Timestamp::UNIX_EPOCH), ..<_>::default() };
    wire.write(NodeFrame::Send(Box::new(expired))).await;
    wire.send(2).await;
    let delivery = soon(lane.deliveries.next()).await.unwrap();
    assert_eq!(delivery.corr, 2);
    assert_eq!(wire.result().await, (1, false, SendOutcome::Rejected));
}
