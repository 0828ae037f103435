//! A lane's work: reading its queues in order, claiming under a fence, and settling.

use switchyard_model::{
    DeliveryId,
    Priority::{Background, Emergency, High, Normal},
    Progress,
    QueueState::{Attempting, DeadLetter, Delivered, Expired, Failed, Pending},
    Reason,
};
use switchyard_store::{Claimed, ReadSize, Turn, Verdict};

use crate::rig::*;

on_both_engines!(
    a_queue_is_read_by_priority_and_then_by_age,
    a_read_stops_at_its_count_or_its_bytes_and_takes_at_least_one,
    heads_are_those_of_this_adapter_alone,
    lanes_whose_names_begin_alike_share_no_heads,
    a_missing_envelope_blocks_nothing,
    what_has_moved_to_another_peer_is_that_lanes_alone,
    one_turn_settles_and_claims_and_counts_both,
    each_verdict_leaves_its_own_record,
    a_requeued_delivery_keeps_its_place,
    a_repeated_turn_counts_one_attempt,
    a_successor_takes_over_what_was_in_flight,
    a_deposed_holder_claims_nothing_and_undoes_nothing,
    late_word_of_a_delivery_is_taken_and_never_undone,
    only_what_was_claimed_can_be_settled,
    a_native_id_is_remembered_with_its_settlement,
);

fn attempts(ids: &[DeliveryId], attempt: u32) -> Vec<Claimed> {
    ids.iter().map(|&id| Claimed { id, attempt }).collect()
}

async fn a_queue_is_read_by_priority_and_then_by_age(rig: Rig) {
    let sent = [Background, Normal, Emergency, Normal, High, Emergency]
        .map(|priority| message_with("radio:a", |copy| copy.priority = priority));
    let ids = rig.put(&sent).await;
    rig.put(&[message(&["radio:b"]), message_with("radio:a", |copy| copy.expires_at = at(1))]).await;
    assert_eq!(rig.queue(rig.hold().await).await, [2, 5, 4, 1, 3, 0].map(|index| ids[index]));
}

async fn a_read_stops_at_its_count_or_its_bytes_and_takes_at_least_one(rig: Rig) {
    let (ids, fence) = (rig.put(&messages(5, "radio:a")).await, rig.hold().await);
    // Each envelope has 16 bytes.
    for (deliveries, bytes, expected) in [(3, 999, 3), (9, 32, 2), (9, 33, 3), (9, 1, 1), (9, 0, 1), (9, 999, 5)] {
        let ready = rig.ready(&endpoint("radio:a"), fence, ReadSize { deliveries, bytes }, at(1)).await.unwrap();
        assert_eq!(ready.iter().map(|ready| ready.id).collect::<Vec<_>>(), ids[..expected], "{deliveries}, {bytes}");
    }
}

async fn heads_are_those_of_this_adapter_alone(rig: Rig) {
    let neighbours = ["radi:a", "radio-2:a", "radio2:a", "radios:a", "api:radio"];
    let ids = rig.put(&[message(&["radio:a", "radio:b", "radio:B", "radio:ü"]), message(&neighbours)]).await;
    let urgent = rig.put(&[message_with("radio:a", |copy| copy.priority = High)]).await[0];
    let fence = rig.hold().await;
    rig.claim(fence, &ids[1..2]).await;

    let mut heads = rig.heads("radio", fence, at(1)).await.unwrap();
    heads.sort_by_key(|(_, id)| *id);
    assert_eq!(heads, [(endpoint("radio:B"), ids[2]), (endpoint("radio:ü"), ids[3]), (endpoint("radio:a"), urgent)]);
    assert_eq!(rig.heads("radio", rig.hold().await, at(1)).await.unwrap().len(), 4);
    assert_eq!(rig.heads("radio", fence, at(LIFETIME)).await.unwrap(), []);
}

async fn lanes_whose_names_begin_alike_share_no_heads(rig: Rig) {
    let names = ["switchyard:commands", "switchyard:mail/a", "switchyard:mail/a-2", "fed:a/in", "fed:a-2/in"];
    let (ids, fence) = (rig.put(&[message(&names)]).await, rig.hold().await);
    for (destination, id) in names.map(endpoint).into_iter().zip(ids) {
        assert_eq!(rig.heads(destination.lane(), fence, at(1)).await.unwrap(), [(destination, id)]);
    }
}

