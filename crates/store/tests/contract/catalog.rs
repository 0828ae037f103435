//! Applied resources and tokens.

use switchyard_store::{StoredResource, TokenRecord};

use crate::rig::*;

on_both_engines!(
    a_swap_changes_everything_or_nothing,
    no_concurrent_swap_is_lost_or_seen_in_part,
    a_token_is_found_by_its_hash_until_it_is_removed,
    a_tokens_name_cannot_be_taken_over,
);

fn resource(kind: &str, name: &str, sealed: &[u8]) -> StoredResource {
    StoredResource { kind: kind.to_owned(), name: name.to_owned(), sealed: sealed.to_vec() }
}

async fn a_swap_changes_everything_or_nothing(rig: Rig) {
    assert_eq!(rig.resources().await.unwrap(), (0, Vec::new()));
    let first = [resource("Route", "a", b"1"), resource("Adapter", "a", b"1")];
    assert!(rig.swap_resources(0, &first, &[]).await.unwrap());
    for wrong in [0, 2, u64::MAX] {
        assert!(!rig.swap_resources(wrong, &[resource("Route", "b", b"x")], &[("Route", "a")]).await.unwrap());
    }
    assert_eq!(rig.generation().await.unwrap(), 1);

    assert!(rig.swap_resources(1, &[resource("Route", "a", b"2")], &[("Adapter", "a")]).await.unwrap());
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
                    if store.swap_resources(generation, &pair, &[]).await.unwrap() {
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

fn token(name: &str, adapter: Option<&str>) -> TokenRecord {
    TokenRecord { name: name.to_owned(), adapter: adapter.map(str::to_owned), created_at: at(0) }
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
