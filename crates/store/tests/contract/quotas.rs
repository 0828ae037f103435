//! Meters, caps, deferrals, attachments and refusals.

use switchyard_model::{MessageId, Priority, Reason, Refusal};
use switchyard_store::{Committed, Filter, MeterState, NewChunk, NewMessage, RefusalRecord, Retention, Verdict};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::rig::{Rig, SENT, at, batch, keyed, message, message_with, messages, turn};

on_both_engines!(
    no_charge_is_lost_whether_a_meter_is_new_or_not,
    a_metered_commit_knows_what_it_would_pass_over,
    a_deferral_spends_no_attempt_and_is_released,
    the_longest_queue_gives_way_within_a_priority,
    a_chunk_is_stored_once_within_its_quota_and_goes_with_its_last_use,
    only_the_latest_refusals_are_kept,
    a_flood_of_denials_displaces_only_denials,
);

async fn tidy(rig: &Rig, second: i64) {
    let before = at(second);
    let retention = Retention { delivered_before: before, abandoned_before: before, dedup_before: before };
    rig.apply_retention(&retention, before).await.unwrap();
}

async fn no_charge_is_lost_whether_a_meter_is_new_or_not(rig: Rig) {
    let mut routers = JoinSet::new();
    for (index, store) in std::iter::repeat_n((*rig).clone(), 18).enumerate() {
        routers.spawn(async move {
            let keys = vec![[index as u8 % 3; 16], [(index as u8 + 1) % 3; 16]];
            let (tx, states) = store.begin_metered(keys.clone()).await.unwrap();
            let charged = |key| {
                let count = states.get(&key).and_then(|state| state.first()).map_or(1, |count| count + 1);
                MeterState { key, state: vec![count], forget_at: at(key[0].into()) }
            };
            tx.commit(&keys.into_iter().map(charged).collect::<Vec<_>>()).await.unwrap();
        });
    }
    routers.join_all().await;
    tidy(&rig, 1).await;
    let (_tx, states) = rig.begin_metered((0..3).map(|key| [key; 16]).collect()).await.unwrap();
    let counts = [0, 1, 2].map(|key| states.get(&[key; 16]).and_then(|state| state.first().copied()));
    assert_eq!(counts, [None, Some(12), Some(12)]);
}

async fn a_metered_commit_knows_what_it_would_pass_over(rig: Rig) {
    let earlier = [keyed(1, 0), message(&["radio:a"])];
    rig.put(&earlier).await;
    let offered = [keyed(1, 0), earlier[1].clone(), keyed(2, 0)];
    let (mut tx, _) = rig.begin_metered(vec![[1; 16]]).await.unwrap();
    assert_eq!(tx.known(&offered.each_ref(), at(0)).await.unwrap(), [offered[0].id, offered[1].id].into());
    let outcomes = tx.insert(&batch(&offered, 0), true).await.unwrap();
    assert!(matches!(outcomes[..], [Committed::Duplicate { .. }, Committed::AlreadyStored, Committed::Stored(_)]));
    drop(tx);
    assert_eq!(rig.sealed_message(offered[2].id).await.unwrap(), None, "it was not committed");
}

async fn a_deferral_spends_no_attempt_and_is_released(rig: Rig) {
    let (ids, fence) = (rig.put(&messages(3, "radio:a")).await, rig.hold().await);
    rig.claim(fence, &ids).await;
    let settle = [
        (ids[0], Verdict::Defer(Some(at(500)), Reason::Held)),
        (ids[1], Verdict::Defer(None, Reason::RateLimited)),
        (ids[2], Verdict::RetryAt(at(500), Reason::SendFailed)),
    ];
    rig.turn(&switchyard_store::Turn { settle: &settle, ..turn(fence) }).await.unwrap();
    assert_eq!(rig.release_deferred(at(100)).await.unwrap(), 1);
    let mut claimed = rig.claim(fence, &ids).await;
    claimed.sort_by_key(|claimed| claimed.id);
    assert_eq!(claimed.iter().map(|it| (it.id, it.attempt)).collect::<Vec<_>>(), [(ids[0], 1), (ids[1], 1)]);
}

