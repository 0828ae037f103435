//! What two mirrors promise their users.

mod bad_peers;
mod rig;

use futures_util::future::join_all;
use serde_json::json;
use switchyard_drop_protocol::{Action, DepositState, IdResult, Rule, Selection, Takedown};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use self::rig::{Site, cut, join, link, lossy, new_key, until};
use crate::{
    DropError::{Absent, Behind, Denied, Expired},
    books::{Books, TOMBSTONE_BYTES},
    now,
};

async fn pair() -> (Site, Site) {
    (Site::sqlite("host").await, Site::sqlite("mirror").await)
}

async fn used_bytes(site: &Site) -> u64 {
    let totals = site.engine.store().drop_accounts(vec![switchyard_store::TOTALS]).await.unwrap();
    Books::open(totals, now()).unwrap().totals.allowance.used
}

#[tokio::test]
async fn what_was_left_before_opting_in_outlives_its_host() {
    let ((host, mirror), key) = (pair().await, new_key());
    let first = host.put(&key, b"first", json!({"scope": "one host", "basis": "verified"})).await;
    host.put(&key, b"second", json!({"supersedes": first, "once": true, "ttl_secs": 600})).await;
    let others = new_key();
    join_all((0..1100).map(|_| host.put(&others, b"", json!({"namespace": "concealed"})))).await;
    for _ in 0..3 {
        host.put(&others, &[7; 1 << 20], json!({"tier": "sealed"})).await;
    }
    let link = join(&host, &mirror).await;
    mirror.catch_up().await;
    assert_eq!(mirror.held().await, host.held().await);
    assert_eq!(used_bytes(&mirror).await, used_bytes(&host).await);
    assert_eq!(mirror.metric("mirror_changes_total{kind=\"copy\"}"), Some(1105));

    cut(link).await;
    host.engine.stop().await;
    let deposits = mirror.get(&key).await.unwrap();
    assert_eq!(deposits.iter().map(|it| &it.payload.0[..]).collect::<Vec<_>>(), [&b"first"[..], b"second"]);
    assert_eq!(deposits[0].superseded_by, [deposits[1].id.clone()]);
}

#[tokio::test]
async fn states_converge_from_either_side_over_a_link_that_loses_answers() {
    let ((host, mirror), key) = (pair().await, new_key());
    let put = async |fields| host.put(&key, b"x", fields).await;
    let (read, deleted, taken_down) = (put(json!({})).await, put(json!({})).await, put(json!({})).await);
    let once = put(json!({"once": true, "supersedes": read})).await;
    let theirs = mirror.put(&key, b"y", json!({})).await;
    let first_link = join(&host, &mirror).await;
    tokio::join!(host.catch_up(), mirror.catch_up());
    cut(first_link).await;

    let delivered_at = mirror.get(&key).await.unwrap()[0].delivered_at;
    host.get(&key).await.unwrap();
    assert_eq!(host.settle_one(Action::Read, &key, &read).await, IdResult::Read);
    assert_eq!(host.settle_one(Action::Delete, &key, &deleted).await, IdResult::Deleted);
    assert_eq!(mirror.settle_one(Action::Read, &key, &deleted).await, IdResult::Read);
    assert_eq!(mirror.settle_one(Action::Read, &key, &once).await, IdResult::Read);
    mirror.take_down(Takedown { ids: vec![taken_down], rule: Rule::TargetsPerson }).await.unwrap();

    let _link =
        [host.follow(&mirror, lossy(mirror.caller_for(&host))), mirror.follow(&host, lossy(host.caller_for(&mirror)))];
    let expected = vec![
        (read, DepositState::Read, delivered_at, vec![once]),
        (theirs, DepositState::Delivered, delivered_at, vec![]),
    ];
    for site in [&host, &mirror] {
        let states =
            async || site.held().await.into_iter().map(|it| (it.id, it.state, it.delivered_at, it.superseded_by));
        until(expected.clone(), async || states().await.collect()).await;
        assert_eq!(site.stats().await.unwrap().takedowns["TARGETS_PERSON"], 1);
    }
    until(true, async || host.held().await == mirror.held().await).await;
}

