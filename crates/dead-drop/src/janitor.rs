//! What keeps the dead drop bounded. Every router does all of it, whether the service is on or not.

use std::time::Duration;

use switchyard_engine::Chore;
use switchyard_store::{Result, TOTALS};
use tokio::time::sleep;

use crate::{
    DeadDrop,
    books::{Books, CLOCK_SKEW, MIRRORING, Removal, block_of},
    committer::Job,
    now,
};

const INTERVAL: Duration = Duration::from_secs(1);
/// Few enough that the lock is soon free again, even if each is of the largest size.
const DEPOSITS_PER_TRANSACTION: usize = 250;
const TOMBSTONES_PER_TRANSACTION: usize = 1000;
const MAILBOXES_PER_TRANSACTION: u64 = 1000;

pub(crate) async fn run(drop: DeadDrop) {
    let mut chore = Chore::new("tidy the dead drop");
    loop {
        sleep(INTERVAL).await;
        drop.metrics.log_refusals();
        if drop.committer.has_uncounted() {
            let _next_time = drop.committer.run(Job::CountRefusals).await;
        }
        chore.report(&tidy(&drop).await);
    }
}

async fn tidy(drop: &DeadDrop) -> Result<()> {
    let store = drop.engine.store();
    let books = Books::open(store.drop_accounts(vec![TOTALS, MIRRORING]).await?, now())?;
    let (tombstones, totals) = (books.mirroring()?.unwrap_or_default().tombstones, books.totals);
    drop.metrics.observe(&totals, tombstones);
    store.forget_accounts(now()).await?;
    while totals.held > 0 && store.has_expired_deposits(now()).await? {
        let mut tx = store.begin_drop().await?;
        let expired = tx.expired(now(), DEPOSITS_PER_TRANSACTION).await?;
        drop.erase(tx, &expired.iter().collect::<Vec<_>>(), Removal::Expired).await?;
        if expired.len() < DEPOSITS_PER_TRANSACTION {
            break;
        }
    }
    let long_ago = now().saturating_sub(CLOCK_SKEW).unwrap_or(jiff::Timestamp::MIN);
    while tombstones > 0 && store.has_expired_tombstones(long_ago).await? {
        let mut tx = store.begin_drop().await?;
        let mut books = Books::open(tx.accounts(vec![TOTALS, MIRRORING]).await?, now())?;
        books.unbury(&tx.take_expired_tombstones(long_ago, TOMBSTONES_PER_TRANSACTION).await?)?;
        drop.finish(tx, books).await?;
    }
    // A router on which the service is off does not know how many the others are to remember.
    let Ok(terms) = drop.terms() else { return Ok(()) };
    if totals.emptied > terms.remembered_keys {
        while forget_oldest(drop, terms.remembered_keys).await? == MAILBOXES_PER_TRANSACTION {}
    }
    Ok(())
}

/// Moves emptied mailboxes beyond `remembered` from their accounts into the filter, and returns how many.
async fn forget_oldest(drop: &DeadDrop, remembered: u64) -> Result<u64> {
    let mut tx = drop.engine.store().begin_drop().await?;
    let excess = Books::open(tx.accounts(vec![TOTALS]).await?, now())?.totals.emptied.saturating_sub(remembered);
    let mailboxes = tx.take_oldest_emptied(excess.min(MAILBOXES_PER_TRANSACTION)).await?;
    let mut books = Books::open(tx.accounts(mailboxes.iter().map(block_of).chain([TOTALS]).collect()).await?, now())?;
    mailboxes.iter().try_for_each(|mailbox| books.forget(mailbox))?;
    drop.finish(tx, books).await?;
    Ok(mailboxes.len() as u64)
}
