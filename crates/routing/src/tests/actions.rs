//! What each rule of a Policy does when a message arrives.

use switchyard_model::{IdentityMode, LocationRule, Presentation, Vouched};

use super::*;

/// The policies are named `p0`, `p1` and so on, and match everything.
fn ruled(route: Value, rules: &[Value]) -> RouteTable {
    let policies =
        rules.iter().enumerate().map(|(index, rules)| policy(&format!("p{index}"), json!({}), rules.clone()));
    table(&policies.chain([a_to_b(route)]).collect::<Vec<_>>())
}

fn fate(rules: &[Value], envelope: &Envelope) -> Option<Reason> {
    first_copy(&ruled(json!({}), rules), envelope).refused
}

fn presentation(fields: Value) -> Presentation {
    serde_json::from_value(fields).unwrap()
}

fn to_b(name: &str, rules: Value) -> Resource {
    policy(name, json!({"destinations": ["b:x"]}), rules)
}

#[test]
fn deny_and_drop_win_over_allow_in_either_order() {
    let allow = json!({"action": "allow"});
    assert_eq!(fate(std::slice::from_ref(&allow), &hello()), None);
    for (action, reason) in [("deny", Reason::PolicyDenied), ("drop", Reason::PolicyDropped)] {
        assert_eq!(fate(&[allow.clone(), json!({"action": action})], &hello()), Some(reason));
        assert_eq!(fate(&[json!({"action": action}), allow.clone()], &hello()), Some(reason));
    }
}

#[test]
fn a_route_that_denies_by_default_needs_an_allow() {
    let fate = |rules| first_copy(&ruled(json!({"defaultAction": "deny"}), &[rules]), &hello()).refused;
    assert_eq!(fate(json!({"action": "allow"})), None);
    assert_eq!(fate(json!({"presence": "allow"})), Some(Reason::PolicyDenied));
}

#[test]
fn drop_types_denies_only_those() {
    let rules = [json!({"dropTypes": ["telemetry"]})];
    assert_eq!(fate(&rules, &of_kind("telemetry", "")), Some(Reason::PolicyDenied));
    assert_eq!(fate(&rules, &hello()), None);
}

#[test]
fn a_signature_and_encryption_must_each_be_vouched_for() {
    let vouched =
        |signed, encrypted| Envelope { vouched: Vouched { authenticated: true, signed, encrypted }, ..hello() };
    let (signature, encryption) = ([json!({"requireSignature": true})], [json!({"requireEncryption": true})]);
    assert_eq!(fate(&signature, &vouched(true, false)), None);
    assert_eq!(fate(&signature, &vouched(false, true)), Some(Reason::PolicyDenied));
    assert_eq!(fate(&encryption, &vouched(false, true)), None);
    assert_eq!(fate(&encryption, &vouched(true, false)), Some(Reason::PolicyDenied));
}

#[test]
fn presence_is_off_unless_it_is_allowed_and_nothing_drops_it() {
    let (presence, allow) = (of_kind("Presence", ""), json!({"presence": "allow"}));
    assert_eq!(fate(&[json!({"action": "allow"})], &presence), Some(Reason::PresenceOff));
    assert_eq!(fate(std::slice::from_ref(&allow), &presence), None);
    assert_eq!(fate(&[allow, json!({"presence": "drop"})], &presence), Some(Reason::PresenceOff));
}

#[test]
fn a_position_goes_to_a_radio_and_not_to_the_internet_unless_a_policy_says() {
    let (position, everywhere) = (of_kind("location", "1,2"), json!({"destinations": ["radio:x", "b:x", "api:x"]}));
    let plan = |rules: &[Value]| copies(&ruled(everywhere.clone(), rules), &position);
    assert_eq!(plan(&[]), ["r radio:x", "r b:x LOCATION_STRIPPED", "r api:x LOCATION_STRIPPED"]);
    assert_eq!(plan(&[json!({"location": "region"})]), ["r radio:x", "r b:x", "r api:x"]);
    assert_eq!(plan(&[json!({"location": "strip"})])[0], "r radio:x LOCATION_STRIPPED");

    let rounding = Settings { location: Some(LocationRule::Rounded), ..Settings::default() };
    let table = table_with(&rounding, &[a_to_b(json!({}))]);
    assert_eq!(first_copy(&table, &position).treatment.presentation.location, LocationRule::Rounded);
}

