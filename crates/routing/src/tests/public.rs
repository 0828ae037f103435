//! What a public node lets its routes reach.

use switchyard_model::Exposure;

use super::*;

fn service(more: Value) -> Resource {
    let mut spec = json!({"type": "chat", "ingress": ["a"], "egress": ["b", "radio"]});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    resource("PublicService", "s", spec)
}

#[test]
fn a_routed_service_makes_a_node_public_unless_the_node_says_otherwise() {
    let is_public =
        |public, resources: &[Resource]| table_with(&Settings { public, ..Settings::default() }, resources).is_public();
    assert!(is_public(None, &[service(json!({}))]) && is_public(Some(true), &[]));
    assert!(!is_public(None, &[]) && !is_public(Some(false), &[service(json!({}))]));
    assert!(!is_public(None, &[resource("PublicService", "s", json!({"type": "dead-drop"}))]));
}

#[test]
fn a_route_that_exposes_more_is_not_in_force_and_says_where() {
    for (more, fields) in [
        (json!({}), &[][..]),
        (json!({"sources": ["a:x", "b:x"]}), &["spec.sources[1]"]),
        (json!({"destinations": ["api:x", "b:x"]}), &["spec.destinations[0]"]),
        (json!({"identityMode": "linked"}), &["spec.sources[0]", "spec.destinations[0]"]),
    ] {
        let resources = [a_to_b(more), service(json!({}))];
        let refusals = Exposure::of(None, &resources).unwrap().refusals(resources[0].as_route().unwrap());
        assert_eq!(refusals.iter().map(|problem| &problem.field).collect::<Vec<_>>(), fields);
        assert_eq!(copies(&table(&resources), &hello()).is_empty(), !fields.is_empty());
    }
}

#[test]
fn a_public_node_has_longer_aliases_strips_positions_and_keeps_nothing_beyond_its_terms() {
    let to_radio = a_to_b(json!({"destinations": ["radio:x"]}));
    let public = table(&[to_radio.clone(), service(json!({"maxTtl": "1h"}))]);
    assert_eq!((table(&[to_radio]).alias_style("a").length, public.alias_style("a").length), (4, 8));
    assert_eq!(copies(&public, &of_kind("location", "1,2")), ["r radio:x LOCATION_STRIPPED"]);
    assert_eq!(first_copy(&public, &hello()).expires_at.duration_since(NOW).as_secs(), 3600);
}

#[test]
fn a_redirect_reaches_nothing_unlisted_at_arrival_or_at_sending() {
    let redirected = [a_to_b(json!({})), policy("p", json!({}), json!({"redirect": ["c:x"]}))];
    let (private, public) = (table(&redirected), table(&[&redirected[..], &[service(json!({}))]].concat()));
    assert_eq!(copies(&public, &hello()), ["r c:x POLICY_DENIED"]);
    assert_eq!(reviewed(&private, &private, &hello(), NOW).err(), None);
    assert_eq!(reviewed(&private, &public, &hello(), NOW).err(), Some(Withheld::Refused(Reason::PolicyDenied)));
}
