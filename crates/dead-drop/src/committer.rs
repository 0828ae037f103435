//! The one task that admits deposits and spends nonces. A batch is whatever arrived during the previous commit.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use switchyard_drop_protocol::Rule;
use switchyard_engine::{Chore, lock};
use switchyard_model::DropTerms;
use switchyard_store::{Digest, DropTx, StoredDeposit, TOTALS};
use tokio::sync::{mpsc, oneshot};

use crate::{
    DeadDrop, DropError, Result,
    books::{Books, NoEntry, Receipt, Toll, count},
    known::KnownAccounts,
    now,
    tickets::Ticket,
    watch,
};

const BATCH_JOBS: usize = 1024;
const UNDIVIDED_JOBS: usize = 16;
const BATCH_BYTES: usize = 8 << 20;
/// More than a listener has connections. What they hold is bounded by the listener's budget.
const WAITING_JOBS: usize = 2048;
/// After another router has got in between, this many batches wait for the lock instead of risking a wasted write.
const WARY_BATCHES: u32 = 64;

type StoreResult<T> = switchyard_store::Result<T>;

#[derive(Clone)]
pub(crate) enum Job {
    Deposit(Box<Admission>),
    Proof {
        nonce: Ticket,
        is_valid: bool,
        meter: Digest,
        terms: Arc<DropTerms>,
    },
    /// Done once the refusals so far are in the store's counts.
    CountRefusals,
}

/// A deposit that waits for review is admitted in two steps: its toll first, and then itself.
#[derive(Clone)]
pub(crate) struct Admission {
    pub(crate) terms: Arc<DropTerms>,
    /// Why nothing new may be stored just now.
    pub(crate) barred: Option<Rule>,
    /// The account of its `Idempotency-Key`.
    pub(crate) request: Option<Digest>,
    pub(crate) toll: Option<Toll>,
    pub(crate) shares: [u8; 2],
    pub(crate) deposit: Option<StoredDeposit>,
}

/// A receipt, if the job's deposit is now stored.
pub(crate) type Verdict = std::result::Result<Option<Receipt>, NoEntry>;

pub(crate) struct Request {
    job: Job,
    reply: oneshot::Sender<Verdict>,
}

pub(crate) struct Inbox {
    requests: mpsc::Sender<Request>,
    /// Refusals that are not yet in the store. They wait here through an outage.
    uncounted: Mutex<BTreeMap<Rule, u64>>,
}

pub(crate) fn channel() -> (Inbox, mpsc::Receiver<Request>) {
    let (requests, receiver) = mpsc::channel(WAITING_JOBS);
    (Inbox { requests, uncounted: Mutex::default() }, receiver)
}

impl Inbox {
    /// Queues a job behind all before it. Dropping what this returns withdraws one that has not begun.
    pub(crate) async fn submit(&self, job: Job) -> impl Future<Output = Result<Verdict>> + use<> {
        let (reply, verdict) = oneshot::channel();
        let _stopped = self.requests.send(Request { job, reply }).await;
        async { verdict.await.map_err(|_| DropError::Unavailable) }
    }

    pub(crate) async fn run(&self, job: Job) -> Result<Verdict> {
        self.submit(job).await.await
    }

    pub(crate) fn note_refusals(&self, rule: Rule, more: u64) {
        *lock(&self.uncounted).entry(rule).or_default() += more;
    }

    pub(crate) fn has_uncounted(&self) -> bool {
        !lock(&self.uncounted).is_empty()
    }
}

impl Job {
    fn bytes(&self) -> usize {
        match self {
            Self::Deposit(admission) => admission.deposit.as_ref().map_or(0, |deposit| deposit.sealed.len()),
            Self::Proof { .. } | Self::CountRefusals => 0,
        }
    }

    fn name_accounts(&self, keys: &mut Vec<Digest>) {
        match self {
            Self::Deposit(admission) => {
                keys.extend(admission.request);
                keys.extend(admission.deposit.as_ref().map(|deposit| deposit.head.mailbox));
                if let Some(toll) = &admission.toll {
                    keys.extend(
                        [toll.meter, toll.paid_meter].into_iter().chain(toll.work.map(|(work, _)| work.account)),
                    );
                }
            }
            Self::Proof { nonce, meter, .. } => keys.extend([nonce.account, *meter]),
            Self::CountRefusals => {}
        }
    }

    fn decide(self, books: &mut Books) -> StoreResult<Verdict> {
        match self {
            Self::Deposit(admission) => {
                let verdict = admission.decide(books)?;
                if let Err(refusal) = verdict {
                    count(&mut books.totals.refusals, refusal.rule().as_str(), 1);
                }
                Ok(verdict)
            }
            Self::Proof { nonce, is_valid, meter, terms } => {
                Ok(books.take_proof(&nonce, is_valid, meter, &terms)?.map(|()| None))
            }
            Self::CountRefusals => Ok(Ok(None)),
        }
    }
}

impl Admission {
    fn decide(self, books: &mut Books) -> StoreResult<Verdict> {
        // A repeat is answered first: what it asks for is done, however full the store is now.
        if let Some(receipt) = self.request.map(|request| books.receipt(&request)).transpose()?.flatten() {
            return Ok(Ok(Some(receipt)));
        }
        if let Some(rule) = self.barred {
            return Ok(Err(NoEntry::Full(rule)));
        }
        // Room comes before the toll, so that nobody is asked to work for nothing.
        let share = self.deposit.as_ref().map(|deposit| books.find_room(&deposit.head, self.shares, &self.terms));
        let share = match share.transpose()?.transpose() {
            Ok(share) => share,
            Err(full) => return Ok(Err(full)),
        };
        if let Some(Err(over_rate)) = self.toll.map(|toll| books.pay(&toll, &self.terms)).transpose()? {
            return Ok(Err(over_rate));
        }
        let Some(mut deposit) = self.deposit else { return Ok(Ok(None)) };
        deposit.head.share = share;
        let receipt = Receipt { id: deposit.head.id, expires_at: deposit.head.expires_at.as_millisecond() };
        books.enter(deposit)?;
        if let Some(request) = self.request {
            books.keep_receipt(request, receipt);
        }
        Ok(Ok(Some(receipt)))
    }
}

