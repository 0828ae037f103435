//! Layer 2: lists and searches. All of it follows from the envelopes and the facts, by the one function that also rebuilds it.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_api::Action;
use switchyard_engine::Deed;
use switchyard_mail_protocol::{FactTarget, Folder, MailList, MailQuery, MailState, MailStatus, MailSummary};
use switchyard_store::{Digest, MailFilter, MailTable};

use crate::{
    Mail, Result, Signer,
    books::{Books, Filing, NODE, Record, page_size},
    error::{bad_request, ensure},
    mailbox::{Kept, message_name},
    text,
};

const MAX_INDEXED_WORDS: usize = 10_000;
const MAX_SOUGHT_WORDS: usize = 16;
/// Each may be a megabyte.
const REINDEXED_AT_ONCE: usize = 16;
const UNREAD: i64 = 8;
const CRISIS: i64 = 16;

const fn bit(folder: Folder) -> i64 {
    match folder {
        Folder::Inbox => 1,
        Folder::Sent => 2,
        Folder::Archive => 4,
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    mailbox: String,
    /// That of its envelope.
    pub(crate) place: i64,
    pub(crate) summary: MailSummary,
}

impl Record for Listing {
    const TABLE: MailTable = MailTable::Index;
    const KIND: &'static str = "listing";

    fn name(&self) -> String {
        message_name(&self.mailbox, &self.summary.id)
    }

    fn filing(&self) -> Filing {
        let MailSummary { folder, is_read, is_crisis, thread, .. } = &self.summary;
        let marks = bit(*folder) | (UNREAD * i64::from(!is_read)) | (CRISIS * i64::from(*is_crisis));
        Filing {
            tag: Some(format!("{} {thread}", self.mailbox)),
            marks,
            place: Some(self.place),
            ..Filing::of(&self.mailbox)
        }
    }
}

/// How far a rebuild has got. It goes from the newest envelope back, since those are wanted first.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rebuild {
    before: Option<i64>,
}

impl Record for Rebuild {
    const KIND: &'static str = "reindex";

    fn name(&self) -> String {
        String::new()
    }

    fn filing(&self) -> Filing {
        Filing::of(NODE).until(Timestamp::UNIX_EPOCH)
    }
}

impl Books<'_> {
    pub(crate) fn thread(&self, mailbox: &str, thread: &str) -> MailFilter<'static> {
        self.tagged(&format!("{mailbox} {thread}"))
    }

    fn word(&self, mailbox: &str, word: &str) -> Digest {
        self.mail.hash("word", &format!("{mailbox} {word}"))
    }

    async fn with_facts(&mut self, mailbox: &str, summary: MailSummary) -> Result<MailSummary> {
        let (own, thread) = (FactTarget::Message(summary.id.clone()), FactTarget::Thread(summary.thread.clone()));
        let home = if summary.is_outgoing { Folder::Sent } else { Folder::Inbox };
        Ok(MailSummary {
            is_read: self.holds(mailbox, "read", own.clone()).await?.unwrap_or(summary.is_outgoing),
            is_crisis: self.holds(mailbox, "crisis", own.clone()).await? == Some(true)
                || self.holds(mailbox, "crisis", thread).await? == Some(true),
            folder: if self.holds(mailbox, "retention", own).await? == Some(true) { Folder::Archive } else { home },
            ..summary
        })
    }

    /// With its body.
    pub(crate) async fn summary(&mut self, kept: &Kept) -> Result<(MailSummary, Vec<u8>)> {
        let (envelope, body) = kept.contents()?;
        let summary = MailSummary {
            id: kept.id.clone(),
            thread: envelope.thread(),
            parent: envelope.parent.clone(),
            folder: Folder::Inbox,
            is_outgoing: kept.is_outgoing,
            from: kept.from.clone(),
            from_name: kept.from_name.clone(),
            to: kept.to.clone(),
            preview: text::preview(&String::from_utf8_lossy(&body)),
            content_type: envelope.body.content_type,
            size: body.len() as u64,
            sent_at: envelope.sent_at(),
            received_at: kept.received_at,
            is_read: false,
            is_crisis: false,
            is_recorded: envelope.recording.is_some(),
            resolution: kept.resolution,
        };
        Ok((self.with_facts(&kept.mailbox, summary).await?, body))
    }

    /// It is safe to repeat.
    pub(crate) async fn index(&mut self, kept: &Kept, place: i64) -> Result<MailSummary> {
        let (summary, body) = self.summary(kept).await?;
        let name = kept.from_name.as_deref().unwrap_or_default();
        let text = format!("{} {} {name} {}", kept.from, kept.to, String::from_utf8_lossy(&body));
        let words: Vec<_> =
            text::words(&text).take(MAX_INDEXED_WORDS).map(|word| self.word(&kept.mailbox, &word)).collect();
        self.tx.add_words(self.key::<Listing>(&kept.name()), &words).await?;
        self.put(&Listing { mailbox: kept.mailbox.clone(), place, summary: summary.clone() }).await.map(|_| summary)
    }

    /// After a new fact.
    pub(crate) async fn relist(&mut self, mailbox: &str, place: i64, summary: MailSummary) -> Result<()> {
        let summary = self.with_facts(mailbox, summary).await?;
        self.put(&Listing { mailbox: mailbox.to_owned(), place, summary }).await.map(drop)
    }

    pub(crate) async fn rebuild_some(&mut self, Rebuild { before }: Rebuild) -> Result<()> {
        let found = self
            .scan::<Kept>(MailFilter { before, newest_first: true, ..MailFilter::default() }, REINDEXED_AT_ONCE)
            .await?;
        let before = found.last().map(|(row, _)| row.place);
        for (row, kept) in found {
            match kept {
                Ok(kept) => drop(self.index(&kept, row.place).await?),
                Err(error) => tracing::error!(%error, "the index leaves out a message"),
            }
        }
        if before.is_none() {
            tracing::info!("the index of mail is rebuilt");
            return self.delete::<Rebuild>("").await;
        }
        self.put(&Rebuild { before }).await.map(drop)
    }
}

