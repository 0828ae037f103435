use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_model::{
    Endpoint, Envelope, Presentation, Priority, Reason, Route, RouteSpec, Settings, SourcePattern, TtlPolicy,
};

use crate::{Stamp, StampOf, matcher::Matcher};

/// The routes in force, indexed by source.
#[derive(Debug)]
pub struct RouteTable {
    routes: Vec<RouteEntry>,
    by_name: HashMap<Arc<str>, usize>,
    /// Each source as its route's index and its own.
    sources: Matcher<(usize, usize)>,
}

#[derive(Debug)]
pub struct RouteEntry {
    pub name: Arc<str>,
    pub spec: RouteSpec,
    pub presentation: Presentation,
    pub stamp: Stamp,
    destinations: Vec<Destination>,
}

#[derive(Debug)]
struct Destination {
    endpoint: Endpoint,
    stamp: Stamp,
    adapter_exists: bool,
}

/// One copy of a message.
#[derive(Debug, Clone)]
pub struct PlannedDelivery<'a> {
    pub route: &'a RouteEntry,
    pub destination: &'a Endpoint,
    pub priority: Priority,
    pub expires_at: Timestamp,
    /// Set if the copy must not be sent. It is still recorded, so that a trace can say why.
    pub refused: Option<Reason>,
}

impl RouteTable {
    pub fn new<'a>(
        routes: impl IntoIterator<Item = &'a Route>,
        adapter_exists: impl Fn(&str) -> bool,
        stamp: impl Fn(StampOf<'_>) -> Stamp,
    ) -> Self {
        let mut table = Self { routes: Vec::new(), by_name: HashMap::new(), sources: Matcher::new() };
        for (index, Route { metadata, spec, .. }) in routes.into_iter().enumerate() {
            for (position, source) in spec.sources.iter().enumerate() {
                table.sources.insert(source, (index, position));
            }
            let mut destinations: Vec<Destination> = Vec::new();
            for endpoint in &spec.destinations {
                if destinations.iter().all(|known| known.endpoint != *endpoint) {
                    destinations.push(Destination {
                        endpoint: endpoint.clone(),
                        stamp: stamp(StampOf::Source(endpoint)),
                        adapter_exists: endpoint.is_api() || endpoint.is_drop() || adapter_exists(endpoint.adapter()),
                    });
                }
            }
            let name: Arc<str> = metadata.name.as_str().into();
            table.by_name.insert(name.clone(), index);
            let (stamp, presentation) = (stamp(StampOf::Route(&name)), spec.presentation());
            table.routes.push(RouteEntry { name, spec: spec.clone(), presentation, stamp, destinations });
        }
        table
    }

    pub fn get(&self, name: &str) -> Option<&RouteEntry> {
        self.routes.get(*self.by_name.get(name)?)
    }

    /// Whether the route exists and still leads to the destination.
    pub fn serves(&self, route: &str, destination: &str) -> bool {
        self.get(route).is_some_and(|route| route.spec.destinations.iter().any(|known| known.as_str() == destination))
    }

    /// Each route that takes messages from `source`, once, with the first of its patterns that matches.
    pub fn routes_from(&self, source: &Endpoint) -> impl Iterator<Item = (&RouteEntry, &SourcePattern)> + use<'_> {
        let mut found = self.sources.find(source);
        found.sort_unstable();
        found.dedup_by_key(|(route, _)| *route);
        found.into_iter().filter_map(|(route, source)| {
            let route = self.routes.get(route)?;
            Some((route, route.spec.sources.get(source)?))
        })
    }

    /// The copies of a message. None means that it has no route.
    pub fn plan(&self, envelope: &Envelope, settings: &Settings) -> Vec<PlannedDelivery<'_>> {
        let trail = &envelope.trail;
        let mut planned = Vec::new();
        for (route, _) in self.routes_from(&envelope.source) {
            let priority = route.spec.priority.unwrap_or(envelope.priority);
            let expires_at = expiry(envelope, priority, &settings.ttl);
            let took_route = route.stamp.is_on(trail);
            for destination in &route.destinations {
                if destination.endpoint == envelope.source && !route.spec.allow_echo {
                    continue;
                }
                let revisits = took_route || destination.stamp.is_on(trail);
                let refused = if revisits && !route.spec.allow_revisit {
                    Some(Reason::RouteLoop)
                } else if trail.hops >= settings.hop_limit.max(1) {
                    Some(Reason::HopLimit)
                } else if expires_at <= envelope.received_at {
                    Some(Reason::TtlExpired)
                } else if !destination.adapter_exists {
                    Some(Reason::DestinationUnknown)
                } else {
                    None
                };
                planned.push(PlannedDelivery {
                    route,
                    destination: &destination.endpoint,
                    priority,
                    expires_at,
                    refused,
                });
            }
        }
        planned
    }
}

/// `time` plus `wait`, or the end of time.
pub fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

