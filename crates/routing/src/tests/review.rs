//! What becomes of a copy when its turn comes.

use switchyard_model::{IdentityMode, LocationRule};

use super::*;

fn under(policies: &[Resource]) -> RouteTable {
    table(&[policies, &[a_to_b(json!({}))]].concat())
}

fn night(zone: &str) -> Value {
    json!({"timeOfDay": {"from": "22:00", "until": "06:00", "timeZone": zone}})
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

const HELD: Option<Withheld> = Some(Withheld::Held { until: None });
const DENIED: Option<Withheld> = Some(Withheld::Refused(Reason::PolicyDenied));

#[test]
fn a_new_denial_stops_what_is_waiting() {
    assert_eq!(reviewed(&under(&[]), &under(&[]), &hello(), NOW).err(), None);
    let denying = under(&[policy("p", json!({"text": "hello"}), json!({"action": "deny"}))]);
    assert_eq!(reviewed(&under(&[]), &denying, &hello(), NOW).err(), DENIED);
}

#[test]
fn a_copy_shows_no_more_than_was_allowed_then_or_is_now() {
    let (open, hiding) = (under(&[]), under(&[policy("p", json!({}), json!({"identityMode": "anonymous"}))]));
    for (earlier, later) in [(&open, &hiding), (&hiding, &open), (&hiding, &table(&[]))] {
        let cleared = reviewed(earlier, later, &hello(), NOW).unwrap();
        assert_eq!(cleared.treatment.presentation.identity_mode, IdentityMode::Anonymous);
    }
}

#[test]
fn a_record_that_cannot_be_read_is_not_taken_for_the_default() {
    let (table, message) = (under(&[]), hello());
    let copy = first_copy(&table, &message);
    let damaged = Waiting { recorded: Some("{"), ..waiting(&message, &copy) };
    assert_eq!(table.review(damaged, &ALL_UP, NOW).err(), Some(Withheld::Refused(Reason::Unreadable)));
}

#[test]
fn queue_holds_a_copy_while_it_matches() {
    let table = under(&[policy("p", json!({"adaptersDown": ["c"]}), json!({"action": "queue"}))]);
    let (message, down) = (hello(), Down(&["c"]));
    let copy = table.plan(&message, &down).remove(0);
    assert_eq!(copy.refused, None);
    assert_eq!(table.review(waiting(&message, &copy), &down, NOW).err(), HELD);
    assert_eq!(table.review(waiting(&message, &copy), &ALL_UP, NOW).err(), None);
}

#[test]
fn a_hold_for_the_night_ends_in_the_morning_whatever_the_clocks_do() {
    let table = under(&[policy("p", night("America/Los_Angeles"), json!({"action": "queue"}))]);
    for (evening, morning) in [
        ("2027-01-15T23:00:00-08:00", "2027-01-16T06:00:00-08:00"),
        ("2027-03-13T23:00:00-08:00", "2027-03-14T06:00:00-07:00"),
        ("2027-11-06T23:00:00-07:00", "2027-11-07T06:00:00-08:00"),
    ] {
        let (mut now, mut turns) = (time(evening), 0);
        while let Err(Withheld::Held { until }) = reviewed(&table, &table, &at(evening), now) {
            (now, turns) = (until.unwrap(), turns + 1);
            assert!(turns <= 2, "{evening}");
        }
        assert_eq!(now.as_second(), time(morning).as_second(), "{evening}");
    }
}

#[test]
fn what_the_hour_of_arrival_allowed_still_holds_later() {
    let rules = json!({"action": "allow", "location": "rounded", "presence": "allow"});
    let table = table(&[a_to_b(json!({"defaultAction": "deny"})), policy("p", night("UTC"), rules)]);
    for kind in ["text", "presence", "location"] {
        let message = Envelope { kind: kind.to_owned(), ..at("2027-01-15T05:59:00Z") };
        let cleared = reviewed(&table, &table, &message, time("2027-01-15T07:00:00Z")).expect(kind);
        assert_eq!(cleared.treatment.presentation.location, LocationRule::Rounded);
    }
}

#[test]
fn a_denial_by_the_hour_goes_by_the_arrival() {
    let table = under(&[policy("p", night("UTC"), json!({"action": "deny"}))]);
    let (by_day, by_night) = ("2027-01-15T21:00:00Z", "2027-01-15T23:00:00Z");
    assert_eq!(reviewed(&table, &table, &at(by_day), time(by_night)).err(), None);
    assert_eq!(reviewed(&table, &table, &at(by_night), time("2027-01-16T12:00:00Z")).err(), DENIED);
}

#[test]
fn leave_for_presence_is_no_leave_to_pass_a_route_that_denies() {
    let showing = policy("p", night("UTC"), json!({"presence": "allow"}));
    let denying = table(&[a_to_b(json!({"defaultAction": "deny"})), showing.clone()]);
    assert_eq!(reviewed(&under(&[showing]), &denying, &at("2027-01-15T23:00:00Z"), NOW).err(), DENIED);
}

#[test]
fn a_route_holds_its_messages_until_its_policy_is_there_to_judge_them() {
    let route = a_to_b(json!({"policies": ["p"], "defaultAction": "deny"}));
    let missing = table(std::slice::from_ref(&route));
    assert_eq!(copies(&missing, &hello()), ["r b:x"]);
    assert_eq!(reviewed(&missing, &missing, &hello(), NOW).err(), HELD);
    assert_eq!(reviewed(&missing, &table(&[]), &hello(), NOW).err(), HELD);
    for (rules, outcome) in [
        (json!({"action": "allow"}), None),
        (json!({"maxParts": 2}), DENIED),
        (json!({"action": "allow", "redirect": ["c:x"]}), DENIED),
    ] {
        let later = table(&[route.clone(), policy("p", json!({"adaptersUp": ["c"]}), rules)]);
        assert_eq!(reviewed(&missing, &later, &hello(), NOW).err(), outcome);
    }
}

#[test]
fn a_position_waits_for_the_policy_that_may_let_it_cross() {
    let route = a_to_b(json!({"policies": ["p"]}));
    let (missing, position) =
        (table(std::slice::from_ref(&route)), Envelope { kind: "location".to_owned(), ..hello() });
    assert_eq!(copies(&missing, &position), ["r b:x"]);
    let under = |rules| reviewed(&missing, &table(&[route.clone(), policy("p", json!({}), rules)]), &position, NOW);
    assert_eq!(under(json!({"location": "region"})).unwrap().treatment.presentation.location, LocationRule::Region);
    assert_eq!(under(json!({"maxParts": 2})).err(), Some(Withheld::Refused(Reason::LocationStripped)));
}

#[test]
fn a_policy_that_cannot_be_evaluated_holds_everything() {
    let broken = under(&[policy("p", json!({"text": "("}), json!({"action": "deny"}))]);
    assert_eq!(reviewed(&broken, &broken, &hello(), NOW).err(), HELD);
    let mut unread = under(&[]);
    unread.hold_all_for("p");
    assert_eq!(reviewed(&unread, &unread, &hello(), NOW).err(), HELD);
}

#[test]
fn a_denied_copy_that_is_retried_does_not_escape_its_redirect() {
    let redirect = policy("away", json!({}), json!({"redirect": ["c:x"]}));
    let denying = under(&[redirect.clone(), policy("p", json!({}), json!({"action": "deny"}))]);
    assert_eq!(copies(&denying, &hello()), ["r b:x POLICY_DENIED"]);
    assert_eq!(reviewed(&denying, &under(&[redirect]), &hello(), NOW).err(), DENIED);
    assert_eq!(reviewed(&denying, &under(&[]), &hello(), NOW).err(), None);
}