#[test]
fn of_several_transforms_the_strictest_holds_and_the_first_template() {
    let loose = json!({
        "maxPayloadBytes": 200, "maxParts": 4, "attachments": "allow", "maxAttachmentBytes": 900, "location": "exact",
        "timestampPrecision": "1m", "identityMode": "linked", "template": "first {body}",
    });
    let strict = json!({
        "maxPayloadBytes": 100, "maxParts": 2, "attachments": "reject", "maxAttachmentBytes": 500, "location": "region",
        "timestampPrecision": "1h", "identityMode": "anonymous", "template": "second {body}", "stripMetadata": true,
    });
    let route = json!({"nativeMetadata": ["rssi"], "template": "route {body}"});
    let shown = |rules: &[Value]| first_copy(&ruled(route.clone(), rules), &hello()).treatment.presentation.clone();
    assert_eq!(shown(&[]), presentation(route.clone()));
    let linked = shown(&[json!({"identityMode": "linked"})]);
    assert_eq!(linked.identity_mode, IdentityMode::Pseudonymous, "a policy only hides");
    let strictest = json!({
        "maxBytes": 100, "maxParts": 2, "rejectsAttachments": true, "maxAttachmentBytes": 500, "location": "region",
        "timestampPrecision": "1h", "identityMode": "anonymous", "template": "first {body}", "policies": ["p0", "p1"],
    });
    assert_eq!(shown(&[loose, strict]), presentation(strictest));
}

#[test]
fn a_remembered_treatment_serves_only_the_messages_that_earned_it() {
    let cutting =
        |bytes: u32| policy(&format!("p{bytes}"), json!({"minBytes": bytes}), json!({"maxPayloadBytes": 100 - bytes}));
    let table = table(&(0..40).map(cutting).chain([a_to_b(json!({}))]).collect::<Vec<_>>());
    for bytes in (0..40).chain(0..40) {
        let copy = first_copy(&table, &envelope("a:x", &"x".repeat(bytes as usize)));
        assert_eq!(copy.treatment.presentation.max_bytes, Some(100 - bytes));
    }
}

#[test]
fn redirect_replaces_a_copy_and_mirror_adds_one() {
    let plan = |rules| copies(&table(&[a_to_b(json!({"destinations": ["b:x", "d:x"]})), to_b("p", rules)]), &hello());
    assert_eq!(plan(json!({"redirect": ["c:x"]})), ["r d:x", "r c:x"]);
    assert_eq!(plan(json!({"mirror": ["c:x"]})), ["r b:x", "r d:x", "r c:x"]);
    assert_eq!(plan(json!({"mirror": ["d:x", "b:x", "a:x"]})), ["r b:x", "r d:x"], "none twice, and none back");
    assert_eq!(plan(json!({"redirect": ["a:x"]})), ["r b:x ROUTE_LOOP", "r d:x"]);
    assert_eq!(
        plan(json!({"action": "deny", "mirror": ["c:x"], "redirect": ["c:y"]})),
        ["r b:x POLICY_DENIED", "r d:x"]
    );
}

#[test]
fn a_diverted_copy_meets_its_own_policies_and_is_not_diverted_again() {
    let plan = |rules| {
        let at_c = policy("at-c", json!({"destinations": ["c:x"]}), rules);
        copies(&table(&[a_to_b(json!({})), to_b("p", json!({"redirect": ["c:x"]})), at_c]), &hello())
    };
    assert_eq!(plan(json!({"action": "deny"})), ["r c:x POLICY_DENIED"]);
    assert_eq!(plan(json!({"redirect": ["d:x"], "mirror": ["b:x"]})), ["r c:x"]);
}

#[test]
fn a_diverted_copy_shows_no_more_than_the_original_and_pays_its_charges() {
    let rules = json!({"redirect": ["radio:x"], "identityMode": "anonymous", "rateLimit": {"messages": 1}});
    let table = table(&[a_to_b(json!({})), to_b("p", rules)]);
    let copy = first_copy(&table, &hello());
    assert_eq!(copy.treatment.presentation, presentation(json!({"identityMode": "anonymous", "policies": ["p"]})));
    assert_eq!(copy.diverted_by, Some("p"));
    assert_eq!(copy.charges.iter().map(|charge| &charge.limit.name).collect::<Vec<_>>(), ["Policy/p"]);
    assert!(table.serves("r", "radio:x") && !table.serves("r", "c:x"));
}