async fn a_missing_envelope_blocks_nothing(rig: Rig) {
    rig.put(&messages(1, "radio:a")).await;
    rig.place.sql("DELETE FROM messages").await;
    rig.put(&messages(1, "radio:a")).await;
    let ready = rig.ready(&endpoint("radio:a"), rig.hold().await, EVERYTHING, at(1)).await.unwrap();
    assert_eq!(ready.iter().map(|ready| ready.sealed.len()).collect::<Vec<_>>(), [0, 16]);
}

async fn each_verdict_leaves_its_own_record(rig: Rig) {
    let (confirmed, unavailable) = (Progress::DestinationAcknowledged, Some(Reason::PluginUnavailable));
    let cases = [
        (Verdict::Delivered(confirmed), (Delivered, Some(confirmed), None, 1, None)),
        (Verdict::RetryAt(at(9), Reason::SendFailed), (Failed, None, Some(Reason::SendFailed), 1, Some(at(9)))),
        (Verdict::Requeue { counted: true }, (Pending, None, unavailable, 1, None)),
        (Verdict::Requeue { counted: false }, (Pending, None, unavailable, 0, None)),
        (Verdict::Abandon(Reason::PolicyDenied), (DeadLetter, None, Some(Reason::PolicyDenied), 1, None)),
        (Verdict::Abandon(Reason::TtlExpired), (Expired, None, Some(Reason::TtlExpired), 1, None)),
    ];
    let (ids, fence) = (rig.put(&messages(cases.len(), "radio:a")).await, rig.hold().await);
    assert_eq!(rig.claim(fence, &ids).await, attempts(&ids, 1));
    assert_eq!(rig.queue(fence).await, []);

    let settle: Vec<_> = ids.iter().zip(&cases).map(|(&id, (verdict, _))| (id, *verdict)).collect();
    rig.turn(&Turn { settle: &settle, now: at(2), ..turn(fence) }).await.unwrap();
    for (&id, (_, expected)) in ids.iter().zip(cases) {
        let record = rig.record(id).await;
        assert_eq!((record.state, record.progress, record.reason, record.attempts, record.next_attempt), expected);
        assert_eq!((record.created_at, record.updated_at), (at(0), at(2)));
    }
    assert_eq!(rig.claim(fence, &ids).await, [attempts(&ids[2..3], 2), attempts(&ids[3..4], 1)].concat());
}

async fn a_requeued_delivery_keeps_its_place(rig: Rig) {
    let (ids, fence) = (rig.put(&messages(3, "radio:a")).await, rig.hold().await);
    rig.attempt(fence, &ids[..2], Verdict::Requeue { counted: false }).await;
    assert_eq!(rig.queue(fence).await, ids);
}

async fn a_repeated_turn_counts_one_attempt(rig: Rig) {
    let (ids, fence) = (rig.put(&messages(3, "radio:a")).await, rig.hold().await);
    rig.claim(fence, &ids[..2]).await;
    let settle = [(ids[0], SENT), (ids[1], Verdict::Requeue { counted: false })];
    for _ in 0..2 {
        let claimed = rig.turn(&Turn { settle: &settle, claim: &ids[2..], ..turn(fence) }).await.unwrap();
        assert_eq!(claimed, attempts(&ids[2..], 1));
        assert_eq!(rig.states().await, [Delivered, Pending, Attempting]);
        assert_eq!(rig.record(ids[1]).await.attempts, 0);
    }
}

async fn a_successor_takes_over_what_was_in_flight(rig: Rig) {
    let (ids, first) = (rig.put(&messages(3, "radio:a")).await, rig.hold().await);
    rig.claim(first, &ids[..2]).await;
    rig.settle(first, &ids[..1], SENT).await;

    let rig = rig.reopen().await;
    let second = rig.hold().await;
    assert_eq!(rig.queue(second).await, ids[1..]);
    assert_eq!(rig.claim(second, &ids).await, [attempts(&ids[1..2], 2), attempts(&ids[2..], 1)].concat());
}