#[tokio::test]
async fn a_copy_expires_with_its_original_and_the_two_then_rest() {
    let ((host, mirror), key) = (pair().await, new_key());
    let _link = join(&host, &mirror).await;
    let kept = host.put(&key, b"claim", json!({})).await;
    let correction = host.put(&key, b"correction", json!({"supersedes": kept, "ttl_secs": 2})).await;
    for site in [&host, &mirror] {
        let corrections = async || site.held().await.into_iter().map(|it| it.superseded_by).collect::<Vec<_>>();
        until(vec![vec![correction.clone()]], corrections).await;
        until(IdResult::Expired, async || site.settle_one(Action::Read, &key, &correction).await).await;
    }
    for site in [&host, &mirror, &host, &mirror] {
        site.catch_up().await;
    }
    for site in [&host, &mirror] {
        assert!(!site.engine.store().has_pending_changes().await.unwrap());
        assert_eq!(site.read_mirroring().await.unwrap().mirroring().unwrap().unwrap().tombstones, 0);
    }
}

#[tokio::test]
async fn every_kind_of_nothing_is_unknown_until_the_host_is_back_or_let_go() {
    let ((host, mirror), key, nobody) = (pair().await, new_key(), new_key());
    mirror.opt_in(&host, true).await;
    assert_eq!(mirror.ids(&nobody).await, Err(Behind), "never synced");
    let link = join(&host, &mirror).await;
    let seen = host.put(&key, b"seen", json!({})).await;
    until(Err(Absent), async || mirror.ids(&nobody).await).await;
    let cursor = mirror.select(&key, Selection::default()).await.unwrap().resume_cursor;
    mirror.settle_one(Action::Read, &key, &seen).await;

    cut(link).await;
    let unseen = host.put(&key, b"unseen", json!({})).await;
    let selections = [
        Selection { unseen: true, ..Selection::default() },
        Selection { cursor: Some(cursor), wait_secs: 1, ..Selection::default() },
        Selection { id: Some(unseen.clone()), ..Selection::default() },
    ];
    for selection in selections {
        assert_eq!(mirror.select(&key, selection).await.err(), Some(Behind));
    }
    assert_eq!(mirror.settle_one(Action::Delete, &key, &unseen).await, IdResult::Unknown);
    let takedown = mirror.take_down(Takedown { ids: vec![unseen], rule: Rule::Other }).await.unwrap();
    assert_eq!(takedown.outcomes[0].result, IdResult::Unknown);
    assert_eq!((mirror.ids(&nobody).await, mirror.pry(&nobody, "default").await), (Err(Behind), Err(Behind)));
    assert_eq!((mirror.pry(&key, "default").await, mirror.pry(&key, "concealed").await), (Err(Denied), Err(Absent)));
    assert_eq!(mirror.ids(&key).await, Ok(vec![seen]));
    until(true, async || mirror.metric("mirror_lag_seconds{peer=\"host\"}") > Some(1)).await;

    mirror.opt_in(&host, false).await;
    assert_eq!(mirror.ids(&nobody).await, Err(Absent));
    until(None, async || mirror.metric("mirror_lag_seconds{peer=\"host\"}")).await;
}

#[tokio::test]
async fn nothing_crosses_unless_both_have_opted_in_and_that_can_change_on_a_live_link() {
    let ((host, mirror), key) = (pair().await, new_key());
    host.opt_in(&mirror, false).await;
    mirror.opt_in(&host, true).await;
    let (first, _link) = (host.put(&key, b"1", json!({})).await, link(&host, &mirror));
    let request = super::wire::encode(&super::wire::Request::Changes { after: 0 });
    assert!(host.caller_for(&mirror)(request).await.unwrap_err().contains("mirrorDeadDrop"));
    assert_eq!(mirror.ids(&key).await, Err(Behind));
    assert_eq!([&host, &mirror].map(|site| site.capabilities().unwrap().mirrors), [0, 1]);

    host.opt_in(&mirror, true).await;
    until(Ok(vec![first.clone()]), async || mirror.ids(&key).await).await;
    host.opt_in(&mirror, false).await;
    assert_eq!(host.settle_one(Action::Delete, &key, &first).await, IdResult::Deleted);
    let second = host.put(&key, b"2", json!({})).await;
    assert_eq!(mirror.ids(&key).await, Ok(vec![first]));
    host.opt_in(&mirror, true).await;
    tokio::join!(host.catch_up(), mirror.catch_up());
    assert_eq!([host.held_ids().await, mirror.held_ids().await], [[second.clone()], [second]]);
}

