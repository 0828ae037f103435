//! Where a message goes when it arrives.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_model::{ChatCommand, Endpoint, Envelope, Presentation, Priority, Reason, TtlPolicy};

use crate::{
    Charge, RouteEntry, RouteTable, Spoken, Treatment, World,
    criteria::{Case, Copy},
    federation::{in_transit, passes_over},
    policy::{PolicyEntry, refusal},
    table::{Destination, Role},
};

/// One copy of a message.
#[derive(Debug, Clone)]
pub struct PlannedDelivery<'a> {
    pub route: &'a RouteEntry,
    pub destination: &'a Endpoint,
    pub priority: Priority,
    pub expires_at: Timestamp,
    /// Set if the copy must not be sent. It is still recorded, so that a trace can say why.
    pub refused: Option<Reason>,
    /// It names the policies that matched.
    pub treatment: Arc<Treatment>,
    /// The allowances that must have room for the message, if this copy is to go.
    pub charges: Vec<Charge>,
    /// The policy that redirected or mirrored the message here.
    pub diverted_by: Option<&'a str>,
}

impl RouteTable {
    /// The copies of a message. None means that it has no route.
    pub fn plan(&self, envelope: &Envelope, world: &dyn World) -> Vec<PlannedDelivery<'_>> {
        let case = Case::new(self, envelope, world);
        let mut planned = Vec::new();
        if let Some(passage) = &envelope.passage {
            self.get(&passage.route).into_iter().for_each(|route| self.plan_route(&case, route, &mut planned));
            return planned;
        }
        if let Some((route, commands)) = Spoken::of(&envelope.body).and_then(|spoken| self.answerer(envelope, &spoken))
        {
            planned.push(self.judge(&case, route, commands).0);
            return planned;
        }
        for (route, _) in self.routes_from(&envelope.source) {
            self.plan_route(&case, route, &mut planned);
        }
        planned
    }

    /// The route that takes a command. The answer to a link's challenge may come from any endpoint, and is never relayed.
    fn answerer(&self, envelope: &Envelope, spoken: &Spoken) -> Option<(&RouteEntry, &Destination)> {
        let command = spoken.command;
        let routes = || self.routes_from(&envelope.source).map(|(route, _)| route);
        let for_link = || {
            let may_be_unrouted = routes().next().is_none() || spoken.is_code();
            let anywhere = || self.link_route(envelope.source.adapter()).filter(|_| may_be_unrouted);
            routes().find(|route| route.spec.links_identities()).or_else(anywhere)
        };
        let listed = routes().find(|route| route.spec.commands.contains(&command));
        let route = listed.or_else(|| (command == ChatCommand::Link).then(for_link)?)?;
        Some((route, self.destinations(route).iter().find(|destination| destination.role == Role::Commands)?))
    }

    fn plan_route<'a>(&'a self, case: &Case<'_>, route: &'a RouteEntry, planned: &mut Vec<PlannedDelivery<'a>>) {
        let (destinations, first) = (self.destinations(route), planned.len());
        let is_echo = |destination: &Endpoint| passes_over(case.envelope, &route.spec, destination);
        let mut diversions = Vec::new();
        for destination in destinations.iter().filter(|own| own.role == Role::Own && !is_echo(&own.endpoint)) {
            if let Some(test) = &route.test
                && !(test.covers(self, route, &destination.endpoint) && test.holds(self.copy(case, route, destination)))
            {
                continue;
            }
            let (copy, matched) = self.judge(case, route, destination);
            // A denial wins: what may not go to its destination goes nowhere else on its account.
            let diverting = || matched.iter().filter(|_| copy.refused.is_none());
            let redirect = diverting().flat_map(|policy| &policy.rules.redirect).any(|target| !is_echo(target));
            for policy in diverting() {
                diversions.extend(policy.targets.iter().map(|(target, _)| (*policy, target, copy.clone())));
            }
            let has_nowhere_else = !redirect && diverting().any(|policy| !policy.rules.redirect.is_empty());
            if !redirect {
                let refused = copy.refused.or(has_nowhere_else.then_some(Reason::RouteLoop));
                let mut copy = PlannedDelivery { refused, ..copy };
                if matched.iter().any(|policy| !policy.rules.redirect.is_empty()) {
                    // A retry has it judged afresh, or it would reach the very destination that it is redirected from.
                    copy.treatment =
                        Treatment::of(Presentation { is_unjudged: true, ..copy.treatment.presentation.clone() });
                }
                planned.push(copy);
            }
        }
        // These meet their own destination's policies, but are not diverted again, so no policies can form a loop.
        for (policy, target, original) in diversions {
            let is_planned = planned.iter().skip(first).any(|copy| copy.destination == target);
            let Some(destination) = destinations.iter().find(|known| known.endpoint == *target) else { continue };
            if is_planned || is_echo(target) {
                continue;
            }
            let (mut copy, _) = self.judge(case, route, destination);
            copy.treatment =
                Treatment::of(copy.treatment.presentation.no_looser_than(&original.treatment.presentation));
            for charge in original.charges {
                if !copy.charges.contains(&charge) {
                    copy.charges.push(charge);
                }
            }
            planned.push(PlannedDelivery { diverted_by: Some(&policy.name), ..copy });
        }
    }

    /// A claim to be an emergency stands only with a grant.
    pub(crate) fn copy<'a>(&self, case: &'a Case<'a>, route: &'a RouteEntry, destination: &'a Destination) -> Copy<'a> {
        let (claimed, at) = (case.envelope.priority, case.envelope.received_at);
        let priority = route.spec.priority.unwrap_or(claimed);
        let copy = Copy { case, route, destination: &destination.endpoint, priority, at };
        let mut quotas = destination.quotas.iter().filter_map(|&index| self.quotas.get(index));
        let is_granted = priority != Priority::Emergency
            || route.spec.priority.is_some()
            || self.comes_from_trusted_peer(case.envelope)
            || quotas.any(|quota| quota.spec.grant_emergency && quota.test.holds(copy));
        if is_granted { copy } else { Copy { priority: Priority::High, ..copy } }
    }

    pub(crate) fn judge<'a>(
        &'a self,
        case: &Case<'_>,
        route: &'a RouteEntry,
        destination: &'a Destination,
    ) -> (PlannedDelivery<'a>, Vec<&'a PolicyEntry>) {
        let (envelope, copy) = (case.envelope, self.copy(case, route, destination));
        let is_transit = in_transit(envelope, copy.destination).is_some();
        let (matched, treatment) = self.treat(route, destination, is_transit, |policy| policy.applies_to(copy));
        let mut expires_at =
            self.within_peers_ttl(expiry(envelope, copy.priority, &self.ttl), envelope, copy.destination);
        let mut is_exposed = false;
        if let Some(exposure) = self.exposure.as_ref().filter(|_| destination.role != Role::Commands) {
            expires_at =
                expires_at.min(after(envelope.received_at, exposure.max_ttl(&envelope.source, copy.destination)));
            is_exposed = !exposure.lets_out(copy.destination, treatment.presentation.identity_mode);
        }
        let revisits = route.stamp.is_on(&envelope.trail) || destination.stamp.is_on(&envelope.trail);
        let refused = if revisits && !route.spec.allow_revisit {
            Some(Reason::RouteLoop)
        } else if envelope.trail.hops >= self.hop_limit {
            Some(Reason::HopLimit)
        } else if let Some(reason) =
            refusal(copy, &matched, &treatment.presentation, treatment.presentation.is_unjudged)
        {
            Some(reason)
        } else if is_exposed {
            Some(Reason::PolicyDenied)
        } else if expires_at <= envelope.received_at {
            Some(Reason::TtlExpired)
        } else {
            (!destination.adapter_exists).then_some(Reason::DestinationUnknown)
        };

        let of_policies =
            matched.iter().filter_map(|policy| Some(Charge { limit: policy.rate.clone()?, key: Vec::new() }));
        let of_quotas = destination.quotas.iter().filter_map(|&index| {
            let quota = self.quotas.get(index)?;
            Some(quota.charge(quota.ingress.as_ref().filter(|_| quota.test.holds(copy))?, copy, &envelope.source))
        });
        let planned = PlannedDelivery {
            route,
            destination: &destination.endpoint,
            priority: copy.priority,
            expires_at,
            refused,
            treatment,
            // What cannot go must not use up what others share. Its own sender's allowance still bounds its dead letters.
            charges: of_policies
                .chain(of_quotas)
                .filter(|charge| refused.is_none() || charge.limit.is_personal)
                .collect(),
            diverted_by: None,
        };
        (planned, matched)
    }
}

/// `time` plus `wait`, or the end of time.
pub fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

pub(crate) fn expiry(envelope: &Envelope, priority: Priority, ttl: &TtlPolicy) -> Timestamp {
    let of_its_kind = ttl.by_kind.iter().filter(|(kind, _)| kind.eq_ignore_ascii_case(&envelope.kind));
    let specific = of_its_kind.map(|(_, period)| period).chain(ttl.by_priority.get(&priority)).min();
    let expires_at = after(envelope.received_at, specific.unwrap_or(&ttl.default).get());
    envelope.deadline.map_or(expires_at, |deadline| deadline.min(expires_at))
}
