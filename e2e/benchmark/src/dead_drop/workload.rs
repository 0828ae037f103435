//! Which deposit goes to which claim key, and so what each key must hold afterwards. Deposits are numbered from 0.

use std::{
    cell::Cell,
    iter,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use switchyard_drop_protocol::{ClaimKey, Hex, SigningKey};

pub(super) const PAYLOAD_BYTES: usize = 400;

pub(super) struct Workload {
    claim_keys: Vec<ClaimKey>,
    /// By deposit, an index into `claim_keys`.
    draws: Vec<u32>,
    /// Random, as a sealed box is to the store.
    filler: [u8; PAYLOAD_BYTES],
    /// Only these can collect. The other claim keys are random bytes, which the store cannot tell from hashes.
    pub holders: Vec<Holder>,
}

pub(super) struct Holder {
    pub key: SigningKey,
    pub claim_key: ClaimKey,
    /// Ascending.
    pub deposits: Vec<usize>,
}

impl Workload {
    /// Each deposit goes to a key that is drawn at random.
    pub(super) fn drawn(deposits: usize, keys: u32, holders: u32) -> Self {
        Self::new(iter::repeat_with(|| rand::random_range(..keys)).take(deposits).collect(), keys, holders)
    }

    /// The keys take turns, so that the deposits of one lie as far apart as they can.
    pub(super) fn in_turns(deposits: u32, keys: u32, holders: u32) -> Self {
        Self::new((0..deposits).map(|number| number % keys).collect(), keys, holders)
    }

    /// The holders are spread evenly among the keys, which must be no fewer.
    fn new(draws: Vec<u32>, keys: u32, holders: u32) -> Self {
        let stride = (keys / holders) as usize;
        let mut claim_keys: Vec<_> = (0..keys).map(|_| Hex(rand::random())).collect();
        let mut holders: Vec<_> = (0..holders).map(|_| Holder::new()).collect();
        for (claim_key, holder) in claim_keys.iter_mut().step_by(stride).zip(&holders) {
            *claim_key = holder.claim_key;
        }
        for (number, index) in draws.iter().map(|&index| index as usize).enumerate() {
            if let Some(holder) = holders.get_mut(index / stride).filter(|_| index.is_multiple_of(stride)) {
                holder.deposits.push(number);
            }
        }
        Self { claim_keys, draws, filler: rand::random(), holders }
    }

    pub(super) fn len(&self) -> usize {
        self.draws.len()
    }

    pub(super) fn claim_key(&self, number: usize) -> ClaimKey {
        self.claim_keys[self.draws[number] as usize]
    }

    /// It starts with the number, so that no two are alike.
    pub(super) fn payload(&self, number: usize) -> [u8; PAYLOAD_BYTES] {
        let mut payload = self.filler;
        payload[..8].copy_from_slice(&(number as u64).to_be_bytes());
        payload
    }

    /// Fails unless `payloads` are exactly what `holder` was left by the first `made` deposits, in any order.
    pub(super) fn check(&self, holder: &Holder, made: usize, mut payloads: Vec<Vec<u8>>) -> Result<()> {
        let expected: Vec<_> =
            holder.deposits.iter().filter(|&&number| number < made).map(|&number| self.payload(number)).collect();
        let (left, got) = (expected.len(), payloads.len());
        ensure!(got == left, "a key was left {left} deposits, and collected {got}");
        payloads.sort_unstable();
        ensure!(payloads == expected, "a key collected other payloads than it was left");
        Ok(())
    }
}

impl Holder {
    fn new() -> Self {
        let key = SigningKey::from_bytes(&rand::random());
        Self { claim_key: ClaimKey::of(key.verifying_key().as_bytes()), key, deposits: Vec::new() }
    }
}

/// A connection to the dead drop, or to its floor.
pub(super) trait Depositor {
    /// Returns once the deposit is committed.
    async fn deposit(&mut self, workload: &Workload, number: usize) -> Result<()>;
}

/// Each connection makes one deposit after another, until `numbers` or the time run out. Those that were made are the
/// first of `numbers`. Returns the latency of each.
pub(super) async fn deposit_all(
    connections: &mut [impl Depositor],
    workload: &Workload,
    numbers: Range<usize>,
    time_limit: Duration,
) -> Result<Vec<Duration>> {
    let start = Instant::now();
    let next = &Cell::new(numbers.start);
    let workers = connections.iter_mut().map(|connection| async move {
        let mut latencies = Vec::new();
        let mut began = Instant::now();
        while next.get() < numbers.end && began - start < time_limit {
            connection.deposit(workload, next.replace(next.get() + 1)).await?;
            let ended = Instant::now();
            latencies.push(ended - began);
            began = ended;
        }
        anyhow::Ok(latencies)
    });
    Ok(try_join_all(workers).await?.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_owed_every_deposit_under_its_claim_key() {
        for workload in [Workload::in_turns(45, 11, 3), Workload::drawn(500, 11, 3)] {
            assert_eq!(workload.holders.len(), 3);
            for holder in &workload.holders {
                let own: Vec<_> = (0..workload.len()).filter(|&n| workload.claim_key(n) == holder.claim_key).collect();
                assert!(own.len() >= 4);
                assert_eq!(holder.deposits, own);
            }
        }
    }

    #[test]
    fn a_lost_repeated_foreign_or_changed_deposit_fails() {
        let workload = Workload::in_turns(6, 2, 1);
        let payloads = |numbers: &[usize]| numbers.iter().map(|&n| workload.payload(n).to_vec()).collect::<Vec<_>>();
        let passes = |made, payloads| workload.check(&workload.holders[0], made, payloads).is_ok();
        assert!(passes(6, payloads(&[4, 0, 2])));
        assert!(passes(4, payloads(&[0, 2])));
        for wrong in [&[][..], &[0, 2], &[0, 2, 2], &[0, 2, 3], &[0, 2, 4, 4]] {
            assert!(!passes(6, payloads(wrong)), "{wrong:?}");
        }
        let mut changed = payloads(&[0, 2, 4]);
        changed[1][PAYLOAD_BYTES - 1] ^= 1;
        assert!(!passes(6, changed));
    }
}