#[tokio::test]
async fn a_drop_that_never_had_a_mirror_keeps_no_tombstone() {
    let (site, key) = (Site::sqlite("alone").await, new_key());
    let id = site.put(&key, b"x", json!({})).await;
    assert_eq!(site.settle_one(Action::Delete, &key, &id).await, IdResult::Deleted);
    assert_eq!(used_bytes(&site).await, 0);
    assert!(site.read_mirroring().await.unwrap().mirroring().unwrap().is_none());
}

#[tokio::test]
async fn a_restored_host_loses_what_was_deleted_and_gets_back_what_was_not() {
    let ((host, mirror), key) = (pair().await, new_key());
    host.opt_in(&mirror, true).await;
    let deleted_here = host.put(&key, b"1", json!({})).await;
    let deleted_there = host.put(&key, b"2", json!({})).await;
    let link_before = join(&host, &mirror).await;
    tokio::join!(host.catch_up(), mirror.catch_up());
    cut(link_before).await;
    let export = host.export(None).await.unwrap();
    let (host, restored) = host.backed_up().await;

    let first_link = link(&host, &mirror);
    let after_the_backup = host.put(&key, b"3", json!({})).await;
    host.settle_one(Action::Delete, &key, &deleted_here).await;
    mirror.settle_one(Action::Delete, &key, &deleted_there).await;
    until(vec![after_the_backup.clone()], async || mirror.held_ids().await).await;
    cut(first_link).await;

    // Collecting makes the deleted ones news, which the restored host then offers.
    assert_eq!(restored.ids(&key).await, Ok(vec![deleted_here, deleted_there]));
    let after_the_restore = restored.put(&key, b"4", json!({})).await;
    let _link = link(&restored, &mirror);
    mirror.catch_up().await;
    assert_eq!(mirror.held_ids().await, [after_the_backup, after_the_restore]);
    restored.catch_up().await;
    assert_eq!(restored.held_ids().await, mirror.held_ids().await);
    assert_eq!(restored.import(export).await.unwrap().expired, 2);
}

#[tokio::test]
async fn a_host_that_starts_again_with_nothing_is_refilled() {
    let ((host, mirror), key) = (pair().await, new_key());
    let id = host.put(&key, b"x", json!({})).await;
    let first_link = join(&host, &mirror).await;
    mirror.catch_up().await;
    cut(first_link).await;

    // The same identity, with other storage and index keys.
    let rebuilt = Site::sqlite("host").await;
    rebuilt.opt_in(&mirror, true).await;
    let _link = [rebuilt.follow(&mirror, mirror.caller_for(&host)), mirror.follow(&host, rebuilt.caller_for(&mirror))];
    until(IdResult::Deleted, async || rebuilt.settle_one(Action::Delete, &key, &id).await).await;
    until(Err(Expired), async || mirror.ids(&key).await).await;
}

#[tokio::test]
async fn a_full_mirror_is_behind_and_still_takes_deletions() {
    let ((host, mirror), key, nobody) = (pair().await, new_key(), new_key());
    mirror.set_terms(json!({"maxTotalBytes": 65_536})).await;
    let mut ids = Vec::new();
    for _ in 0..9 {
        ids.push(host.put(&key, &[0; 7500], json!({})).await);
    }
    let _link = join(&host, &mirror).await;
    mirror.has_missed("no_room").await;
    until(8, async || mirror.held_ids().await.len()).await;
    assert_eq!(mirror.ids(&nobody).await, Err(Behind));

    host.settle_one(Action::Delete, &key, &ids[0]).await;
    until(Err(Absent), async || mirror.ids(&nobody).await).await;
    assert_eq!(mirror.held_ids().await, ids[1..]);
    assert_eq!(used_bytes(&mirror).await, 8 * (7500 + 512) + TOMBSTONE_BYTES);
}

