//! The order in which a mirror reads the dead drop's changes.

use std::collections::{HashMap, HashSet};

use switchyard_store::{DepositHead, DropChange, Numbered, Store, Tombstone};

use crate::{
    deposits::{deposit, write},
    rig::{Rig, at, together},
};

on_both_engines!(
    each_kind_of_change_moves_a_deposit_to_the_end,
    numbering_says_whether_it_left_anything,
    states_are_stored_as_given,
    a_tombstone_stays_until_it_is_taken,
    no_change_falls_behind_a_cursor_however_the_commits_race,
);

fn tombstone(id: u8, expires: i64) -> Tombstone {
    Tombstone { id: [id; 32], cause: "deleted".to_owned(), share: Some(id), expires_at: at(expires) }
}

async fn bury(rig: &Rig, tombstones: &[Tombstone]) {
    let mut tx = rig.begin_drop().await.unwrap();
    tx.bury(tombstones).await.unwrap();
    tx.commit().await.unwrap();
}

/// Numbers up to `limit` changes after `last`, and reads as many.
async fn follow(store: &Store, last: i64, limit: usize) -> (Numbered, Vec<(i64, DropChange)>) {
    let mut tx = store.begin_drop().await.unwrap();
    let outcome = (tx.number_changes(last, limit).await.unwrap(), tx.changes_after(last, limit).await.unwrap());
    tx.commit().await.unwrap();
    outcome
}

fn ids(changes: &[(i64, DropChange)]) -> Vec<(i64, u8)> {
    let id = |change: &DropChange| match change {
        DropChange::Held(head) => head.id[0],
        DropChange::Gone(tombstone) => tombstone.id[0],
    };
    changes.iter().map(|(revision, change)| (*revision, id(change))).collect()
}

async fn each_kind_of_change_moves_a_deposit_to_the_end(rig: Rig) {
    assert!(!rig.has_pending_changes().await.unwrap());
    write(&rig, &[], &[4, 2, 3, 1].map(|position| deposit(position, |_| {}))).await;
    assert!(rig.has_pending_changes().await.unwrap());
    assert_eq!(ids(&follow(&rig, 10, 9).await.1), [(11, 1), (12, 2), (13, 3), (14, 4)]);
    assert!(!rig.has_pending_changes().await.unwrap());

    rig.mark_delivered(&[[1; 32]], at(1)).await.unwrap();
    let mut tx = rig.begin_drop().await.unwrap();
    tx.mark_read(&[[2; 32]], at(2)).await.unwrap();
    tx.note_outlived(&deposit(9, |head| head.corrects = Some([3; 32])).head).await.unwrap();
    tx.bury(&[tombstone(7, 100)]).await.unwrap();
    assert_eq!(ids(&tx.changes_after(11, 2).await.unwrap()), [(12, 2), (13, 3)], "a pending row keeps its place");
    tx.commit().await.unwrap();
    let (_, changes) = follow(&rig, 14, 9).await;
    assert_eq!(ids(&changes), [(15, 7), (16, 1), (17, 2), (18, 3)]);
    assert_eq!(changes[0].1, DropChange::Gone(tombstone(7, 100)));
    assert_eq!(changes[1].1, DropChange::Held(deposit(1, |head| head.delivered_at = Some(at(1))).head));
    let mut tx = rig.begin_drop().await.unwrap();
    assert_eq!(ids(&tx.changes_after(0, 3).await.unwrap()), [(14, 4), (15, 7), (16, 1)]);
}

async fn numbering_says_whether_it_left_anything(rig: Rig) {
    write(&rig, &[], &[1, 2, 3].map(|position| deposit(position, |head| head.size = 8 << 20))).await;
    bury(&rig, &[7, 8, 9].map(|id| tombstone(id, 100))).await;
    assert_eq!(follow(&rig, 0, 2).await.0, Numbered { count: 2, is_all: false });
    assert_eq!(follow(&rig, 2, 9).await.0, Numbered { count: 3, is_all: false }, "two large deposits are enough");
    assert_eq!(follow(&rig, 5, 9).await.0, Numbered { count: 1, is_all: true });
    assert_eq!(follow(&rig, 6, 9).await, (Numbered { count: 0, is_all: true }, Vec::new()));
}

async fn states_are_stored_as_given(rig: Rig) {
    write(&rig, &[], &[1, 2, 3, 4].map(|position| deposit(position, |_| {}))).await;
    follow(&rig, 0, 9).await;
    let states: [DepositHead; 3] = [
        deposit(1, |head| head.delivered_at = Some(at(1))).head,
        deposit(2, |head| head.read_at = Some(at(2))).head,
        deposit(3, |head| head.outlived = Some([9; 32])).head,
    ];
    let mut tx = rig.begin_drop().await.unwrap();
    tx.set_states(&states).await.unwrap();
    tx.commit().await.unwrap();
    let changed: Vec<_> = follow(&rig, 4, 9).await.1.into_iter().map(|(_, change)| change).collect();
    assert_eq!(changed, states.clone().map(DropChange::Held));
    let unread = rig.deposits_in(states[0].mailbox, 0, true, 9, at(0)).await.unwrap();
    assert_eq!(unread.iter().map(|head| head.position).collect::<Vec<_>>(), [1, 3, 4]);
}

async fn a_tombstone_stays_until_it_is_taken(rig: Rig) {
    bury(&rig, &[tombstone(1, 10), Tombstone { share: None, ..tombstone(2, 20) }, tombstone(3, 30)]).await;
    assert!(rig.has_pending_changes().await.unwrap());
    assert!(!rig.has_expired_tombstones(at(9)).await.unwrap() && rig.has_expired_tombstones(at(10)).await.unwrap());
    let mut tx = rig.begin_drop().await.unwrap();
    assert_eq!(tx.take_expired_tombstones(at(10), 9).await.unwrap(), [Some(1)]);
    assert_eq!(tx.take_expired_tombstones(at(29), 9).await.unwrap(), [None]);
    assert_eq!(tx.buried(&[[1; 32], [2; 32], [3; 32], [4; 32]]).await.unwrap(), HashSet::from([[3; 32]]));
}

/// A collect marks a deposit without the lock, so on Postgres its commit falls anywhere among the reader's.
async fn no_change_falls_behind_a_cursor_however_the_commits_race(rig: Rig) {
    write(&rig, &[], &(1..=200).map(|position| deposit(position, |_| {})).collect::<Vec<_>>()).await;
    let collects = (0..8).map(|first: u8| {
        let store = rig.store.clone();
        async move {
            for id in (first + 1..=200).step_by(8) {
                store.mark_delivered(&[[id; 32]], at(1)).await.unwrap();
            }
        }
    });
    let collects = tokio::spawn(together(collects.collect::<Vec<_>>()));
    let (mut cursor, mut delivered) = (0, HashMap::new());
    loop {
        let has_ended = collects.is_finished();
        let (numbered, changes) = follow(&rig, cursor, 50).await;
        cursor += numbered.count;
        for (_, change) in changes {
            let DropChange::Held(head) = change else { panic!("nothing was erased") };
            delivered.insert(head.id, head.delivered_at);
        }
        if has_ended && numbered.is_all {
            break;
        }
    }
    collects.await.unwrap();
    assert_eq!(delivered.values().filter(|at| at.is_some()).count(), 200);
}
