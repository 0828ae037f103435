//! Chooses a peer for what routes send to a service, and another when that one can no longer take it.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use switchyard_api::Advertisement;
use switchyard_engine::{Dispatch, Outcome, Result};
use switchyard_model::{Endpoint, SERVICES_LANE};
use switchyard_routing::RouteEntry;

use crate::{
    Node,
    records::{self, Followed},
    roster::{Peer, Roster},
};

const POLL: Duration = Duration::from_millis(500);

fn queue_at(peer: &Peer, service: &str) -> String {
    format!("{}/@{service}", peer.lane)
}

impl Node {
    /// The connected peers that offer `service` and that `route` may use: the cheapest first, then the most trusted.
    fn providers<'a>(
        &self,
        roster: &'a Roster,
        adverts: &[Advertisement],
        route: &RouteEntry,
        service: &str,
    ) -> Vec<&'a Peer> {
        let offered = |advert: &Advertisement| {
            let (cost, peer) = (*advert.offers.get(service)?, roster.with_id(advert.node_id)?);
            let is_usable = roster.served.routes().may_provide(&peer.name, route) && self.engine.is_held(&peer.lane);
            (is_usable && self.is_current(advert)).then_some((cost, &**peer))
        };
        let mut providers: Vec<_> = adverts.iter().filter_map(offered).collect();
        providers.sort_by_key(|(cost, peer)| (*cost, Reverse(peer.spec.trust()), &peer.name));
        providers.into_iter().map(|(_, peer)| peer).collect()
    }

    /// For a message that was given to a provider that it has been through. It waits if there is no other.
    pub(crate) async fn steer_around(&self, dispatch: &Dispatch, visited: &[String]) -> Result<Outcome> {
        let (roster, adverts) = (self.roster(), records::all(&self.engine).await?);
        let Some((route, service)) = roster.served.routes().get(&dispatch.route).zip(dispatch.destination.service())
        else {
            return Ok(Outcome::Held);
        };
        let providers = self.providers(&roster, &adverts, route, service);
        let Some(next) = providers.into_iter().find(|peer| !visited.contains(&peer.name)) else {
            return Ok(Outcome::Held);
        };
        self.engine.store().move_claimed(dispatch.id, dispatch.destination.as_str(), &queue_at(next, service)).await?;
        self.engine.ring(&next.lane);
        Ok(Outcome::Moved)
    }

    async fn steer(&self, adverts: &mut Followed<Advertisement>) -> Result<()> {
        let tallies = self.engine.survey().await?;
        let owed = tallies.iter().filter(|tally| tally.total > 0 && tally.state.is_open());
        let mut queues: Vec<(&str, Endpoint)> =
            owed.filter_map(|it| Some((it.route.as_str(), it.destination.parse().ok()?))).collect();
        queues.retain(|(_, queue)| queue.service().is_some());
        if queues.is_empty() {
            return Ok(());
        }
        // What already has a peer is the older, so it moves first.
        queues
            .sort_by(|a, b| (a.1.peer().is_none(), a.0, a.1.as_str()).cmp(&(b.1.peer().is_none(), b.0, b.1.as_str())));
        queues.dedup();
        adverts.refresh(&self.engine).await?;
        let (roster, held) = (self.roster(), self.engine.held_lanes());
        for (route, queue) in queues {
            let Some((entry, service)) = roster.served.routes().get(route).zip(queue.service()) else { continue };
            let providers = self.providers(&roster, &adverts.records, entry, service);
            if providers.iter().any(|provider| queue.peer() == Some(&provider.name)) {
                continue;
            }
            let (lane, next) = match providers.first() {
                Some(peer) => (peer.lane.as_str(), queue_at(peer, service)),
                None => (SERVICES_LANE, format!("{SERVICES_LANE}{service}")),
            };
            let is_abandoned = !held.contains_key(queue.lane());
            if next != queue.as_str()
                && self.engine.store().move_queue(route, queue.as_str(), &next, is_abandoned).await? > 0
            {
                self.engine.ring(lane);
            }
        }
        Ok(())
    }
}

/// Every router steers. They choose alike, and the store moves each delivery once.
pub(crate) async fn run(node: Arc<Node>) {
    let (mut rosters, bell, mut adverts) =
        (node.roster.subscribe(), node.engine.doorbell(SERVICES_LANE), Followed::new());
    loop {
        let names_a_service =
            rosters.borrow_and_update().served.routes().names_destination(|to| to.service().is_some());
        let rung = bell.notified();
        if names_a_service && let Err(error) = node.steer(&mut adverts).await {
            tracing::debug!(%error, "could not choose peers for services");
        }
        tokio::select! {
            Ok(()) = rosters.changed() => {}
            () = rung => {}
            () = tokio::time::sleep(POLL), if names_a_service => {}
        }
    }
}
