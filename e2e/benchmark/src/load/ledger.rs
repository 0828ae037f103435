//! The account of every message, from its send to its settlement. It fails on one that is repeated, out of order or
//! changed, and knows when none is missing.

use std::{
    collections::{HashMap, VecDeque},
    fmt, mem,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

pub(crate) const BODY_BYTES: usize = 200;
const NUMBER_DIGITS: usize = 20;
const FILLER: [u8; BODY_BYTES - NUMBER_DIGITS] = [b'x'; BODY_BYTES - NUMBER_DIGITS];

/// Messages are numbered from 0, and each body starts with its number.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    sent: u64,
    acknowledged: u64,
    /// When each message that has not yet arrived was sent, oldest first.
    on_the_way: VecDeque<Instant>,
    /// The same for those that have arrived and are not settled, by delivery id.
    arrived: HashMap<i64, Instant>,
    latencies: Vec<Duration>,
}

impl Ledger {
    /// Returns the next message's number and body.
    pub(super) fn send(&mut self, now: Instant) -> (u64, String) {
        let number = self.sent;
        self.sent += 1;
        self.on_the_way.push_back(now);
        let mut body = format!("{number:0NUMBER_DIGITS$}");
        body.push_str(&String::from_utf8_lossy(&FILLER));
        (number, body)
    }

    pub(super) fn acknowledge(&mut self, number: u64) -> Result<()> {
        ensure!(number < self.sent, "message {number} was acknowledged and never sent");
        ensure!(number == self.acknowledged, "message {number} was acknowledged when {} was next", self.acknowledged);
        self.acknowledged += 1;
        Ok(())
    }

    /// `text` is as a pseudonymous route renders it.
    pub(super) fn arrive(&mut self, delivery: i64, text: &str) -> Result<()> {
        let expected = self.sent - self.on_the_way.len() as u64;
        let number = number_in(text)
            .with_context(|| format!("where message {expected} was due, this arrived instead: {text:?}"))?;
        ensure!(number >= expected, "message {number} was repeated");
        ensure!(number == expected, "message {expected} was lost or overtaken: {number} arrived in its place");
        let sent_at = self.on_the_way.pop_front().with_context(|| format!("message {number} was never sent"))?;
        ensure!(self.arrived.insert(delivery, sent_at).is_none(), "two messages have the delivery id {delivery}");
        Ok(())
    }

    pub(super) fn settle(&mut self, delivery: i64, now: Instant) -> Result<()> {
        let Some(sent_at) = self.arrived.remove(&delivery) else {
            bail!("delivery {delivery} was settled twice, or before it arrived");
        };
        self.latencies.push(now.duration_since(sent_at));
        Ok(())
    }

    pub(super) fn sent(&self) -> u64 {
        self.sent
    }

    pub(super) fn unacknowledged(&self) -> u64 {
        self.sent - self.acknowledged
    }

    pub(super) fn unsettled(&self) -> u64 {
        (self.on_the_way.len() + self.arrived.len()) as u64
    }

    pub(super) fn is_balanced(&self) -> bool {
        self.unacknowledged() == 0 && self.unsettled() == 0
    }

    /// Of the messages settled since the last call.
    pub(super) fn take_latencies(&mut self) -> Vec<Duration> {
        mem::take(&mut self.latencies)
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "of {} messages sent, {} are not acknowledged, {} have not arrived, and {} have arrived and are not settled",
            self.sent,
            self.unacknowledged(),
            self.on_the_way.len(),
            self.arrived.len()
        )
    }
}

fn number_in(text: &str) -> Option<u64> {
    let (_alias, body) = text.strip_prefix('[')?.split_once("]\n")?;
    let (number, filler) = body.split_at_checked(NUMBER_DIGITS)?;
    number.parse().ok().filter(|_| filler.as_bytes() == FILLER)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_sent(now: Instant) -> (Ledger, [String; 2]) {
        let mut ledger = Ledger::default();
        let texts = [(); 2].map(|()| {
            let (number, body) = ledger.send(now);
            assert_eq!(body.len(), BODY_BYTES);
            ledger.acknowledge(number).unwrap();
            format!("[SOUR-7F21]\n{body}")
        });
        (ledger, texts)
    }

    #[test]
    fn balances_only_when_the_last_message_is_settled() {
        let start = Instant::now();
        let (mut ledger, [first, second]) = two_sent(start);
        let latencies = [3, 5].map(Duration::from_millis);
        ledger.arrive(71, &first).unwrap();
        ledger.settle(71, start + latencies[0]).unwrap();
        assert!(!ledger.is_balanced());
        ledger.arrive(72, &second).unwrap();
        assert!(!ledger.is_balanced());
        ledger.settle(72, start + latencies[1]).unwrap();
        assert!(ledger.is_balanced());
        assert_eq!(ledger.take_latencies(), latencies);
    }

    #[test]
    fn fails_on_a_gap() {
        let (mut ledger, [_, second]) = two_sent(Instant::now());
        assert!(ledger.arrive(72, &second).unwrap_err().to_string().contains("message 0 was lost or overtaken"));
    }

    #[test]
    fn fails_on_a_repeat() {
        let (mut ledger, [first, _]) = two_sent(Instant::now());
        ledger.arrive(71, &first).unwrap();
        ledger.settle(71, Instant::now()).unwrap();
        assert!(ledger.arrive(71, &first).unwrap_err().to_string().contains("message 0 was repeated"));
        assert!(ledger.settle(71, Instant::now()).is_err());
        assert!(ledger.acknowledge(1).is_err());
    }

    #[test]
    fn fails_on_a_cut_or_untagged_text() {
        let (mut ledger, [first, _]) = two_sent(Instant::now());
        assert!(ledger.arrive(71, &first[..first.len() - 1]).is_err());
        assert!(ledger.arrive(71, &first[first.len() - BODY_BYTES..]).is_err());
    }
}
