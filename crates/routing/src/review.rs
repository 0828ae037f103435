//! Whether a copy may still go when its turn comes, under the configuration of that moment.

use std::{cell::LazyCell, sync::Arc};

use jiff::Timestamp;
use switchyard_model::{Endpoint, Envelope, PolicyAction, Priority, Reason};

use crate::{
    Charge, RouteTable, Treatment, World,
    criteria::{Case, Copy},
    federation::in_transit,
    policy::{PolicyEntry, refusal},
    table::Role,
};

/// A copy as its delivery records it.
#[derive(Debug, Clone, Copy)]
pub struct Waiting<'a> {
    pub envelope: &'a Envelope,
    pub route: &'a str,
    pub destination: &'a Endpoint,
    pub priority: Priority,
    /// Its [`Treatment::recorded`].
    pub recorded: Option<&'a str>,
}

#[derive(Debug)]
pub struct Cleared {
    /// No looser than when the message came in, and no looser than now.
    pub treatment: Arc<Treatment>,
    /// The allowances that must have room before it is sent.
    pub charges: Vec<Charge>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Withheld {
    Refused(Reason),
    /// Until the time of day may free it, or else until the configuration or an adapter's health changes.
    Held {
        until: Option<Timestamp>,
    },
}

impl RouteTable {
    pub fn review(&self, waiting: Waiting<'_>, world: &dyn World, now: Timestamp) -> Result<Cleared, Withheld> {
        let record = LazyCell::new(|| Treatment::read(waiting.recorded));
        let recorded = || record.as_ref().ok_or(Withheld::Refused(Reason::Unreadable));
        // The route is in another router's file, or the node wrote this message itself.
        let Some((route, destination)) = self.find(waiting.route, waiting.destination.as_str()) else {
            let recorded = recorded()?;
            if recorded.is_unjudged {
                return Err(Withheld::Held { until: None });
            }
            let charges = self.quotas.iter().filter_map(|quota| quota.blanket_charge(self, waiting.destination));
            return Ok(Cleared { treatment: Treatment::of(recorded.clone()), charges: charges.collect() });
        };
        if !route.missing_policies.is_empty() {
            return Err(Withheld::Held { until: None });
        }
        let assigned = (destination.endpoint != *waiting.destination)
            .then(|| self.assigned(route, destination, waiting.destination));
        let destination = assigned.as_ref().unwrap_or(destination);
        let is_transit = in_transit(waiting.envelope, waiting.destination).is_some();
        let (envelope, case) = (waiting.envelope, Case::new(self, waiting.envelope, world));
        let copy = Copy {
            case: &case,
            route,
            destination: waiting.destination,
            priority: waiting.priority,
            at: envelope.received_at,
        };

        // Policies about the time and about health spoke when it came in, and what they said is on record.
        let applied = |policy: &PolicyEntry| {
            if policy.is_volatile() {
                recorded().is_ok_and(|recorded| recorded.policies.contains(&policy.name))
            } else {
                policy.applies_to(copy)
            }
        };
        let (mut matched, mut treatment) = self.treat(route, destination, is_transit, applied);
        let mut is_unjudged = false;
        if treatment.recorded.as_deref() != waiting.recorded {
            let recorded = recorded()?;
            is_unjudged = recorded.is_unjudged;
            if is_unjudged {
                (matched, treatment) = self.treat(route, destination, is_transit, |policy| policy.applies_to(copy));
            }
            treatment = Treatment::of(treatment.presentation.no_looser_than(recorded));
        }
        if let Some(reason) = refusal(copy, &matched, &treatment.presentation, false) {
            return Err(Withheld::Refused(reason));
        }
        let exposure = self.exposure.as_ref().filter(|_| destination.role != Role::Commands);
        if exposure.is_some_and(|it| !it.lets_out(waiting.destination, treatment.presentation.identity_mode)) {
            return Err(Withheld::Refused(Reason::PolicyDenied));
        }
        // It is too late to make another copy, and this one was not meant to go here.
        if is_unjudged
            && destination.role == Role::Own
            && matched.iter().any(|policy| !policy.rules.redirect.is_empty())
        {
            return Err(Withheld::Refused(Reason::PolicyDenied));
        }

        let covering = destination.policies.iter().filter_map(|&index| self.policies.get(index));
        let mut holding =
            covering.filter(|policy| policy.does(PolicyAction::Queue) && policy.applies_to(Copy { at: now, ..copy }));
        if let Some(policy) = holding.next() {
            return Err(Withheld::Held { until: policy.tests().filter_map(|test| test.next_turn(now)).min() });
        }
        let charges = destination.quotas.iter().filter(|_| destination.role != Role::Commands).filter_map(|&index| {
            let quota = self.quotas.get(index)?;
            let limit = quota.egress.as_ref().filter(|_| quota.test.holds(Copy { at: now, ..copy }))?;
            Some(quota.charge(limit, copy, waiting.destination))
        });
        let of_peer = self.peer_of(waiting.destination).and_then(|peer| peer.rate.clone());
        let charges = charges.chain(of_peer.map(|limit| Charge { limit, key: Vec::new() }));
        Ok(Cleared { treatment, charges: charges.collect() })
    }
}
