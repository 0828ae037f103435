//! What a reply or a reaction is about, as one destination knows it.

use jiff::Timestamp;
use switchyard_keys::context;
use switchyard_model::{Endpoint, Envelope, MessageId, NodeId, Priority, QueueState, SenderForm};
use switchyard_routing::{Identity, RouteTable, Subject, Waiting, World, after};
use switchyard_store::{DeliveryRecord, Digest, Filter, NativeId, Result};

use crate::{Engine, Served};

/// A message with more deliveries than this may be answered without its sender's alias.
const MAX_DELIVERIES_READ: usize = 1024;

/// A message as the destination's own network names it.
#[derive(Clone)]
pub struct NativeSubject {
    pub id: String,
    /// Who wrote it there. `None` if the node did.
    pub sender: Option<String>,
}

/// Whether a delivery of `original` shows its sender's alias, both as it was recorded and under today's policies.
fn shows_alias(delivery: &DeliveryRecord, original: &Envelope, routes: &RouteTable, world: &dyn World) -> bool {
    let Ok(destination) = delivery.destination.parse() else { return false };
    let (route, recorded) = (delivery.route.as_str(), delivery.presentation.as_deref());
    let priority = Priority::from_rank(delivery.priority).unwrap_or_default();
    let waiting = Waiting { envelope: original, route, destination: &destination, priority, recorded };
    !matches!(delivery.state, QueueState::DeadLetter | QueueState::Expired)
        && routes
            .review(waiting, world, Timestamp::now())
            .is_ok_and(|cleared| cleared.treatment.presentation.names_sender())
}

fn author_of(envelope: &Envelope) -> (&Endpoint, Option<NodeId>, &str) {
    (
        &envelope.source,
        envelope.passage.as_ref().and_then(|passage| passage.gateways.first()).map(|(node, _)| *node),
        &envelope.sender,
    )
}

impl Engine {
    fn endpoint_digest(&self, endpoint: &Endpoint) -> Digest {
        self.keys.digest(["endpoint", endpoint.as_str()])
    }

    /// The record that a network calls a message, or one part of it, `id`.
    pub(crate) fn native_id(&self, message_id: MessageId, part: u8, destination: &Endpoint, id: &str) -> NativeId {
        NativeId {
            key: self.keys.digest(Identity::Delivered { destination, id }.parts()),
            endpoint: self.endpoint_digest(destination),
            message_id,
            part,
            sealed: self.keys.seal(&context::native_id(message_id.0), id.as_bytes()),
            expires_at: after(Timestamp::now(), self.served().settings().dedup_ttl.get()),
        }
    }

    /// Looks up the message `id`, for an `answer` that goes to `destination` by `route`.
    pub(crate) async fn subject(
        &self,
        served: &Served,
        answer: &Envelope,
        id: MessageId,
        route: &str,
        destination: &Endpoint,
    ) -> Result<(Option<Subject>, Option<NativeSubject>)> {
        let original =
            self.store.sealed_message(id).await?.and_then(|sealed| self.keys.open_envelope(id, &sealed).ok());
        let native = match original.as_ref().filter(|original| original.source == *destination) {
            Some(Envelope { native_id: Some(id), sender, .. }) => {
                Some(NativeSubject { id: id.clone(), sender: Some(sender.clone()) })
            }
            _ => {
                let sealed = self.store.native_id(id, self.endpoint_digest(destination)).await?;
                let context = context::native_id(id.0);
                let opened = sealed.and_then(|sealed| String::from_utf8(self.keys.open(&context, &sealed).ok()?).ok());
                opened.map(|id| NativeSubject { id, sender: None })
            }
        };
        let has_native_id = native.is_some();
        let Some(original) = original else {
            return Ok((has_native_id.then(|| Subject { has_native_id, ..Subject::default() }), native));
        };

        // An alias from any other route would tie the two together for whoever answers a message on purpose.
        let filter = Filter { message_id: Some(id), ..Filter::default() };
        let (deliveries, world) = (self.store.deliveries(&filter, MAX_DELIVERIES_READ).await?, self.world(served));
        let seen_here = deliveries.iter().filter(|delivery| delivery.destination == destination.as_str());
        let own = deliveries.iter().filter(|delivery| delivery.route == route && original.source == *destination);
        let shown = seen_here.chain(own).find(|delivery| shows_alias(delivery, &original, &served.routes, &world));
        let alias = shown.map(|delivery| world.alias(&original, &delivery.route));
        // A peer's anonymous senders all have one name.
        let is_nameless = answer.passage.as_ref().is_some_and(|passage| passage.sender == SenderForm::Anonymous);
        let is_own = !is_nameless && author_of(answer) == author_of(&original);
        Ok((Some(Subject { adapter: original.network().to_owned(), alias, has_native_id, is_own }), native))
    }
}
