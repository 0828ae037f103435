//! Applied resources and tokens.

use switchyard_store::{Place, StoredResource, TokenRecord};

use crate::rig::*;

on_both_engines!(
    a_swap_changes_everything_or_nothing,
    no_concurrent_swap_is_lost_or_seen_in_part,
    the_last_hundred_generations_remember_what_they_replaced,
    a_value_that_changed_while_it_was_resealed_is_kept,
    a_token_is_found_by_its_hash_until_it_is_removed,
    a_tokens_name_cannot_be_taken_over,
);

fn resource(kind: &str, name: &str, sealed: &[u8]) -> StoredResource {
    StoredResource { kind: kind.to_owned(), name: name.to_owned(), sealed: sealed.to_vec() }
}

async fn a_swap_changes_everything_or_nothing(rig: Rig) {
    assert_eq!(rig.resources().await.unwrap(), (0, Vec::new()));
    let first = [resource("Route", "a", b"1"), resource("Adapter", "a", b"1")];
    assert!(rig.swap_resources(0, &first, &[], "test").await.unwrap());
    for wrong in [0, 2, u64::MAX] {
        assert!(!rig.swap_resources(wrong, &[resource("Route", "b", b"x")], &[("Route", "a")], "test").await.unwrap());
    }
    assert_eq!(rig.generation().await.unwrap(), 1);

    assert!(rig.swap_resources(1, &[resource("Route", "a", b"2")], &[("Adapter", "a")], "test").await.unwrap());
    assert_eq!(rig.reopen().await.resources().await.unwrap(), (2, vec![resource("Route", "a", b"2")]));
}

async fn no_concurrent_swap_is_lost_or_seen_in_part(rig: Rig) {
    let writers = (0..5).map(|writer| {
        let store = rig.store.clone();
        async move {
            for round in 0..4 {
                let pair = ["Route", "Adapter"].map(|kind| resource(kind, &format!("{writer}-{round}"), b""));
                loop {
                    let (generation, resources) = store.resources().await.unwrap();
                    assert_eq!(resources.len() as u64, 2 * generation);
                    if store.swap_resources(generation, &pair, &[], "test").await.unwrap() {
                        break;
                    }
                }
            }
        }
    });
    together(writers).await;
    let (generation, resources) = rig.resources().await.unwrap();
    assert_eq!((generation, resources.len()), (20, 40));
}

async fn the_last_hundred_generations_remember_what_they_replaced(rig: Rig) {
    assert_eq!(rig.earliest_generation().await.unwrap(), None);
    for generation in 0..102 {
        rig.swap_resources(generation, &[resource("Route", "a", &[generation as u8 + 1])], &[], "ann").await.unwrap();
    }
    rig.swap_resources(102, &[resource("Route", "b", b"")], &[("Route", "a")], "bob").await.unwrap();

    assert_eq!(rig.earliest_generation().await.unwrap(), Some(3));
    let mut changed = rig.resources_changed_since(50).await.unwrap();
    changed.sort();
    assert_eq!(changed, [("Route".into(), "a".into(), Some(vec![50])), ("Route".into(), "b".into(), None)]);
    let revisions = rig.revisions(101, 103).await.unwrap();
    let told: Vec<_> =
        revisions.iter().map(|it| (it.generation, &*it.actor, &*it.name, it.is_created, it.is_deleted)).collect();
    assert_eq!(told, [(103, "bob", "a", false, true), (103, "bob", "b", true, false), (102, "ann", "a", false, false)]);
}

async fn a_value_that_changed_while_it_was_resealed_is_kept(rig: Rig) {
    rig.swap_resources(0, &[resource("Route", "a", b"old"), resource("Route", "b", b"old")], &[], "test")
        .await
        .unwrap();
    let read = rig.sealed_after(&Place::beginnings()[0], 9).await.unwrap();
    assert_eq!(rig.sealed_after(&read[0].0, 9).await.unwrap(), read[1..]);
    rig.swap_resources(1, &[resource("Route", "b", b"edited")], &[], "test").await.unwrap();

    let values: Vec<_> = read.iter().map(|(place, old)| (place, &old[..], b"resealed".to_vec())).collect();
    rig.replace_sealed(&values).await.unwrap();
    let mut stored = rig.resources().await.unwrap().1;
    stored.sort_by(|a, b| a.name.cmp(&b.name));
    assert_eq!(stored, [resource("Route", "a", b"resealed"), resource("Route", "b", b"edited")]);
}

fn token(name: &str, adapter: Option<&str>) -> TokenRecord {
    TokenRecord {
        name: name.to_owned(),
        adapter: adapter.map(str::to_owned),
        scope: Some("viewer".to_owned()),
        created_at: at(0),
        expires_at: Some(at(9)),
    }
}

async fn a_token_is_found_by_its_hash_until_it_is_removed(rig: Rig) {
    let (pod, admin) = (token("pod", Some("radio")), token("admin", None));
    assert!(rig.add_token(&pod, b"one").await.unwrap() && rig.add_token(&admin, b"two").await.unwrap());
    assert_eq!(rig.token_with_hash(b"one").await.unwrap(), Some(pod.clone()));
    assert_eq!(rig.token_with_hash(b"on").await.unwrap(), None);
    assert_eq!(rig.tokens().await.unwrap(), [admin.clone(), pod]);

    assert!(rig.remove_token("pod").await.unwrap());
    assert!(!rig.remove_token("pod").await.unwrap());
    assert_eq!(rig.token_with_hash(b"one").await.unwrap(), None);
    assert_eq!(rig.tokens().await.unwrap(), [admin]);
}

async fn a_tokens_name_cannot_be_taken_over(rig: Rig) {
    let pod = token("pod", Some("radio"));
    rig.add_token(&pod, b"one").await.unwrap();
    assert!(!rig.add_token(&token("pod", None), b"two").await.unwrap());
    assert_eq!(rig.token_with_hash(b"two").await.unwrap(), None);
    assert_eq!(rig.tokens().await.unwrap(), [pod]);
}
