//! The hash chain, made and checked. No I/O.
//!
//! The hashes are keyed, so whoever can write to the store cannot make a changed log fit together again.

use switchyard_api::{Action, AuditVerdict};
use switchyard_keys::Keys;
use switchyard_store::{AuditEnds, AuditRow};

use super::{Deed, NODE};

const MAX_FAULTS: usize = 100;

fn hash(keys: &Keys, previous: &[u8], row: &AuditRow) -> Vec<u8> {
    let numbers = [row.seq, row.at, row.repeats].map(i64::to_be_bytes);
    let texts = [&row.actor, &row.action, &row.subject, &row.detail].map(|text| text.as_bytes());
    keys.derive([b"audit entry".as_slice(), previous, numbers.as_flattened()].into_iter().chain(texts)).into()
}

pub(super) fn proof(keys: &Keys, ends: &AuditEnds) -> Vec<u8> {
    let numbers = [ends.dropped, ends.last].map(i64::to_be_bytes);
    keys.derive([b"audit ends".as_slice(), numbers.as_flattened(), &ends.dropped_hash, &ends.last_hash]).into()
}

fn is_proven(keys: &Keys, ends: &AuditEnds) -> bool {
    *ends == AuditEnds::default() || ends.proof == proof(keys, ends)
}

/// The rows for `deeds`, and the new ends without their proof. `highest` is the number of the last row in the store.
pub(super) fn extend(keys: &Keys, ends: &AuditEnds, highest: i64, deeds: Vec<Deed>) -> (Vec<AuditRow>, AuditEnds) {
    // The new proof would otherwise vouch for ends that somebody has moved.
    let is_damaged = !is_proven(keys, ends) || highest > ends.last;
    let alarm = is_damaged.then(|| Deed::new(NODE, Action::AuditDamaged, "audit log", "its ends had been altered"));
    let mut ends = AuditEnds { last: ends.last.max(highest), ..ends.clone() };
    let row = |Deed { at, actor, action, subject, detail, count }| {
        let (seq, at, action) = (ends.last.saturating_add(1), at.as_millisecond(), action.to_string());
        let mut row = AuditRow { seq, at, repeats: count as i64, actor, action, subject, detail, hash: Vec::new() };
        row.hash = hash(keys, &ends.last_hash, &row);
        (ends.last, ends.last_hash) = (seq, row.hash.clone());
        row
    };
    (alarm.into_iter().chain(deeds).map(row).collect(), ends)
}

pub(super) fn parse_head(text: &str) -> Option<(i64, Vec<u8>)> {
    let (seq, hash) = text.trim().split_once(':')?;
    Some((seq.parse().ok()?, hex::decode(hash).ok()?))
}

/// Is given the rows in order.
pub(super) struct Check<'a> {
    keys: &'a Keys,
    /// As they were when the check began.
    ends: AuditEnds,
    /// The last row that was read, or dropped.
    previous: (i64, Vec<u8>),
    anchor: Option<(i64, Vec<u8>)>,
    entries: u64,
    faults: Vec<String>,
}

impl<'a> Check<'a> {
    pub(super) fn new(keys: &'a Keys, ends: Option<AuditEnds>, anchor: Option<(i64, Vec<u8>)>) -> Self {
        let is_sound = ends.as_ref().is_some_and(|ends| is_proven(keys, ends));
        let faults = Vec::from_iter((!is_sound).then(|| "the record of the log's ends was altered".to_owned()));
        let ends = ends.unwrap_or_default();
        Self { keys, previous: (ends.dropped, ends.dropped_hash.clone()), ends, anchor, entries: 0, faults }
    }

    /// The rows after this are still to be read. At first that is all, so that one slipped in before the start shows.
    pub(super) fn position(&self) -> i64 {
        if self.entries == 0 { i64::MIN } else { self.previous.0 }
    }

    pub(super) fn follow(&mut self, ends: Option<AuditEnds>) {
        if let Some(ends) = ends.filter(|ends| ends.dropped > self.previous.0 && is_proven(self.keys, ends)) {
            self.previous = (ends.dropped, ends.dropped_hash);
        }
    }

