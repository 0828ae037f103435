//! Deliveries that wait for a radio, and its ledger.

use switchyard_model::Priority::{High, Normal};
use switchyard_store::{AirCrowd, AirLine, Enrolment};

use crate::rig::*;

on_both_engines!(
    lines_are_by_class_and_a_call_up_takes_one_once,
    crowds_leave_out_the_arrivals_and_lump_what_is_outside_them,
    only_the_holder_writes_the_ledger
);

async fn lines_are_by_class_and_a_call_up_takes_one_once(rig: Rig) {
    let urgent = message_with("radio:a", |copy| copy.priority = High);
    let ids = rig.put(&[message(&["radio:a", "radio:b", "radio2:a"]), urgent, message(&["radio:a"])]).await;
    let (fence, bulk, local) = (rig.hold().await, 4 << 56, 2 << 56);
    rig.claim(fence, &ids[4..]).await;
    let shares = ids.iter().zip([bulk, local, local, bulk, bulk]);
    let enrolments: Vec<_> = shares.map(|(&id, share)| Enrolment { id, share, expected_at: at(9) }).collect();
    rig.enrol(fence, &enrolments, at(1)).await.unwrap();

    let line = |share, to, first| AirLine { share, destination: endpoint(to), first };
    let lines = [line(local, "radio:b", (Normal, ids[1])), line(bulk, "radio:a", (High, ids[3]))];
    assert_eq!(rig.air_lines("radio", at(1)).await.unwrap(), lines);
    assert_eq!(rig.call_up(ids[1]).await.unwrap().map(|ready| ready.id), Some(ids[1]));
    assert!(rig.call_up(ids[1]).await.unwrap().is_none());
    assert_eq!(rig.air_lines("radio", at(1)).await.unwrap(), lines[1..]);
}

async fn crowds_leave_out_the_arrivals_and_lump_what_is_outside_them(rig: Rig) {
    let ids = rig.put(&[(); 8].map(|()| message(&["radio:a"]))).await;
    let enrolments: Vec<_> = ids.iter().map(|&id| Enrolment { id, share: 7, expected_at: at(9) }).collect();
    rig.enrol(rig.hold().await, &enrolments, at(1)).await.unwrap();

    let crowds = rig.air_crowds("radio", &[(Normal, ids[4]), (Normal, ids[2])], at(1)).await.unwrap();

    let crowd = |index: usize, size| AirCrowd { share: 7, place: (Normal, ids[index]), size };
    assert_eq!(crowds, [crowd(2, 2), crowd(3, 1), crowd(5, 3)]);
}

async fn only_the_holder_writes_the_ledger(rig: Rig) {
    let deposed = rig.hold().await;
    rig.save_airtime_ledger("radio", deposed, "spent").await.unwrap();
    rig.hold().await;
    assert!(rig.save_airtime_ledger("radio", deposed, "refilled").await.is_err());
    assert_eq!(rig.reopen().await.airtime_ledger("radio").await.unwrap().as_deref(), Some("spent"));
}
