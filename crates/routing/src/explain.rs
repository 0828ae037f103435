//! What [`RouteTable::plan`] leaves unsaid: why a route made no copy for one of its destinations.

use switchyard_model::{Endpoint, Envelope, PolicyRules, Problem, Route, SourcePattern};

use crate::{PlannedDelivery, RouteEntry, RouteTable, World, criteria::Case, matcher::Matcher};

#[derive(Debug)]
pub enum Bypass<'a> {
    /// The message came from there.
    Echo,
    /// The route's `match` does not hold.
    Unmatched,
    /// This copy would have gone, but for a redirect.
    Redirected(PlannedDelivery<'a>),
}

impl RouteTable {
    /// For a destination that the route lists, and for which the plan of a message that is no command has no copy of
    /// the route's own.
    pub fn bypass<'a>(
        &'a self,
        envelope: &Envelope,
        world: &dyn World,
        route: &'a RouteEntry,
        destination: &Endpoint,
    ) -> Option<Bypass<'a>> {
        let destination = self.destinations(route).iter().find(|known| known.endpoint == *destination)?;
        let case = Case::new(self, envelope, world);
        let matches = route.test.as_ref().is_none_or(|test| {
            test.covers(self, route, &destination.endpoint) && test.holds(self.copy(&case, route, destination))
        });
        Some(if destination.endpoint == envelope.source && !route.spec.allow_echo {
            Bypass::Echo
        } else if matches {
            Bypass::Redirected(self.judge(&case, route, destination).0)
        } else {
            Bypass::Unmatched
        })
    }

    pub fn rules_of(&self, policy: &str) -> Option<&PolicyRules> {
        let index = self.policies.binary_search_by(|entry| entry.name.as_str().cmp(policy)).ok()?;
        Some(&self.policies.get(index)?.rules)
    }

    /// If a route was left out of the table and would have taken `source`: the pattern that fits, and what it exposes.
    pub fn left_out<'a>(&self, route: &'a Route, source: &Endpoint) -> Option<(&'a SourcePattern, Vec<Problem>)> {
        if self.get(&route.metadata.name).is_some() {
            return None;
        }
        let mut patterns = Matcher::new();
        route.spec.sources.iter().enumerate().for_each(|(position, pattern)| patterns.insert(pattern, position));
        let pattern = route.spec.sources.get(patterns.find(source).into_iter().min()?)?;
        Some((pattern, self.exposure.as_ref().map(|exposure| exposure.refusals(route)).unwrap_or_default()))
    }
}
