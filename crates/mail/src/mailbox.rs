//! A mailbox's envelopes and facts, which are layers 1 and 3, and what a participant does with them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_engine::Error;
use switchyard_mail_protocol::{
    Address, ContentType, Decision, Envelope, Fact, FactTarget, Facts, Folder, HandleEvidence, MailId, MailMessage,
    MailboxName, Marked, Marking, MessageQuery, ParticipantId, Resolution, Retention, Signed, from_base64, to_base64,
};
use switchyard_store::{MailFilter, MailTable};

use crate::{
    Mail, MailError, Result, Signer,
    books::{Books, Filing, Record},
    error::{bad_request, ensure, not_found},
    index::Listing,
    participants::Participant,
    text,
};

/// The mailbox of what could not be bound to a participant. Every other has its participant's id.
pub(crate) const OPERATOR: &str = "operator";
const MAX_MARKED: usize = 100;
const MAX_DEVICE_BYTES: usize = 64;
const FACTS_PER_PAGE: usize = 1000;

pub(crate) fn message_name(mailbox: &str, id: &MailId) -> String {
    format!("{mailbox} {id}")
}

/// An envelope as it came or went, with what was known of it then. It is never changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(crate) mailbox: String,
    pub(crate) id: MailId,
    pub(crate) envelope: String,
    /// The body that the envelope refers to, in base64url.
    pub(crate) referenced: Option<String>,
    pub(crate) is_outgoing: bool,
    pub(crate) from: Address,
    pub(crate) from_name: Option<String>,
    pub(crate) to: Address,
    /// Who is on its other side, since a handle can change hands.
    pub(crate) correspondent: Option<ParticipantId>,
    pub(crate) received_at: Timestamp,
    pub(crate) resolution: Option<Resolution>,
    pub(crate) evidence: Option<HandleEvidence>,
}

impl Record for Kept {
    const TABLE: MailTable = MailTable::Envelopes;
    const KIND: &'static str = "envelope";

    fn name(&self) -> String {
        message_name(&self.mailbox, &self.id)
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.mailbox)
    }
}

impl Kept {
    pub(crate) fn size(&self) -> u64 {
        (self.envelope.len() + self.referenced.as_ref().map_or(0, String::len)) as u64
    }

    pub(crate) fn contents(&self) -> Result<(Signed<Envelope>, Vec<u8>)> {
        let referenced = self.referenced.as_deref().and_then(from_base64);
        let read = Envelope::read(&self.envelope)
            .and_then(|envelope| Ok((envelope.body.bytes(referenced.as_deref())?, envelope)));
        let (body, envelope) =
            read.map_err(|fault| Error::Unavailable(format!("a stored envelope cannot be read: {fault}")))?;
        Ok((envelope, body))
    }
}

/// Says that a message is recorded, also once it has been deleted.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recorded(pub(crate) String, pub(crate) MailId);

impl Record for Recorded {
    const KIND: &'static str = "recorded";

    fn name(&self) -> String {
        message_name(&self.0, &self.1)
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.0)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Decided {
    mailbox: String,
    fact: Fact,
}

fn fact_name(mailbox: &str, (about, target): (&str, &FactTarget)) -> String {
    match target {
        FactTarget::Message(id) => format!("{mailbox} {about} message {id}"),
        FactTarget::Thread(id) => format!("{mailbox} {about} thread {id}"),
    }
}

impl Record for Decided {
    const TABLE: MailTable = MailTable::Facts;
    const KIND: &'static str = "fact";

    fn name(&self) -> String {
        let subject = self.fact.decision.subject();
        subject.map_or_else(|| self.fact.id.clone(), |(about, target)| fact_name(&self.mailbox, (about, &target)))
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.mailbox)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) mailbox: String,
    pub(crate) bytes: u64,
    pub(crate) vault_bytes: u64,
    pub(crate) snapshot_version: u64,
}

impl Record for Usage {
    const KIND: &'static str = "usage";

    fn name(&self) -> String {
        self.mailbox.clone()
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.mailbox)
    }
}