impl Mail {
    pub async fn status(&self) -> Result<MailStatus> {
        let mut books = self.read().await?;
        let reindexing = books.get::<Rebuild>("").await?.is_some();
        let vault_waiting = books.is_vault_waiting().await?;
        let is_degraded = vault_waiting || self.index_is_failing.load(Ordering::Relaxed);
        let state = if reindexing {
            MailState::Reindexing
        } else if is_degraded {
            MailState::Degraded
        } else {
            MailState::Ready
        };
        Ok(MailStatus { state, reindexing, vault_waiting, node: self.node.clone(), domains: books.terms.domains })
    }

    /// Empties the index, and has it rebuilt by and by.
    pub async fn reindex(&self, actor: &str) -> Result<()> {
        let mut books = self.change().await?;
        books.tx.renew_index().await?;
        books.put(&Rebuild { before: None }).await?;
        books.audit(Deed::new(actor, Action::MailChanged, "index", "rebuilding it"));
        books.commit().await.inspect(|()| self.index_is_failing.store(false, Ordering::Relaxed))
    }

    /// For a store that was restored without its index.
    pub(crate) async fn rebuild_if_missing(&self) -> Result<()> {
        let mut books = self.read().await?;
        let has_mail = !books.scan::<Kept>(MailFilter::default(), 1).await?.is_empty();
        let is_whole = match books.scan::<Listing>(MailFilter::default(), 1).await {
            Ok(first) => !has_mail || !first.is_empty(),
            Err(_) => false,
        };
        let is_under_way = books.get::<Rebuild>("").await?.is_some();
        drop(books);
        if is_whole || is_under_way { Ok(()) } else { self.reindex(NODE).await }
    }

    pub async fn list(&self, signer: &Signer, query: MailQuery) -> Result<MailList> {
        let (limit, mut books) = (page_size(query.limit)?, self.read().await?);
        let mailbox = books.participant(signer).await?.mailbox(query.mailbox.unwrap_or_default())?;
        let sought = query.search.as_deref().into_iter().flat_map(text::words);
        let words: Vec<_> = sought.take(MAX_SOUGHT_WORDS + 1).map(|word| books.word(&mailbox, &word)).collect();
        let is_searchable = query.search.is_none() || (1..=MAX_SOUGHT_WORDS).contains(&words.len());
        ensure(is_searchable, || {
            bad_request(format!("search must have 1 to {MAX_SOUGHT_WORDS} words of letters or digits"))
        })?;
        let wanted = |flag: Option<bool>, mark: i64| if flag == Some(true) { mark } else { 0 };
        let filter = MailFilter {
            tag: query.thread.and_then(|thread| books.thread(&mailbox, &thread).tag),
            marks: query.folder.map_or(0, bit) | wanted(query.unread, UNREAD) | wanted(query.crisis, CRISIS),
            words,
            before: query.before,
            newest_first: true,
            ..books.owned_by(&mailbox)
        };
        // Before and after, so that a list is never short without saying so.
        let was_reindexing = books.get::<Rebuild>("").await?.is_some();
        let found = books.scan::<Listing>(filter, limit).await;
        self.index_is_failing.store(found.is_err(), Ordering::Relaxed);
        let found = found?;
        let mut reindexing = was_reindexing || books.get::<Rebuild>("").await?.is_some();
        drop(books);
        if !reindexing && found.iter().any(|(_, listing)| listing.is_err()) {
            reindexing = self.reindex(NODE).await.map(|()| true)?;
        }
        let next = found.last().filter(|_| found.len() == limit).map(|(row, _)| row.place);
        Ok(MailList {
            messages: found.into_iter().filter_map(|(_, listing)| Some(listing.ok()?.summary)).collect(),
            next,
            reindexing,
        })
    }
}