#[tokio::test]
async fn what_the_mirrors_terms_exclude_waits_for_them_and_holds_up_nothing_else() {
    let ((host, mirror), key) = (pair().await, new_key());
    host.set_terms(json!({"namespaces": [{"name": "team", "concealed": true}]})).await;
    mirror.set_terms(json!({"maxDepositBytes": 10, "namespaces": [{"name": "team"}]})).await;
    host.put(&key, &[0; 11], json!({})).await;
    host.put(&key, b"hush", json!({"namespace": "team"})).await;
    let small = host.put(&key, b"small", json!({})).await;
    let _link = join(&host, &mirror).await;
    tokio::join!(mirror.has_missed("too_large"), mirror.has_missed("not_concealed"));
    until(vec![small], async || mirror.held_ids().await).await;
    assert_eq!(mirror.pry(&key, "team").await, Err(Behind));

    mirror.set_terms(json!({})).await;
    mirror.catch_up().await;
    assert_eq!(mirror.held_ids().await, host.held_ids().await);
    assert_eq!(mirror.pry(&key, "team").await.map_err(|error| error == Denied), Err(false));
}

#[tokio::test]
async fn the_mirrors_reviewer_sees_each_open_copy_first_and_its_refusal_holds_on_both_sides() {
    let ((host, mirror), key) = (pair().await, new_key());
    let reviewer = TcpListener::bind("127.0.0.1:0").await.unwrap();
    mirror.set_terms(json!({"reviewerUrl": format!("http://{}/", reviewer.local_addr().unwrap())})).await;
    host.put(&key, b"open", json!({})).await;
    let sealed = host.put(&key, b"sealed", json!({"tier": "sealed"})).await;
    let _link = join(&host, &mirror).await;
    let answer = async |body: &str| {
        let (mut stream, mut request) = (reviewer.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"}") {
            assert!(stream.read_buf(&mut request).await.unwrap() > 0);
        }
        let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(response.as_bytes()).await.unwrap();
    };

    answer("no decision").await;
    mirror.has_missed("unreviewed").await;
    until(Ok(vec![sealed.clone()]), async || mirror.ids(&key).await).await;
    assert!(!mirror.has_caught_up().await.unwrap());
    answer(r#"{"decision": "refuse", "rule": "TARGETS_PERSON"}"#).await;
    until(vec![sealed.clone()], async || host.held_ids().await).await;
    mirror.catch_up().await;
    assert_eq!(mirror.held_ids().await, [sealed]);
    assert_eq!(host.stats().await.unwrap().takedowns["TARGETS_PERSON"], 1);
}

/// The link is on one router, and the public on the other.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_router_says_nothing_of_what_the_other_backbone_has_acknowledged() {
    let (lone, [linked, other]) = (Site::sqlite("lone").await, Site::postgres("cluster").await);
    lone.opt_in(&linked, true).await;
    linked.opt_in(&lone, true).await;
    other.engine.refresh().await.unwrap();
    let _link = link(&lone, &linked);
    tokio::join!(lone.catch_up(), other.catch_up());

    let cross = async |from: &Site, to: &Site| {
        for _ in 0..3 {
            let key = new_key();
            let id = from.put(&key, b"x", json!({})).await;
            let at_once = to.ids(&key).await;
            assert!(at_once == Ok(vec![id.clone()]) || at_once == Err(Behind), "{at_once:?}");
            until(IdResult::Read, async || to.settle_one(Action::Read, &key, &id).await).await;
        }
    };
    let ways = [(&lone, &other), (&other, &lone), (&linked, &lone)];
    join_all(ways.iter().cycle().take(12).map(|(from, to)| cross(from, to))).await;
    until(true, async || lone.held().await == other.held().await).await;
    let held = lone.held().await;
    assert_eq!(held.iter().filter(|deposit| deposit.state == DepositState::Read).count(), 36);
}