impl Participant {
    pub(crate) fn mailbox(&self, name: MailboxName) -> Result<String> {
        match name {
            MailboxName::Own => Ok(self.id.to_string()),
            MailboxName::Operator if self.is_operator => Ok(OPERATOR.to_owned()),
            MailboxName::Operator => {
                Err(Error::Forbidden("only a participant who was invited as an operator opens that mailbox".to_owned())
                    .into())
            }
        }
    }
}

pub(crate) fn no_such_message() -> MailError {
    not_found("the mailbox has no such message")
}

impl Books<'_> {
    pub(crate) async fn usage(&mut self, mailbox: &str) -> Result<Usage> {
        Ok(self.get(mailbox).await?.unwrap_or_else(|| Usage { mailbox: mailbox.to_owned(), ..Usage::default() }))
    }

    pub(crate) async fn require_room(&mut self, mailbox: &str, bytes: u64) -> Result<()> {
        ensure(self.mail.engine.has_disk_room(), || MailError::Full("the node's disk is full".to_owned()))?;
        let max = self.terms.max_mailbox_bytes;
        ensure(self.usage(mailbox).await?.bytes + bytes <= max, || {
            MailError::Full(format!("a mailbox may hold {max} bytes; delete some messages"))
        })
    }

    pub(crate) async fn charge(&mut self, mailbox: &str, bytes: i64) -> Result<()> {
        let usage = self.usage(mailbox).await?;
        self.put(&Usage { bytes: usage.bytes.saturating_add_signed(bytes), ..usage }).await.map(drop)
    }

    /// If it is recorded, a copy is owed to the vault of `keeper`.
    pub(crate) async fn keep(&mut self, kept: &Kept, keeper: &ParticipantId) -> Result<()> {
        let place = self.put(kept).await?;
        self.charge(&kept.mailbox, kept.size() as i64).await?;
        if self.index(kept, place).await?.is_recorded {
            self.put(&Recorded(kept.mailbox.clone(), kept.id.clone())).await?;
            self.want_copy(kept, keeper).await?;
        }
        Ok(())
    }

    pub(crate) async fn decide(&mut self, mailbox: &str, decision: Decision) -> Result<()> {
        self.put(&Decided { mailbox: mailbox.to_owned(), fact: Fact::new(decision, self.now) }).await.map(drop)
    }

    /// What the latest fact about that says, if there is one.
    pub(crate) async fn holds(&mut self, mailbox: &str, about: &str, target: FactTarget) -> Result<Option<bool>> {
        Ok(self.get::<Decided>(&fact_name(mailbox, (about, &target))).await?.map(|it| it.fact.decision.is_set()))
    }

    async fn erase(&mut self, kept: &Kept) -> Result<()> {
        for about in ["read", "crisis"] {
            self.delete::<Decided>(&fact_name(&kept.mailbox, (about, &FactTarget::Message(kept.id.clone())))).await?;
        }
        self.delete::<Listing>(&kept.name()).await?;
        self.delete::<Kept>(&kept.name()).await?;
        self.charge(&kept.mailbox, -(kept.size() as i64)).await
    }

    /// Returns how many facts it made.
    async fn mark(&mut self, by: &ParticipantId, mailbox: &str, id: &MailId, marking: &Marking) -> Result<usize> {
        let (place, kept) = self.placed::<Kept>(&message_name(mailbox, id)).await?.ok_or_else(no_such_message)?;
        let (now, target) = (self.summary(&kept).await?.0, FactTarget::Message(id.clone()));
        let is_marked = self.holds(mailbox, "crisis", target.clone()).await?.unwrap_or(false);
        let is_so = |kind: &Retention| {
            *kind != Retention::Delete && (*kind == Retention::Archive) == (now.folder == Folder::Archive)
        };
        let decisions = [
            marking
                .read
                .filter(|read| *read != now.is_read)
                .map(|read| Decision::read(id.clone(), mailbox, read, by, marking.device.clone())),
            marking
                .crisis
                .filter(|crisis| *crisis != is_marked)
                .map(|crisis| Decision::crisis(target.clone(), crisis, by)),
            marking.retention.filter(|kind| !is_so(kind)).map(|kind| Decision::Retention {
                target,
                kind,
                by: by.clone(),
            }),
        ];
        let made = decisions.iter().flatten().count();
        for decision in decisions.into_iter().flatten() {
            self.decide(mailbox, decision).await?;
        }
        if marking.retention == Some(Retention::Delete) {
            self.erase(&kept).await?;
        } else if made > 0 {
            self.relist(mailbox, place, now).await?;
        }
        Ok(made)
    }

    async fn mark_thread(&mut self, by: &ParticipantId, mailbox: &str, thread: &str, is_crisis: bool) -> Result<usize> {
        let listed = self.all::<Listing>(self.thread(mailbox, thread)).await?;
        ensure(!listed.is_empty(), || not_found("the mailbox has no such thread"))?;
        let target = FactTarget::Thread(thread.to_owned());
        if self.holds(mailbox, "crisis", target.clone()).await?.unwrap_or(false) == is_crisis {
            return Ok(0);
        }
        self.decide(mailbox, Decision::crisis(target, is_crisis, by)).await?;
        for Listing { place, summary, .. } in listed {
            self.relist(mailbox, place, summary).await?;
        }
        Ok(1)
    }
}

