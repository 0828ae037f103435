//! Whether a copy of a message meets a set of criteria.
//!
//! They fall in three groups. Those about the route and the destination are settled once for each pair. Those about the
//! message never change. Those about the time and about health can differ from one moment to the next.

use std::{cell::RefCell, collections::HashSet};

use jiff::{Timestamp, civil::Time, tz::TimeZone};
use regex::Regex;
use switchyard_model::{
    Criteria, Endpoint, Envelope, MetadataTest, Priority, SecurityMode, SourcePattern, TrustDomains, compile_pattern,
};

use crate::{
    RouteEntry, RouteTable,
    content::{has_trait, is_found},
    matcher::Matcher,
};

/// What a decision needs to know besides the configuration and the message.
pub trait World {
    /// The alias of a message's sender on a route.
    fn alias(&self, envelope: &Envelope, route: &str) -> String;
    /// Whether an adapter is attached, with its network up.
    fn is_up(&self, adapter: &str) -> bool;
}

/// One message under judgement.
pub(crate) struct Case<'a> {
    pub(crate) table: &'a RouteTable,
    pub(crate) envelope: &'a Envelope,
    pub(crate) world: &'a dyn World,
    /// What each test made of the content, so that a long text is searched once and not for each copy.
    searched: RefCell<Vec<(*const Test, bool)>>,
}

/// One copy of it.
#[derive(Clone, Copy)]
pub(crate) struct Copy<'a> {
    pub(crate) case: &'a Case<'a>,
    pub(crate) route: &'a RouteEntry,
    pub(crate) destination: &'a Endpoint,
    pub(crate) priority: Priority,
    /// The moment that the time of day is taken from.
    pub(crate) at: Timestamp,
}

impl<'a> Case<'a> {
    pub(crate) fn new(table: &'a RouteTable, envelope: &'a Envelope, world: &'a dyn World) -> Self {
        Self { table, envelope, world, searched: RefCell::default() }
    }
}

impl Copy<'_> {
    /// The mode that it came in, or else that of its route.
    fn mode(&self) -> SecurityMode {
        self.case.envelope.passage.as_ref().map_or(self.route.spec.mode(), |passage| passage.mode)
    }

    pub(crate) fn alias(&self) -> String {
        self.case.world.alias(self.case.envelope, &self.route.name)
    }
}

/// [`Criteria`], ready to be asked.
#[derive(Debug)]
pub(crate) struct Test {
    criteria: Criteria,
    sources: Option<Matcher<()>>,
    destinations: Option<Matcher<()>>,
    senders: HashSet<String>,
    text: Option<Regex>,
    hours: Option<(Time, Time, TimeZone)>,
    pub(crate) is_volatile: bool,
}

/// An empty list asks for nothing.
fn any_of<T>(list: &[T], holds: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(holds)
}

fn matcher(patterns: &[SourcePattern]) -> Option<Matcher<()>> {
    let mut matcher = Matcher::new();
    patterns.iter().for_each(|pattern| matcher.insert(pattern, ()));
    (!patterns.is_empty()).then_some(matcher)
}

fn is_among(patterns: &Option<Matcher<()>>, endpoint: &Endpoint) -> bool {
    patterns.as_ref().is_none_or(|patterns| !patterns.find(endpoint).is_empty())
}

fn trusts_as(wanted: &TrustDomains, declared: Option<&TrustDomains>) -> bool {
    let parts = |trust: &TrustDomains| [trust.ingress, trust.gateway, trust.destination];
    let declared = declared.map_or([None; 3], parts);
    parts(wanted).into_iter().zip(declared).all(|(wanted, declared)| wanted.is_none() || wanted == declared)
}

fn passes(test: &MetadataTest, envelope: &Envelope) -> bool {
    let Some(value) = envelope.native.get(&test.key) else { return false };
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    let spelled = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    test.equals.as_ref().is_none_or(|text| *text == spelled())
        && test.min.is_none_or(|min| number.is_some_and(|number| number >= min))
        && test.max.is_none_or(|max| number.is_some_and(|number| number <= max))
}

impl Test {
    /// `None` if a pattern or a time zone is beyond this version, which only another's validator can have let in.
    pub(crate) fn new(criteria: Option<&Criteria>) -> Option<Self> {
        let criteria = criteria.cloned().unwrap_or_default();
        Some(Self {
            sources: matcher(&criteria.sources),
            destinations: matcher(&criteria.destinations),
            senders: criteria.senders.iter().cloned().collect(),
            text: criteria.text.as_deref().map(compile_pattern).transpose().ok()?,
            hours: criteria.time_of_day.as_ref().map(|hours| hours.parse()).transpose().ok()?,
            is_volatile: criteria.is_volatile(),
            criteria,
        })
    }

