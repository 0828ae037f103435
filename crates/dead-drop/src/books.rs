//! The accounts that one transaction has read, and every decision about them. Nothing here does I/O.
//!
//! Each kind of account is CBOR whose field numbers are for ever.

mod allowance;
mod filter;
mod meter;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_drop_protocol::{Negative, Rule};
use switchyard_model::{DropTerms, Period, Rate};
use switchyard_routing::after;
use switchyard_store::{Account, DepositHead, DepositId, Digest, Error, Result, StoredDeposit, TOTALS, Tombstone};

use self::{allowance::Allowance, meter::Meter};
pub(crate) use self::{allowance::SOURCE_SHARE_PERCENT, filter::block_of};
use crate::{mirror::Claim, tickets::Ticket};

pub(crate) const ID_KEYS: Digest = *b"id keys\0\0\0\0\0\0\0\0\0";
pub(crate) const MIRRORING: Digest = *b"mirroring\0\0\0\0\0\0\0";
/// What a tombstone takes of the store's total. It is less than any deposit, so a deletion always has room for one.
pub(crate) const TOMBSTONE_BYTES: u64 = 128;
pub(crate) const IDEMPOTENCY: Duration = Duration::from_secs(86_400);
/// A spent ticket or a tombstone is kept this long past its end, for a router whose clock is behind.
pub(crate) const CLOCK_SKEW: Duration = Duration::from_secs(600);
/// Work buys this many times a source's rate, besides the rate itself.
const PAID_RATES: f64 = 9.0;
/// How many bits harder the work is when all of that is in use.
const EXTRA_WORK_BITS: f64 = 6.0;

#[derive(Debug, Clone, Default, PartialEq, Encode, Decode)]
pub(crate) struct Totals {
    /// Also the position of the last deposit.
    #[n(0)]
    pub(crate) deposits: u64,
    #[n(1)]
    pub(crate) held: u64,
    #[n(2)]
    pub(crate) allowance: Allowance,
    /// Mailboxes that hold nothing and still have an account.
    #[n(3)]
    pub(crate) emptied: u64,
    #[n(4)]
    pub(crate) removed: BTreeMap<String, u64>,
    #[n(5)]
    pub(crate) refusals: BTreeMap<String, u64>,
    #[n(6)]
    pub(crate) takedowns: BTreeMap<String, u64>,
    /// Mailboxes that have gone into the filter.
    #[n(7)]
    pub(crate) forgotten: u64,
    /// Counts the writes to any account, so that totals that have not changed vouch for all the others.
    #[n(8)]
    version: u64,
}

#[derive(Debug, Default, Encode, Decode)]
struct Mailbox {
    #[n(0)]
    last_position: i64,
    #[n(1)]
    allowance: Allowance,
}

/// It exists once the store has had a mirror.
#[derive(Debug, Default, Encode, Decode)]
pub(crate) struct Mirroring {
    /// The last that was given to a change.
    #[n(0)]
    pub(crate) revision: i64,
    #[n(1)]
    pub(crate) tombstones: u64,
    #[n(2)]
    pub(crate) claims: Vec<Claim>,
}

/// What a deposit's request was answered, and a repeat of it will be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Receipt {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub(crate) id: DepositId,
    /// In milliseconds.
    #[n(1)]
    pub(crate) expires_at: i64,
}

/// How a deposit went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    Expired,
    Deleted,
    ReadOnce,
    TakenDown(Rule),
}

impl Removal {
    pub(crate) const NAMES: [&str; 4] = ["expired", "deleted", "read_once", "taken_down"];

    pub(crate) fn name(self) -> &'static str {
        let [expired, deleted, read_once, taken_down] = Self::NAMES;
        match self {
            Self::Expired => expired,
            Self::Deleted => deleted,
            Self::ReadOnce => read_once,
            Self::TakenDown(_) => taken_down,
        }
    }

    pub(crate) fn tombstone(self, id: DepositId, share: Option<u8>, expires_at: Timestamp) -> Tombstone {
        let cause = if let Self::TakenDown(rule) = self { rule.as_str() } else { self.name() };
        Tombstone { id, cause: cause.to_owned(), share, expires_at }
    }

    /// A cause that this version does not know is a deletion all the same.
    pub(crate) fn of_cause(cause: &str) -> Self {
        let rule = Rule::OF_CONTENT.into_iter().find(|rule| rule.as_str() == cause);
        rule.map_or(if cause == Self::ReadOnce.name() { Self::ReadOnce } else { Self::Deleted }, Self::TakenDown)
    }
}

