//! What a participant asks of their outbox.

use switchyard_mail_protocol::{
    Address, Composition, Letter, MAX_BODY_BYTES, MAX_GREETING_CHARS, MailId, MailboxName, OlderQuery, Outbox,
    OutboxFailure, OutboxItem, OutboxState, ParticipantId,
};
use switchyard_store::MailFilter;

use super::{Draft, Outgoing, Path, UNDELIVERED};
use crate::{
    Mail, MailError, Result, Signer,
    books::{Books, Record},
    errands::{Errand, Task},
    error::{bad_request, conflict, ensure, not_found},
    mailbox::{Kept, Recorded, message_name, no_such_message},
    participants::Participant,
    text,
};

const MAX_UNDELIVERED: u64 = 1000;

/// What a message takes from the one that it answers or forwards.
struct Parentage {
    thread: String,
    is_recorded: bool,
    own_side: Address,
    other_side: Address,
    correspondent: Option<ParticipantId>,
}

impl Books<'_> {
    async fn outgoing(&mut self, signer: &Signer, id: &MailId) -> Result<Outgoing> {
        let found = self.get(&message_name(signer.id.as_str(), id)).await?;
        found.ok_or_else(|| not_found("the outbox has no such message"))
    }

    async fn parentage(&mut self, sender: &Participant, parent: &MailId) -> Result<Parentage> {
        for mailbox in MailboxName::ALL.iter().filter_map(|name| sender.mailbox(*name).ok()) {
            if let Some(kept) = self.get::<Kept>(&message_name(&mailbox, parent)).await? {
                let (envelope, _) = kept.contents()?;
                let (thread, is_recorded) = (envelope.thread(), envelope.recording.is_some());
                let (own_side, other_side) = if kept.is_outgoing { (kept.from, kept.to) } else { (kept.to, kept.from) };
                return Ok(Parentage { thread, is_recorded, own_side, other_side, correspondent: kept.correspondent });
            }
        }
        let unsent = self.get::<Outgoing>(&message_name(sender.id.as_str(), parent)).await?;
        let Outgoing { letter, from, item, recipient, .. } = unsent.ok_or_else(no_such_message)?;
        let (thread, is_recorded) = (letter.thread.unwrap_or_else(|| parent.to_string()), letter.is_recorded);
        Ok(Parentage { thread, is_recorded, own_side: from, other_side: item.to, correspondent: recipient })
    }
}

fn check(Composition { body, content_type, greeting, .. }: &Composition) -> Result<()> {
    ensure(body.len() <= MAX_BODY_BYTES, || {
        bad_request(format!("body has {} bytes, and may have {MAX_BODY_BYTES}", body.len()))
    })?;
    ensure(content_type.admits(body.as_bytes()), || {
        bad_request("a JSON body must be an object that names its type in `schema`")
    })?;
    let is_short = greeting.as_ref().is_none_or(|text| text.chars().count() <= MAX_GREETING_CHARS);
    ensure(is_short, || bad_request(format!("greeting may have {MAX_GREETING_CHARS} characters")))
}

