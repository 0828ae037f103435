//! The usual mistakes, each with its remedy.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use switchyard_api::{
    Admitting, Confinement, ConveyorState, Finding,
    Gravity::{Error, Warning},
    PluginHealth, PluginStatus, QueueQuery, Status,
};
use switchyard_model::{Endpoint, QueueState, Refusal};
use switchyard_routing::after;

use super::{WrittenSecrets, advice};
use crate::{Engine, Result, is_unset};

/// Longer than any reader's lease.
const UNREAD_FOR: Duration = Duration::from_secs(900);
const RECENT: Duration = Duration::from_secs(3600);
const TOKEN_NOTICE: Duration = Duration::from_secs(7 * 86_400);
const SAMPLE: usize = 1000;
const MAX_ENDPOINTS: usize = 50;

fn of_node(status: &Status) -> Vec<Finding> {
    let mut found = Vec::new();
    let remedy = "mend the destination with the longest queue, purge it, or free some disk";
    match status.admitting {
        Admitting::All => {}
        Admitting::Emergencies => {
            found.push(Finding::new(Error, "node", "it is nearly full, and takes only emergencies", remedy))
        }
        Admitting::Nothing => found.push(Finding::new(Error, "node", "it is full, and takes no messages", remedy)),
    }
    if status.conveyor == ConveyorState::Polling {
        let remedy = "check NATS and SWITCHYARD_NATS_URL; nothing is lost meanwhile";
        found.push(Finding::new(Warning, "node", "it has no NATS, so delivery is slower", remedy));
    }
    for router in status.routers.iter().filter(|router| router.generation < status.generation) {
        let problem = format!("it serves generation {}, and not {}", router.generation, status.generation);
        found.push(Finding::new(Warning, format!("router {}", router.id), problem, "read its log"));
    }
    found
}

fn of_adapter(name: &str, status: &PluginStatus) -> Vec<Finding> {
    let subject = format!("Adapter/{name}");
    let said =
        |problem: &str| status.detail.as_ref().map_or(problem.to_owned(), |detail| format!("{problem}: {detail}"));
    let waiting = format!("it is disabled, and {} deliveries wait for it", status.queued);
    let health = match status.health {
        PluginHealth::Offline => {
            Some((Error, said("it is not attached"), "start it, or give it a `plugin` for the node to start"))
        }
        PluginHealth::Unhealthy => {
            Some((Error, said("it does not stay running"), "correct its config, or install its plugin"))
        }
        PluginHealth::Down => {
            Some((Error, said("it cannot reach its network"), "check its device or server, and its credentials"))
        }
        PluginHealth::Degraded => Some((Warning, said("part of it does not work"), "mend what it names")),
        PluginHealth::Disabled if status.queued > 0 => {
            Some((Error, waiting, "enable it, or take it out of its routes"))
        }
        PluginHealth::Disabled | PluginHealth::Healthy => None,
    };
    let is_spent =
        status.airtime.is_some_and(|air| status.queued > 0 && (air.used_ms + air.reserve_ms) * 10 >= air.budget_ms * 9);
    let airtime = is_spent.then(|| {
        (Warning, "its airtime for the hour is spent".to_owned(), "route less to it, or raise its airtime budget")
    });
    let sandbox = status.sandbox.as_ref().filter(|sandbox| sandbox.state == Confinement::Partial).map(|sandbox| {
        (
            Warning,
            format!("it is only partly confined: {}", sandbox.detail.as_deref().unwrap_or_default()),
            "use a newer kernel, or run it as another user",
        )
    });
    [health, airtime, sandbox]
        .into_iter()
        .flatten()
        .map(|(gravity, problem, remedy)| Finding::new(gravity, &subject, problem, remedy))
        .collect()
}

impl Engine {
    /// It only reads.
    pub async fn diagnose(&self) -> Result<Vec<Finding>> {
        let mut found = of_node(&self.status().await?);
        if is_unset(Timestamp::now()) {
            found.push(Finding::new(Error, "node", "its clock is not set", "give it NTP, GPS or a hardware clock"));
        }
        found.extend(self.known_plugins().iter().flat_map(|(name, status)| of_adapter(name, status)));
        found.extend(self.diagnose_resources());
        found.extend(self.diagnose_queue().await?);
        found.extend(self.diagnose_refusals().await?);
        found.extend(self.diagnose_secrets().await?);
        Ok(found)
    }

