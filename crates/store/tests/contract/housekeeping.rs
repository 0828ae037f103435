//! Expiry, retries, queue bounds, retention, and an operator's retry and purge.

use switchyard_model::{
    DeliveryId,
    Priority::{Background, Emergency, Normal},
    QueueState::{Attempting, DeadLetter, Delivered, Expired, Failed, Pending},
    Reason,
};
use switchyard_store::{Filter, NewMessage, Retention, Verdict};

use crate::rig::*;

on_both_engines!(
    what_waits_expires_and_what_is_in_flight_gets_time_to_be_answered,
    a_retry_returns_to_its_place_when_it_is_due,
    a_full_queue_loses_its_least_urgent_and_newest,
    concurrent_trims_take_the_excess_once,
    abandoning_spares_what_is_finished_or_newer,
    a_revived_delivery_starts_afresh,
    deleting_spares_what_is_owed_and_the_messages_it_needs,
    retention_has_a_time_for_each_kind,
    a_backlog_larger_than_a_transaction_is_cleared_by_concurrent_routers,
    the_id_of_a_deleted_delivery_is_not_used_again,
    tallies_stay_few,
);

fn retry_at(second: i64) -> Verdict {
    Verdict::RetryAt(at(second), Reason::SendFailed)
}

fn before(delivered: i64, abandoned: i64, dedup: i64) -> Retention {
    Retention { delivered_before: at(delivered), abandoned_before: at(abandoned), dedup_before: at(dedup) }
}

/// Leaves one delivery in each of `Pending`, `Attempting`, `Failed`, `Delivered` and `DeadLetter`, all of one message.
async fn one_in_each_state(rig: &Rig) -> Vec<DeliveryId> {
    let (ids, fence) = (rig.put(&[message(&["radio:a"; 5])]).await, rig.hold().await);
    rig.claim(fence, &ids[1..2]).await;
    rig.attempt(fence, &ids[2..3], retry_at(2 * LIFETIME)).await;
    rig.attempt(fence, &ids[3..4], SENT).await;
    rig.attempt(fence, &ids[4..], Verdict::Abandon(Reason::PolicyDenied)).await;
    ids
}

async fn what_waits_expires_and_what_is_in_flight_gets_time_to_be_answered(rig: Rig) {
    let ids = one_in_each_state(&rig).await;
    assert_eq!(rig.expire(at(LIFETIME - 1)).await.unwrap(), 0);
    assert_eq!(rig.expire(at(LIFETIME)).await.unwrap(), 2);
    assert_eq!(rig.states().await, [Expired, Attempting, Expired, Delivered, DeadLetter]);
    assert_eq!(rig.expire(at(LIFETIME + 3600)).await.unwrap(), 1);
    assert_eq!(rig.record(ids[1]).await.reason, Some(Reason::TtlExpired));
    assert_eq!(rig.make_retries_due(at(3 * LIFETIME)).await.unwrap(), 0);
}

async fn a_retry_returns_to_its_place_when_it_is_due(rig: Rig) {
    let (ids, fence) = (rig.put(&messages(3, "radio:a")).await, rig.hold().await);
    rig.attempt(fence, &ids[..1], retry_at(10)).await;
    rig.attempt(fence, &ids[1..2], retry_at(20)).await;
    assert_eq!(rig.make_retries_due(at(9)).await.unwrap(), 0);
    assert_eq!(rig.queue(fence).await, [ids[2]]);
    assert_eq!(rig.make_retries_due(at(10)).await.unwrap(), 1);
    assert_eq!(rig.queue(fence).await, [ids[0], ids[2]]);
    assert_eq!(rig.claim(fence, &ids[..2]).await.iter().map(|claimed| claimed.attempt).collect::<Vec<_>>(), [2]);
}

async fn a_full_queue_loses_its_least_urgent_and_newest(rig: Rig) {
    let sent = [Background, Background, Normal, Normal, Normal, Emergency]
        .map(|priority| message_with("radio:a", |copy| copy.priority = priority));
    let (ids, fence) = (rig.put(&sent).await, rig.hold().await);
    rig.put(&[message_with("radio:b", |copy| copy.priority = Background)]).await;
    rig.claim(fence, &ids[..1]).await;
    rig.attempt(fence, &ids[4..5], retry_at(10)).await;

    assert_eq!(rig.trim(&endpoint("radio:a"), 6, at(2)).await.unwrap(), (0, 6));
    assert_eq!(rig.trim(&endpoint("radio:a"), 4, at(2)).await.unwrap(), (2, 4));
    assert_eq!(rig.states().await, [Attempting, DeadLetter, Pending, Pending, DeadLetter, Pending, Pending]);
    assert_eq!(rig.record(ids[4]).await.reason, Some(Reason::QueueFull));
    assert_eq!(rig.trim(&endpoint("radio:a"), 0, at(2)).await.unwrap(), (3, 1));
    assert_eq!(rig.trim(&endpoint("radio:unknown"), 0, at(2)).await.unwrap(), (0, 0));
}

async fn concurrent_trims_take_the_excess_once(rig: Rig) {
    rig.put(&messages(100, "radio:a")).await;
    let routers = (0..6).map(|_| {
        let store = rig.store.clone();
        async move { store.trim(&endpoint("radio:a"), 70, at(1)).await.unwrap().0 }
    });
    assert_eq!(together(routers).await.iter().sum::<u64>(), 30);
    assert_eq!(rig.totals().await, [(Pending, 70), (DeadLetter, 30)]);
}

