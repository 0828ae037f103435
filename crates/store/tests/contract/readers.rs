//! Reading an `api:` endpoint, under a lease on each delivery.

use sqlx::{Connection, Executor, PgConnection};
use switchyard_model::{
    DeliveryId, Priority,
    QueueState::{Attempting, Delivered, Pending},
};
use switchyard_store::{Leased, ReadSize, Store, Verdict};

use crate::rig::*;

on_both_engines!(
    a_leased_delivery_is_hidden_until_its_lease_ends,
    only_the_latest_lease_settles_and_only_once,
    a_lease_is_good_for_its_own_endpoint_alone,
    what_does_not_fit_a_read_is_not_leased,
    a_released_delivery_is_next_again,
    concurrent_readers_share_nothing_and_miss_nothing,
);

async fn lease(store: &Store, deliveries: usize, from: i64, until: i64) -> Vec<DeliveryId> {
    let size = ReadSize { deliveries, ..EVERYTHING };
    store.lease_out(&endpoint("api:a"), size, at(from), at(until)).await.unwrap().iter().map(|ready| ready.id).collect()
}

async fn settle(rig: &Rig, destination: &str, id: DeliveryId, until: i64, verdict: Verdict) -> Vec<(Leased, Verdict)> {
    rig.settle_leases(&endpoint(destination), &[(id, at(until))], at(2), |_| verdict).await.unwrap()
}

async fn a_leased_delivery_is_hidden_until_its_lease_ends(rig: Rig) {
    let mut ids = rig.put(&messages(2, "api:a")).await;
    ids.splice(..0, rig.put(&[message_with("api:a", |copy| copy.priority = Priority::High)]).await);
    assert_eq!(lease(&rig, 2, 1, 30).await, ids[..2]);
    assert_eq!(lease(&rig, 9, 2, 90).await, ids[2..]);
    assert_eq!(lease(&rig, 9, 29, 90).await, []);
    assert_eq!(lease(&rig, 9, 31, 90).await, ids[..2]);
    assert_eq!(rig.record(ids[0]).await.attempts, 2);
    assert_eq!(lease(&rig, 9, LIFETIME, LIFETIME + 30).await, []);
}

async fn only_the_latest_lease_settles_and_only_once(rig: Rig) {
    let sent = messages(1, "api:a");
    let id = rig.put(&sent).await[0];
    lease(&rig, 1, 1, 30).await;
    lease(&rig, 1, 31, 60).await;
    assert_eq!(settle(&rig, "api:a", id, 30, SENT).await, []);

    let leased =
        Leased { id, message_id: sent[0].id, until: at(60), attempt: 2, route: "route".to_owned(), created_at: at(0) };
    assert_eq!(settle(&rig, "api:a", id, 60, SENT).await, [(leased, SENT)]);
    assert_eq!(settle(&rig, "api:a", id, 60, Verdict::Requeue { counted: true }).await, []);
    assert_eq!(rig.states().await, [Delivered]);
}

async fn a_lease_is_good_for_its_own_endpoint_alone(rig: Rig) {
    let ids = rig.put(&[message(&["api:a", "api:b"])]).await;
    assert_eq!(lease(&rig, 9, 1, 30).await, ids[..1]);
    assert_eq!(settle(&rig, "api:b", ids[0], 30, SENT).await, []);
    assert_eq!(settle(&rig, "api:b", ids[1], 30, SENT).await, []);
    assert_eq!(rig.states().await, [Attempting, Pending]);
}

async fn what_does_not_fit_a_read_is_not_leased(rig: Rig) {
    rig.put(&messages(3, "api:a")).await;
    let taken = rig.lease_out(&endpoint("api:a"), ReadSize { deliveries: 9, bytes: 20 }, at(1), at(30)).await.unwrap();
    assert_eq!(taken.len(), 2);
    assert_eq!(rig.states().await, [Attempting, Attempting, Pending]);
}

async fn a_released_delivery_is_next_again(rig: Rig) {
    let ids = rig.put(&messages(2, "api:a")).await;
    lease(&rig, 1, 1, 600).await;
    settle(&rig, "api:a", ids[0], 600, Verdict::Requeue { counted: true }).await;
    assert_eq!(lease(&rig, 9, 3, 30).await, ids);
    assert_eq!(settle(&rig, "api:a", ids[0], 600, SENT).await, []);
}

async fn concurrent_readers_share_nothing_and_miss_nothing(rig: Rig) {
    let ids = rig.put(&messages(200, "api:a")).await;
    let readers = (0..5).map(|_| {
        let store = rig.store.clone();
        async move {
            let mut taken = Vec::new();
            loop {
                match lease(&store, 7, 1, 30).await {
                    none if none.is_empty() => return taken,
                    more => {
                        // Another reader's search may have these locked for a moment, which must not make them stale.
                        let leases: Vec<_> = more.iter().map(|&id| (id, at(30))).collect();
                        let settled = store.settle_leases(&endpoint("api:a"), &leases, at(2), |_| SENT).await;
                        assert_eq!(settled.unwrap().len(), more.len());
                        taken.extend(more);
                    }
                }
            }
        }
    });
    let mut taken = together(readers).await.concat();
    taken.sort();
    assert_eq!(taken, ids);
}

#[tokio::test]
async fn settling_a_lease_waits_for_a_row_that_is_locked() {
    let rig = Rig::on(Place::postgres().await).await;
    let Place::Postgres { url, name } = &rig.place else { panic!("expected Postgres") };
    let id = rig.put(&messages(1, "api:a")).await[0];
    lease(&rig, 1, 1, 30).await;
    let mut other = PgConnection::connect(url).await.unwrap();
    other.execute("BEGIN; SELECT FROM deliveries FOR UPDATE").await.unwrap();

    let unlock_once_awaited = async {
        let waiting =
            format!("SELECT query FROM pg_stat_activity WHERE datname = '{name}' AND wait_event_type = 'Lock'");
        while rig.place.sql(&waiting).await.is_empty() {}
        other.close().await.unwrap();
        std::future::pending().await
    };
    tokio::select! {
        settled = settle(&rig, "api:a", id, 30, SENT) => assert_eq!(settled.len(), 1),
        () = unlock_once_awaited => {}
    }
}
