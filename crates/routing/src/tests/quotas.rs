//! Which allowances a copy draws on, and who may claim an emergency.

use switchyard_model::Priority;

use super::*;

fn quota(spec: Value) -> Resource {
    resource("Quota", "q", spec)
}

fn emergency() -> Envelope {
    Envelope { priority: Priority::Emergency, ..hello() }
}

#[test]
fn each_key_gives_its_own_allowance_and_no_other_does() {
    let others = [
        ("adapter", envelope("c:x", "")),
        ("endpoint", envelope("a:y", "")),
        ("route", envelope("a:z", "")),
        ("sender", Envelope { sender: "n2".to_owned(), ..hello() }),
        ("type", of_kind("notice", "")),
    ];
    for (per, apart) in [
        (json!([]), &[][..]),
        (json!(["adapter"]), &["adapter"]),
        (json!(["endpoint"]), &["adapter", "endpoint", "route"]),
        (json!(["route"]), &["route"]),
        (json!(["sender"]), &["adapter", "sender"]),
        (json!(["pseudonym"]), &["route", "sender"]),
        (json!(["type"]), &["type"]),
        (json!(["route", "type"]), &["route", "type"]),
    ] {
        let table = table(&[
            a_to_b(json!({"sources": ["a:x", "a:y", "c:x"]})),
            route("other", json!({"sources": ["a:z"], "destinations": ["b:x"]})),
            quota(json!({"per": per, "ingress": [{"messages": 1}]})),
        ]);
        let charge = |envelope: &Envelope| first_copy(&table, envelope).charges.remove(0);
        let differing = others.iter().filter(|(_, other)| charge(other) != charge(&hello()));
        assert_eq!(differing.map(|(name, _)| *name).collect::<Vec<_>>(), apart, "{per}");
    }
}

#[test]
fn only_what_matches_is_charged_and_in_its_own_direction() {
    let charges = |resource: Resource, envelope: &Envelope| {
        let table = table(&[a_to_b(json!({})), resource]);
        (first_copy(&table, envelope).charges.len(), reviewed(&table, &table, envelope, NOW).unwrap().charges.len())
    };
    let (notices, rate) = (json!({"types": ["notice"]}), json!({"messages": 1}));
    for (resource, expected) in [
        (quota(json!({"match": notices, "ingress": [rate]})), (1, 0)),
        (quota(json!({"match": notices, "egress": [rate]})), (0, 1)),
        (policy("p", notices, json!({"rateLimit": rate})), (1, 0)),
    ] {
        assert_eq!(charges(resource.clone(), &of_kind("notice", "")), expected);
        assert_eq!(charges(resource, &hello()), (0, 0));
    }
}

#[test]
fn an_egress_budget_goes_by_the_destination() {
    let budget = json!({"per": ["adapter"], "egress": [{"messages": 1}], "exemptEmergency": true});
    let (table, message) = (table(&[a_to_b(json!({"destinations": ["b:x", "b:y", "c:x"]})), quota(budget)]), hello());
    let charge = |copy| table.review(waiting(&message, copy), &ALL_UP, NOW).unwrap().charges.remove(0);
    let plan = table.plan(&message, &ALL_UP);
    let charges: Vec<_> = plan.iter().map(charge).collect();
    assert!(charges[0] == charges[1] && charges[0] != charges[2]);
    assert!(charges[0].limit.is_blanket && charges[0].limit.exempts_emergency);

    let own_words = Waiting { route: "@node", ..waiting(&message, &plan[0]) };
    assert_eq!(table.review(own_words, &ALL_UP, NOW).unwrap().charges, charges[..1]);
}

#[test]
fn a_cap_is_shared_as_its_keys_say() {
    let table = table(&[
        a_to_b(json!({"destinations": ["b:x", "b:y", "c:x", "d:x"]})),
        quota(json!({"match": {"destinations": ["b:#", "c:#"]}, "per": ["adapter"], "maxQueued": 5})),
        resource("Quota", "large", json!({"maxStoredBytes": 900})),
        resource("Quota", "small", json!({"maxStoredBytes": 500})),
    ]);
    assert_eq!(table.caps("r", "b:x")[0].max, 5);
    assert_eq!(table.caps("r", "b:x"), table.caps("r", "b:y"));
    assert_ne!(table.caps("r", "b:x"), table.caps("r", "c:x"));
    assert_eq!(table.caps("r", "d:x"), []);
    assert_eq!(table.max_stored_bytes(), Some(500));
}

#[test]
fn an_emergency_needs_a_grant() {
    let granting = table(&[a_to_b(json!({})), quota(json!({"match": {"senders": ["n1"]}, "grantEmergency": true}))]);
    let priority = |table: &RouteTable, envelope: Envelope| first_copy(table, &envelope).priority;
    assert_eq!(priority(&table(&[a_to_b(json!({})), quota(json!({"maxQueued": 1}))]), emergency()), Priority::High);
    assert_eq!(priority(&granting, emergency()), Priority::Emergency);
    assert_eq!(priority(&granting, Envelope { sender: "n2".to_owned(), ..emergency() }), Priority::High);
    assert_eq!(priority(&granting, hello()), Priority::Normal);
    assert_eq!(priority(&table(&[a_to_b(json!({"priority": "emergency"}))]), hello()), Priority::Emergency);
    assert_eq!(priority(&table(&[a_to_b(json!({"priority": "bulk"}))]), emergency()), Priority::Bulk);
}

#[test]
fn an_emergency_lifts_no_denial_and_no_ingress_limit() {
    let grant = quota(
        json!({"grantEmergency": true, "exemptEmergency": true, "per": ["sender"], "ingress": [{"messages": 1}]}),
    );
    let granted = table(&[a_to_b(json!({})), grant, policy("p", json!({}), json!({"action": "deny"}))]);
    let copy = first_copy(&granted, &emergency());
    assert_eq!((copy.priority, copy.refused), (Priority::Emergency, Some(Reason::PolicyDenied)));
    assert!(!copy.charges[0].limit.exempts_emergency);

    let only_emergencies = policy("p", json!({"priorities": ["emergency"]}), json!({"action": "allow"}));
    let ungranted = table(&[a_to_b(json!({"defaultAction": "deny"})), only_emergencies]);
    assert_eq!(copies(&ungranted, &emergency()), ["r b:x POLICY_DENIED"]);
}

#[test]
fn a_refused_copy_draws_only_on_its_senders_own_allowance() {
    let charges = |per: Value| {
        let limit = quota(json!({"per": per, "ingress": [{"messages": 1}]}));
        let denying = table(&[a_to_b(json!({})), limit, policy("p", json!({}), json!({"action": "deny"}))]);
        first_copy(&denying, &hello()).charges.len()
    };
    assert_eq!([json!([]), json!(["route"]), json!(["sender"]), json!(["pseudonym"])].map(charges), [0, 0, 1, 1]);
}

#[test]
fn a_type_in_another_case_gets_no_allowance_of_its_own() {
    let table = table(&[a_to_b(json!({})), quota(json!({"per": ["type"], "ingress": [{"messages": 1}]}))]);
    assert_eq!(first_copy(&table, &of_kind("TEXT", "")).charges, first_copy(&table, &hello()).charges);
}
