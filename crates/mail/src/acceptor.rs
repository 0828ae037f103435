//! The one way into a mailbox. Every check comes before the first write, and what cannot be checked is not let in.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_api::Action;
use switchyard_engine::Deed;
use switchyard_mail_protocol::{
    Envelope, EnvelopeId, Fault, Membership, NoticeAction, ParticipantId, Signed, digest, from_base64,
};

use crate::{
    Mail, MailError, Result,
    books::{Books, Filing, NODE, Record},
    consent::Issued,
    courier::Reply,
    mailbox::{Kept, OPERATOR, Recorded, message_name},
    outbox::Draft,
    participants::{Handle, Participant, Route},
    terms::{DAY, Origin},
    verdicts::{self, Bearings},
};

const RETRY_WHEN_FULL: Duration = Duration::from_secs(15);

/// An envelope that was accepted. It outlasts the message, so that a replay cannot bring a deleted one back.
#[derive(Serialize, Deserialize)]
pub(crate) struct Seen {
    author: ParticipantId,
    id: EnvelopeId,
    fingerprint: String,
    /// When its passport can no longer admit it.
    forget_at: Timestamp,
}

impl Record for Seen {
    const KIND: &'static str = "seen";

    fn name(&self) -> String {
        format!("{} {}", self.author, self.id)
    }

    fn filing(&self) -> Filing {
        Filing::of(NODE).until(self.forget_at)
    }
}

/// An envelope whose signature and body are in order.
struct Arrival {
    json: String,
    referenced: Option<String>,
    envelope: Signed<Envelope>,
    author: ParticipantId,
}

impl Arrival {
    fn of(json: String, referenced: Option<String>) -> std::result::Result<Self, Fault> {
        let envelope = Envelope::read(&json)?;
        // Its delegation's expiry is checked later, since a repeat of what was accepted is still accepted.
        let author = envelope.verify(None)?;
        let body = referenced.as_deref().map(|text| from_base64(text).ok_or(Fault::Malformed)).transpose()?;
        envelope.body.bytes(body.as_deref())?;
        Ok(Self { json, referenced, envelope, author })
    }
}

enum Stop {
    Refused(Fault),
    Failed(MailError),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Refused(fault)
    }
}

impl From<MailError> for Stop {
    fn from(error: MailError) -> Self {
        Self::Failed(error)
    }
}

impl Books<'_> {
    /// Returns whether it is new.
    async fn take_in(
        &mut self,
        origin: &Origin,
        Arrival { json, referenced, envelope, author }: Arrival,
    ) -> std::result::Result<bool, Stop> {
        let fingerprint = digest(envelope.canonical());
        if let Some(seen) = self.get::<Seen>(&format!("{author} {}", envelope.id)).await? {
            return if seen.fingerprint == fingerprint { Ok(false) } else { Err(Fault::Conflict.into()) };
        }
        envelope.verify(Some(self.now))?;
        // Revocations are written under the same lock, so this view of them is never stale.
        let issued =
            self.get::<Issued>(envelope.authorization.passport_id()?.as_str()).await?.ok_or(Fault::UnknownPassport)?;
        self.get::<Participant>(issued.owner.as_str()).await?.ok_or(Fault::UnknownPassport)?;
        let contact = self.contact(&issued.owner, &issued.contact).await?.ok_or(Fault::NotAContact)?;
        let (grant, per_day) = verdicts::admit(&envelope, (&author, &origin.node), &contact, self.now)?;

        let route = self.get::<Route>(envelope.route.id()).await?;
        let address = envelope.handle.as_ref().and_then(|handle| handle.address());
        let handle = match &address {
            Some(address) => self.get::<Handle>(address.as_str()).await?,
            None => None,
        };
        let holders_contact = match &handle {
            Some(handle) => self.contact(&handle.holder, &author).await?,
            None => None,
        };
        let bearings = Bearings {
            route: &envelope.route,
            route_owner: route.as_ref().map(|route| &route.owner),
            names_handle: envelope.handle.is_some(),
            handle: handle.as_ref(),
            holder_consents: holders_contact.is_some_and(|contact| contact.status == Membership::Active),
        };
        let (recipient, resolution) = bearings.resolve(self.now);
        let mailbox = recipient.as_ref().map_or(OPERATOR.to_owned(), ParticipantId::to_string);

        if let Some(parent) = envelope.parent.as_ref().filter(|_| envelope.recording.is_none())
            && self.get::<Recorded>(&message_name(&mailbox, parent)).await?.is_some()
        {
            return Err(Fault::LineageDropped.into());
        }
        let id = envelope.message_id();
        let name = message_name(&mailbox, &id);
        let is_leaving = mailbox != author.as_str() && self.get::<Draft>(&name).await?.is_some();
        if is_leaving || self.get::<Kept>(&name).await?.is_some() {
            return Err(Fault::Conflict.into());
        }
        // It is counted with no limit too, so that one which is set later knows the last day.
        if self
            .spend(format!("received {} {author}", issued.owner), (per_day.unwrap_or(u32::MAX), DAY))
            .await?
            .is_some()
        {
            return Err(Fault::TooOften.into());
        }

        let kept = Kept {
            mailbox,
            id,
            envelope: json,
            referenced,
            is_outgoing: false,
            from: contact.handle.clone(),
            from_name: contact.display_name.clone(),
            // What the recipient has consented to, and not what the sender claims.
            to: grant.to.clone(),
            correspondent: Some(author.clone()),
            received_at: self.now,
            resolution: Some(resolution),
            evidence: Some(bearings.evidence(self.now)),
        };
        self.require_room(&kept.mailbox, kept.size()).await?;
        self.keep(&kept, recipient.as_ref().unwrap_or(&issued.owner)).await?;
        self.notify(&kept.mailbox, NoticeAction::OpenMailbox, &kept.id, &kept.from, None).await?;
        let forget_at = switchyard_routing::after(grant.passport.expires_at, DAY);
        self.put(&Seen { author, id: envelope.id.clone(), fingerprint, forget_at }).await?;
        Ok(true)
    }
}

impl Mail {
    pub(crate) fn note_refusal(&self, origin: &Origin, fault: Fault, of: &str) {
        self.metrics.count_refusal(fault);
        self.engine.audit_often(Deed::new(&format!("peer:{}", origin.peer), Action::MailRefused, fault, of));
    }

    pub(crate) async fn take_envelope(
        &self,
        origin: &Origin,
        json: String,
        referenced: Option<String>,
    ) -> Result<Reply> {
        let mut subject = "an envelope".to_owned();
        let taken = async {
            let arrival = Arrival::of(json, referenced)?;
            subject = arrival.envelope.id.to_string();
            let mut books = self.change().await?;
            let is_new = books.take_in(origin, arrival).await?;
            books.commit().await?;
            self.metrics.accepted.inc_by(is_new.into());
            Ok::<_, Stop>(())
        };
        match taken.await {
            Ok(()) => Ok(Reply::Accepted),
            Err(Stop::Refused(fault)) => {
                self.note_refusal(origin, fault, &subject);
                Ok(Reply::Refused)
            }
            Err(Stop::Failed(MailError::Full(_))) => Ok(Reply::busy(RETRY_WHEN_FULL)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}
