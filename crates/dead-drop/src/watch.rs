//! Wakes the collects that wait for a deposit.
//!
//! Routers tell each other only that something was deposited. One query then covers all who wait on this router.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use switchyard_engine::lock;
use switchyard_store::Digest;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{DeadDrop, DropError, Result, books::Books, now};

/// No adapter's lane has this name.
pub(crate) const TOPIC: &str = "drop:deposits";
/// The least time between two queries, however fast deposits come.
const BREATHER: Duration = Duration::from_millis(20);
/// With a second between queries, those who wait hear of an outage within five.
const QUERY_DEADLINE: Duration = Duration::from_secs(3);

/// Each mailbox's last position, or `None` while the store does not answer.
#[derive(Default)]
pub(crate) struct Watch(Mutex<HashMap<Digest, watch::Sender<Option<i64>>>>);

pub(crate) struct Waiter(watch::Receiver<Option<i64>>);

impl Watch {
    pub(crate) fn follow(&self, mailbox: Digest) -> Waiter {
        Waiter(lock(&self.0).entry(mailbox).or_insert_with(|| watch::Sender::new(Some(0))).subscribe())
    }

    fn followed(&self) -> Vec<Digest> {
        let mut mailboxes = lock(&self.0);
        mailboxes.retain(|_, sender| !sender.is_closed());
        mailboxes.keys().copied().collect()
    }
}

impl Waiter {
    /// Resolves when the mailbox has had a deposit beyond `position`.
    pub(crate) async fn beyond(&mut self, position: i64) -> Result<()> {
        loop {
            self.0.changed().await.map_err(|_| DropError::Unavailable)?;
            if self.0.borrow_and_update().ok_or(DropError::Unavailable)? > position {
                return Ok(());
            }
        }
    }
}

pub(crate) async fn run(drop: DeadDrop) {
    let doorbell = drop.engine.doorbell(TOPIC);
    loop {
        // Made before the read, so that a ring during the read is not missed.
        let rung = doorbell.notified();
        let mailboxes = drop.watch.followed();
        if !mailboxes.is_empty() {
            let accounts = timeout(QUERY_DEADLINE, drop.engine.store().drop_accounts(mailboxes.clone())).await;
            let books = accounts.ok().and_then(|accounts| Books::open(accounts.ok()?, now()).ok());
            let senders = lock(&drop.watch.0);
            for (mailbox, sender) in mailboxes.iter().filter_map(|mailbox| senders.get_key_value(mailbox)) {
                let position = books.as_ref().and_then(|books| books.last_position(mailbox).ok());
                sender.send_if_modified(|known| std::mem::replace(known, position) != position || position.is_none());
            }
        }
        sleep(BREATHER).await;
        let _unrung = timeout(drop.engine.sweep_interval(), rung).await;
    }
}
