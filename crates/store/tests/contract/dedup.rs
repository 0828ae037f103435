//! A lone node's own index of dedup keys, with so small a cache that most keys are filed.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use switchyard_model::MessageId;
use switchyard_store::{Committed, DedupKey, NewMessage, Retention, Store, copy_to_postgres};
use tempfile::TempDir;

use crate::rig::*;

/// It leaves room for 800 keys in memory.
async fn open(place: Place) -> Rig {
    let Place::Sqlite(dir) = &place else { panic!("only SQLite has this index") };
    Rig { store: Store::open_sqlite_with_cache(dir.path(), 100).await.unwrap(), place }
}

fn spread(number: u128) -> NewMessage {
    keyed(number.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835), 0)
}

async fn forget(rig: &Rig, second: i64) {
    let retention = Retention { delivered_before: at(0), abandoned_before: at(0), dedup_before: at(second) };
    rig.apply_retention(&retention, at(second)).await.unwrap();
}

#[tokio::test]
async fn keys_are_known_through_filing_expiry_restarts_and_commits_that_are_rolled_back() {
    let (mut rig, mut random) = (open(Place::sqlite().await).await, StdRng::seed_from_u64(12));
    let mut holders = HashMap::<u128, (MessageId, i64)>::new();
    for second in (0..3 * LIFETIME).step_by(75) {
        let numbers: Vec<u128> = (0..random.random_range(1..1200)).map(|_| random.random_range(0..12_000)).collect();
        let sent: Vec<_> = numbers.iter().copied().map(spread).collect();
        match random.random_range(0..6) {
            0 => rig = open(rig.close_store().await).await,
            1 => forget(&rig, second).await,
            2 => {
                let (mut tx, _) = rig.begin_metered(Vec::new()).await.unwrap();
                tx.insert(&batch(&sent, second), false).await.unwrap();
                continue;
            }
            _ => {}
        }
        let outcomes = rig.commit(&batch(&sent, second)).await.unwrap();
        for ((number, message), outcome) in numbers.into_iter().zip(sent).zip(outcomes) {
            match holders.get(&number).filter(|(_, until)| *until > second) {
                Some(&(of, _)) => assert_eq!(outcome, Committed::Duplicate { of, same_fingerprint: true }),
                None => {
                    assert!(matches!(outcome, Committed::Stored(_)), "a free key was {outcome:?}");
                    holders.insert(number, (message.id, second + LIFETIME));
                }
            }
        }
    }
    assert!(rig.place.rows_in("dedup_index").await > 4000);
    rig.totals().await;
}

#[tokio::test]
async fn keys_that_share_a_slot_are_told_apart() {
    let rig = open(Place::sqlite().await).await;
    let alike = |number: u128| keyed(number << 32 | number, 0);
    let first: Vec<_> = (0..3000).map(alike).collect();
    rig.put(&first).await;
    rig.put(&[alike(3000)]).await;
    let rig = open(rig.close_store().await).await;
    for number in [0, 2047, 2048, 2999] {
        let of = first[number as usize].id;
        let outcomes = rig.commit(&batch(&[alike(number)], 1)).await.unwrap();
        assert_eq!(outcomes, [Committed::Duplicate { of, same_fingerprint: true }]);
    }
}

#[tokio::test]
async fn the_index_loses_what_has_been_forgotten_behind_a_key_that_lasts() {
    let rig = open(Place::sqlite().await).await;
    let lasting =
        NewMessage { dedup: Some(DedupKey { key: [7; 16], fingerprint: 0, until: Some(at(1 << 20)) }), ..spread(0) };
    rig.put(std::slice::from_ref(&lasting)).await;
    for round in 0..8 {
        let sent: Vec<_> = (round * 1000..(round + 1) * 1000).map(spread).collect();
        let second = round as i64 * 2 * LIFETIME;
        rig.commit(&batch(&sent[..10], second)).await.unwrap();
        forget(&rig, second).await;
        rig.commit(&batch(&sent[10..], second)).await.unwrap();
    }
    assert!(rig.place.rows_in("dedup_index").await <= 3000);
    assert_eq!(rig.message_with_key(&[[7; 16]]).await.unwrap(), Some(lasting.id));
}

#[tokio::test]
async fn a_cluster_gets_the_latest_holder_of_each_key() {
    let (dir, cluster) = (TempDir::new().unwrap(), Place::postgres().await);
    let (store, holders) = (Store::open_sqlite(dir.path()).await.unwrap(), [keyed(1, 0), keyed(1, 0)]);
    store.commit(&batch(&holders[..1], 0)).await.unwrap();
    store.commit(&batch(&holders[1..], LIFETIME)).await.unwrap();
    store.close().await;
    let Place::Postgres { url, .. } = &cluster else { panic!("it is Postgres") };
    copy_to_postgres(dir.path(), url, |_, _| ()).await.unwrap();

    let outcomes = cluster.open().await.unwrap().commit(&batch(&[keyed(1, 0)], LIFETIME + 1)).await.unwrap();
    assert_eq!(outcomes, [Committed::Duplicate { of: holders[1].id, same_fingerprint: true }]);
}