async fn a_deposed_holder_claims_nothing_and_undoes_nothing(rig: Rig) {
    let (ids, deposed) = (rig.put(&messages(2, "radio:a")).await, rig.hold().await);
    rig.claim(deposed, &ids[..1]).await;
    let successor = rig.hold().await;
    assert_eq!(rig.claim(deposed, &ids).await, []);

    rig.claim(successor, &ids[..1]).await;
    assert_eq!(rig.queue(deposed).await, ids[1..]);
    let failures = [
        Verdict::Requeue { counted: false },
        Verdict::RetryAt(at(9), Reason::SendFailed),
        Verdict::Abandon(Reason::SendFailed),
    ];
    for verdict in failures {
        rig.settle(deposed, &ids, verdict).await;
        assert_eq!(rig.states().await, [Attempting, Pending], "{verdict:?}");
    }
}

async fn late_word_of_a_delivery_is_taken_and_never_undone(rig: Rig) {
    let (ids, deposed) = (rig.put(&messages(2, "radio:a")).await, rig.hold().await);
    rig.claim(deposed, &ids).await;
    rig.settle(deposed, &ids[..1], Verdict::RetryAt(at(9), Reason::PluginUnavailable)).await;
    let successor = rig.hold().await;

    rig.settle(deposed, &ids, SENT).await;
    rig.settle(deposed, &ids, Verdict::Abandon(Reason::SendFailed)).await;
    assert_eq!(rig.make_retries_due(at(10)).await.unwrap(), 0);
    assert_eq!(rig.claim(successor, &ids).await, []);
    assert_eq!(rig.states().await, [Delivered, Delivered]);
}

async fn only_what_was_claimed_can_be_settled(rig: Rig) {
    let (ids, fence) = (rig.put(&messages(1, "radio:a")).await, rig.hold().await);
    rig.settle(fence, &[ids[0], DeliveryId(i64::MAX)], SENT).await;
    assert_eq!(rig.states().await, [Pending]);
}

async fn a_native_id_is_remembered_with_its_settlement(rig: Rig) {
    let sent = messages(2, "radio:a");
    let (ids, fence) = (rig.put(&sent).await, rig.hold().await);
    rig.claim(fence, &ids).await;
    let native = |key, message: usize, part| switchyard_store::NativeId {
        key: [key; 16],
        endpoint: [9; 16],
        message_id: sent[message].id,
        part,
        sealed: vec![key],
        expires_at: at(9),
    };
    let references = [native(1, 1, 0), native(1, 0, 0), native(2, 1, 2), native(3, 1, 1)];
    let settling = Turn { settle: &[(ids[0], SENT), (ids[1], SENT)], references: &references, ..turn(fence) };
    for _ in 0..2 {
        assert_eq!(rig.turn(&settling).await.unwrap(), []);
        assert_eq!(rig.message_with_key(&[[1; 16]]).await.unwrap(), Some(sent[0].id));
        assert_eq!(rig.message_with_key(&[[2; 16]]).await.unwrap(), Some(sent[1].id));
        assert_eq!(rig.native_id(sent[1].id, [9; 16]).await.unwrap(), Some(vec![3]), "that of its first part");
        assert_eq!(rig.native_id(sent[1].id, [8; 16]).await.unwrap(), None);
    }
}

async fn what_has_moved_to_another_peer_is_that_lanes_alone(rig: Rig) {
    let ids = rig.put(&messages(2, "fed:coast/in")).await;
    assert_eq!(rig.move_queue("route", "fed:coast/in", "fed:coast-2/in", false).await.unwrap(), 2);
    for (lane, expected) in [("fed:coast", 0), ("fed:coast-2", 2)] {
        let fence = rig.acquire_lane(lane, "router", HOUR).await.unwrap().unwrap();
        assert_eq!(rig.turn(&Turn { lane, claim: &ids, ..turn(fence) }).await.unwrap().len(), expected);
    }
    assert_eq!(rig.totals().await, [(switchyard_model::QueueState::Attempting, 2)]);
}

async fn one_turn_settles_and_claims_and_counts_both(rig: Rig) {
    use switchyard_model::QueueState::{Attempting, Delivered, Pending};
    let (ids, fence) = (rig.put(&messages(4, "radio:a")).await, rig.hold().await);
    rig.claim(fence, &ids[..1]).await;
    let both = Turn { settle: &[(ids[0], SENT)], claim: &ids[1..3], ..turn(fence) };
    assert_eq!(rig.turn(&both).await.unwrap(), attempts(&ids[1..3], 1));
    assert_eq!(rig.states().await, [Delivered, Attempting, Attempting, Pending]);
}
