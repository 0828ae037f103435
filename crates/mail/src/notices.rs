//! Notifications. They name a message or a request, and hold nothing of its text.

use std::{pin::pin, time::Duration};

use futures_util::future::select_all;
use serde::{Deserialize, Serialize};
use switchyard_mail_protocol::{
    Address, MailboxName, NoticeAction, Notification, NotificationQuery, Notifications, OutboxState,
};
use switchyard_store::MailFilter;
use tokio::time::{Instant, sleep_until};

use crate::{
    Mail, Result, Signer,
    books::{Books, Filing, Record},
    error::{bad_request, ensure},
    mailbox::OPERATOR,
    terms::DAY,
};

const KEPT_FOR: Duration = DAY.saturating_mul(30);
const MAX_WAIT_SECS: u32 = 25;
const PAGE: usize = 200;
/// A ring can be lost.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(crate) struct Notice {
    mailbox: String,
    shown: Notification,
}

impl Record for Notice {
    const KIND: &'static str = "notice";

    fn name(&self) -> String {
        format!("{} {} {}", self.mailbox, self.shown.action, self.shown.target)
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.mailbox).until(switchyard_routing::after(self.shown.at, KEPT_FOR))
    }
}

impl Books<'_> {
    pub(crate) async fn notify(
        &mut self,
        mailbox: &str,
        action: NoticeAction,
        target: &impl ToString,
        with: &Address,
        state: Option<OutboxState>,
    ) -> Result<()> {
        let name = if mailbox == OPERATOR { MailboxName::Operator } else { MailboxName::Own };
        let shown = Notification {
            action,
            target: target.to_string(),
            mailbox: name,
            correspondent: with.clone(),
            state,
            at: self.now,
        };
        self.ring(self.mail.topic(mailbox));
        self.put(&Notice { mailbox: mailbox.to_owned(), shown }).await.map(drop)
    }

    async fn notices(&mut self, mailboxes: &[String], after: Option<i64>) -> Result<Notifications> {
        // Each mailbox is read up to the same place, so that none has a notice that the cursor skips.
        let (last, mut found) = (self.tx.last_place().await?, Vec::new());
        for mailbox in mailboxes.iter().filter(|_| after.is_some()) {
            let filter = MailFilter { after, before: Some(last + 1), ..self.owned_by(mailbox) };
            found.extend(
                self.scan::<Notice>(filter, PAGE)
                    .await?
                    .into_iter()
                    .filter_map(|(row, it)| Some((row.place, it.ok()?.shown))),
            );
        }
        found.sort_by_key(|(place, _)| *place);
        found.truncate(PAGE);
        let cursor = found.last().map_or(after.unwrap_or(last).min(last), |(place, _)| *place);
        Ok(Notifications { notifications: found.into_iter().map(|(_, shown)| shown).collect(), cursor })
    }
}

impl Mail {
    fn topic(&self, mailbox: &str) -> String {
        format!("@mail {}", hex::encode(self.hash("topic", mailbox)))
    }

    pub async fn notifications(
        &self,
        signer: &Signer,
        NotificationQuery { mut after, wait_secs }: NotificationQuery,
    ) -> Result<Notifications> {
        let wait_secs = wait_secs.unwrap_or(0);
        ensure(wait_secs <= MAX_WAIT_SECS, || bad_request(format!("wait_secs may be up to {MAX_WAIT_SECS}")))?;
        let participant = self.read().await?.participant(signer).await?;
        let mailboxes: Vec<_> = MailboxName::ALL.iter().filter_map(|name| participant.mailbox(*name).ok()).collect();
        let doorbells: Vec<_> = mailboxes.iter().map(|mailbox| self.engine.doorbell(&self.topic(mailbox))).collect();
        let seat = self.waiting.try_acquire();
        let deadline = Instant::now() + Duration::from_secs(if seat.is_ok() { wait_secs.into() } else { 0 });
        let mut draining = pin!(self.engine.draining());
        loop {
            let rung = select_all(doorbells.iter().map(|doorbell| Box::pin(doorbell.notified())));
            let found = self.read().await?.notices(&mailboxes, after).await?;
            if !found.notifications.is_empty() || Instant::now() >= deadline {
                return Ok(found);
            }
            after = Some(found.cursor);
            tokio::select! {
                _ = rung => {}
                () = sleep_until(deadline.min(Instant::now() + LOOK_AGAIN)) => {}
                () = &mut draining => return Ok(found),
            }
        }
    }
}
