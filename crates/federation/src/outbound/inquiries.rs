//! Asks the nodes that routes seal to for their cards. An inquiry takes the way that the route's messages will.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use switchyard_engine::{Outcome, lock};
use switchyard_federation_protocol::{Card, Cargo, Form, Header, Leg, Parcel, Waybill, sha256};
use switchyard_link::Class;
use switchyard_model::{Endpoint, MessageId, NodeId, Priority, RouteSpec, SecurityMode};
use switchyard_routing::after;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use super::{Shift, Stopped, flights::Flight, target_of};
use crate::cards::CARDS_TOPIC;

const DAY: Duration = Duration::from_secs(86_400);
/// Messages wait in their line for a first card for so long, which keeps their order. After that they are held.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);

/// A route, and its destination at this peer.
type Way = (Arc<str>, Endpoint);

struct Inquiry {
    since: Instant,
    attempts: u32,
    next_at: Instant,
}

/// Why a route has no card, for an operator.
pub(super) struct Concern {
    pub(super) route: Arc<str>,
    pub(super) text: String,
}

#[derive(Default)]
pub(super) struct Inquiries {
    open: Mutex<HashMap<Way, Inquiry>>,
    opened: Notify,
}

/// Often at first, while somebody may be setting up the far side. Then seldom, since each waits on the way for a day.
fn pause_after(attempts: u32) -> Duration {
    Duration::from_secs(if attempts < 16 { (1 << attempts).min(60) } else { 15 * 60 })
}

/// The node whose card a route needs.
fn far_node(route: &RouteSpec) -> Option<NodeId> {
    route
        .sealed_to
        .as_ref()
        .filter(|_| route.mode() == SecurityMode::Sealed && route.sealed_key.is_none())?
        .parse()
        .ok()
}

impl Inquiries {
    /// Returns when it was first opened.
    fn open(&self, way: Way) -> Instant {
        let now = Instant::now();
        let start = || {
            self.opened.notify_one();
            Inquiry { since: now, attempts: 0, next_at: now }
        };
        lock(&self.open).entry(way).or_insert_with(start).since
    }
}

impl Shift {
    fn is_fresh(&self, card: &Card) -> bool {
        after(card.issued_at, DAY) > self.link.node.clock.now().agreed
    }

    pub(super) async fn card_for(
        &self,
        route: &Arc<str>,
        destination: &Endpoint,
        recipient: NodeId,
    ) -> Result<Arc<Card>, Stopped> {
        let (node, inquire) = (&self.link.node, || self.inquiries.open((route.clone(), destination.clone())));
        let (addressee, bell) = (node.addressee(recipient, route), node.engine.doorbell(CARDS_TOPIC));
        loop {
            let rung = bell.notified();
            if let Some(card) = node.card_of(addressee).await? {
                if !self.is_fresh(&card) {
                    inquire();
                }
                return Ok(card);
            }
            if node.engine.served().routes().get(route).and_then(|it| far_node(&it.spec)) != Some(recipient) {
                // Its route has changed, so it is judged afresh.
                return Err(Stopped(Outcome::Unavailable));
            }
            let until = inquire() + PATIENCE;
            if until <= Instant::now() {
                return Err(Stopped(Outcome::Held));
            }
            let _look_again = timeout_at(until.min(Instant::now() + POLL), rung).await;
        }
    }

    fn inquire(&self, (route, destination): &Way, recipient: NodeId) {
        let (node, now) = (&self.link.node, self.link.node.clock.now().agreed);
        let mut waybill = Waybill::new(&Header {
            id: MessageId(uuid::Uuid::now_v7()),
            origin: node.id,
            form: Form::Inquiry,
            priority: Priority::High,
            expires_at: after(now, DAY),
            hop_limit: node.roster().served.settings().hop_limit,
            recipient: Some(recipient),
            content: sha256(&[]),
            files: Vec::new(),
            token: node.token(node.addressee(recipient, route), None),
        });
        waybill.attest(
            node.key(),
            Leg { at: now, to: self.link.peer, route: target_of(destination).to_owned(), withholds_emergency: false },
        );
        let flight = Flight::Inquiry { route: route.clone(), concern: self.concern.clone() };
        self.carry(Class::Normal, &Cargo::Parcel(Parcel { waybill, content: Vec::new() }), Vec::new(), flight);
    }

    /// Closes the inquiries that have been answered, and repeats those that are due.
    async fn pursue(&self) {
        let (node, roster) = (&self.link.node, self.link.node.roster());
        let (ways, mut lacking): (Vec<Way>, _) = (lock(&self.inquiries.open).keys().cloned().collect(), Vec::new());
        for way in ways {
            let recipient = roster.served.routes().get(&way.0).and_then(|route| far_node(&route.spec));
            let card = match recipient {
                Some(recipient) => node.card_of(node.addressee(recipient, &way.0)).await.ok().flatten(),
                None => None,
            };
            let mut open = lock(&self.inquiries.open);
            let Some(recipient) = recipient.filter(|_| !card.as_ref().is_some_and(|card| self.is_fresh(card))) else {
                open.remove(&way);
                continue;
            };
            if card.is_none() {
                let text = format!("the route {} waits for the sealing keys of {recipient}", way.0);
                lacking.push(Concern { route: way.0.clone(), text });
            }
            if let Some(inquiry) =
                open.get_mut(&way).filter(|it| it.next_at <= Instant::now() && self.link.obstacle().is_none())
            {
                (inquiry.next_at, inquiry.attempts) =
                    (Instant::now() + pause_after(inquiry.attempts), inquiry.attempts + 1);
                self.inquire(&way, recipient);
            }
        }
        // A refusal says more than that the card is lacking, so it stays for as long as that is so.
        self.concern.send_if_modified(|concern| {
            let stands =
                concern.as_ref().map_or(lacking.is_empty(), |it| lacking.iter().any(|lack| lack.route == it.route));
            if !stands {
                *concern = lacking.pop();
            }
            !stands
        });
    }

    /// Asks ahead of the first message, so that an emergency need not wait for a round trip.
    pub(super) async fn keep_cards(&self) {
        let mut rosters = self.link.node.roster.subscribe();
        rosters.mark_changed();
        loop {
            let is_pursuing = !lock(&self.inquiries.open).is_empty();
            tokio::select! {
                Ok(()) = rosters.changed(), if self.link.is_extended => {
                    let roster = rosters.borrow_and_update().clone();
                    let seals = |(route, _): &&Way| roster.served.routes().get(route).is_some_and(|it| far_node(&it.spec).is_some());
                    for way in self.link.peer_in(&roster).into_iter().flat_map(|peer| &peer.named_by).filter(seals) {
                        self.inquiries.open(way.clone());
                    }
                }
                () = self.inquiries.opened.notified() => {}
                () = sleep(POLL), if is_pursuing => {}
            }
            Box::pin(self.pursue()).await;
        }
    }
}
