//! How many messages go on the air before one that joins the lines, if nothing else comes.

use std::{cmp::Ordering, collections::HashMap};

use super::Share;
use crate::Place;

/// Waiting messages of one share, which go before an arrival of theirs at the same place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Crowd {
    pub share: Share,
    pub place: Place,
    pub size: u64,
}

/// About how many go before each of `arrivals`, none of which is in `crowds`.
pub fn going_before(crowds: &[Crowd], arrivals: &[(Share, Place)]) -> Vec<u64> {
    let waiting = crowds.iter().map(|crowd| (crowd.place, None, crowd.share, crowd.size));
    let arriving = arrivals.iter().enumerate().map(|(index, &(share, place))| (place, Some(index), share, 1));
    let mut all: Vec<_> = waiting.chain(arriving).collect();
    all.sort_unstable_by_key(|&(place, index, ..)| (place, index));

    let mut lengths = HashMap::<Share, u64>::new();
    let mut ranks = vec![0; arrivals.len()];
    for (_, index, share, size) in all {
        let length = lengths.entry(share).or_default();
        *length += size;
        if let Some(index) = index {
            ranks[index] = *length;
        }
    }
    let before = |(&(own, _), rank): (&(Share, Place), u64)| {
        let of_line = |(&share, &length): (&Share, &u64)| match share.class().cmp(&own.class()) {
            Ordering::Less => length,
            Ordering::Equal if share == own => rank - 1,
            Ordering::Equal => length.min(rank),
            Ordering::Greater => 0,
        };
        lengths.iter().map(of_line).sum()
    };
    arrivals.iter().zip(ranks).map(before).collect()
}

#[cfg(test)]
mod tests {
    use switchyard_model::{DeliveryId, Priority};

    use super::*;
    use crate::airtime::Class;

    fn normal(id: i64) -> Place {
        (Priority::Normal, DeliveryId(id))
    }

    #[test]
    fn only_the_part_of_its_own_line_that_is_before_an_arrival_counts() {
        let share = Share::new(Class::Remote, 0);
        let crowds = [(2, 1), (5, 10), (21, 100)].map(|(id, size)| Crowd { share, place: normal(id), size });
        let arrivals = [normal(20), normal(2), normal(3), (Priority::High, DeliveryId(200))].map(|it| (share, it));
        assert_eq!(going_before(&crowds, &arrivals), [14, 2, 3, 0]);
    }

    #[test]
    fn a_higher_class_goes_whole_an_equal_one_by_turns_and_a_lower_one_after() {
        let crowd = |class, sender, size| Crowd { share: Share::new(class, sender), place: normal(1), size };
        let own = crowd(Class::Remote, 0, 2);
        let others = [crowd(Class::Emergency, 0, 100), crowd(Class::Remote, u64::MAX, 50), crowd(Class::Bulk, 0, 9)];
        assert_eq!(going_before(&[&[own], &others[..]].concat(), &[(own.share, normal(1))]), [2 + 100 + 3]);
    }
}
