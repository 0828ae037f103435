//! Whatever happens in whatever order, every accepted delivery is accounted for.

use std::collections::HashSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use switchyard_model::{Priority, QueueState, Reason};
use switchyard_store::{Filter, ReadSize, Turn, Verdict};

use crate::rig::*;

on_both_engines!(random_work_keeps_the_ledger_balanced, a_lane_keeps_up_with_committers_and_housekeeping);

async fn random_work_keeps_the_ledger_balanced(rig: Rig) {
    let mut dice = StdRng::seed_from_u64(2);
    let (mut fences, mut ids, mut deleted) = (vec![rig.hold().await], Vec::new(), 0);
    for second in 1..300 {
        let (now, all) = (at(second), Filter::default());
        let some: Vec<_> = ids.iter().copied().filter(|_| dice.random_bool(0.3)).collect();
        // Now and then it is the holder before the present one who acts.
        let fence = fences[fences.len().saturating_sub(if dice.random_bool(0.8) { 1 } else { 2 })];
        match dice.random_range(0..16) {
            0..=3 => {
                let sent = message_with(["radio:a", "radio:b"][dice.random_range(0..2)], |copy| {
                    copy.priority = Priority::ALL[dice.random_range(0..5)];
                    copy.expires_at = at(second + dice.random_range(1..100));
                });
                ids.extend(rig.put(&[sent]).await);
            }
            4..=9 => {
                let verdicts = [
                    SENT,
                    Verdict::RetryAt(at(second + 5), Reason::SendFailed),
                    Verdict::Requeue { counted: dice.random() },
                    Verdict::Abandon(Reason::PolicyDenied),
                ];
                let (settled, claim) = some.split_at(dice.random_range(0..=some.len()));
                let settle: Vec<_> = settled.iter().map(|&id| (id, verdicts[dice.random_range(0..4)])).collect();
                rig.turn(&Turn { settle: &settle, claim, now, ..turn(fence) }).await.unwrap();
            }
            10 => fences.push(rig.hold().await),
            11 => drop(rig.expire(now).await.unwrap()),
            12 => drop(rig.make_retries_due(now).await.unwrap()),
            13 => drop(rig.trim(&endpoint("radio:a"), 5, now).await.unwrap()),
            14 => drop(rig.revive(&all, now, at(second + 50)).await.unwrap()),
            _ => deleted += rig.delete(&Filter { id: some.first().copied(), ..all }, now).await.unwrap(),
        }
        rig.fold_tallies().await.unwrap();
        assert_eq!(rig.totals().await.iter().map(|(_, total)| total).sum::<u64>() + deleted, ids.len() as u64);
    }

    // Nothing is stuck in a state that no query looks for.
    rig.expire(at(100_000)).await.unwrap();
    for record in rig.deliveries(&Filter::default(), ids.len()).await.unwrap() {
        assert!(!record.state.is_open() && record.progress.is_some() != record.reason.is_some(), "{record:?}");
    }
}

async fn a_lane_keeps_up_with_committers_and_housekeeping(rig: Rig) {
    const TOTAL: usize = 3 * 20 * 10;
    let committers = together(std::iter::repeat_n(rig.store.clone(), 3).map(|store| async move {
        for _ in 0..20 {
            store.commit(&batch(&messages(10, "radio:a"), 0)).await.unwrap();
            store.make_retries_due(at(9)).await.unwrap();
            store.fold_tallies().await.unwrap();
        }
    }));
    let lane = async {
        let (fence, size) = (rig.hold().await, ReadSize { deliveries: 32, ..EVERYTHING });
        let (mut delivered, mut settle) = (HashSet::new(), Vec::new());
        while delivered.len() < TOTAL || !settle.is_empty() {
            rig.make_retries_due(at(9)).await.unwrap();
            let ready = rig.ready(&endpoint("radio:a"), fence, size, at(1)).await.unwrap();
            let claim: Vec<_> = ready.iter().map(|ready| ready.id).collect();
            let claimed = rig.turn(&Turn { settle: &settle, claim: &claim, ..turn(fence) }).await.unwrap();
            settle.clear();
            for claimed in claimed {
                let fails = claimed.attempt == 1 && claimed.id.0 % 3 == 0;
                assert!(fails || delivered.insert(claimed.id), "{claimed:?} was sent again");
                settle.push((claimed.id, if fails { Verdict::RetryAt(at(2), Reason::SendFailed) } else { SENT }));
            }
        }
    };
    tokio::time::timeout(HOUR / 30, async { tokio::join!(committers, lane) }).await.expect("a delivery never came up");
    assert_eq!(rig.totals().await, [(QueueState::Delivered, TOTAL as u64)]);
}