impl Mail {
    /// It needs no index, and sets no flag.
    pub async fn message(
        &self,
        signer: &Signer,
        id: &MailId,
        MessageQuery { mailbox, render }: MessageQuery,
    ) -> Result<MailMessage> {
        let mut books = self.read().await?;
        let mailbox = books.participant(signer).await?.mailbox(mailbox.unwrap_or_default())?;
        let kept = books.get::<Kept>(&message_name(&mailbox, id)).await?.ok_or_else(no_such_message)?;
        let (summary, bytes) = books.summary(&kept).await?;
        let vault = if summary.is_recorded { Some(books.vault_state(&kept).await?) } else { None };
        drop(books);
        let body = String::from_utf8_lossy(&bytes).into_owned();
        let is_rendered = render == Some(true) && summary.content_type == ContentType::Markdown;
        Ok(MailMessage {
            raw_body: (body.as_bytes() != bytes).then(|| to_base64(&bytes)),
            rendered: is_rendered.then(|| text::render(&body)).flatten(),
            envelope: kept.envelope,
            handle_status: kept.evidence,
            summary,
            body,
            vault,
        })
    }

    pub async fn mark(&self, signer: &Signer, marking: Marking) -> Result<Marked> {
        ensure(marking.ids.len() <= MAX_MARKED, || bad_request(format!("ids may have {MAX_MARKED} entries")))?;
        let has_short_device = marking.device.as_ref().is_none_or(|name| (1..=MAX_DEVICE_BYTES).contains(&name.len()));
        ensure(has_short_device, || bad_request(format!("device must have 1 to {MAX_DEVICE_BYTES} bytes")))?;
        let (mut books, participant) = self.change_as(signer).await?;
        let (mailbox, mut facts) = (participant.mailbox(marking.mailbox)?, 0);
        match &marking {
            Marking { thread: Some(thread), crisis: Some(crisis), read: None, retention: None, ids, .. }
                if ids.is_empty() =>
            {
                facts = books.mark_thread(&signer.id, &mailbox, thread, *crisis).await?;
            }
            Marking { thread: Some(_), .. } => return Err(bad_request("a thread takes crisis, and nothing else")),
            Marking { ids, .. } => {
                for id in ids.iter().collect::<std::collections::BTreeSet<_>>() {
                    facts += books.mark(&signer.id, &mailbox, id, &marking).await?;
                }
            }
        }
        books.commit().await.map(|()| Marked { facts: facts as u32 })
    }

    pub async fn facts(&self, signer: &Signer, after: Option<i64>) -> Result<Facts> {
        let mut books = self.read().await?;
        let (found, last) =
            books.page::<Decided>(MailFilter { after, ..books.owned_by(signer.id.as_str()) }, FACTS_PER_PAGE).await?;
        Ok(Facts { facts: found.into_iter().map(|it| it.fact).collect(), cursor: last.or(after).unwrap_or(0) })
    }
}
