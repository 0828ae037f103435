use std::collections::HashMap;

use switchyard_store::{Account, DepositHead, StoredDeposit, TOTALS};
use tokio::task::JoinSet;

use crate::rig::{Rig, at};

on_both_engines!(
    a_deposit_comes_back_as_it_went_in,
    a_mailbox_is_listed_in_order_whether_read_or_not,
    the_first_time_of_each_state_is_kept,
    corrections_are_the_newest_of_each_original_within_one_mailbox,
    transactions_take_turns,
    a_write_on_stale_totals_changes_nothing,
    accounts_go_when_their_time_or_their_turn_has_come,
);

const MAILBOX: [u8; 16] = [1; 16];

pub(crate) fn deposit(position: u8, change: impl FnOnce(&mut DepositHead)) -> StoredDeposit {
    let mut head = DepositHead {
        id: [position; 32],
        mailbox: MAILBOX,
        position: position.into(),
        corrects: None,
        outlived: None,
        size: 1,
        share: None,
        once: false,
        accepted_at: at(0),
        delivered_at: None,
        read_at: None,
        expires_at: at(100),
    };
    change(&mut head);
    StoredDeposit { head, sealed: vec![position, 0].into() }
}

fn account(key: u8, state: u8) -> Account {
    Account { key: [key; 16], state: vec![state], forget_at: None, emptied_at: None }
}

pub(crate) async fn write(rig: &Rig, accounts: &[Account], deposits: &[StoredDeposit]) {
    let mut tx = rig.begin_drop().await.unwrap();
    tx.write(accounts, deposits).await.unwrap();
    tx.commit().await.unwrap();
}

fn positions(heads: Vec<DepositHead>) -> Vec<i64> {
    heads.into_iter().map(|head| head.position).collect()
}

async fn a_deposit_comes_back_as_it_went_in(rig: Rig) {
    let full = deposit(2, |head| {
        (head.corrects, head.share, head.once) = (Some([9; 32]), Some(255), true);
        (head.delivered_at, head.read_at) = (Some(at(1)), Some(at(2)));
        head.outlived = Some([8; 32]);
    });
    let stored = [deposit(1, |_| {}), full];
    write(&rig, &[], &stored).await;
    assert_eq!(rig.deposits_after(&[0; 32], 9, at(99)).await.unwrap(), stored.clone().map(|deposit| deposit.head));
    assert_eq!(positions(rig.deposits_after(&[1; 32], 9, at(99)).await.unwrap()), [2]);
    assert_eq!(rig.deposit_contents(&[[2; 32], [3; 32]]).await.unwrap(), HashMap::from([([2; 32], vec![2, 0])]));

    assert!(!rig.has_expired_deposits(at(99)).await.unwrap() && rig.has_expired_deposits(at(100)).await.unwrap());
    assert_eq!(rig.deposits(&[[1; 32]], at(100)).await.unwrap(), []);
    let mut tx = rig.begin_drop().await.unwrap();
    assert_eq!(tx.expired(at(100), 9).await.unwrap().len(), 2);
    tx.erase(&[[1; 32]]).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(positions(rig.deposits(&[[1; 32], [2; 32]], at(0)).await.unwrap()), [2]);
}

async fn a_mailbox_is_listed_in_order_whether_read_or_not(rig: Rig) {
    let vary = |position| {
        deposit(position, |head| match position {
            2 | 4 => head.read_at = Some(at(1)),
            5 => head.expires_at = at(10),
            6 => head.mailbox = [2; 16],
            _ => {}
        })
    };
    write(&rig, &[], &(1..=8).rev().map(vary).collect::<Vec<_>>()).await;
    let list =
        async |after, unread, limit| positions(rig.deposits_in(MAILBOX, after, unread, limit, at(10)).await.unwrap());
    assert_eq!(list(0, false, 3).await, [1, 2, 3]);
    assert_eq!(list(3, false, 9).await, [4, 7, 8]);
    assert_eq!(list(1, true, 2).await, [3, 7]);
}

