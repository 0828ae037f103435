//! Which deposits go on one page of a collect: those that were selected, each with its family of corrections.

use std::collections::{HashMap, HashSet, VecDeque};

use switchyard_store::{DepositHead, DepositId};

/// Selected deposits on a page.
pub(crate) const PAGE_DEPOSITS: usize = 100;
/// Of one deposit, the newest. Older ones are deposits like any other, and come with it when they are selected.
pub(crate) const LISTED_CORRECTIONS: usize = 32;
/// How far a chain of corrections is followed each way.
pub(crate) const GENERATIONS: usize = 16;
/// With their families.
const PAGE_ENTRIES: usize = 256;
const PAGE_BYTES: u64 = 4 << 20;
/// A deposit, what it corrects and its newest correction share a page, whatever their size.
const CLOSEST_KIN: usize = 3;

/// What has been read of one mailbox.
#[derive(Default)]
pub(crate) struct Families {
    pub(crate) heads: HashMap<DepositId, DepositHead>,
    /// Oldest first. There is an entry for each deposit whose corrections have been read.
    pub(crate) corrections: HashMap<DepositId, Vec<DepositId>>,
}

pub(crate) struct PagePlan {
    /// Oldest first.
    pub(crate) heads: Vec<DepositHead>,
    /// How many of the selected it covers, from the first.
    pub(crate) covered: usize,
}

impl Families {
    /// `id` and its kin, nearest first.
    fn family(&self, id: &DepositId) -> Vec<&DepositHead> {
        let (mut family, mut seen, mut queue) = (Vec::new(), HashSet::from([id]), VecDeque::from([id]));
        while let Some(id) = queue.pop_front().filter(|_| family.len() < PAGE_ENTRIES) {
            let Some(head) = self.heads.get(id) else { continue };
            family.push(head);
            let corrections = self.corrections.get(id).into_iter().flatten().rev();
            queue.extend(head.corrects.iter().chain(corrections).filter(|kin| seen.insert(kin)));
        }
        family
    }

    /// A family that does not fit waits for the next page, unless it is the first: then its furthest are left out.
    pub(crate) fn plan(&self, selected: &[DepositId]) -> PagePlan {
        let (mut page, mut bytes, mut covered) = (HashMap::new(), 0, 0);
        for id in selected.iter().take(PAGE_DEPOSITS) {
            let mut more = self.family(id);
            more.retain(|head| !page.contains_key(&head.id));
            let mut total = bytes;
            let fitting = more.iter().take(PAGE_ENTRIES - page.len().min(PAGE_ENTRIES)).take_while(|head| {
                total += head.size;
                total <= PAGE_BYTES
            });
            let fitting = fitting.count();
            if fitting < more.len() && covered > 0 {
                break;
            }
            for head in more.into_iter().take(fitting.max(CLOSEST_KIN)) {
                bytes += head.size;
                page.insert(head.id, head.clone());
            }
            covered += 1;
        }
        let mut heads: Vec<_> = page.into_values().collect();
        heads.sort_unstable_by_key(|head| head.position);
        PagePlan { heads, covered }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    /// Each deposit is its size, and the position of the one that it corrects.
    fn plan(deposits: &[(u64, Option<u8>)], selected: &[u8]) -> (Vec<i64>, usize) {
        let mut families = Families::default();
        for (position, &(size, corrects)) in (0..).zip(deposits) {
            let (id, corrects, at) = ([position; 32], corrects.map(|original| [original; 32]), Timestamp::UNIX_EPOCH);
            corrects.into_iter().for_each(|original| families.corrections.entry(original).or_default().push(id));
            let head = DepositHead {
                id,
                mailbox: [0; 16],
                position: position.into(),
                corrects,
                outlived: None,
                size,
                share: None,
                once: false,
                accepted_at: at,
                delivered_at: None,
                read_at: None,
                expires_at: at,
            };
            families.heads.insert(id, head);
        }
        let plan = families.plan(&selected.iter().map(|&position| [position; 32]).collect::<Vec<_>>());
        (plan.heads.iter().map(|head| head.position).collect(), plan.covered)
    }

    #[test]
    fn any_member_brings_its_whole_family_and_no_other() {
        let deposits = [(1, None), (1, None), (1, Some(0)), (1, Some(2)), (1, Some(0)), (1, Some(99))];
        for member in [0, 2, 3, 4] {
            assert_eq!(plan(&deposits, &[member]), (vec![0, 2, 3, 4], 1));
        }
        assert_eq!(plan(&deposits, &[1, 5]), (vec![1, 5], 2));
    }

    #[test]
    fn a_family_is_not_split_to_fill_a_page() {
        let third = PAGE_BYTES / 3;
        assert_eq!(
            plan(&[(third, None), (third, None), (third, None), (third, Some(2))], &[0, 1, 2, 3]),
            (vec![0, 1], 2)
        );
    }

    #[test]
    fn the_closest_kin_come_however_large_and_every_page_moves_on() {
        let chain = [None, Some(0), Some(1), Some(2), Some(2)].map(|corrects| (PAGE_BYTES * 2, corrects));
        assert_eq!(plan(&chain, &[2, 3]), (vec![1, 2, 4], 1));
    }
}
