//! Lane leases and the list of routers. These are where a lone node's store differs from a shared one.

use std::time::Duration;

use switchyard_store::Fence;

use crate::rig::*;

on_both_engines!(a_fence_only_grows, routers_that_start_together_agree_on_one_set_of_facts);

async fn a_fence_only_grows(rig: Rig) {
    let first = rig.hold().await;
    let second = rig.hold().await;
    rig.release_lane("radio", second).await.unwrap();
    let rig = rig.reopen().await;
    let third = rig.acquire_lane("radio", "another", HOUR).await.unwrap().unwrap();
    assert!(first < second && second < third);
}

async fn routers_that_start_together_agree_on_one_set_of_facts(rig: Rig) {
    let routers = (0..6).map(|router| {
        let (store, own) = (rig.store.clone(), router.to_string());
        async move {
            let names = if router % 2 == 0 { ["key", "id"] } else { ["id", "key"] };
            store.agree_on(&names.map(|name| (name, own.as_str()))).await.unwrap()
        }
    });
    let agreed = together(routers).await;
    assert_eq!(agreed[0]["key"], agreed[0]["id"]);
    assert!(agreed.iter().all(|facts| *facts == agreed[0]));
    assert_eq!(rig.agree_on(&[]).await.unwrap(), agreed[0]);
}

#[tokio::test]
async fn a_lone_node_takes_its_lanes_back_at_once_after_a_crash() {
    let rig = Rig::on(Place::sqlite().await).await;
    let fence = rig.hold().await;
    assert!(rig.renew_lane("radio", fence, HOUR, "{}").await.unwrap());
    rig.announce("router", 0, &[], &[], HOUR).await.unwrap();

    let rig = rig.reopen().await;
    assert_eq!(rig.lanes_elsewhere("restarted").await.unwrap(), []);
    assert_eq!(rig.routers_besides("restarted").await.unwrap(), []);
    assert!(rig.acquire_lane("radio", "restarted", HOUR).await.unwrap() > Some(fence));
}

async fn shared() -> Rig {
    Rig::on(Place::postgres().await).await
}

#[tokio::test]
async fn of_routers_that_race_for_a_lane_one_wins() {
    let rig = shared().await;
    // The first round makes the lane's row, and the others find it released.
    for _ in 0..5 {
        let routers = (0..8).map(|router| {
            let store = rig.store.clone();
            async move { store.acquire_lane("radio", &format!("router{router}"), HOUR).await.unwrap() }
        });
        let winners: Vec<Fence> = together(routers).await.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1);
        rig.release_lane("radio", winners[0]).await.unwrap();
    }
}

#[tokio::test]
async fn a_lease_that_is_not_renewed_passes_on_for_good() {
    let rig = shared().await;
    let lapsed = rig.hold().await;
    assert_eq!(rig.acquire_lane("radio", "standby", HOUR).await.unwrap(), None);
    assert!(rig.renew_lane("radio", lapsed, Duration::ZERO, "{}").await.unwrap());
    assert_eq!(rig.lanes_elsewhere("standby").await.unwrap(), []);
    assert!(rig.acquire_lane("radio", "standby", HOUR).await.unwrap() > Some(lapsed));

    assert!(!rig.renew_lane("radio", lapsed, HOUR, "{}").await.unwrap());
    rig.release_lane("radio", lapsed).await.unwrap();
    assert_eq!(rig.acquire_lane("radio", "router", HOUR).await.unwrap(), None);
}

#[tokio::test]
async fn a_late_renewal_does_not_take_back_a_released_lane() {
    let rig = shared().await;
    let fence = rig.hold().await;
    rig.release_lane("radio", fence).await.unwrap();
    assert!(!rig.renew_lane("radio", fence, HOUR, "{}").await.unwrap());
    assert!(rig.acquire_lane("radio", "standby", HOUR).await.unwrap().is_some());
}

#[tokio::test]
async fn other_routers_see_the_holders_report_and_never_a_predecessors() {
    let rig = shared().await;
    let lane = |report: &str| [("radio".to_owned(), "router".to_owned(), report.to_owned())];
    rig.renew_lane("radio", rig.hold().await, HOUR, r#"{"up":true}"#).await.unwrap();
    assert_eq!(rig.lanes_elsewhere("standby").await.unwrap(), lane(r#"{"up":true}"#));
    assert_eq!(rig.lanes_elsewhere("router").await.unwrap(), []);
    rig.hold().await;
    assert_eq!(rig.lanes_elsewhere("standby").await.unwrap(), lane("{}"));
}

#[tokio::test]
async fn a_router_is_listed_until_it_has_long_been_silent() {
    let rig = shared().await;
    rig.announce("a", 1, &["old"], &[], HOUR).await.unwrap();
    rig.announce("a", 2, &["x", "y"], &[], HOUR).await.unwrap();
    rig.announce("b", 1, &[], &[], HOUR).await.unwrap();
    let [a] = &rig.routers_besides("b").await.unwrap()[..] else { panic!("expected one other router") };
    assert_eq!((a.id.as_str(), a.generation, a.file_routes.join(",")), ("a", 2, "x,y".to_owned()));
    assert!(a.silent_for < HOUR);

    rig.withdraw("a", 2 * HOUR).await.unwrap();
    assert!(rig.routers_besides("b").await.unwrap()[0].silent_for >= 2 * HOUR);
    rig.announce("b", 1, &[], &[], HOUR).await.unwrap();
    assert_eq!(rig.routers_besides("b").await.unwrap(), []);
}

#[tokio::test]
async fn only_the_lanes_of_a_router_without_a_session_are_freed() {
    let rig = Rig::on(Place::postgres().await).await;
    // Advisory locks show across databases.
    let [own, other] = ["own", "other"].map(|name| format!("{name}-{}", uuid::Uuid::now_v7()));
    rig.announce(&other, 0, &[], &[], HOUR).await.unwrap();
    let (mut witness, session) = (rig.appear(&own).await.unwrap().unwrap(), rig.appear(&other).await.unwrap());
    let fence = rig.acquire_lane("radio", &other, HOUR).await.unwrap().unwrap();
    rig.acquire_lane("chat", &own, HOUR).await.unwrap().unwrap();
    assert_eq!(witness.roll().await.unwrap(), [(other.clone(), true)]);
    assert_eq!(witness.free_lanes_of(&other).await.unwrap(), 0);

    drop(session);
    let absent = async { while witness.roll().await.unwrap() != [(other.clone(), false)] {} };
    tokio::time::timeout(Duration::from_secs(30), absent).await.unwrap();
    assert_eq!(witness.free_lanes_of(&other).await.unwrap(), 1);
    assert!(!rig.renew_lane("radio", fence, HOUR, "{}").await.unwrap());
    assert!(rig.acquire_lane("radio", "third", HOUR).await.unwrap().is_some());
    assert!(rig.acquire_lane("chat", "third", HOUR).await.unwrap().is_none());
}