async fn the_first_time_of_each_state_is_kept(rig: Rig) {
    let id = [1; 32];
    write(&rig, &[], &[deposit(1, |_| {})]).await;
    for second in [1, 2] {
        assert_eq!(rig.mark_delivered(&[id, [2; 32]], at(second)).await.unwrap(), HashMap::from([(id, at(1))]));
        let mut tx = rig.begin_drop().await.unwrap();
        tx.mark_read(&[id], at(10 + second)).await.unwrap();
        assert_eq!(tx.deposits(&[id]).await.unwrap()[0].read_at, Some(at(11)));
        tx.commit().await.unwrap();
    }
}

async fn corrections_are_the_newest_of_each_original_within_one_mailbox(rig: Rig) {
    let correction = |(position, original): (u8, u8)| {
        deposit(position, |head| {
            head.corrects = Some([original; 32]);
            head.mailbox = if position == 15 { [2; 16] } else { MAILBOX };
        })
    };
    write(&rig, &[], &[(10, 2), (11, 1), (12, 1), (13, 1), (14, 3), (15, 1)].map(correction)).await;
    assert_eq!(positions(rig.corrections(MAILBOX, &[[1; 32], [2; 32]], 2, at(0)).await.unwrap()), [10, 12, 13]);
    assert_eq!(positions(rig.corrections_after(MAILBOX, &[1; 32], 11, 9, at(0)).await.unwrap()), [12, 13]);
}

async fn transactions_take_turns(rig: Rig) {
    let mut writers = JoinSet::new();
    for store in std::iter::repeat_n((*rig).clone(), 20) {
        writers.spawn(async move {
            let mut tx = store.begin_drop().await.unwrap();
            let count = tx.accounts(vec![[1; 16]]).await.unwrap().get(&[1; 16]).map_or(0, |state| state[0]);
            tx.write(&[account(1, count + 1)], &[]).await.unwrap();
            tx.commit().await.unwrap();
        });
    }
    writers.join_all().await;
    assert_eq!(rig.drop_accounts(vec![[1; 16]]).await.unwrap()[&[1; 16]], [20]);
}

async fn a_write_on_stale_totals_changes_nothing(rig: Rig) {
    let write = async |expected: &[u8], state| {
        let accounts = [account(1, state), Account { key: TOTALS, ..account(0, state) }];
        rig.write_drop_unless_changed(expected, &accounts, &[deposit(state, |_| {})]).await.unwrap()
    };
    assert_eq!(
        [write(&[], 1).await, write(&[], 2).await, write(&[1], 3).await, write(&[2], 4).await],
        [true, false, true, false]
    );
    assert_eq!(rig.drop_accounts(vec![[1; 16]]).await.unwrap()[&[1; 16]], [3]);
    assert_eq!(positions(rig.deposits_in(MAILBOX, 0, false, 9, at(0)).await.unwrap()), [1, 3]);
}

async fn accounts_go_when_their_time_or_their_turn_has_come(rig: Rig) {
    let until = |key, second| Account { forget_at: Some(at(second)), ..account(key, 0) };
    let emptied = |key, second| Account { emptied_at: Some(at(second)), ..account(key, 0) };
    write(&rig, &[until(1, 5), until(2, 50), emptied(3, 3), emptied(4, 2), emptied(5, 1)], &[]).await;
    write(&rig, &[account(5, 1)], &[]).await;
    rig.forget_accounts(at(10)).await.unwrap();
    let mut tx = rig.begin_drop().await.unwrap();
    assert_eq!(tx.take_oldest_emptied(1).await.unwrap(), [[4; 16]]);
    let mut left: Vec<_> = tx.accounts((1..=5).map(|key| [key; 16]).collect()).await.unwrap().into_keys().collect();
    left.sort_unstable();
    assert_eq!(left, [[2; 16], [3; 16], [5; 16]]);
}
