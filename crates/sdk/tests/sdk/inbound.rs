use switchyard_plugin_protocol::*;
use switchyard_sdk::Verdict;

use crate::rig::*;

const ACCEPTED: Verdict = Verdict::Accepted { message_id: None };

fn emergency(body: &str) -> Inbound {
    Inbound { priority: Some("emergency".into()), ..message(body) }
}

#[tokio::test]
async fn unacknowledged_messages_are_sent_again_in_order_under_the_same_ids() {
    let mut rig = Rig::new();
    let (mut wire, lane, _backend) = rig.grant(CREDIT).await;
    let mut receipts = Vec::new();
    for body in ["ok", "ok", "three"] {
        receipts.push(lane.node.submit(message(body)).await);
    }
    let first = [wire.inbound().await, wire.inbound().await, wire.inbound().await];
    assert!(first[0].id.is_some() && first[0].id != first[1].id);
    assert!(receipts.iter_mut().all(is_pending));
    wire.acknowledge(&first[0], AckOutcome::Accepted).await;
    assert_eq!(soon(&mut receipts[0]).await, ACCEPTED);
    drop(wire);

    let (mut wire, _lane, _backend) = rig.grant(CREDIT).await;
    let again = [wire.inbound().await, wire.inbound().await];
    assert_eq!([&again[0].id, &again[1].id], [&first[1].id, &first[2].id]);
    wire.acknowledge(&again[0], AckOutcome::Duplicate).await;
    assert_eq!(soon(&mut receipts[1]).await, Verdict::Duplicate { message_id: None });
    assert!(is_pending(&mut receipts[2]));
}

#[tokio::test]
async fn a_message_with_a_network_time_gets_no_id_that_would_hide_its_replay() {
    let mut rig = Rig::new();
    let (mut wire, lane, _backend) = rig.grant(CREDIT).await;
    lane.node.submit(Inbound { created_at: Some(jiff::Timestamp::UNIX_EPOCH), ..message("ok") }).await;
    assert_eq!(wire.inbound().await.id, None);
}

#[tokio::test]
async fn credit_holds_messages_back_and_emergencies_pass_without_their_cursor() {
    for credit in [Credit { messages: 2, bytes: 100 }, Credit { messages: 100, bytes: 5 }] {
        let mut rig = Rig::new();
        let (mut wire, lane, _backend) = rig.grant(credit).await;
        for body in ["one", "two", "three"] {
            lane.node.submit(message(body)).await;
        }
        let (one, _two) = (wire.inbound().await, wire.inbound().await);
        wire.expect_quiet().await;

        let cursor = Some(Cursor { key: "offset".into(), value: "4".into() });
        lane.node.submit(Inbound { cursor, ..emergency("help") }).await;
        let help = wire.inbound().await;
        assert_eq!((&*help.body, help.cursor), ("help", None));

        wire.acknowledge(&one, AckOutcome::Accepted).await;
        assert_eq!(wire.inbound().await.body, "three");
    }
}

#[tokio::test]
async fn submitting_waits_when_too_much_has_no_verdict() {
    let mut rig = Rig::new();
    let (_wire, lane, _backend) = rig.grant(Credit { messages: 1, bytes: 1 }).await;
    for _ in 0..4 {
        soon(lane.node.submit(message(&"x".repeat((8 << 20) - 1)))).await;
    }
    assert!(is_pending(lane.node.submit(message("one more"))));
    soon(lane.node.submit(emergency("help"))).await;
    soon(lane.node.checkpoint("key", None)).await;
}

#[tokio::test]
async fn a_message_that_fits_no_frame_is_refused_and_blocks_nothing() {
    let mut rig = Rig::new();
    let (mut wire, lane, _backend) = rig.grant(CREDIT).await;
    let receipt = lane.node.submit(message(&"x".repeat(MAX_FRAME_BYTES))).await;
    lane.node.submit(message("next")).await;
    assert!(matches!(soon(receipt).await, Verdict::Refused { reason, .. } if reason == "PAYLOAD_TOO_LARGE"));
    assert_eq!(wire.inbound().await.body, "next");
}

#[tokio::test]
async fn checkpoints_come_with_the_lease_and_follow_the_messages_before_them() {
    let mut rig = Rig::new();
    let (mut wire, lane, backend) = rig.grant(CREDIT).await;
    assert_eq!(lane.checkpoints["stored"], "1");
    let cursor = Some(Cursor { key: "offset".into(), value: "7".into() });
    lane.node.submit(Inbound { cursor: cursor.clone(), ..message("ok") }).await;
    lane.node.checkpoint("stored", None).await;
    assert_eq!(wire.inbound().await.cursor, cursor);
    assert_eq!(wire.read().await, Some(PluginFrame::Checkpoint { seq: 2, key: "stored".into(), value: None }));

    drop(backend);
    let (lane, _backend) = rig.adapter.opened().await;
    assert_eq!(lane.checkpoints, [("offset".into(), "7".into())].into());
}

#[tokio::test]
async fn a_node_without_extensions_gets_only_v1_frames_and_promises_nothing() {
    let mut rig = Rig::new();
    let mut wire = rig.accept().await;
    wire.confirm(&[], CREDIT).await;
    let (mut lane, backend) = rig.adapter.opened().await;
    lane.node.healthy();
    assert_eq!(soon(lane.node.checkpoint("k", Some("v".into())).await).await, Verdict::Unconfirmed);
    assert_eq!(soon(lane.node.submit(message("ok")).await).await, Verdict::Unconfirmed);
    assert_eq!(wire.inbound().await.body, "ok");
    wire.send(1).await;
    soon(lane.deliveries.next()).await.unwrap().finish(switchyard_sdk::Outcome::sent());
    assert!(wire.result().await.1);

    rig.adapter.stop.cancel();
    assert!(soon(lane.deliveries.next()).await.is_none());
    backend.send(Ok(())).unwrap();
    assert_eq!(wire.read().await, None);
}