    pub(super) fn read(&mut self, row: &AuditRow) {
        let (seq, expected) = (row.seq, self.previous.0.saturating_add(1));
        self.entries += 1;
        if seq <= self.ends.dropped {
            return self.fault(format!("entry {seq} was added before the log's start"));
        } else if seq < expected {
            return;
        } else if seq > expected {
            self.missing(expected, seq - 1);
        } else if row.hash != hash(self.keys, &self.previous.1, row) {
            self.fault(format!("entry {seq} was altered, or the hash of the one before it"));
        }
        if row.action == Action::AuditDamaged.as_str() {
            self.fault(format!("before entry {seq}, the record of the log's ends was altered"));
        }
        if self.anchor.take_if(|(anchor, _)| *anchor == seq).is_some_and(|(_, hash)| hash != row.hash) {
            self.fault(format!("entry {seq} is not the one that the earlier check ended with"));
        }
        self.previous = (seq, row.hash.clone());
    }

    fn missing(&mut self, first: i64, last: i64) {
        self.fault(if first == last {
            format!("entry {first} is missing")
        } else {
            format!("entries {first} to {last} are missing")
        });
    }

    fn fault(&mut self, fault: String) {
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault);
        }
    }

    pub(super) fn finish(mut self) -> AuditVerdict {
        let (last, hash) = self.previous.clone();
        if last < self.ends.last {
            self.missing(last + 1, self.ends.last);
        }
        if let Some((anchor, _)) = self.anchor.take().filter(|(anchor, _)| *anchor > last) {
            self.fault(format!("the log ends before entry {anchor}, which an earlier check saw"));
        }
        let head = format!("{last}:{}", hex::encode(hash));
        AuditVerdict { intact: self.faults.is_empty(), entries: self.entries, head, faults: self.faults }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys() -> Keys {
        Keys::load(tempfile::tempdir().unwrap().path(), |_| true).unwrap()
    }

    fn grown(keys: &Keys, (mut rows, ends): (Vec<AuditRow>, AuditEnds), count: usize) -> (Vec<AuditRow>, AuditEnds) {
        let deeds = (0..count).map(|number| Deed::new("user:ann", Action::RouteChanged, number, "created")).collect();
        let (more, ends) = extend(keys, &ends, rows.last().map_or(0, |row| row.seq), deeds);
        rows.extend(more);
        (rows, AuditEnds { proof: proof(keys, &ends), ..ends })
    }

    fn verdict(keys: &Keys, (rows, ends): &(Vec<AuditRow>, AuditEnds), head: Option<&str>) -> AuditVerdict {
        let mut check = Check::new(keys, Some(ends.clone()), head.and_then(parse_head));
        rows.iter().for_each(|row| check.read(row));
        check.finish()
    }

    #[test]
    fn every_change_of_a_row_and_every_cut_shows() {
        let keys = keys();
        let log = grown(&keys, Default::default(), 5);
        assert!(verdict(&keys, &log, None).intact);
        let changes: [fn(&mut AuditRow); 7] = [
            |row| row.at += 1,
            |row| row.repeats += 1,
            |row| row.actor.push('x'),
            |row| row.action.push('x'),
            |row| row.subject.push(row.detail.remove(0)),
            |row| row.detail.clear(),
            |row| row.hash[0] ^= 1,
        ];
        for index in 0..5 {
            for change in changes {
                let mut log = log.clone();
                change(&mut log.0[index]);
                assert!(verdict(&keys, &log, None).faults[0].starts_with(&format!("entry {} was altered", index + 1)));
            }
            let mut log = log.clone();
            log.0.remove(index);
            assert_eq!(verdict(&keys, &log, None).faults, [format!("entry {} is missing", index + 1)]);
        }
    }

    #[test]
    fn later_entries_do_not_cover_up_ends_that_were_moved() {
        let keys = keys();
        let (mut rows, ends) = grown(&keys, Default::default(), 5);
        rows.truncate(3);
        let moved = AuditEnds { last: 3, last_hash: rows[2].hash.clone(), ..ends };
        let log = grown(&keys, (rows, moved), 1);
        assert_eq!(verdict(&keys, &log, None).faults, ["before entry 4, the record of the log's ends was altered"]);
    }

    #[test]
    fn a_store_that_was_put_back_shows_only_against_an_earlier_head() {
        let keys = keys();
        let earlier = grown(&keys, Default::default(), 2);
        let head = verdict(&keys, &grown(&keys, earlier.clone(), 2), None).head;
        assert!(verdict(&keys, &earlier, None).intact && !verdict(&keys, &earlier, Some(&head)).intact);
        assert!(!verdict(&keys, &grown(&keys, grown(&keys, earlier, 1), 3), Some(&head)).intact);
    }
}
