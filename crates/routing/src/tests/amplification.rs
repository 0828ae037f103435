//! Properties of any set of routes and policies.

use std::collections::HashSet;

use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::hops_in_tags;

const ENDPOINT: &str = "[a-d]:x";

fn routes(allow_revisit: bool) -> impl Strategy<Value = Vec<Resource>> {
    vec((vec(ENDPOINT, 1..4), vec(ENDPOINT, 1..4), any::<bool>()), 1..if allow_revisit { 3 } else { 5 }).prop_map(
        move |routes| {
            let named = |(index, (from, to, echo))| {
                let spec =
                    json!({"sources": from, "destinations": to, "allowEcho": echo, "allowRevisit": allow_revisit});
                route(&format!("r{index}"), spec)
            };
            routes.into_iter().enumerate().map(named).collect()
        },
    )
}

/// Policies that allow, redirect and mirror.
fn diversions() -> impl Strategy<Value = Vec<Resource>> {
    vec((vec(ENDPOINT, 0..2), vec(ENDPOINT, 0..2), vec(ENDPOINT, 0..3)), 0..5).prop_map(|policies| {
        let named = |(index, (to, redirect, mirror))| {
            let rules = json!({"action": "allow", "redirect": redirect, "mirror": mirror});
            policy(&format!("p{index}"), json!({"destinations": to}), rules)
        };
        policies.into_iter().enumerate().map(named).collect()
    })
}

/// Lets every network send back all that it gets, and fails if a copy makes more than `max_hops`.
fn dies_out(table: &RouteTable, max_hops: usize) -> Result<(), TestCaseError> {
    let mut travelling = vec![hello()];
    while let Some(message) = travelling.pop() {
        prop_assert!(usize::from(message.trail.hops) <= max_hops);
        let plan = table.plan(&message, &ALL_UP);
        let distinct: HashSet<_> = plan.iter().map(|copy| (&copy.route.name, copy.destination)).collect();
        prop_assert_eq!(distinct.len(), plan.len(), "a route gives a destination one copy");
        travelling.extend(plan.iter().filter(|copy| copy.refused.is_none()).map(|copy| echoed(&message, copy)));
    }
    Ok(())
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn traffic_takes_each_route_once_even_if_every_network_echoes(routes in routes(false), policies in diversions()) {
        dies_out(&table(&[&routes[..], &policies].concat()), routes.len())?;
    }

    #[test]
    fn the_hop_limit_bounds_routes_that_allow_revisits(routes in routes(true), policies in diversions()) {
        dies_out(&table_with(&Settings { hop_limit: 3, ..Settings::default() }, &[routes, policies].concat()), 3)?;
    }

    #[test]
    fn a_denial_wins(
        routes in routes(false),
        policies in diversions(),
        denied in ENDPOINT,
        name in select(&["first", "p2x", "z-last"]),
        rules in select(vec![json!({"action": "deny"}), json!({"action": "drop"}), json!({"requireSignature": true})]),
    ) {
        let without = [routes, policies].concat();
        let denying = |criteria| table(&[&without[..], &[policy(name, criteria, rules.clone())]].concat());
        let (earlier, there, everywhere) = (table(&without), denying(json!({"destinations": [denied]})), denying(json!({})));
        let message = hello();
        let going = |table: &RouteTable| -> Vec<String> {
            let plan = table.plan(&message, &ALL_UP).into_iter().filter(|copy| copy.refused.is_none());
            plan.map(|copy| copy.destination.to_string()).collect()
        };
        prop_assert!(!going(&there).contains(&denied));
        prop_assert!(going(&everywhere).is_empty());
        for copy in earlier.plan(&message, &ALL_UP).iter().filter(|copy| copy.refused.is_none()) {
            let is_cleared = there.review(waiting(&message, copy), &ALL_UP, NOW).is_ok();
            prop_assert_eq!(is_cleared, copy.destination.as_str() != denied);
        }
    }

    #[test]
    fn every_part_of_a_split_text_counts_its_hops(body in "([a-z]{1,9} ){20,60}", max_bytes in 160u32..240) {
        let mut text = body;
        for hops in 1..=8 {
            let parts = parts(&text, json!({"maxBytes": max_bytes, "maxParts": 4})).unwrap();
            prop_assert!(parts.iter().all(|part| hops_in_tags(part) == hops), "{:?}", parts);
            text = parts.into_iter().max_by_key(String::len).unwrap();
        }
    }
}