    pub(crate) fn covers_destination(&self, table: &RouteTable, destination: &Endpoint) -> bool {
        is_among(&self.destinations, destination)
            && any_of(&self.criteria.destination_protocols, |protocol| table.speaks(destination, protocol))
    }

    pub(crate) fn covers(&self, table: &RouteTable, route: &RouteEntry, destination: &Endpoint) -> bool {
        let Criteria { routes, trust, .. } = &self.criteria;
        any_of(routes, |name| **name == *route.name)
            && self.covers_destination(table, destination)
            && trust.as_ref().is_none_or(|wanted| trusts_as(wanted, route.spec.trust.as_ref()))
    }

    /// Whether a queue counts under it. A queue has no mode but its route's.
    pub(crate) fn covers_queues_of(&self, route: &RouteEntry) -> bool {
        any_of(&self.criteria.security_modes, |&mode| mode == route.spec.mode())
    }

    /// For a copy that this [`covers`](Self::covers). The dearest questions come last.
    pub(crate) fn holds(&self, copy: Copy<'_>) -> bool {
        let (criteria, Case { table, envelope, .. }) = (&self.criteria, copy.case);
        any_of(&criteria.types, |kind| kind.eq_ignore_ascii_case(&envelope.kind))
            && any_of(&criteria.security_modes, |&mode| mode == copy.mode())
            && any_of(&criteria.priorities, |&priority| priority == copy.priority)
            && criteria.min_bytes.is_none_or(|min| envelope.size() >= min.into())
            && criteria.max_bytes.is_none_or(|max| envelope.size() <= max.into())
            && (self.senders.is_empty() || self.senders.contains(&envelope.sender))
            && any_of(&criteria.source_protocols, |protocol| table.speaks(&envelope.source, protocol))
            && is_among(&self.sources, &envelope.source)
            && criteria.metadata.iter().all(|test| passes(test, envelope))
            && (!self.is_volatile || self.holds_for_now(copy))
            && (criteria.pseudonyms.is_empty() || {
                let alias = copy.alias();
                criteria.pseudonyms.iter().any(|listed| listed.eq_ignore_ascii_case(&alias))
            })
            && self.finds_content(copy)
    }

    fn holds_for_now(&self, Copy { case: Case { table, world, .. }, at, .. }: Copy<'_>) -> bool {
        let Criteria { adapters_up, adapters_down, routes_up, routes_down, .. } = &self.criteria;
        let is_within = |(from, until, zone): &(Time, Time, TimeZone)| {
            let time = zone.to_datetime(at).time();
            if from < until { *from <= time && time < *until } else { *from <= time || time < *until }
        };
        self.hours.as_ref().is_none_or(is_within)
            && any_of(adapters_up, |adapter| world.is_up(adapter))
            && any_of(adapters_down, |adapter| !world.is_up(adapter))
            && any_of(routes_up, |route| table.route_is_up(route, *world))
            && any_of(routes_down, |route| !table.route_is_up(route, *world))
    }

    fn finds_content(&self, Copy { case, destination, .. }: Copy<'_>) -> bool {
        if self.text.is_none() && self.criteria.content.is_empty() {
            return true;
        }
        let mut searched = case.searched.borrow_mut();
        if let Some((_, found)) = searched.iter().find(|(test, _)| std::ptr::eq(*test, self)) {
            return *found;
        }
        let found = !case.envelope.is_opaque()
            && any_of(&self.criteria.content, |&wanted| has_trait(case.envelope, destination, wanted))
            && self.text.as_ref().is_none_or(|pattern| is_found(pattern, &case.envelope.body));
        searched.push((self, found));
        found
    }

    /// When the time of day next enters or leaves its hours, or when the zone's clocks change if that is sooner.
    pub(crate) fn next_turn(&self, now: Timestamp) -> Option<Timestamp> {
        let (from, until, zone) = self.hours.as_ref()?;
        let time = zone.to_datetime(now).time();
        let wait = |edge: &Time| (time.duration_until(*edge).as_millis() - 1).rem_euclid(86_400_000) + 1;
        let turn = now.checked_add(jiff::SignedDuration::from_millis(wait(from).min(wait(until)) as i64 + 1)).ok()?;
        Some(zone.following(now).next().map_or(turn, |change| turn.min(change.timestamp())))
    }
}
