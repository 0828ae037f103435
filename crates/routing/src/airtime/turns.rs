//! Whose message goes next: the first class that has one, and within it each sender for an equal time.
//!
//! This is start-time fair queueing. A class's clock is the airtime that each of its busy senders has had.

use std::collections::HashMap;

use switchyard_model::{Endpoint, Priority};

use crate::Place;

/// Senders whose last turn is remembered. Beyond them, those who are least ahead are forgiven.
const MAX_SENDERS: usize = 4096;
const SENDER_BITS: u32 = 56;

/// In the order of §112.9.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Emergency,
    LocalRadio,
    /// From a peer, the Internet or a program.
    Remote,
    Bulk,
}

impl Class {
    pub fn of(priority: Priority, is_from_local_radio: bool) -> Self {
        match priority {
            Priority::Emergency => Self::Emergency,
            Priority::Bulk | Priority::Background => Self::Bulk,
            Priority::High | Priority::Normal if is_from_local_radio => Self::LocalRadio,
            Priority::High | Priority::Normal => Self::Remote,
        }
    }
}

/// One sender in one class, as a delivery records it. Shares sort by class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Share(pub i64);

impl Share {
    pub fn new(class: Class, sender_hash: u64) -> Self {
        Self((class as i64) << SENDER_BITS | (sender_hash >> (64 - SENDER_BITS)) as i64)
    }

    pub fn class(self) -> Class {
        match self.0 >> SENDER_BITS {
            0 => Class::Emergency,
            1 => Class::LocalRadio,
            2 => Class::Remote,
            _ => Class::Bulk,
        }
    }
}

/// What one share has waiting for one endpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub share: Share,
    pub destination: Endpoint,
    pub first: Place,
}

#[derive(Debug, Default)]
pub struct Turns {
    clocks: HashMap<Class, u64>,
    /// Of the senders who are ahead of their class's clock.
    ahead_until: HashMap<Share, u64>,
}

impl Turns {
    fn start_of(&self, share: Share) -> u64 {
        self.ahead_until.get(&share).or(self.clocks.get(&share.class())).copied().unwrap_or(0)
    }

    pub fn next<'a>(&self, lines: impl IntoIterator<Item = &'a Line>) -> Option<&'a Line> {
        lines.into_iter().min_by_key(|line| (line.share.class(), self.start_of(line.share), line.first))
    }

    pub fn serve(&mut self, share: Share, ms: u64) {
        let start = self.start_of(share);
        self.clocks.insert(share.class(), start);
        self.ahead_until.retain(|other, until| other.class() != share.class() || *until > start);
        if self.ahead_until.len() >= MAX_SENDERS
            && let Some((&least, _)) = self.ahead_until.iter().min_by_key(|(_, until)| **until)
        {
            self.ahead_until.remove(&least);
        }
        self.ahead_until.insert(share, start + ms);
    }
}

#[cfg(test)]
mod tests {
    use switchyard_model::DeliveryId;

    use super::*;

    fn line(class: Class, sender: u8, first: i64) -> Line {
        let (share, destination) = (Share::new(class, u64::from(sender) << 8), "radio:x".parse().unwrap());
        Line { share, destination, first: (Priority::Normal, DeliveryId(first)) }
    }

    #[test]
    fn a_class_goes_before_the_next_however_old_that_is() {
        let classes = [Class::Bulk, Class::Remote, Class::LocalRadio, Class::Emergency];
        let lines: Vec<_> = (0..).zip(classes).map(|(id, class)| line(class, 255, id)).collect();
        let first = |count: usize| Turns::default().next(&lines[..count]).unwrap().share.class();
        assert_eq!([1, 2, 3, 4].map(first), classes);
    }

    #[test]
    fn senders_get_equal_time_and_a_newcomer_no_credit_for_its_silence() {
        let (mut turns, lines) = (Turns::default(), [1, 2, 3].map(|sender| line(Class::Remote, sender, sender.into())));
        let mut serve = |senders: usize, count| -> Vec<i64> {
            let turn = |_| {
                let Line { share, first: (_, DeliveryId(sender)), .. } = *turns.next(&lines[..senders]).unwrap();
                turns.serve(share, if sender == 1 { 200 } else { 100 });
                sender
            };
            (0..count).map(turn).collect()
        };
        assert_eq!(serve(2, 6), [1, 2, 2, 1, 2, 2]);
        assert_eq!(serve(3, 6), [3, 1, 2, 3, 2, 3]);
    }
}
