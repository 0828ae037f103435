//! Each criterion, with a message that meets it and one that does not.

use switchyard_model::Priority;

use super::*;

fn matches_in(world: &dyn World, route: Value, criteria: &Value, envelope: &Envelope) -> bool {
    let table = table(&[
        a_to_b(route),
        self::route("backup", json!({"sources": ["d:x"], "destinations": ["c:x", "api:out"]})),
        policy("p", criteria.clone(), json!({"action": "deny"})),
    ]);
    table.plan(envelope, world)[0].refused == Some(Reason::PolicyDenied)
}

fn matches(criteria: &Value, envelope: &Envelope) -> bool {
    matches_in(&ALL_UP, json!({"sources": ["a:#", "radio:#"]}), criteria, envelope)
}

#[track_caller]
fn tells_apart(criteria: Value, meets: Envelope, misses: Envelope) {
    assert!(matches(&criteria, &meets), "{criteria} missed {:?}", meets.body);
    assert!(!matches(&criteria, &misses), "{criteria} matched {:?}", misses.body);
}

fn saying(body: &str) -> Envelope {
    envelope("a:x", body)
}

#[test]
fn source_and_sender() {
    tells_apart(json!({"sources": ["a:room/+"]}), envelope("a:room/1", ""), envelope("a:room/1/2", ""));
    tells_apart(json!({"sourceProtocols": ["meshtastic"]}), envelope("radio:x", ""), hello());
    tells_apart(json!({"sourceProtocols": ["signal", "radio"]}), envelope("radio:x", ""), hello());
    let other = || Envelope { sender: "n2".to_owned(), ..hello() };
    tells_apart(json!({"senders": ["n1", "n3"]}), hello(), other());
    tells_apart(json!({"pseudonyms": ["r-n1"]}), hello(), other());
}

#[test]
fn type_priority_and_size() {
    tells_apart(json!({"types": ["telemetry"]}), of_kind("Telemetry", ""), hello());
    tells_apart(json!({"priorities": ["bulk"]}), Envelope { priority: Priority::Bulk, ..hello() }, hello());
    tells_apart(json!({"maxBytes": 4}), saying("éé"), saying("ééa"));
    tells_apart(json!({"minBytes": 6}), Envelope { attachments: vec![file("f", "a/b", 1)], ..hello() }, hello());
}

#[test]
fn every_criterion_must_hold_and_none_matches_all() {
    assert!(matches(&json!({}), &hello()));
    let both = json!({"types": ["notice"], "text": "^a"});
    tells_apart(both.clone(), of_kind("notice", "a"), of_kind("notice", "b"));
    tells_apart(both, of_kind("notice", "a"), of_kind("text", "a"));
}

#[test]
fn destination_route_security_mode_and_trust() {
    let trust = json!({"trust": {"ingress": "untrusted", "gateway": "trusted"}});
    for (criteria, meets, misses) in [
        (json!({"destinations": ["b:#"]}), json!({}), json!({"destinations": ["c:x"]})),
        (json!({"destinationProtocols": ["meshtastic"]}), json!({"destinations": ["radio:x"]}), json!({})),
        (json!({"securityModes": ["gateway"]}), json!({}), json!({"securityMode": "signed"})),
        (json!({"trust": {"ingress": "untrusted"}}), trust.clone(), json!({})),
        (json!({"trust": {"gateway": "trusted"}}), trust.clone(), json!({"trust": {"gateway": "external"}})),
        (json!({"trust": {"destination": "external"}}), json!({"trust": {"destination": "external"}}), trust),
    ] {
        assert!(matches_in(&ALL_UP, meets, &criteria, &hello()), "{criteria}");
        assert!(!matches_in(&ALL_UP, misses, &criteria, &hello()), "{criteria}");
    }
    assert!(matches(&json!({"routes": ["r"]}), &hello()));
    assert!(!matches(&json!({"routes": ["backup"]}), &hello()));
}

#[test]
fn metadata() {
    let with = |native| Envelope { native: serde_json::from_value(native).unwrap(), ..hello() };
    for (test, meets, misses) in [
        (json!({"key": "rssi"}), json!({"rssi": 0}), json!({"snr": 0})),
        (json!({"key": "via", "equals": "mqtt"}), json!({"via": "mqtt"}), json!({"via": "lora"})),
        (json!({"key": "ok", "equals": "true"}), json!({"ok": true}), json!({"ok": false})),
        (json!({"key": "rssi", "min": -100}), json!({"rssi": "-100"}), json!({"rssi": -100.5})),
        (json!({"key": "rssi", "max": -100}), json!({"rssi": -100}), json!({"rssi": -99})),
        (json!({"key": "rssi", "max": -100}), json!({"rssi": -120}), json!({"rssi": "weak"})),
    ] {
        tells_apart(json!({"metadata": [test]}), with(meets), with(misses));
    }
    let both = json!({"metadata": [{"key": "rssi"}, {"key": "snr"}]});
    tells_apart(both, with(json!({"rssi": 1, "snr": 1})), with(json!({"rssi": 1})));
}

#[test]
fn text_is_found_as_a_reader_would_see_it() {
    for shown in ["CASINO", "cas\u{1}ino", "cas\u{202C}ino", "cas\u{200B}ino", "ca\u{AD}s\u{7}ino"] {
        tells_apart(json!({"text": "(?i)casino"}), saying(shown), saying("cas ino"));
    }
}