impl NoEntry {
    pub(crate) fn rule(self) -> Rule {
        match self {
            Self::OverRate { .. } | Self::Spent => Rule::SourceRate,
            Self::Full(rule) => rule,
        }
    }
}

struct Committer {
    drop: DeadDrop,
    known: KnownAccounts,
    wary_for: u32,
}

struct Batch {
    jobs: Vec<Job>,
    refusals: BTreeMap<Rule, u64>,
}

pub(crate) async fn run(drop: DeadDrop, mut requests: mpsc::Receiver<Request>) {
    let mut chore = Chore::new("commit to the dead drop");
    let mut committer = Committer { drop: drop.clone(), known: KnownAccounts::default(), wary_for: 0 };
    let mut answered = 0;
    while let Some(first) = requests.recv().await {
        let _turn = drop.engine.store().writer_turn().await;
        // Those just answered are likely to be back. With half of all in the store and half on the wire, neither idles.
        let half = (answered + 1 + requests.len()).div_ceil(2);
        let (jobs, replies) = gather(first, &mut requests, half.clamp(UNDIVIDED_JOBS, BATCH_JOBS));
        answered = jobs.len();
        let batch = Batch { jobs, refusals: std::mem::take(&mut *lock(&drop.committer.uncounted)) };
        let outcome = committer.commit(&batch).await;
        chore.report(&outcome);
        match outcome {
            Ok(verdicts) => replies.into_iter().zip(verdicts).for_each(|(reply, verdict)| _ = reply.send(verdict)),
            // Dropping the replies says UNKNOWN.
            Err(_) => batch.refusals.into_iter().for_each(|(rule, more)| drop.committer.note_refusals(rule, more)),
        }
    }
}

fn gather(
    first: Request,
    requests: &mut mpsc::Receiver<Request>,
    max_jobs: usize,
) -> (Vec<Job>, Vec<oneshot::Sender<Verdict>>) {
    let (mut jobs, mut replies, mut bytes, mut next) = (Vec::new(), Vec::new(), 0, Some(first));
    while let Some(Request { job, reply }) = next {
        if !reply.is_closed() {
            bytes += job.bytes();
            jobs.push(job);
            replies.push(reply);
        }
        next = if jobs.len() < max_jobs && bytes < BATCH_BYTES { requests.try_recv().ok() } else { None };
    }
    (jobs, replies)
}

impl Batch {
    fn accounts(&self) -> Vec<Digest> {
        let mut keys = vec![TOTALS];
        self.jobs.iter().for_each(|job| job.name_accounts(&mut keys));
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    fn decide(&self, accounts: HashMap<Digest, Vec<u8>>) -> StoreResult<(Books, Vec<Verdict>)> {
        let mut books = Books::open(accounts, now())?;
        self.refusals.iter().for_each(|(rule, more)| count(&mut books.totals.refusals, rule.as_str(), *more));
        let verdicts = self.jobs.iter().map(|job| job.clone().decide(&mut books)).collect::<StoreResult<_>>()?;
        Ok((books, verdicts))
    }
}

impl Committer {
    async fn commit(&mut self, batch: &Batch) -> StoreResult<Vec<Verdict>> {
        if self.wary_for == 0 && self.drop.engine.store().is_shared() {
            match self.commit_unlocked(batch).await? {
                Some(verdicts) => return Ok(verdicts),
                None => self.wary_for = WARY_BATCHES,
            }
        }
        self.wary_for = self.wary_for.saturating_sub(1);
        let mut tx = self.drop.engine.store().begin_drop().await?;
        let (books, verdicts) = batch.decide(tx.accounts(batch.accounts()).await?)?;
        self.drop.finish(tx, books).await?;
        Ok(verdicts)
    }

    /// One round trip in place of four, while no other router writes. `None` means that one did, and nothing was done.
    async fn commit_unlocked(&mut self, batch: &Batch) -> StoreResult<Option<Vec<Verdict>>> {
        let store = self.drop.engine.store();
        // Taken, so that nothing is remembered after a failure or a lost race.
        let mut known = std::mem::take(&mut self.known);
        let Some(read) = known.read(batch.accounts(), store).await? else { return Ok(None) };
        let expected = read.get(&TOTALS).cloned().unwrap_or_default();
        let (books, verdicts) = batch.decide(read)?;
        let (accounts, deposits) = books.close();
        // Also with nothing to write: a verdict from memory holds only if the memory was true.
        if !store.write_drop_unless_changed(&expected, &accounts, &deposits).await? {
            return Ok(None);
        }
        known.note(accounts);
        self.known = known;
        self.drop.announce(deposits.len());
        Ok(Some(verdicts))
    }
}

impl DeadDrop {
    /// Writes what `books` have decided, and commits.
    pub(crate) async fn finish(&self, mut tx: DropTx, books: Books) -> StoreResult<()> {
        let (accounts, deposits) = books.close();
        if !accounts.is_empty() {
            tx.write(&accounts, &deposits).await?;
        }
        tx.commit().await?;
        self.announce(deposits.len());
        Ok(())
    }

    fn announce(&self, deposits: usize) {
        if deposits > 0 {
            self.metrics.deposits.inc_by(deposits as u64);
            self.engine.ring(watch::TOPIC);
        }
    }
}
