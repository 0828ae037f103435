//! Does what has fallen due. Every router runs it, and looks before it takes the lock.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_engine::Chore;
use switchyard_store::{MailFilter, MailRow};
use tokio::time::{Instant, timeout};

use crate::{
    Mail, Result,
    acceptor::Seen,
    books::{Allowance, Books, Record, WORK},
    consent::{Issued, Request},
    errands::Errand,
    index::Rebuild,
    notices::Notice,
    outbox::Outgoing,
    participants::{Departure, Invite, Nonce},
    terms,
    vault::Job,
};

const AT_ONCE: usize = 32;
const ERASED_AT_ONCE: usize = 100;
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
/// Short, since a router with a newer version or another key may be able to read the record.
const UNREADABLE_PAUSE: Duration = Duration::from_secs(60);
/// These are only deleted when they are due.
const LAPSING: [&str; 7] =
    [Nonce::KIND, Allowance::KIND, Notice::KIND, Request::KIND, Invite::KIND, Seen::KIND, Issued::KIND];

fn due_now() -> MailFilter<'static> {
    MailFilter { due_by: Some(Timestamp::now()), ..MailFilter::default() }
}

impl Books<'_> {
    /// Without those that are damaged.
    async fn due<T: Record>(&mut self, limit: usize) -> Result<Vec<T>> {
        Ok(self.scan::<T>(due_now(), limit).await?.into_iter().filter_map(|(_, record)| record.ok()).collect())
    }

    async fn postpone_unreadable<T: Record>(&mut self, filter: &MailFilter<'_>, limit: usize) -> Result<()> {
        let (mut rows, due) = (self.tx.list(T::TABLE, filter, limit).await?, Some(self.after(UNREADABLE_PAUSE)));
        rows.retain(|row| self.open::<T>(row).is_err());
        if !rows.is_empty() {
            tracing::warn!(kind = T::KIND, count = rows.len(), "postponed records of mail that cannot be read");
        }
        for row in rows {
            self.tx.put(T::TABLE, &MailRow { due, ..row }).await?;
        }
        Ok(())
    }
}

impl Mail {
    /// Those that cannot be read are postponed, or they would stay at the head of the line and fill it.
    async fn due<T: Record>(&self, limit: usize) -> Result<Vec<T>> {
        // Its time is fixed, so nothing that is postponed comes round again and the loop ends.
        let filter = MailFilter { kind: T::KIND, ..due_now() };
        loop {
            let found = self.read().await?.scan::<T>(filter.clone(), limit).await?;
            if let Ok(records) = found.into_iter().map(|(_, record)| record).collect() {
                return Ok(records);
            }
            let mut books = self.change().await?;
            books.postpone_unreadable::<T>(&filter, limit).await?;
            books.commit().await?;
        }
    }

    // Each returns whether it found anything to do.

    async fn advance_outboxes(&self) -> Result<bool> {
        if self.due::<Outgoing>(AT_ONCE).await?.is_empty() {
            return Ok(false);
        }
        let mut books = self.change().await?;
        for outgoing in books.due::<Outgoing>(AT_ONCE).await? {
            books.look_at(outgoing).await?;
        }
        books.commit().await.map(|()| true)
    }

    async fn queue_due_errands(&self) -> Result<bool> {
        let errands = self.due::<Errand>(AT_ONCE).await?;
        if errands.is_empty() { Ok(false) } else { self.queue_errands(errands).await.map(|()| true) }
    }

    async fn fill_vaults(&self) -> Result<bool> {
        let jobs = self.due::<Job>(4).await?;
        let found = !jobs.is_empty();
        for job in jobs {
            self.work_on(job).await?;
        }
        Ok(found)
    }

    async fn rebuild_index(&self) -> Result<bool> {
        if self.due::<Rebuild>(1).await?.is_empty() {
            return Ok(false);
        }
        let mut books = self.change().await?;
        if let Some(rebuild) = books.get::<Rebuild>("").await? {
            books.rebuild_some(rebuild).await?;
        }
        books.commit().await.map(|()| true)
    }

    async fn erase_departed(&self) -> Result<bool> {
        let Some(Departure(id)) = self.due(1).await?.pop() else { return Ok(false) };
        let mut books = self.change().await?;
        // They may have enrolled again since another router finished this.
        if books.get::<Departure>(id.as_str()).await?.is_some()
            && books.tx.erase(self.hash("owner", id.as_str()), ERASED_AT_ONCE).await? == 0
        {
            books.delete::<Departure>(id.as_str()).await?;
        }
        books.commit().await.map(|()| true)
    }

    async fn forget_lapsed(&self) -> Result<()> {
        for kind in LAPSING {
            let filter = MailFilter { kind, ..due_now() };
            while self.read().await?.tx.count(Nonce::TABLE, &filter).await? > 0 {
                let mut books = self.change().await?;
                for row in books.tx.list(Nonce::TABLE, &filter, ERASED_AT_ONCE).await? {
                    books.tx.delete(Nonce::TABLE, row.key).await?;
                }
                books.commit().await?;
            }
        }
        Ok(())
    }
}

pub(crate) async fn run(mail: Mail) {
    let names = [
        "advance outboxes",
        "queue mail",
        "fill vaults",
        "rebuild the index of mail",
        "erase a participant's mail",
        "tidy mail",
    ];
    let ([mut chores @ .., mut tidying], doorbell) = (names.map(Chore::new), mail.engine.doorbell(WORK));
    let (mut served, mut tidy_at, mut has_index) = (mail.engine.watch_served(), Instant::now(), false);
    while served.wait_for(|served| terms::is_on(served)).await.map(drop).is_ok() {
        let rung = doorbell.notified();
        has_index = has_index || mail.rebuild_if_missing().await.is_ok();
        let outcomes = [
            mail.advance_outboxes().await,
            mail.queue_due_errands().await,
            mail.fill_vaults().await,
            mail.rebuild_index().await,
            mail.erase_departed().await,
        ];
        chores.iter_mut().zip(&outcomes).for_each(|(chore, outcome)| chore.report(outcome));
        if Instant::now() >= tidy_at {
            tidying.report(&mail.forget_lapsed().await);
            tidy_at = Instant::now() + TIDY_INTERVAL;
        }
        if !outcomes.iter().any(|outcome| matches!(outcome, Ok(true))) {
            let _or_it_is_time = timeout(mail.engine.sweep_interval(), rung).await;
        }
    }
}
