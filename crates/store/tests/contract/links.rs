//! Identity links, their challenges and the records of commands.

use switchyard_store::{LinkChange, PairRow};

use crate::rig::{Place, Rig, at, together};

on_both_engines!(
    a_link_is_found_by_either_side_by_its_name_and_by_its_id,
    a_change_that_would_share_a_name_changes_nothing,
    erasing_an_identity_takes_its_link_and_challenges_and_no_others,
    challenges_and_records_expire,
    changes_take_turns,
);

/// Each hash is one byte, repeated.
fn pair(id: i64, a: u8, b: u8, name: u8) -> PairRow {
    let sealed = format!("the sealed contents of row {id}").into_bytes();
    PairRow { id, sides: [[a; 16], [b; 16]], name: [name; 16], at: at(id), sealed }
}

async fn change(rig: &Rig, changes: &[LinkChange]) {
    rig.begin_links().await.unwrap().commit(changes).await.unwrap();
}

async fn a_link_is_found_by_either_side_by_its_name_and_by_its_id(rig: Rig) {
    let (first, second) = (pair(1, 1, 2, 101), pair(2, 3, 4, 102));
    change(&rig, &[second.clone(), first.clone()].map(LinkChange::AddLink)).await;
    let rig = rig.reopen().await;
    assert_eq!(rig.link_of([1; 16]).await.unwrap(), Some(first.clone()));
    assert_eq!(rig.link_of([4; 16]).await.unwrap(), Some(second.clone()));
    assert_eq!(rig.link_of([5; 16]).await.unwrap(), None);
    assert_eq!(rig.links().await.unwrap(), [first.clone(), second.clone()]);

    let mut tx = rig.begin_links().await.unwrap();
    assert_eq!(tx.link(2).await.unwrap(), Some(second));
    assert_eq!(tx.link_of([2; 16]).await.unwrap(), Some(first.clone()));
    assert_eq!(tx.links_named(&[[101; 16], [103; 16]]).await.unwrap(), [first]);
    assert_eq!(tx.count_links().await.unwrap(), 2);
}

async fn a_change_that_would_share_a_name_changes_nothing(rig: Rig) {
    let links = [pair(1, 1, 2, 101), pair(2, 3, 4, 102)];
    change(&rig, &links.clone().map(LinkChange::AddLink)).await;
    let relink = [LinkChange::EraseAllOf([3; 16]), LinkChange::AddLink(pair(3, 3, 5, 101))];
    assert!(rig.begin_links().await.unwrap().commit(&relink).await.is_err());
    assert_eq!(rig.links().await.unwrap(), links);
}

async fn erasing_an_identity_takes_its_link_and_challenges_and_no_others(rig: Rig) {
    change(&rig, &[pair(1, 1, 2, 101), pair(2, 3, 4, 102)].map(LinkChange::AddLink)).await;
    change(&rig, &[pair(3, 2, 5, 103), pair(4, 6, 2, 104), pair(5, 5, 6, 105)].map(LinkChange::PutChallenge)).await;
    assert_eq!(rig.begin_links().await.unwrap().challenges_of([2; 16]).await.unwrap().len(), 2);

    change(&rig, &[LinkChange::EraseAllOf([2; 16])]).await;
    assert_eq!(rig.links().await.unwrap(), [pair(2, 3, 4, 102)]);
    assert_eq!(rig.link_challenges(at(0)).await.unwrap(), [pair(5, 5, 6, 105)]);

    assert!(rig.scrub_log().await.unwrap());
    if let Place::Sqlite(dir) = &rig.place {
        let read = |name| std::fs::read(dir.path().join(name)).unwrap();
        let files = [read("switchyard.db"), read("switchyard.db-wal")].concat();
        let holds = |bytes: &[u8]| files.windows(bytes.len()).any(|window| window == bytes);
        assert_eq!([1, 2, 3, 4, 5].map(|id| holds(&pair(id, 0, 0, 0).sealed)), [false, true, false, false, true]);
        assert!(!holds(&[2; 16]));
    }
}

async fn challenges_and_records_expire(rig: Rig) {
    let record = |key, second| LinkChange::PutRecord { key: [key; 16], state: vec![key], forget_at: at(second) };
    change(&rig, &[pair(10, 1, 2, 101), pair(20, 3, 4, 102)].map(LinkChange::PutChallenge)).await;
    change(&rig, &[record(1, 10), record(2, 10), record(3, 20)]).await;
    let rewritten = PairRow { sealed: vec![7], ..pair(20, 3, 4, 102) };
    let later = PairRow { at: at(99), ..rewritten.clone() };
    change(&rig, &[record(2, 20), LinkChange::EraseRecord([3; 16]), LinkChange::PutChallenge(later)]).await;
    assert_eq!(rig.link_challenges(at(10)).await.unwrap(), [rewritten]);

    rig.expire_link_state(at(10)).await.unwrap();
    let mut tx = rig.begin_links().await.unwrap();
    assert_eq!(tx.challenge(10).await.unwrap(), None);
    assert_eq!(tx.records(&[[1; 16], [2; 16], [3; 16]]).await.unwrap(), [([2; 16], vec![2])].into());
    tx.commit(&[LinkChange::EraseChallenge(20)]).await.unwrap();
    assert_eq!(rig.place.rows_in("link_challenges").await, 0);
}

async fn changes_take_turns(rig: Rig) {
    let count = |store: switchyard_store::Store| async move {
        let mut tx = store.begin_links().await.unwrap();
        let mut state = tx.records(&[[1; 16]]).await.unwrap().remove(&[1; 16]).unwrap_or_default();
        state.push(0);
        let seen = state.len();
        tx.commit(&[LinkChange::PutRecord { key: [1; 16], state, forget_at: at(1) }]).await.unwrap();
        seen
    };
    let mut seen = together((0..6).map(|_| count(rig.store.clone()))).await;
    seen.sort_unstable();
    assert_eq!(seen, [1, 2, 3, 4, 5, 6]);
}
