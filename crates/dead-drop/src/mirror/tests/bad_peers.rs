//! What a peer cannot do, whatever it sends.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use serde_json::json;
use switchyard_drop_protocol::Action;
use switchyard_engine::Caller;

use super::{
    pair,
    rig::{Site, cut, join, new_key, until},
};
use crate::{
    DropError::Behind,
    contents::Contents,
    ids,
    mirror::wire::{self, Change, Copied, Fate, Id, MAX_CHANGES, Page, Request},
};

/// Changes what an honest peer answers. The count is of the pages that it has given.
fn altered(
    call: Caller,
    page: impl Fn(&mut Page) + Send + Sync + 'static,
    contents: fn(&mut Contents),
) -> (Caller, Arc<AtomicU64>) {
    let (page, pages) = (Arc::new(page), Arc::new(AtomicU64::new(0)));
    let count = pages.clone();
    let caller: Caller = Arc::new(move |request| {
        let is_for_changes = matches!(minicbor::decode(&request).unwrap(), Request::Changes { .. });
        let (answer, page, pages) = (call(request), page.clone(), pages.clone());
        Box::pin(async move {
            let answer = answer.await?;
            if is_for_changes {
                let mut given = minicbor::decode(&answer).unwrap();
                page(&mut given);
                pages.fetch_add(1, Ordering::Relaxed);
                return Ok(wire::encode(&given));
            }
            let mut copies: Vec<Copied> = minicbor::decode(&answer).unwrap();
            copies.iter_mut().filter_map(|copy| copy.contents.as_mut()).for_each(contents);
            Ok(wire::encode(&copies))
        })
    });
    (caller, count)
}

async fn has_acted_on(pages: &AtomicU64) {
    until(true, async || pages.load(Ordering::Relaxed) >= 2).await;
}

fn deletion(id: Id) -> Change {
    Change { id, expires_at: i64::MAX, fate: Fate::Gone("deleted".to_owned()) }
}

#[tokio::test]
async fn a_peer_neither_sees_nor_deletes_what_another_peer_left() {
    let (hub, one, other, key) =
        (Site::sqlite("hub").await, Site::sqlite("a").await, Site::sqlite("b").await, new_key());
    let (own, theirs) = (hub.put(&key, b"hub", json!({})).await, other.put(&key, b"b", json!({})).await);
    let (link, _other_link) = (join(&hub, &one).await, join(&hub, &other).await);
    hub.catch_up().await;
    one.catch_up().await;
    assert_eq!(one.held_ids().await, std::slice::from_ref(&own));
    one.settle_one(Action::Delete, &key, &own).await;
    until(vec![theirs.clone()], async || other.held_ids().await).await;
    cut(link).await;

    let (id, id_key) = (Id::from(ids::parse(&theirs).unwrap()), other.id_key.bytes);
    // Once as it is, and once with the key that it would know if it had mirrored with the other itself.
    for stolen_key in [None, Some(id_key.into())] {
        let meddle = move |page: &mut Page| {
            page.shared_keys.extend(stolen_key);
            page.changes.push(deletion(id));
        };
        let (call, pages) = altered(one.caller_for(&hub), meddle, |_| {});
        let _link = hub.follow(&one, call);
        has_acted_on(&pages).await;
        assert_eq!(hub.held_ids().await, std::slice::from_ref(&theirs));
        let ask = |request| hub.caller_for(&one)(wire::encode(&request));
        assert!(ask(Request::Copies { ids: vec![id] }).await.is_err());
        let page: Page = minicbor::decode(&ask(Request::Changes { after: 0 }).await.unwrap()).unwrap();
        assert!(page.changes.iter().all(|change| change.id != id));
    }
}

#[tokio::test]
async fn a_page_that_is_not_valid_changes_nothing() {
    let ((host, mirror), key) = (pair().await, new_key());
    host.put(&key, b"x", json!({})).await;
    cut(join(&host, &mirror).await).await;
    let faults: [fn(&mut Page); 5] = [
        |page| page.changes.push(deletion([1; 32].into())),
        |page| page.changes.extend(page.changes.clone()),
        |page| page.changes[0].fate = Fate::Gone("x".repeat(1 << 20)),
        |page| page.shared_keys = (0..17).map(|key| [key; 16].into()).collect(),
        |page| page.cursor = -1,
    ];
    for fault in faults {
        let (call, pages) = altered(host.caller_for(&mirror), fault, |_| {});
        let _link = mirror.follow(&host, call);
        has_acted_on(&pages).await;
        assert_eq!(mirror.ids(&key).await, Err(Behind));
    }
}

#[tokio::test]
async fn a_copy_must_be_under_its_own_claim_key_and_pass_the_patterns() {
    let ((host, mirror), key) = (pair().await, new_key());
    host.put(&key, &[b' '; 200], json!({})).await;
    cut(join(&host, &mirror).await).await;
    let (call, _) = altered(host.caller_for(&mirror), |_| {}, |contents| contents.claim_key[0] ^= 1);
    let link = mirror.follow(&host, call);
    mirror.has_missed("invalid").await;
    assert_eq!((mirror.held().await, mirror.ids(&key).await), (Vec::new(), Err(Behind)));
    drop(link);

    let leak = |contents: &mut Contents| {
        contents.payload = format!("{:200}", format!("-----BEGIN {0}-----\n{1}", "PRIVATE KEY", "A".repeat(64))).into();
    };
    let _link = mirror.follow(&host, altered(host.caller_for(&mirror), |_| {}, leak).0);
    until(1, async || mirror.stats().await.unwrap().refusals["PRIVATE_KEY"]).await;
    assert_eq!(mirror.held().await, []);
}

#[tokio::test]
async fn a_request_is_bounded() {
    let ((host, mirror), key) = (pair().await, new_key());
    host.opt_in(&mirror, true).await;
    let mut large = Vec::new();
    for _ in 0..2 {
        large.push(Id::from(ids::parse(&host.put(&key, &[0; 1 << 20], json!({"tier": "sealed"})).await).unwrap()));
    }
    let copies = |ids| wire::encode(&Request::Copies { ids });
    let call = host.caller_for(&mirror);
    assert!(call(copies(vec![large[0]])).await.unwrap().len() > 1 << 20);
    for request in [Vec::new(), vec![0x9f; 1 << 20], copies(vec![large[0]; MAX_CHANGES + 1]), copies(large)] {
        assert!(call(request).await.unwrap_err().ends_with("is not valid"));
    }
}