impl Mail {
    pub async fn compose(&self, signer: &Signer, composition: Composition) -> Result<OutboxItem> {
        check(&composition)?;
        let Composition { id, to, parent, body, content_type, greeting, record, notify } = composition;
        let (id, body_digest) = (id.unwrap_or_else(MailId::random), switchyard_mail_protocol::digest(&body));
        let (mut books, sender) = self.change_as(signer).await?;
        let (name, mailbox) = (message_name(signer.id.as_str(), &id), signer.id.as_str());
        let taken = || conflict("another message has this id; an edit is a new message");
        if let Some(earlier) = books.get::<Outgoing>(&name).await? {
            let is_same = earlier.body_digest == body_digest
                && (&earlier.letter.parent, earlier.letter.content_type) == (&parent, content_type)
                && earlier.letter.is_recorded == (record || earlier.letter.has_recorded_parent)
                && to.is_none_or(|to| to == earlier.item.to);
            return if is_same { Ok(earlier.item) } else { Err(taken()) };
        }
        ensure(books.get::<Kept>(&name).await?.is_none(), taken)?;

        let parentage = match &parent {
            Some(parent) => Some(books.parentage(&sender, parent).await?),
            None => None,
        };
        let to = to.or_else(|| Some(parentage.as_ref()?.other_side.clone()));
        let to = to.ok_or_else(|| bad_request("a message needs `to`, or a `parent` to answer"))?;
        let has_recorded_parent = parentage.as_ref().is_some_and(|it| it.is_recorded);
        let thread = parentage.as_ref().map(|it| it.thread.clone());
        let answered = parentage.filter(|it| it.other_side == to);
        ensure(books.terms.home_of(&to).is_some(), || {
            bad_request(format!(
                "no one peer of this node answers for {}; check its spelling, or ask the operator",
                to.domain()
            ))
        })?;
        ensure(sender.may_be_signed_for(books.now), || {
            conflict("the node may no longer sign for you; give it a new delegation with `switchyardctl mail rotate`")
        })?;
        let from = books
            .handle_of(&sender, answered.as_ref().map(|it| &it.own_side))
            .await?
            .ok_or_else(|| conflict("you have no attested handle; ask the operator to renew it"))?;
        let undelivered = books.count::<Outgoing>(MailFilter { marks: UNDELIVERED, ..books.owned_by(mailbox) }).await?;
        ensure(undelivered < MAX_UNDELIVERED, || {
            MailError::Full(format!("the outbox has {MAX_UNDELIVERED} undelivered messages; cancel some"))
        })?;
        let (size, now) = (body.len() as u64, books.now);
        books.require_room(mailbox, size).await?;
        books.charge(mailbox, size as i64).await?;

        let is_recorded = record || has_recorded_parent;
        if is_recorded {
            books.put(&Recorded(mailbox.to_owned(), id.clone())).await?;
        }
        let preview = text::preview(&body);
        let mut outgoing = Outgoing {
            owner: signer.id.clone(),
            item: OutboxItem {
                id: id.clone(),
                to,
                preview,
                state: OutboxState::Composed,
                failure: None,
                attempts: 0,
                composed_at: now,
                updated_at: now,
            },
            letter: Letter {
                id: id.clone(),
                thread,
                parent,
                content_type,
                is_recorded,
                has_recorded_parent,
                written_at: now,
            },
            from,
            recipient: answered.and_then(|it| it.correspondent),
            greeting,
            wants_notice: notify,
            size,
            body_digest,
            deadline: books.after(books.terms.consent_ttl),
            due: Some(now),
            place: books.tx.next_place(),
        };
        books.put(&Draft { owner: signer.id.clone(), id, body, envelope: None }).await?;
        let path = books.path(&signer.id, &outgoing.item.to).await?;
        if path.passport.is_some() && !books.waiting_on(&path).await?.is_empty() {
            // Consent has just come, and those that waited for it go first.
            books.put(&outgoing).await?;
        } else {
            books.start(&mut outgoing, &sender).await?;
        }
        books.commit().await.map(|()| outgoing.item)
    }

    pub async fn outbox(&self, signer: &Signer, OlderQuery { before, limit }: OlderQuery) -> Result<Outbox> {
        let mut books = self.read().await?;
        let (found, next) = books.newest::<Outgoing>(books.owned_by(signer.id.as_str()), before, limit).await?;
        Ok(Outbox { items: found.into_iter().map(|outgoing| outgoing.item).collect(), next })
    }

    pub async fn outbox_item(&self, signer: &Signer, id: &MailId) -> Result<OutboxItem> {
        Ok(self.read().await?.outgoing(signer, id).await?.item)
    }

    /// Under the same id. One that waits for consent asks again.
    pub async fn retry(&self, signer: &Signer, id: &MailId) -> Result<OutboxItem> {
        let (mut books, sender) = self.change_as(signer).await?;
        let mut outgoing = books.outgoing(signer, id).await?;
        let is_waiting = outgoing.item.state == OutboxState::WaitingForPermission;
        ensure(is_waiting || outgoing.item.state == OutboxState::Failed, || {
            conflict(format!("it is {}; retry one that has failed, or that waits for consent", outgoing.item.state))
        })?;
        if is_waiting || outgoing.item.failure == Some(OutboxFailure::NoConsent) {
            let path = books.path(&signer.id, &outgoing.item.to).await?;
            books.put(&Path { asked: None, ..path }).await?;
        }
        (outgoing.item.state, outgoing.item.failure) = (OutboxState::Composed, None);
        outgoing.deadline = books.after(books.terms.consent_ttl);
        books.start(&mut outgoing, &sender).await?;
        books.commit().await.map(|()| outgoing.item)
    }

    /// One that is in flight may arrive all the same.
    pub async fn cancel(&self, signer: &Signer, id: &MailId) -> Result<()> {
        let (mut books, _) = self.change_as(signer).await?;
        let outgoing = books.outgoing(signer, id).await?;
        ensure(outgoing.item.state != OutboxState::Delivered, || conflict("it has been delivered"))?;
        books.call_off(&outgoing).await?;
        books.discard_draft(&outgoing).await?;
        books.delete::<Outgoing>(&outgoing.name()).await?;
        let path = books.path(&signer.id, &outgoing.item.to).await?;
        // A request that has not left stays here, and the next message asks again.
        if path.asked.is_some_and(|(_, is_answered)| is_answered) && books.waiting_on(&path).await?.is_empty() {
            books.delete::<Errand>(&Task::name_of_telling(&signer.id, &path.to)).await?;
            books.put(&Path { asked: None, ..path }).await?;
        }
        books.commit().await
    }
}
