//! Sending for a backend whose every send is a future.

use std::collections::{HashMap, VecDeque};

use futures_util::{StreamExt, stream::FuturesUnordered};

use crate::{Deliveries, Delivery, Outcome};

/// An endpoint, or one person.
type Addressee = (String, Option<String>);

fn addressee(delivery: &Delivery) -> Addressee {
    (delivery.endpoint.clone(), delivery.person().map(str::to_owned))
}

/// A backend that takes a delivery and says what became of it.
pub trait Transmit: Sync {
    fn transmit(&self, delivery: &Delivery) -> impl Future<Output = Outcome> + Send;
}

impl Deliveries {
    /// Sends to each endpoint one at a time, emergencies first, and to different endpoints at once. It returns when the
    /// adapter should finish and what was begun has its outcome.
    pub async fn send_in_order(mut self, backend: &impl Transmit) {
        let begin = |delivery: Delivery| async {
            let outcome = if delivery.has_expired() { Outcome::expired() } else { backend.transmit(&delivery).await };
            (delivery, outcome)
        };
        // An addressee is here for as long as one of its sends is running.
        let mut waiting: HashMap<Addressee, VecDeque<Delivery>> = HashMap::new();
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                delivery = self.next() => {
                    let Some(delivery) = delivery else { break };
                    if let Some(line) = waiting.get_mut(&addressee(&delivery)) {
                        let place = line.iter().position(|other| delivery.is_emergency() && !other.is_emergency());
                        line.insert(place.unwrap_or(line.len()), delivery);
                    } else {
                        waiting.insert(addressee(&delivery), VecDeque::new());
                        running.push(begin(delivery));
                    }
                }
                Some((delivery, outcome)) = running.next() => {
                    let to = addressee(&delivery);
                    let mut line = waiting.remove(&to).unwrap_or_default();
                    finish(delivery, outcome, &mut line);
                    if let Some(next) = line.pop_front() {
                        running.push(begin(next));
                        waiting.insert(to, line);
                    }
                }
            }
        }
        drop(waiting);
        while let Some((delivery, outcome)) = running.next().await {
            delivery.finish(outcome);
        }
    }
}

/// The later parts of a text that failed share its fate, or they would arrive before it.
fn finish(delivery: Delivery, outcome: Outcome, line: &mut VecDeque<Delivery>) {
    let broken = delivery.message_id.clone().filter(|_| delivery.part.is_some() && !outcome.is_delivered());
    delivery.finish(outcome.clone());
    if broken.is_some() {
        // An emergency may have come in front of them.
        let (parts, others) = line.drain(..).partition(|waiting| waiting.message_id == broken);
        *line = others;
        parts.into_iter().for_each(|part| part.finish(outcome.clone()));
    }
}