fn expiry(envelope: &Envelope, priority: Priority, ttl: &TtlPolicy) -> Timestamp {
    let specific = [ttl.by_priority.get(&priority), ttl.by_kind.get(&envelope.kind)].into_iter().flatten().min();
    let expires_at = after(envelope.received_at, specific.unwrap_or(&ttl.default).get());
    envelope.deadline.map_or(expires_at, |deadline| deadline.min(expires_at))
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use proptest::prelude::*;
    use serde_json::{Value, json};
    use switchyard_model::{ApiVersion, Metadata, Period};

    use super::*;
    use crate::testing::{NOW, envelope};

    fn stamp(of: StampOf<'_>) -> Stamp {
        Stamp(u128::from(BuildHasherDefault::<DefaultHasher>::default().hash_one(of)).to_be_bytes())
    }

    fn table(specs: &[Value]) -> RouteTable {
        let route = |(index, spec): (usize, &Value)| Route {
            api_version: ApiVersion::default(),
            metadata: Metadata::named(format!("r{index}")),
            spec: serde_json::from_value(spec.clone()).unwrap(),
        };
        RouteTable::new(&specs.iter().enumerate().map(route).collect::<Vec<_>>(), |name| name != "ghost", stamp)
    }

    fn copies(table: &RouteTable, envelope: &Envelope) -> Vec<String> {
        let describe = |copy: PlannedDelivery<'_>| match copy.refused {
            None => format!("{} {}", copy.route.name, copy.destination),
            Some(reason) => format!("{} {} {reason}", copy.route.name, copy.destination),
        };
        table.plan(envelope, &Settings::default()).into_iter().map(describe).collect()
    }

    /// The message as it returns from the copy's destination.
    fn echoed(sent: &Envelope, copy: &PlannedDelivery<'_>) -> Envelope {
        let trail = sent.trail.extended([stamp(StampOf::Source(&sent.source)).mark(1), copy.route.stamp.mark(2)]);
        Envelope { source: copy.destination.clone(), trail, ..sent.clone() }
    }

    #[test]
    fn every_matching_route_fires_once_and_never_echoes() {
        let table = table(&[
            json!({"sources": ["a:x", "a:#", "b:x"], "destinations": ["a:x", "b:x", "c:x", "b:x"]}),
            json!({"sources": ["a:+"], "destinations": ["c:x", "ghost:x"]}),
            json!({"sources": ["a:x"], "destinations": ["a:x"], "allowEcho": true}),
        ]);
        assert_eq!(
            copies(&table, &envelope("a:x", "")),
            ["r0 b:x", "r0 c:x", "r1 c:x", "r1 ghost:x DESTINATION_UNKNOWN", "r2 a:x"]
        );
        assert_eq!(copies(&table, &envelope("c:x", "")), [""; 0]);
    }

    #[test]
    fn a_drop_destination_needs_no_adapter_and_gets_one_copy_in_either_case() {
        let spec = json!({"sources": ["a:x"], "destinations": ["drop:AB", "drop:ab"]});
        let route = Route {
            api_version: ApiVersion::default(),
            metadata: Metadata::named("r"),
            spec: serde_json::from_value(spec).unwrap(),
        };
        assert_eq!(copies(&RouteTable::new([&route], |_| false, stamp), &envelope("a:x", "")), ["r drop:ab"]);
    }

    #[test]
    fn a_message_goes_on_but_never_back() {
        let table = table(&[
            json!({"sources": ["a:x"], "destinations": ["b:x"]}),
            json!({"sources": ["b:x"], "destinations": ["a:x", "c:x"]}),
        ]);
        let sent = envelope("a:x", "");
        let returned = echoed(&sent, &table.plan(&sent, &Settings::default())[0]);
        assert_eq!(copies(&table, &returned), ["r1 a:x ROUTE_LOOP", "r1 c:x"]);
    }

    #[test]
    fn the_hop_limit_ends_a_loop_that_is_allowed() {
        let table = table(&[json!({"sources": ["a:x", "b:x"], "destinations": ["a:x", "b:x"], "allowRevisit": true})]);
        let mut message = envelope("a:x", "");
        for _ in 0..8 {
            let copy = &table.plan(&message, &Settings::default())[0];
            assert_eq!(copy.refused, None);
            message = echoed(&message, copy);
        }
        assert_eq!(copies(&table, &message), ["r0 b:x HOP_LIMIT"]);
    }

    #[test]
    fn the_shortest_specific_ttl_wins_and_a_sender_can_only_shorten_it() {
        let ttl = TtlPolicy {
            default: Period::from_secs(100),
            by_priority: [(Priority::Emergency, Period::from_secs(500))].into(),
            by_kind: [("telemetry".to_owned(), Period::from_secs(10))].into(),
        };
        let life = |kind: &str, priority, deadline: Option<u64>| {
            let deadline = deadline.map(|secs| after(NOW, Duration::from_secs(secs)));
            let message = Envelope { kind: kind.to_owned(), deadline, ..envelope("a:x", "") };
            expiry(&message, priority, &ttl).duration_since(NOW).as_secs()
        };
        assert_eq!(life("x-unknown", Priority::Normal, None), 100);
        assert_eq!(life("text", Priority::Emergency, None), 500);
        assert_eq!(life("telemetry", Priority::Emergency, None), 10);
        assert_eq!(life("text", Priority::Normal, Some(7)), 7);
        assert_eq!(life("text", Priority::Normal, Some(9000)), 100);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn traffic_dies_out_even_if_every_network_echoes(
            routes in prop::collection::vec((prop::collection::vec("[a-d]:x", 1..4), prop::collection::vec("[a-d]:x", 1..4)), 1..5),
        ) {
            let specs: Vec<_> = routes.iter().map(|(from, to)| json!({"sources": from, "destinations": to})).collect();
            let table = table(&specs);
            let mut travelling = vec![envelope("a:x", "")];
            while let Some(message) = travelling.pop() {
                prop_assert!(usize::from(message.trail.hops) <= routes.len().min(3));
                let plan = table.plan(&message, &Settings::default());
                travelling.extend(plan.iter().filter(|copy| copy.refused.is_none()).map(|copy| echoed(&message, copy)));
            }
        }
    }
}
