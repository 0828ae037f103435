//! Accepting messages, once each.

use std::collections::HashSet;

use switchyard_model::{
    Priority,
    QueueState::{DeadLetter, Expired, Pending},
    Reason,
};
use switchyard_store::{Batch, Checkpoint, Committed, NewMessage, Ready};

use crate::rig::*;

on_both_engines!(
    a_message_comes_back_as_it_went_in,
    each_delivery_gets_its_own_id_in_the_order_of_the_batch,
    a_refused_copy_is_recorded_and_never_sent,
    a_repeated_commit_stores_nothing_twice,
    a_key_names_the_first_message_that_had_it,
    a_key_is_free_again_when_its_time_is_up,
    overlapping_commits_store_each_key_once,
    checkpoints_are_kept_by_lane_and_the_last_wins,
    a_commit_that_fails_leaves_nothing_behind,
    the_largest_message_fits,
);

async fn a_message_comes_back_as_it_went_in(rig: Rig) {
    let destination = "radio:o'brien?/{now} \"é\" \\";
    let sent = NewMessage {
        sealed: (0..=255).collect::<Vec<u8>>().into(),
        ..message_with(destination, |copy| {
            copy.presentation = Some(r#"{"tag":"?"}"#.into());
            copy.priority = Priority::Bulk;
        })
    };
    let ids = rig.put(std::slice::from_ref(&sent)).await;

    let rig = rig.reopen().await;
    let expected = Ready {
        id: ids[0],
        message_id: sent.id,
        route: "route".into(),
        presentation: sent.deliveries[0].presentation.clone(),
        priority: Priority::Bulk,
        expires_at: at(LIFETIME),
        attempts: 0,
        sealed: sent.sealed.clone(),
        attached_bytes: 0,
    };
    assert_eq!(rig.ready(&endpoint(destination), rig.hold().await, EVERYTHING, at(1)).await.unwrap(), [expected]);
    assert_eq!(rig.sealed_message(sent.id).await.unwrap().unwrap(), sent.sealed);
}

async fn each_delivery_gets_its_own_id_in_the_order_of_the_batch(rig: Rig) {
    let destinations = ["radio:c", "radio:a", "api:b"];
    let mut last = None;
    for size in [0, 1, 7, 128, 701] {
        // Neither the messages' ids nor their keys are in the order of the batch.
        let mut sent: Vec<_> = (0..size)
            .map(|n| NewMessage { dedup: keyed(size * 1000 + n, 0).dedup, ..message(&destinations[n as usize % 3..]) })
            .collect();
        sent.reverse();
        let ids = rig.put(&sent).await;

        let copies = sent.iter().flat_map(|m| m.deliveries.iter().map(|copy| (m.id, copy.destination.to_string())));
        let stored = rig.deliveries(&Default::default(), ids.len()).await.unwrap().into_iter().rev();
        assert_eq!(
            stored.map(|record| (record.id, (record.message_id, record.destination))).collect::<Vec<_>>(),
            ids.iter().copied().zip(copies).collect::<Vec<_>>()
        );
        assert!(ids.first().is_none_or(|&first| Some(first) > last));
        last = ids.last().copied();
    }
}

async fn a_refused_copy_is_recorded_and_never_sent(rig: Rig) {
    let mut sent = message(&["radio:a"; 3]);
    sent.deliveries[0].refused = Some(Reason::HopLimit);
    sent.deliveries[1].refused = Some(Reason::TtlExpired);
    let ids = rig.put(&[sent]).await;

    assert_eq!(rig.states().await, [DeadLetter, Expired, Pending]);
    assert_eq!(rig.record(ids[0]).await.reason, Some(Reason::HopLimit));
    let fence = rig.hold().await;
    assert_eq!(rig.queue(fence).await, ids[2..]);
    assert_eq!(rig.claim(fence, &ids[..2]).await, []);
}

async fn a_repeated_commit_stores_nothing_twice(rig: Rig) {
    let mut sent = vec![message(&["radio:a", "radio:b"]), keyed(1, 0)];
    rig.put(&sent).await;
    sent.insert(1, message(&["radio:c"]));

    let outcomes = rig.commit(&batch(&sent, 1)).await.unwrap();
    let [Committed::AlreadyStored, Committed::Stored(new), Committed::AlreadyStored] = outcomes.as_slice() else {
        panic!("{outcomes:?}");
    };
    assert_eq!(rig.record(new[0]).await.message_id, sent[1].id);
    assert_eq!(rig.totals().await, [(Pending, 4)]);
}

async fn a_key_names_the_first_message_that_had_it(rig: Rig) {
    let sent = [keyed(1, i64::MIN), keyed(1, i64::MIN), keyed(1, 7), keyed(2, 7)];
    let duplicate = |same_fingerprint| Committed::Duplicate { of: sent[0].id, same_fingerprint };
    let outcomes = rig.commit(&batch(&sent, 0)).await.unwrap();
    assert_eq!(outcomes[1..3], [duplicate(true), duplicate(false)]);

    let rig = rig.reopen().await;
    assert_eq!(rig.commit(&batch(&[keyed(1, i64::MIN)], 1)).await.unwrap(), [duplicate(true)]);
    assert_eq!(rig.commit(&batch(&[keyed(1, 7)], 1)).await.unwrap(), [duplicate(false)]);
    assert_eq!(rig.totals().await, [(Pending, 2)]);
    assert_eq!(rig.place.rows_in("messages").await, 2);

    assert_eq!(rig.message_with_key(&[3, 2, 1].map(u128::to_be_bytes)).await.unwrap(), Some(sent[3].id));
    assert_eq!(rig.message_with_key(&[3_u128.to_be_bytes()]).await.unwrap(), None);
}

async fn a_key_is_free_again_when_its_time_is_up(rig: Rig) {
    let sent = [keyed(1, 1), keyed(1, 1), keyed(1, 2), keyed(1, 2)];
    let mut outcomes = Vec::new();
    for (message, second) in sent.chunks(1).zip([0, LIFETIME - 1, LIFETIME, LIFETIME + 1]) {
        outcomes.extend(rig.commit(&batch(message, second)).await.unwrap());
    }
    assert_eq!(outcomes[1], Committed::Duplicate { of: sent[0].id, same_fingerprint: true });
    assert!(matches!(outcomes[2], Committed::Stored(_)), "a duplicate must not extend the key's life");
    assert_eq!(outcomes[3], Committed::Duplicate { of: sent[2].id, same_fingerprint: true });
}

async fn overlapping_commits_store_each_key_once(rig: Rig) {
    const KEYS: u128 = 300;
    let committers = (0..6).map(|committer| {
        let store = rig.store.clone();
        async move {
            // Opposite orders would deadlock a store that took the keys as they came.
            let keys: Vec<_> = (0..KEYS).map(|n| if committer % 2 == 0 { n } else { KEYS - 1 - n }).collect();
            let sent: Vec<_> = keys.iter().map(|&key| keyed(key, 0)).collect();
            let owner = |(outcome, message): (Committed, &NewMessage)| match outcome {
                Committed::Stored(_) => message.id,
                Committed::Duplicate { of, .. } => of,
                Committed::AlreadyStored => panic!("this commit was not a repeat"),
            };
            let owners = store.commit(&batch(&sent, 0)).await.unwrap().into_iter().zip(&sent).map(owner);
            keys.into_iter().zip(owners).collect::<HashSet<_>>()
        }
    });
    let owners = together(committers).await;
    assert!(owners.iter().all(|seen| *seen == owners[0]));
    assert_eq!(rig.totals().await, [(Pending, KEYS as u64)]);
}

fn checkpoint(lane: &str, key: u8, sealed: Option<&[u8]>) -> Checkpoint {
    Checkpoint { lane: lane.into(), key: [key; 16], sealed: sealed.map(<[u8]>::to_vec) }
}

async fn checkpoints_are_kept_by_lane_and_the_last_wins(rig: Rig) {
    let first = [
        checkpoint("radio", 1, Some(b"old")),
        checkpoint("radio", 2, Some(b"doomed")),
        checkpoint("other", 2, Some(b"kept")),
    ];
    let second = [checkpoint("radio", 1, None), checkpoint("radio", 2, None), checkpoint("radio", 1, Some(b"new"))];
    rig.commit(&Batch { checkpoints: first.iter().collect(), ..batch(&[], 0) }).await.unwrap();
    rig.commit(&Batch { checkpoints: second.iter().collect(), ..batch(&[keyed(1, 0)], 0) }).await.unwrap();

    assert_eq!(rig.checkpoints("radio").await.unwrap(), [(vec![1; 16], b"new".to_vec())]);
    assert_eq!(rig.checkpoints("other").await.unwrap(), [(vec![2; 16], b"kept".to_vec())]);
    assert_eq!(rig.totals().await, [(Pending, 1)]);
}

async fn a_commit_that_fails_leaves_nothing_behind(rig: Rig) {
    let (sent, cursor) = ([keyed(1, 0)], checkpoint("radio", 1, Some(b"past the message")));
    let commit = Batch { checkpoints: vec![&cursor], ..batch(&sent, 0) };
    rig.place.sql("ALTER TABLE checkpoints RENAME TO mislaid").await;
    assert!(!rig.commit(&commit).await.unwrap_err().is_transient());
    for table in ["dedup", "messages", "deliveries"] {
        assert_eq!(rig.place.rows_in(table).await, 0, "{table}");
    }

    rig.place.sql("ALTER TABLE mislaid RENAME TO checkpoints").await;
    assert!(matches!(rig.commit(&commit).await.unwrap()[..], [Committed::Stored(_)]));
}

async fn the_largest_message_fits(rig: Rig) {
    let sent = [NewMessage { sealed: vec![7; 16 << 20].into(), ..message(&["radio:a"]) }];
    rig.put(&sent).await;
    let ready = rig.ready(&endpoint("radio:a"), rig.hold().await, EVERYTHING, at(1)).await.unwrap();
    assert!(ready[0].sealed == sent[0].sealed);
}