/// One deposit's draw on its source's rate.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Toll {
    pub(crate) meter: Digest,
    /// Meters what the source has paid for with work.
    pub(crate) paid_meter: Digest,
    pub(crate) bytes: u64,
    /// A solved challenge with its bits, if one came with it.
    pub(crate) work: Option<(Ticket, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoEntry {
    OverRate {
        wait: Duration,
        work_bits: Option<u32>,
    },
    /// The store is full or closed to it.
    Full(Rule),
    Spent,
}

type Decision<T = ()> = Result<std::result::Result<T, NoEntry>>;

pub(crate) struct Books {
    /// An account that was asked for and is not here does not exist.
    read: HashMap<Digest, Vec<u8>>,
    changed: HashMap<Digest, Account>,
    totals_as_read: Totals,
    pub(crate) totals: Totals,
    deposits: Vec<StoredDeposit>,
    now: Timestamp,
}

fn decode<T: for<'a> Decode<'a, ()>>(state: &[u8]) -> Result<T> {
    minicbor::decode(state).map_err(|_| Error::Fault("an account of the dead drop is not valid".to_owned()))
}

pub(crate) fn count(counts: &mut BTreeMap<String, u64>, name: &str, more: u64) {
    *counts.entry(name.to_owned()).or_default() += more;
}

impl Books {
    /// To be written back, `read` must have been asked for [`TOTALS`] and for each account that is then touched.
    pub(crate) fn open(read: HashMap<Digest, Vec<u8>>, now: Timestamp) -> Result<Self> {
        let totals: Totals = read
            .get(&TOTALS)
            .filter(|state| !state.is_empty())
            .map_or_else(|| Ok(Totals::default()), |state| decode(state))?;
        Ok(Self { read, changed: HashMap::new(), totals_as_read: totals.clone(), totals, deposits: Vec::new(), now })
    }

    /// What has to be written.
    pub(crate) fn close(mut self) -> (Vec<Account>, Vec<StoredDeposit>) {
        if self.totals != self.totals_as_read || !self.changed.is_empty() {
            self.totals.version += 1;
            let totals = std::mem::take(&mut self.totals);
            self.put(TOTALS, &totals, None);
        }
        (self.changed.into_values().collect(), self.deposits)
    }

    fn get<T: for<'a> Decode<'a, ()>>(&self, key: &Digest) -> Result<Option<T>> {
        let state = self.changed.get(key).map(|account| &account.state).or_else(|| self.read.get(key));
        state.map(|state| decode(state)).transpose()
    }

    fn put(&mut self, key: Digest, value: &impl Encode<()>, forget_at: Option<Timestamp>) -> &mut Account {
        let state = minicbor::to_vec(value).unwrap_or_default();
        self.changed.entry(key).insert_entry(Account { key, state, forget_at, emptied_at: None }).into_mut()
    }

    pub(crate) fn receipt(&self, request: &Digest) -> Result<Option<Receipt>> {
        self.get(request)
    }

    pub(crate) fn keep_receipt(&mut self, request: Digest, receipt: Receipt) {
        self.put(request, &receipt, Some(after(self.now, IDEMPOTENCY)));
    }

    fn is_spent(&self, ticket: &Ticket) -> bool {
        self.changed.contains_key(&ticket.account) || self.read.contains_key(&ticket.account)
    }

    fn spend(&mut self, ticket: &Ticket) {
        self.put(ticket.account, &(), Some(after(ticket.expires_at, CLOCK_SKEW)));
    }

    /// Every proof draws on its source's meter. Only a valid one spends its nonce.
    pub(crate) fn take_proof(&mut self, nonce: &Ticket, is_valid: bool, meter: Digest, terms: &DropTerms) -> Decision {
        if self.is_spent(nonce) {
            return Ok(Err(NoEntry::Spent));
        }
        let rate = Rate { messages: Some(terms.proofs_per_minute), bytes: None, period: Some(Period::from_secs(60)) };
        if let Err(wait) = self.draw(meter, &[rate], 1.0, 0)? {
            return Ok(Err(NoEntry::OverRate { wait, work_bits: None }));
        }
        if is_valid {
            self.spend(nonce);
        }
        Ok(Ok(()))
    }

    /// Work is looked at, and spent, only if the source is over its rate.
    pub(crate) fn pay(&mut self, toll: &Toll, terms: &DropTerms) -> Decision {
        let Err(wait) = self.draw(toll.meter, &terms.per_source, 1.0, toll.bytes)? else { return Ok(Ok(())) };
        let paid = self.meter(&toll.paid_meter, &terms.per_source, PAID_RATES)?;
        if terms.work_bits == 0 || paid.wait_for(toll.bytes).is_some() {
            return Ok(Err(NoEntry::OverRate { wait, work_bits: None }));
        }
        let asked = terms.work_bits + (paid.fullness() * EXTRA_WORK_BITS) as u32;
        // One bit short will do, since the demand may have risen while it was solved.
        let Some((work, _)) = toll.work.filter(|(work, bits)| bits + 1 >= asked && !self.is_spent(work)) else {
            return Ok(Err(NoEntry::OverRate { wait, work_bits: Some(asked) }));
        };
        self.spend(&work);
        Ok(self
            .draw(toll.paid_meter, &terms.per_source, PAID_RATES, toll.bytes)?
            .map_err(|wait| NoEntry::OverRate { wait, work_bits: None }))
    }

    fn meter(&self, key: &Digest, rates: &[Rate], scale: f64) -> Result<Meter> {
        Ok(Meter::new(self.get(key)?.unwrap_or_default(), rates, scale, self.now))
    }

    /// Takes one request from a meter, or says how long until it could.
    fn draw(
        &mut self,
        key: Digest,
        rates: &[Rate],
        scale: f64,
        bytes: u64,
    ) -> Result<std::result::Result<(), Duration>> {
        let meter = self.meter(&key, rates, scale)?;
        if let Some(wait) = meter.wait_for(bytes) {
            return Ok(Err(wait));
        }
        let (reading, drains_in) = meter.add(bytes);
        self.put(key, &reading, Some(after(self.now, drains_in)));
        Ok(Ok(()))
    }

    /// The first of a source's `shares` that has room for `head`, in its mailbox and in the store.
    pub(crate) fn find_room(&self, head: &DepositHead, shares: [u8; 2], terms: &DropTerms) -> Decision<u8> {
        let mailbox: Mailbox = self.get(&head.mailbox)?.unwrap_or_default();
        let allowances = [
            (&self.totals.allowance, terms.max_total_bytes, Rule::StoreFull),
            (&mailbox.allowance, terms.max_bytes_per_claim_key, Rule::ClaimKeyFull),
        ];
        if let Some((.., rule)) = allowances.iter().find(|(allowance, limit, _)| allowance.used + head.size > *limit) {
            return Ok(Err(NoEntry::Full(*rule)));
        }
        let has_room = |share: &u8| allowances.iter().all(|(of, limit, _)| of.share_takes(*share, head.size, *limit));
        Ok(shares.into_iter().find(has_room).ok_or(NoEntry::Full(Rule::SourceShare)))
    }

    /// Gives a deposit its position, and charges its allowances.
    pub(crate) fn enter(&mut self, mut deposit: StoredDeposit) -> Result<()> {
        let head = &mut deposit.head;
        let known: Option<Mailbox> = self.get(&head.mailbox)?;
        let was_emptied = known.as_ref().is_some_and(|mailbox| mailbox.allowance.used == 0);
        self.totals.emptied = self.totals.emptied.saturating_sub(was_emptied.into());
        self.totals.deposits += 1;
        self.totals.held += 1;
        self.totals.allowance.add(head.share, head.size);
        head.position = self.totals.deposits as i64;

        let mut mailbox = Mailbox { last_position: head.position, ..known.unwrap_or_default() };
        mailbox.allowance.add(head.share, head.size);
        self.put(head.mailbox, &mailbox, None);
        self.deposits.push(deposit);
        Ok(())
    }

    /// Gives back what an erased deposit took. Its mailbox's account stays, as the memory that it held something.
    pub(crate) fn release(&mut self, head: &DepositHead, removal: Removal) -> Result<()> {
        self.totals.held = self.totals.held.saturating_sub(1);
        self.totals.allowance.remove(head.share, head.size);
        count(&mut self.totals.removed, removal.name(), 1);
        if let Removal::TakenDown(rule) = removal {
            count(&mut self.totals.takedowns, rule.as_str(), 1);
        }
        let mut mailbox: Mailbox = self.get(&head.mailbox)?.unwrap_or_default();
        mailbox.allowance.remove(head.share, head.size);
        let emptied_at = (mailbox.allowance.used == 0).then_some(self.now);
        self.totals.emptied += u64::from(emptied_at.is_some());
        self.put(head.mailbox, &mailbox, None).emptied_at = emptied_at;
        Ok(())
    }

    /// Notes that a mailbox has held something elsewhere.
    pub(crate) fn remember(&mut self, mailbox: Digest) -> Result<()> {
        if self.get::<Mailbox>(&mailbox)?.is_none() {
            self.totals.emptied += 1;
            self.put(mailbox, &Mailbox::default(), None).emptied_at = Some(self.now);
        }
        Ok(())
    }

    /// Notes, inexactly, a mailbox whose account has been deleted.
    pub(crate) fn forget(&mut self, mailbox: &Digest) -> Result<()> {
        let mut block: filter::Block = self.get(&block_of(mailbox))?.unwrap_or_default();
        block.insert(mailbox);
        self.put(block_of(mailbox), &block, None);
        self.totals.emptied = self.totals.emptied.saturating_sub(1);
        self.totals.forgotten += 1;
        Ok(())
    }

    /// Which kind of no is true of a mailbox that holds nothing.
    pub(crate) fn past_of(&self, mailbox: &Digest) -> Result<Negative> {
        Ok(if self.get::<Mailbox>(mailbox)?.is_some() {
            Negative::Expired
        } else if self.get::<filter::Block>(&block_of(mailbox))?.is_some_and(|block| block.may_hold(mailbox)) {
            Negative::Unknown
        } else {
            Negative::Absent
        })
    }

    /// 0 if the mailbox has no account.
    pub(crate) fn last_position(&self, mailbox: &Digest) -> Result<i64> {
        Ok(self.get::<Mailbox>(mailbox)?.unwrap_or_default().last_position)
    }

    /// The keys behind the ids of imported deposits.
    pub(crate) fn id_keys(&self) -> Result<Vec<[u8; 16]>> {
        Ok(self.get(&ID_KEYS)?.unwrap_or_default())
    }

    pub(crate) fn set_id_keys(&mut self, keys: &[[u8; 16]]) {
        self.put(ID_KEYS, &keys, None);
    }

    pub(crate) fn mirroring(&self) -> Result<Option<Mirroring>> {
        self.get(&MIRRORING)
    }

    pub(crate) fn set_mirroring(&mut self, mirroring: &Mirroring) {
        self.put(MIRRORING, mirroring, None);
    }

    /// A tombstone stays in its deposit's share, or one source could fill the store with them.
    pub(crate) fn bury(&mut self, tombstone: &Tombstone) -> Result<()> {
        let mirroring = self.mirroring()?.unwrap_or_default();
        self.totals.allowance.add(tombstone.share, TOMBSTONE_BYTES);
        self.set_mirroring(&Mirroring { tombstones: mirroring.tombstones + 1, ..mirroring });
        Ok(())
    }

    /// Gives back what tombstones in these shares took.
    pub(crate) fn unbury(&mut self, shares: &[Option<u8>]) -> Result<()> {
        let mirroring = self.mirroring()?.unwrap_or_default();
        shares.iter().for_each(|share| self.totals.allowance.remove(*share, TOMBSTONE_BYTES));
        let tombstones = mirroring.tombstones.saturating_sub(shares.len() as u64);
        self.set_mirroring(&Mirroring { tombstones, ..mirroring });
        Ok(())
    }
}

#[cfg(test)]
mod tests;