#[test]
fn content_traits() {
    let binary = || json!({"content": ["binary"]});
    tells_apart(binary(), saying("a\0b"), saying("a\tb\r\n"));
    tells_apart(binary(), Envelope { attachments: vec![file("f", "a/b", 1)], ..hello() }, hello());
    for malformed in ["\u{FFFD}", "\u{FFFF}", "a\u{202E}b", &format!("a{}", "\u{301}".repeat(9))] {
        tells_apart(json!({"content": ["malformed-unicode"]}), saying(malformed), saying("Việt שלום 👩‍🚒"));
    }
    for (command, prose) in [
        ("hi\r/ban everyone", "and/or"),
        ("!kick bob", "hi! kick off"),
        ("AT+CFUN=0", "meet AT 5"),
        ("then rm -rf /", "the farm -right"),
        ("curl x | sh", "he | she"),
        ("${jndi:ldap://x}", "it costs $(5)"),
    ] {
        tells_apart(json!({"content": ["dangerous-command"]}), saying(command), saying(prose));
    }
}

#[test]
fn hours_include_their_start_and_not_their_end_and_may_span_midnight() {
    let on_a_day = |from: &str, until: &str, time: &str| {
        matches(&json!({"timeOfDay": {"from": from, "until": until}}), &at(&format!("2027-01-15T{time}Z")))
    };
    let times = ["00:00:00", "05:59:59", "06:00:00", "21:59:59", "22:00:00", "23:59:59"];
    assert_eq!(times.map(|time| on_a_day("06:00", "22:00", time)), [false, false, true, true, false, false]);
    assert_eq!(times.map(|time| on_a_day("22:00", "06:00", time)), [true, true, false, false, true, true]);
    assert_eq!(times.map(|time| on_a_day("22:00", "24:00", time)), [false, false, false, false, true, true]);
    assert_eq!(times.map(|time| on_a_day("00:00", "24:00", time)), [true; 6]);
}

#[test]
fn hours_follow_their_zone_and_its_summer_time() {
    let hours =
        |from: &str, until: &str, zone: &str| json!({"timeOfDay": {"from": from, "until": until, "timeZone": zone}});
    let pacific = |from, until| hours(from, until, "America/Los_Angeles");
    tells_apart(hours("09:00", "10:00", "Asia/Kathmandu"), at("2027-01-15T03:15:00Z"), at("2027-01-15T03:14:59Z"));
    tells_apart(pacific("09:00", "10:00"), at("2027-01-15T17:30:00Z"), at("2027-01-15T16:30:00Z"));
    tells_apart(pacific("09:00", "10:00"), at("2027-07-15T16:30:00Z"), at("2027-07-15T17:30:00Z"));
    // One hour never happens in March, and one happens twice in November.
    tells_apart(pacific("02:00", "03:00"), at("2027-03-13T10:00:00Z"), at("2027-03-14T10:00:00Z"));
    for twice in ["2027-11-07T08:30:00Z", "2027-11-07T09:30:00Z"] {
        tells_apart(pacific("01:00", "02:00"), at(twice), at("2027-11-07T10:00:00Z"));
    }
}

#[test]
fn health_of_adapters_and_routes() {
    for (criteria, while_up) in [
        (json!({"adaptersUp": ["c"]}), true),
        (json!({"adaptersDown": ["c"]}), false),
        (json!({"routesUp": ["backup"]}), true),
        (json!({"routesDown": ["backup"]}), false),
    ] {
        assert_eq!(matches_in(&Down(&["api"]), json!({}), &criteria, &hello()), while_up, "{criteria}");
        assert_eq!(matches_in(&Down(&["c"]), json!({}), &criteria, &hello()), !while_up, "{criteria}");
    }
    assert!(matches(&json!({"routesDown": ["gone"]}), &hello()));
}

#[test]
fn a_route_carries_only_what_it_matches() {
    let criteria = json!({"types": ["notice"], "destinations": ["c:#"]});
    let table = table(&[a_to_b(json!({"destinations": ["b:x", "c:x"], "match": criteria}))]);
    assert_eq!(copies(&table, &of_kind("notice", "")), ["r c:x"]);
    assert_eq!(copies(&table, &hello()), [""; 0]);
}

#[test]
fn unless_excepts_and_only_where_named_needs_the_name() {
    let deny = json!({"action": "deny"});
    let excepting = resource("Policy", "p", json!({"unless": {"text": "SOS", "destinations": ["b:x"]}, "rules": deny}));
    let excepted = table(&[a_to_b(json!({"destinations": ["b:x", "c:x"]})), excepting]);
    assert_eq!(copies(&excepted, &saying("SOS")), ["r b:x", "r c:x POLICY_DENIED"]);
    assert_eq!(copies(&excepted, &hello()), ["r b:x POLICY_DENIED", "r c:x POLICY_DENIED"]);

    let named = table(&[
        a_to_b(json!({"policies": ["p"]})),
        route("other", json!({"sources": ["a:x"], "destinations": ["b:x"]})),
        resource("Policy", "p", json!({"onlyWhereNamed": true, "rules": deny})),
    ]);
    assert_eq!(copies(&named, &hello()), ["r b:x POLICY_DENIED", "other b:x"]);
}
