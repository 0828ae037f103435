use switchyard_plugin_protocol::*;
use switchyard_sdk::{Delivery, Outcome, Transmit};
use tokio::sync::Semaphore;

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

fn part(number: u32, body: &str) -> NodeFrame {
    NodeFrame::Send(Box::new(Outbound {
        corr: 1 + (i64::from(number) << 48),
        body: body.into(),
        message_id: Some("m1".into()),
        part: Some(Part { number, of: 2 }),
        ..<_>::default()
    }))
}

#[tokio::test]
async fn a_retry_of_a_split_text_transmits_only_the_parts_that_failed_or_changed() {
    let mut rig = Rig::new();
    let (mut wire, mut lane, _backend) = rig.grant(CREDIT).await;
    for (number, outcome) in [(1, Outcome::sent()), (2, Outcome::retry("busy"))] {
        wire.write(part(number, "text")).await;
        soon(lane.deliveries.next()).await.unwrap().finish(outcome);
        wire.result().await;
    }

    wire.write(part(1, "text")).await;
    wire.write(part(2, "text")).await;
    assert_eq!(wire.result().await, (1 + (1 << 48), true, SendOutcome::Sent));
    let second = soon(lane.deliveries.next()).await.unwrap();
    assert_eq!(second.part, Some(Part { number: 2, of: 2 }));

    wire.write(part(1, "split elsewhere")).await;
    assert_eq!(soon(lane.deliveries.next()).await.unwrap().body, "split elsewhere");
}

#[tokio::test]
async fn a_direct_message_names_its_person_and_no_endpoint_and_is_transmitted_once() {
    let mut rig = Rig::new();
    let (mut wire, mut lane, _backend) = rig.grant(CREDIT).await;
    let direct =
        |person: &str| NodeFrame::SendDirect(SendDirect { corr: 1, native_ref: person.into(), body: "code".into() });
    wire.write(direct("n1")).await;
    let delivery = soon(lane.deliveries.next()).await.unwrap();
    assert_eq!((delivery.person(), &*delivery.endpoint, &*delivery.body), (Some("n1"), "", "code"));
    delivery.finish(Outcome::sent());
    assert_eq!(wire.result().await, (1, true, SendOutcome::Sent));

    wire.write(direct("n1")).await;
    assert_eq!(wire.result().await, (1, true, SendOutcome::Sent));
    wire.write(direct("n2")).await;
    assert_eq!(soon(lane.deliveries.next()).await.unwrap().person(), Some("n2"));
    wire.send(2).await;
    assert_eq!(soon(lane.deliveries.next()).await.unwrap().person(), None);
}

/// It fails the first part of a text, once it is let through.
struct Gate(Semaphore);

impl Transmit for Gate {
    async fn transmit(&self, delivery: &Delivery) -> Outcome {
        let _open = self.0.acquire().await;
        if delivery.body == "first" { Outcome::retry("busy") } else { Outcome::sent() }
    }
}

#[tokio::test]
async fn a_part_shares_the_fate_of_the_one_before_it_although_an_emergency_has_come_between() {
    let (mut rig, gate) = (Rig::new(), Gate(Semaphore::new(0)));
    let (mut wire, lane, _backend) = rig.grant(CREDIT).await;
    let emergency = Outbound { corr: 2, priority: Some("emergency".into()), ..<_>::default() };
    for frame in [part(1, "first"), part(2, "second"), NodeFrame::Send(Box::new(emergency))] {
        wire.write(frame).await;
    }
    wire.expect_quiet().await;
    let mut sending = std::pin::pin!(lane.deliveries.send_in_order(&gate));
    assert!(is_pending(&mut sending));
    gate.0.add_permits(1);
    assert!(is_pending(&mut sending));
    let outcomes = [wire.result().await.2, wire.result().await.2, wire.result().await.2];
    assert_eq!(outcomes, [SendOutcome::Retry, SendOutcome::Retry, SendOutcome::Sent]);
}