async fn abandoning_spares_what_is_finished_or_newer(rig: Rig) {
    let ids = one_in_each_state(&rig).await;
    let mut newer = message(&["radio:a"]);
    newer.received_at = at(3);
    rig.put(&[newer, message_with("radio:a", |copy| copy.route = "other".into())]).await;

    let filter = Filter { route: Some("route"), ..Filter::default() };
    assert_eq!(rig.abandon(&filter, Reason::RouteRemoved, at(2)).await.unwrap(), 3);
    assert_eq!(rig.states().await, [DeadLetter, DeadLetter, DeadLetter, Delivered, DeadLetter, Pending, Pending]);
    assert_eq!(rig.record(ids[0]).await.reason, Some(Reason::RouteRemoved));
    assert_eq!(rig.record(ids[4]).await.reason, Some(Reason::PolicyDenied));
}

async fn a_revived_delivery_starts_afresh(rig: Rig) {
    let ids = one_in_each_state(&rig).await;
    let expired = rig.put(&[message_with("radio:a", |copy| copy.expires_at = at(2))]).await[0];
    rig.expire(at(2)).await.unwrap();

    assert_eq!(rig.revive(&Filter::default(), at(3), at(5000)).await.unwrap(), 3);
    assert_eq!(rig.states().await, [Pending, Attempting, Pending, Delivered, Pending, Pending]);
    let revived = rig.record(ids[4]).await;
    assert_eq!((revived.attempts, revived.reason, revived.expires_at), (0, None, at(LIFETIME)));
    assert_eq!(rig.record(expired).await.expires_at, at(5000));

    rig.apply_retention(&before(0, 9, 0), at(9)).await.unwrap();
    assert_eq!(rig.queue(rig.hold().await).await, [ids[0], ids[1], ids[2], ids[4], expired]);
}

async fn deleting_spares_what_is_owed_and_the_messages_it_needs(rig: Rig) {
    let message_id = rig.record(one_in_each_state(&rig).await[0]).await.message_id;
    assert_eq!(rig.delete(&Filter::default(), at(2)).await.unwrap(), 2);
    assert_eq!(rig.states().await, [Pending, Attempting, Failed]);
    assert!(rig.sealed_message(message_id).await.unwrap().is_some());

    rig.abandon(&Filter::default(), Reason::Purged, at(2)).await.unwrap();
    assert_eq!(rig.delete(&Filter::default(), at(2)).await.unwrap(), 3);
    assert_eq!(rig.sealed_message(message_id).await.unwrap(), None);
}

async fn retention_has_a_time_for_each_kind(rig: Rig) {
    one_in_each_state(&rig).await;
    rig.put(&[keyed(1, 0)]).await;
    rig.apply_retention(&before(1, 1, LIFETIME), at(9)).await.unwrap();
    assert_eq!(rig.states().await.len(), 6);
    rig.apply_retention(&before(2, 1, LIFETIME), at(9)).await.unwrap();
    assert_eq!(rig.states().await, [Pending, Attempting, Failed, DeadLetter, Pending]);
    assert_eq!(rig.place.rows_in("dedup").await, 1);
    rig.apply_retention(&before(2, 2, LIFETIME + 1), at(9)).await.unwrap();
    assert_eq!(rig.states().await, [Pending, Attempting, Failed, Pending]);
    assert_eq!(rig.place.rows_in("dedup").await, 0);
}

async fn a_backlog_larger_than_a_transaction_is_cleared_by_concurrent_routers(rig: Rig) {
    // Three copies each, so that transactions end in the middle of a message.
    let copies = message(&["radio:a", "radio:b", "radio:c"]).deliveries;
    let sent: Vec<_> = (0..2100).map(|key| NewMessage { deliveries: copies.clone(), ..keyed(key, 0) }).collect();
    rig.put(&sent).await;

    let routers = || std::iter::repeat_n(rig.store.clone(), 3);
    let expired = together(routers().map(|store| async move { store.expire(at(LIFETIME)).await.unwrap() })).await;
    assert_eq!(expired.iter().sum::<u64>(), 6300);
    assert_eq!(rig.totals().await, [(Expired, 6300)]);

    let retention = before(5000, 5000, 5000);
    together(routers().map(|store| async move { store.apply_retention(&retention, at(5000)).await.unwrap() })).await;
    for table in ["dedup", "messages", "deliveries"] {
        assert_eq!(rig.place.rows_in(table).await, 0, "{table}");
    }
    assert_eq!(rig.totals().await, []);
}

async fn the_id_of_a_deleted_delivery_is_not_used_again(rig: Rig) {
    let deleted = rig.put(&messages(1, "radio:a")).await;
    rig.attempt(rig.hold().await, &deleted, SENT).await;
    assert_eq!(rig.delete(&Filter::default(), at(2)).await.unwrap(), 1);
    assert!(rig.reopen().await.put(&messages(1, "radio:a")).await > deleted);
}

async fn tallies_stay_few(rig: Rig) {
    let sent: Vec<_> = (0..400).map(|n| message(&[&format!("radio:{n}")])).collect();
    let ids = rig.put(&sent).await;
    rig.attempt(rig.hold().await, &ids[1..], SENT).await;
    rig.delete(&Filter::default(), at(2)).await.unwrap();

    let routers = std::iter::repeat_n(rig.store.clone(), 3);
    together(routers.map(|store| async move { store.fold_tallies().await.unwrap() })).await;
    assert_eq!(rig.place.rows_in(if rig.is_shared() { "tallies" } else { "counts" }).await, 1);
    if rig.is_shared() {
        assert_eq!(rig.place.rows_in("pg_stat_user_tables WHERE relname = 'tallies' AND vacuum_count > 0").await, 1);
    }
    assert_eq!(rig.totals().await, [(Pending, 1)]);
}
