//! A delivery whose text is split is one send for each part, and is answered when they all are. No I/O and no clock.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
};

use switchyard_model::{DeliveryId, Progress};

use super::Outcome;

/// Delivery ids stay far below this, and a part's number goes above it.
const NUMBER_SHIFT: u32 = 48;
/// Split deliveries that wait for a retry and whose delivered parts are remembered.
const REMEMBERED: usize = 4096;

/// The id that a part is sent and answered under. `number` counts from 1.
pub fn part_id(delivery: DeliveryId, number: u8) -> DeliveryId {
    DeliveryId(delivery.0 + (i64::from(number) << NUMBER_SHIFT))
}

/// The delivery that an id belongs to, and the number of its part, or 0.
pub(super) fn split_id(id: DeliveryId) -> (DeliveryId, u8) {
    u8::try_from(id.0 >> NUMBER_SHIFT).map_or((id, 0), |number| (DeliveryId(id.0 & ((1 << NUMBER_SHIFT) - 1)), number))
}

#[derive(Default)]
pub(crate) struct Parts {
    hasher: RandomState,
    splits: BTreeMap<DeliveryId, Split>,
}

struct Split {
    /// Of its texts. If a retry is split otherwise, all of it goes again.
    fingerprint: u64,
    /// For each part, how far it got.
    delivered: Vec<Option<Progress>>,
    awaited: Vec<u8>,
    failure: Option<Outcome>,
}

impl Split {
    fn resumes(&self, fingerprint: u64) -> bool {
        self.fingerprint == fingerprint && self.delivered.contains(&None)
    }
}

fn severity(outcome: &Outcome) -> u8 {
    match outcome {
        Outcome::Delivered(_) => 0,
        Outcome::Unavailable | Outcome::Held | Outcome::Limited(..) | Outcome::Moved => 1,
        Outcome::Retry { .. } => 2,
        Outcome::Rejected(_) => 3,
    }
}

impl Parts {
    /// Those of `texts` that [`Parts::launch`] would send, with their numbers.
    pub(crate) fn unsent<'a>(&self, id: DeliveryId, texts: &'a [String]) -> Vec<(u8, &'a String)> {
        let earlier = self.splits.get(&id).filter(|split| split.resumes(self.hasher.hash_one(texts)));
        let is_unsent = |index: usize| earlier.is_none_or(|split| split.delivered.get(index) == Some(&None));
        (1..).zip(texts).filter(|(number, _)| is_unsent(usize::from(*number) - 1)).collect()
    }

    /// Whether some part of a delivery has gone out.
    pub(super) fn has_begun(&self, id: DeliveryId) -> bool {
        self.splits.get(&id).is_some_and(|split| split.delivered.iter().any(Option::is_some))
    }

    /// The numbers of the parts to send: those that no earlier attempt delivered.
    pub(super) fn launch(&mut self, id: DeliveryId, texts: &[String]) -> Vec<u8> {
        let fingerprint = self.hasher.hash_one(texts);
        let earlier = self.splits.remove(&id).filter(|split| split.resumes(fingerprint));
        let delivered = earlier.map_or_else(|| vec![None; texts.len()], |earlier| earlier.delivered);
        let awaited: Vec<u8> =
            (1..).zip(&delivered).filter(|(_, got)| got.is_none()).map(|(number, _)| number).collect();
        if self.splits.len() >= REMEMBERED
            && let Some((&oldest, _)) = self.splits.iter().find(|(_, split)| split.awaited.is_empty())
        {
            self.splits.remove(&oldest);
        }
        self.splits.insert(id, Split { fingerprint, delivered, awaited: awaited.clone(), failure: None });
        awaited
    }

    /// The outcome of the whole, once this was the last answer that it waited for: the worst of its parts'.
    pub(super) fn answer(&mut self, id: DeliveryId, number: u8, outcome: Outcome) -> Option<Outcome> {
        let split = self.splits.get_mut(&id)?;
        match outcome {
            Outcome::Delivered(progress) => *split.delivered.get_mut(usize::from(number) - 1)? = Some(progress),
            failure if split.awaited.contains(&number) => {
                split.failure = split.failure.into_iter().chain([failure]).max_by_key(severity);
            }
            _ => {}
        }
        split.awaited.retain(|&awaited| awaited != number);
        let delivered = || split.delivered.iter().copied().min().flatten().map(Outcome::Delivered);
        split.awaited.is_empty().then(|| delivered().or(split.failure)).flatten()
    }

    /// The attempt is over, though some parts are unanswered.
    pub(super) fn stop_waiting(&mut self, id: DeliveryId) {
        if let Some(split) = self.splits.get_mut(&id) {
            split.awaited.clear();
        }
    }

    /// Forgets a delivery that is finished, and returns the ids of its parts.
    pub(super) fn finish(&mut self, id: DeliveryId) -> impl Iterator<Item = DeliveryId> + use<> {
        (1..=self.splits.remove(&id).map_or(0, |split| split.delivered.len() as u8))
            .map(move |number| part_id(id, number))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use switchyard_model::Reason;

    use super::*;

    const ID: DeliveryId = DeliveryId(7);
    const SENT: Outcome = Outcome::Delivered(Progress::Sent);
    const CONFIRMED: Outcome = Outcome::Delivered(Progress::DestinationAcknowledged);
    const FAILED: Outcome = Outcome::Retry { reason: Reason::SendFailed, after: Duration::ZERO };

    #[test]
    fn a_retry_sends_only_what_failed_and_the_whole_got_as_far_as_its_weakest_part() {
        let (mut parts, texts) = (Parts::default(), ["a", "b", "c"].map(str::to_owned));
        assert_eq!(parts.launch(ID, &texts), [1, 2, 3]);
        let answers = [(1, SENT), (3, Outcome::Unavailable), (2, FAILED)];
        assert_eq!(answers.map(|(number, outcome)| parts.answer(ID, number, outcome)), [None, None, Some(FAILED)]);
        assert_eq!(parts.launch(ID, &texts), [2, 3]);
        assert_eq!([3, 9, 2].map(|number| parts.answer(ID, number, CONFIRMED)), [None, None, Some(SENT)]);
        assert_eq!(parts.finish(ID).map(split_id).collect::<Vec<_>>(), [(ID, 1), (ID, 2), (ID, 3)]);
    }

    #[test]
    fn a_text_that_is_split_otherwise_goes_again_whole() {
        let mut parts = Parts::default();
        parts.launch(ID, &["ab".to_owned(), "c".to_owned()]);
        parts.answer(ID, 1, SENT);
        assert_eq!(parts.launch(ID, &["a".to_owned(), "bc".to_owned()]), [1, 2]);
        assert_eq!(split_id(DeliveryId(-1)), (DeliveryId(-1), 0));
    }
}
