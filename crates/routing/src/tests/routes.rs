//! Which copies a message gets from its routes alone, and how long they live.

use std::time::Duration;

use switchyard_model::{Period, Priority, TtlPolicy};

use super::*;
use crate::after;

#[test]
fn every_matching_route_fires_once_and_never_echoes() {
    let table = table(&[
        route("r0", json!({"sources": ["a:x", "a:#", "b:x"], "destinations": ["a:x", "b:x", "c:x", "b:x"]})),
        route("r1", json!({"sources": ["a:+"], "destinations": ["c:x", "ghost:x"]})),
        route("r2", json!({"sources": ["a:x"], "destinations": ["a:x"], "allowEcho": true})),
    ]);
    assert_eq!(copies(&table, &hello()), ["r0 b:x", "r0 c:x", "r1 c:x", "r1 ghost:x DESTINATION_UNKNOWN", "r2 a:x"]);
    assert_eq!(copies(&table, &envelope("c:x", "")), [""; 0]);
}

#[test]
fn a_drop_destination_needs_no_adapter_and_gets_one_copy_in_either_case() {
    assert_eq!(copies(&table(&[a_to_b(json!({"destinations": ["drop:AB", "drop:ab"]}))]), &hello()), ["r drop:ab"]);
}

#[test]
fn a_message_goes_on_but_never_back() {
    let table = table(&[a_to_b(json!({})), route("back", json!({"sources": ["b:x"], "destinations": ["a:x", "c:x"]}))]);
    let returned = echoed(&hello(), &first_copy(&table, &hello()));
    assert_eq!(copies(&table, &returned), ["back a:x ROUTE_LOOP", "back c:x"]);
}

#[test]
fn the_hop_limit_ends_a_loop_that_is_allowed() {
    let both = json!(["a:x", "b:x"]);
    let table = table(&[route("r", json!({"sources": both, "destinations": both, "allowRevisit": true}))]);
    let mut message = hello();
    for _ in 0..8 {
        let copy = first_copy(&table, &message);
        assert_eq!(copy.refused, None);
        message = echoed(&message, &copy);
    }
    assert_eq!(copies(&table, &message), ["r b:x HOP_LIMIT"]);
}

#[test]
fn the_shortest_specific_ttl_wins_and_a_sender_can_only_shorten_it() {
    let ttl = TtlPolicy {
        default: Period::from_secs(100),
        by_priority: [(Priority::High, Period::from_secs(500))].into(),
        by_kind: [("telemetry".to_owned(), Period::from_secs(10))].into(),
    };
    let table = table_with(&Settings { ttl, ..Settings::default() }, &[a_to_b(json!({}))]);
    let life = |kind: &str, priority, deadline: Option<u64>| {
        let deadline = deadline.map(|secs| after(NOW, Duration::from_secs(secs)));
        first_copy(&table, &Envelope { priority, deadline, ..of_kind(kind, "") })
            .expires_at
            .duration_since(NOW)
            .as_secs()
    };
    assert_eq!(life("x-unknown", Priority::Normal, None), 100);
    assert_eq!(life("text", Priority::High, None), 500);
    assert_eq!(life("telemetry", Priority::High, None), 10);
    assert_eq!(life("Telemetry", Priority::Normal, None), 10);
    assert_eq!(life("text", Priority::Normal, Some(7)), 7);
    assert_eq!(life("text", Priority::Normal, Some(9000)), 100);
    assert_eq!(copies(&table, &Envelope { deadline: Some(NOW), ..hello() }), ["r b:x TTL_EXPIRED"]);
}

#[test]
fn a_command_is_answered_and_not_relayed_where_a_route_opts_in() {
    let table = table(&[
        a_to_b(json!({"commands": ["help", "link"]})),
        route("other", json!({"sources": ["a:x"], "destinations": ["c:x"]})),
    ]);
    for command in ["/help", " /HELP me", "/unlink", "\u{200B}/li\u{202E}nk a b", "/link@bot a b", "/link:1", "/link1"]
    {
        assert_eq!(copies(&table, &envelope("a:x", command)), ["r switchyard:commands"], "{command}");
    }
    for other in ["/status", "/helpful", "try /help", "/help@bot", "/link/to"] {
        assert_eq!(copies(&table, &envelope("a:x", other)), ["r b:x", "other c:x"], "{other}");
    }
    assert_eq!(copies(&table, &envelope("a:direct", "/link 123456")), ["r switchyard:commands"]);
    assert_eq!(copies(&table, &envelope("a:direct", "/help")), [""; 0]);
}

#[test]
fn the_code_of_a_link_is_never_relayed() {
    let table = table(&[
        a_to_b(json!({"identityMode": "linked"})),
        route("other", json!({"sources": ["b:y"], "destinations": ["c:x"]})),
    ]);
    assert_eq!(copies(&table, &envelope("b:y", "/link 123456")), ["r switchyard:commands"]);
    assert_eq!(copies(&table, &envelope("b:y", "/link is broken")), ["other c:x"]);
}

#[test]
fn a_filter_of_dangerous_commands_spares_the_nodes_own() {
    let filter = policy("p", json!({"content": ["dangerous-command"]}), json!({"action": "deny"}));
    let table = table(&[a_to_b(json!({"commands": ["help"]})), filter]);
    assert_eq!(copies(&table, &envelope("a:x", "/help")), ["r switchyard:commands"]);
    assert_eq!(copies(&table, &envelope("a:x", "/status")), ["r b:x POLICY_DENIED"]);
}

#[test]
fn a_sender_who_is_denied_can_still_unlink() {
    let table = table(&[a_to_b(json!({"commands": ["link"]})), policy("p", json!({}), json!({"action": "deny"}))]);
    assert_eq!(copies(&table, &envelope("a:x", "/unlink")), ["r switchyard:commands"]);
    assert_eq!(copies(&table, &envelope("a:x", "/link b ann")), ["r switchyard:commands POLICY_DENIED"]);
}