async fn the_longest_queue_gives_way_within_a_priority(rig: Rig) {
    let dead = rig.put(&messages(5, "radio:dead")).await;
    rig.put(&messages(2, "radio:alive")).await;
    rig.put(&messages(9, "other:a")).await;
    let bulk = rig.put(&[message_with("radio:alive", |copy| copy.priority = Priority::Bulk)]).await;
    assert_eq!(rig.trim_among(|_, destination| destination.starts_with("radio:"), 5, at(1)).await.unwrap(), (3, 5));
    let filter = Filter { reason: Some(Reason::QueueFull), ..Filter::default() };
    let trimmed: Vec<_> = rig.deliveries(&filter, 9).await.unwrap().into_iter().map(|record| record.id).collect();
    assert_eq!(trimmed, [bulk[0], dead[4], dead[3]]);
}

async fn a_chunk_is_stored_once_within_its_quota_and_goes_with_its_last_use(rig: Rig) {
    let chunk = |key| NewChunk { key: [key; 16], size: 10, sealed: Some(vec![key].into()) };
    let send = async |chunks: &[NewChunk]| {
        let sent: [NewMessage; 1] = [message(&["radio:a"])];
        let (mut tx, _) = rig.begin_metered(Vec::new()).await.unwrap();
        let [Committed::Stored(ids)] = &tx.insert(&batch(&sent, 0), false).await.unwrap()[..] else { panic!() };
        let left_out = tx.attach(&[(sent[0].id, chunks)], 30).await.unwrap();
        tx.commit(&[]).await.unwrap();
        (ids[0], left_out)
    };
    let (first, second) = (send(&[chunk(1), chunk(2), chunk(1)]).await, send(&[chunk(2)]).await);
    assert_eq!([first.1, second.1, send(&[chunk(3), chunk(4)]).await.1], [0, 0, 1]);
    assert!(
        rig.keep_chunk(&chunk(5), at(50), 30).await.unwrap() && !rig.keep_chunk(&chunk(6), at(50), 30).await.unwrap()
    );

    let fence = rig.hold().await;
    let mut left = Vec::new();
    for (delivery, second) in [(first.0, 10), (second.0, 20), (second.0, 60)] {
        rig.claim(fence, &[delivery]).await;
        rig.turn(&switchyard_store::Turn { settle: &[(delivery, SENT)], ..turn(fence) }).await.unwrap();
        tidy(&rig, second).await;
        let mut keys: Vec<_> =
            rig.chunks(&[1, 2, 3, 5].map(|key| [key; 16])).await.unwrap().into_keys().map(|key| key[0]).collect();
        keys.sort_unstable();
        left.push((keys, rig.chunk_bytes().await.unwrap()));
    }
    assert_eq!(left, [(vec![2, 5], 20), (vec![5], 10), (vec![], 0)]);
}

async fn only_the_latest_refusals_are_kept(rig: Rig) {
    let record = |number: i64| RefusalRecord {
        id: MessageId(Uuid::from_u128(number as u128)),
        at: at(number),
        adapter: "radio".to_owned(),
        reason: Refusal::NoRoute,
        detail: "why".to_owned(),
    };
    rig.record_refusals(&[1, 2, 3].map(record), 3).await.unwrap();
    rig.record_refusals(&[3, 4].map(record), 3).await.unwrap();
    assert_eq!(rig.refusals(None, 9).await.unwrap(), [4, 3, 2].map(record));
    assert_eq!(rig.refusals(Some(record(4).id), 1).await.unwrap(), [record(3)]);
    tidy(&rig, 4).await;
    assert_eq!(
        [rig.refusal(record(3).id).await.unwrap(), rig.refusal(record(4).id).await.unwrap()],
        [None, Some(record(4))]
    );
}

async fn a_flood_of_denials_displaces_only_denials(rig: Rig) {
    let reasons = [Reason::RetryExhausted, Reason::PolicyDenied, Reason::RateLimited, Reason::PolicyDenied];
    let ids = rig.put(&reasons.map(|reason| message_with("radio:a", |copy| copy.refused = Some(reason)))).await;
    assert_eq!(rig.delete_oldest_denied(2, at(1)).await.unwrap(), 2);
    let left: Vec<_> =
        rig.deliveries(&Filter::default(), 9).await.unwrap().into_iter().map(|record| record.id).collect();
    assert_eq!(left, [ids[3], ids[0]]);
}
