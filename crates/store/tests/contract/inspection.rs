//! Listing and counting deliveries.

use switchyard_model::{DeliveryId, QueueState, Reason};
use switchyard_store::{Filter, Verdict};

use crate::rig::*;

on_both_engines!(
    a_filter_picks_what_matches_all_of_it,
    pages_run_from_newest_to_oldest,
    text_that_looks_like_sql_matches_nothing,
    a_newer_routers_reason_does_not_hide_a_delivery,
);

async fn picked(rig: &Rig, filter: Filter<'_>, limit: usize) -> Vec<DeliveryId> {
    rig.deliveries(&filter, limit).await.unwrap().iter().map(|record| record.id).collect()
}

async fn a_filter_picks_what_matches_all_of_it(rig: Rig) {
    let sent = [message(&["radio:a"; 5]), message_with("radio:b", |copy| copy.route = "other".into())];
    let (ids, fence) = (rig.put(&sent).await, rig.hold().await);
    rig.claim(fence, &ids[1..2]).await;
    rig.attempt(fence, &ids[2..3], Verdict::RetryAt(at(9), Reason::SendFailed)).await;
    rig.attempt(fence, &ids[3..4], SENT).await;
    rig.attempt(fence, &ids[4..5], Verdict::Abandon(Reason::TtlExpired)).await;
    rig.attempt(fence, &ids[5..], Verdict::Abandon(Reason::SendFailed)).await;

    let all = Filter::default();
    for (&state, &id) in QueueState::ALL.iter().zip(&ids) {
        assert_eq!(picked(&rig, Filter { state: Some(state), ..all }, 9).await, [id], "{state}");
        assert_eq!(picked(&rig, Filter { state: Some(state), id: Some(id), ..all }, 9).await, [id], "{state}");
    }
    let send_failed = Filter { reason: Some(Reason::SendFailed), ..all };
    assert_eq!(picked(&rig, send_failed, 9).await, [ids[5], ids[2]]);
    assert_eq!(picked(&rig, Filter { route: Some("other"), ..send_failed }, 9).await, [ids[5]]);
    assert_eq!(picked(&rig, Filter { destination: Some("radio:a"), ..send_failed }, 9).await, [ids[2]]);
    assert_eq!(picked(&rig, Filter { message_id: Some(sent[1].id), ..all }, 9).await, [ids[5]]);
    for tally in rig.tallies().await.unwrap() {
        assert_eq!(rig.count(&Filter::from(&tally)).await.unwrap(), std::slice::from_ref(&tally));
    }
}

async fn pages_run_from_newest_to_oldest(rig: Rig) {
    let ids = rig.put(&messages(3, "radio:a")).await;
    assert_eq!(picked(&rig, Filter::default(), 2).await, [ids[2], ids[1]]);
    assert_eq!(picked(&rig, Filter { before: Some(ids[1]), ..Filter::default() }, usize::MAX).await, [ids[0]]);
}

async fn text_that_looks_like_sql_matches_nothing(rig: Rig) {
    rig.put(&messages(1, "radio:a")).await;
    for text in ["' OR ''='", "%", "rout_", "?", "$1", "{now}", "", "route\0", "radio:a\0"] {
        assert_eq!(picked(&rig, Filter { route: Some(text), ..Filter::default() }, 9).await, [], "{text:?}");
        assert_eq!(picked(&rig, Filter { destination: Some(text), ..Filter::default() }, 9).await, [], "{text:?}");
        assert!(!rig.remove_token(text).await.unwrap(), "{text:?}");
    }
}

async fn a_newer_routers_reason_does_not_hide_a_delivery(rig: Rig) {
    let id = rig.put(&[message_with("radio:a", |copy| copy.refused = Some(Reason::HopLimit))]).await[0];
    rig.place.sql("UPDATE deliveries SET reason = 'NOT_YET_INVENTED'").await;
    let record = rig.record(id).await;
    assert_eq!((record.state, record.reason), (QueueState::DeadLetter, None));
}