    fn diagnose_resources(&self) -> Vec<Finding> {
        let (served, mut found) = (self.served(), Vec::new());
        let whole = served.whole();
        for (_, resource) in served.owned() {
            let stops_traffic =
                served.routes.get(resource.name()).is_none_or(|route| !route.missing_policies.is_empty());
            let gravity = if resource.as_route().is_some() && stops_traffic { Error } else { Warning };
            for (_, fault) in whole.hindrances(resource) {
                found.push(Finding::new(
                    gravity,
                    &fault.resource,
                    format!("{}: {}", fault.field, fault.message),
                    fault.remedy,
                ));
            }
            if !WrittenSecrets::of(&self.keys, [resource]).is_empty() {
                let remedy = "put each in a file of its own, and write ${secret:NAME}";
                found.push(Finding::new(Warning, resource.key(), "its config seems to hold a secret", remedy));
            }
        }
        found.extend(whole.lack_of_limits().map(|(problem, remedy)| Finding::new(Warning, "node", problem, remedy)));
        if served.routes_in_force().next().is_none() && served.dead_drop().is_none() {
            found.push(Finding::new(Warning, "node", "it has no route, so every message is refused", "apply a Route"));
        }
        found
    }

    async fn diagnose_queue(&self) -> Result<Vec<Finding>> {
        let (mut found, mut dead) = (Vec::new(), BTreeMap::<_, usize>::new());
        let query =
            QueueQuery { state: Some(QueueState::DeadLetter), limit: Some(SAMPLE as u32), ..QueueQuery::default() };
        for delivery in self.list_deliveries(&query).await?.deliveries {
            delivery
                .reason
                .into_iter()
                .for_each(|reason| *dead.entry((delivery.route.clone(), reason)).or_default() += 1);
        }
        for ((route, reason), count) in dead {
            let problem = format!("it has {count} recent dead letter(s) with the reason {reason}");
            found.push(Finding::new(Warning, format!("Route/{route}"), problem, advice::of_reason(reason)));
        }

        let tallies = self.room.tallies();
        let waiting = tallies.iter().filter(|tally| tally.state == QueueState::Pending && tally.total > 0);
        let endpoints = waiting.filter_map(|tally| tally.destination.parse().ok()).filter(Endpoint::is_pulled);
        for endpoint in endpoints.collect::<std::collections::BTreeSet<_>>().into_iter().take(MAX_ENDPOINTS) {
            if self
                .store
                .next_in_line_since(&endpoint)
                .await?
                .is_some_and(|since| after(since, UNREAD_FOR) < Timestamp::now())
            {
                let remedy = "start the program that reads it, or take it out of its routes";
                found.push(Finding::new(Warning, endpoint, "a message has waited there for over 15 minutes", remedy));
            }
        }
        Ok(found)
    }

    async fn diagnose_refusals(&self) -> Result<Vec<Finding>> {
        self.record_refusals().await?;
        let mut recent = BTreeMap::<_, usize>::new();
        for refusal in self.store.refusals(None, SAMPLE).await? {
            if after(refusal.at, RECENT) > Timestamp::now() {
                *recent.entry((refusal.adapter, refusal.reason)).or_default() += 1;
            }
        }
        let finding = |((adapter, reason), count)| {
            let remedy = match reason {
                Refusal::NoRoute => "add the endpoint to a Route's sources, or correct its spelling there",
                Refusal::PolicyDropped | Refusal::LocationStripped | Refusal::PresenceOff => return None,
                _ => "`switchyardctl refusals` has the details",
            };
            Some(Finding::new(
                Warning,
                format!("messages from {adapter}"),
                format!("{count} refused as {reason} in the last hour"),
                remedy,
            ))
        };
        Ok(recent.into_iter().filter_map(finding).collect())
    }

    async fn diagnose_secrets(&self) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        for token in self.store.tokens().await? {
            if let Some(end) = token.expires_at.filter(|end| *end < after(Timestamp::now(), TOKEN_NOTICE)) {
                // One that was made for a few days is meant to end.
                if after(token.created_at, 2 * TOKEN_NOTICE) < end {
                    found.push(Finding::new(
                        Warning,
                        format!("token:{}", token.name),
                        format!("it ends at {end:.0}"),
                        "replace it, and revoke it",
                    ));
                }
            }
        }
        if self.needs_other_keys().await? {
            found.push(Finding::new(
                Warning,
                "storage.key",
                "its rotation is not finished",
                "run `switchyardctl keys reseal`",
            ));
        }
        Ok(found)
    }
}
