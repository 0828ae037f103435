//! The sender's side: messages on their way, and the consent that they wait for.

mod asked;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_mail_protocol::{
    Address, ContactRequest, Envelope, Fault, Letter, MailId, NoticeAction, OutboxFailure, OutboxItem, OutboxState,
    ParticipantId, Passport, Revocation, Signed, Subject, to_base64,
};
use switchyard_store::MailFilter;

use crate::{
    Result,
    books::{Books, Filing, Record},
    courier::Call,
    errands::{Errand, Task},
    error::conflict,
    mailbox::{Kept, message_name},
    participants::Participant,
    progress::{ASK_AGAIN, Outlook, Step},
    terms::{DAY, Origin},
};

const STRANGERS: (u32, Duration) = (60, Duration::from_secs(3600));
const DELIVERED_KEPT_FOR: Duration = DAY.saturating_mul(7);
const UNDELIVERED: i64 = 1;
const WAITING: i64 = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Outgoing {
    owner: ParticipantId,
    item: OutboxItem,
    letter: Letter,
    from: Address,
    /// The only participant who may get it: whom it answers, or whom it was first signed for.
    recipient: Option<ParticipantId>,
    greeting: Option<String>,
    wants_notice: bool,
    /// Of the body, and with it, what shows a repeat of the same request.
    size: u64,
    body_digest: String,
    /// For consent or, once it has left, for a receipt.
    deadline: Timestamp,
    /// When it is next looked at. One that has failed waits for its sender.
    due: Option<Timestamp>,
    place: i64,
}

fn path_name(owner: &ParticipantId, to: &Address) -> String {
    format!("{owner} {to}")
}

impl Outgoing {
    fn may_go_with(&self, passport: &Passport) -> bool {
        self.item.to.is_operators() || self.recipient.as_ref().is_none_or(|id| *id == passport.issuer)
    }
}

impl Record for Outgoing {
    const KIND: &'static str = "outgoing";

    fn name(&self) -> String {
        message_name(self.owner.as_str(), &self.item.id)
    }

    fn filing(&self) -> Filing {
        let marks = match self.item.state {
            OutboxState::Delivered => 0,
            OutboxState::Ready | OutboxState::InFlight | OutboxState::Failed => UNDELIVERED,
            _ => UNDELIVERED | WAITING,
        };
        let (tag, place) = (Some(path_name(&self.owner, &self.item.to)), Some(self.place));
        Filing { tag, marks, place, due: self.due, ..Filing::of(&self.owner) }
    }
}

/// Apart from its [`Outgoing`], so that a list reads no bodies.
#[derive(Serialize, Deserialize)]
pub(crate) struct Draft {
    owner: ParticipantId,
    id: MailId,
    body: String,
    /// Kept until it is known to have been refused, since the recipient may have exactly these bytes.
    envelope: Option<String>,
}

impl Record for Draft {
    const KIND: &'static str = "draft";

    fn name(&self) -> String {
        message_name(self.owner.as_str(), &self.id)
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.owner)
    }
}

impl Draft {
    /// The envelope, and the body if it refers to one.
    pub(crate) fn cargo(self) -> Option<(String, Option<String>)> {
        let is_by_reference = self.body.len() > switchyard_mail_protocol::MAX_INLINE_BYTES;
        Some((self.envelope?, is_by_reference.then(|| to_base64(&self.body))))
    }
}

/// What a participant has of another's consent.
#[derive(Serialize, Deserialize)]
pub(crate) struct Path {
    pub(crate) owner: ParticipantId,
    pub(crate) to: Address,
    asked: Option<(Timestamp, bool)>,
    pub(crate) passport: Option<Signed<Passport>>,
}

impl Record for Path {
    const KIND: &'static str = "path";

    fn name(&self) -> String {
        path_name(&self.owner, &self.to)
    }

    fn filing(&self) -> Filing {
        Filing { marks: self.passport.is_some().into(), ..Filing::of(&self.owner) }
    }
}

impl Books<'_> {
    pub(crate) async fn path(&mut self, owner: &ParticipantId, to: &Address) -> Result<Path> {
        let known = self.get(&path_name(owner, to)).await?;
        Ok(known.unwrap_or_else(|| Path { owner: owner.clone(), to: to.clone(), asked: None, passport: None }))
    }

    async fn settle(&mut self, outgoing: &mut Outgoing, state: OutboxState, due: Option<Timestamp>) -> Result<()> {
        if outgoing.item.state != state {
            (outgoing.item.state, outgoing.item.updated_at) = (state, self.now);
        }
        outgoing.due = due;
        if state == OutboxState::Failed || state == OutboxState::Delivered && outgoing.wants_notice {
            self.notify(
                outgoing.owner.as_str(),
                NoticeAction::OpenOutbox,
                &outgoing.item.id,
                &outgoing.item.to,
                Some(state),
            )
            .await?;
        }
        self.put(outgoing).await.map(drop)
    }

    async fn fail(&mut self, outgoing: &mut Outgoing, failure: OutboxFailure) -> Result<()> {
        self.mail.metrics.count_failure(failure);
        outgoing.item.failure = Some(failure);
        self.call_off(outgoing).await?;
        self.settle(outgoing, OutboxState::Failed, None).await
    }

    async fn call_off(&mut self, outgoing: &Outgoing) -> Result<()> {
        self.delete::<Errand>(&Task::Deliver(outgoing.item.id.clone()).name(&outgoing.owner)).await
    }

    async fn draft(&mut self, outgoing: &Outgoing) -> Result<Draft> {
        self.get(&outgoing.name()).await?.ok_or_else(|| conflict("the text of this message is lost; cancel it"))
    }

    async fn sign_and_send(&mut self, outgoing: &mut Outgoing, sender: &Participant, path: &Path) -> Result<()> {
        let mut draft = self.draft(outgoing).await?;
        if let (None, Some(passport)) = (&draft.envelope, &path.passport) {
            let envelope =
                Envelope::write(&outgoing.letter, &draft.body, passport, &sender.delegation, &self.mail.nym_of(sender));
            draft.envelope = envelope.map(|envelope| envelope.canonical());
            self.put(&draft).await?;
            outgoing.recipient = Some(passport.issuer.clone());
        }
        let peer = self.terms.home_of(&path.to).unwrap_or_default().to_owned();
        outgoing.deadline = self.after(self.terms.flight_ttl);
        outgoing.item.attempts += 1;
        self.send_off(&sender.id, &peer, Task::Deliver(draft.id), outgoing.deadline).await?;
        self.settle(outgoing, OutboxState::Ready, Some(outgoing.deadline)).await
    }

    /// Takes a message that has not left as far as it can go.
    async fn advance(&mut self, outgoing: &mut Outgoing, sender: &Participant) -> Result<()> {
        let mut path = self.path(&sender.id, &outgoing.item.to).await?;
        let home = self.terms.home_of(&path.to).map(str::to_owned);
        let is_in_doubt = outgoing.item.attempts > 0 && self.draft(outgoing).await?.envelope.is_some();
        let mut outlook = Outlook {
            has_home: home.is_some(),
            may_sign: sender.may_be_signed_for(self.now),
            has_handle: self.handle_of(sender, None).await?.is_some(),
            has_passport: is_in_doubt
                || path.passport.as_ref().is_some_and(|it| self.now < it.expires_at && outgoing.may_go_with(it)),
            asked: path.asked,
            deadline: outgoing.deadline,
        };
        loop {
            match outlook.step(self.now) {
                Step::Send => return self.sign_and_send(outgoing, sender, &path).await,
                Step::Wait(state, until) => return self.settle(outgoing, state, Some(until)).await,
                Step::Fail(failure) => return self.fail(outgoing, failure).await,
                Step::Ask => {
                    (path.asked, outlook.asked) = (Some((self.now, false)), Some((self.now, false)));
                    self.put(&path).await?;
                    let task = Task::LookUp { to: path.to.clone() };
                    self.send_off(&sender.id, home.as_deref().unwrap_or_default(), task, self.after(ASK_AGAIN)).await?;
                }
            }
        }
    }

    /// At a participant's own request, which may not probe for handles without end.
    async fn start(&mut self, outgoing: &mut Outgoing, sender: &Participant) -> Result<()> {
        let asked = self.path(&sender.id, &outgoing.item.to).await?.asked;
        self.advance(outgoing, sender).await?;
        if self.path(&sender.id, &outgoing.item.to).await?.asked == asked {
            return Ok(());
        }
        self.spend_or_refuse(
            format!("strangers {}", sender.id),
            STRANGERS,
            "you have looked up too many handles this hour",
        )
        .await
    }

    /// Its time has come.
    pub(crate) async fn look_at(&mut self, mut outgoing: Outgoing) -> Result<()> {
        match (outgoing.item.state, self.get::<Participant>(outgoing.owner.as_str()).await?) {
            (OutboxState::Delivered, _) | (_, None) => self.delete::<Outgoing>(&outgoing.name()).await,
            (OutboxState::Ready | OutboxState::InFlight, _) => self.fail(&mut outgoing, OutboxFailure::TimedOut).await,
            (_, Some(sender)) => self.advance(&mut outgoing, &sender).await,
        }
    }

    async fn waiting_on(&mut self, path: &Path) -> Result<Vec<Outgoing>> {
        self.all(MailFilter { marks: WAITING, ..self.tagged(&path.name()) }).await
    }

    /// Has the worker look at all that waits on `path`, which it does in their order and a few at a time.
    async fn promote(&mut self, path: &Path) -> Result<()> {
        for outgoing in self.waiting_on(path).await? {
            self.put(&Outgoing { due: Some(Timestamp::UNIX_EPOCH), ..outgoing }).await?;
        }
        Ok(())
    }

    pub(crate) async fn take_route(&mut self, errand: &Errand, to: &Address, route: Option<Subject>) -> Result<()> {
        let (mut path, sender) =
            (self.path(&errand.owner, to).await?, self.get::<Participant>(errand.owner.as_str()).await?);
        let Some(sender) = sender.filter(|sender| sender.may_be_signed_for(self.now)) else {
            return self.promote(&path).await;
        };
        let waiting = self.waiting_on(&path).await?;
        // Nobody is asked on behalf of messages that were cancelled meanwhile.
        let route = route.filter(|_| !waiting.is_empty());
        let (route, from) = match (route, self.handle_of(&sender, waiting.first().map(|it| &it.from)).await?) {
            (Some(route), Some(from)) => (route, from),
            (route, _) => {
                let failure = if route.is_none() { OutboxFailure::UnknownHandle } else { OutboxFailure::NoHandle };
                for mut outgoing in waiting {
                    self.fail(&mut outgoing, failure).await?;
                }
                return if path.passport.is_none() {
                    self.delete::<Path>(&path.name()).await
                } else {
                    self.put(&Path { asked: None, ..path }).await.map(drop)
                };
            }
        };
        let (times, nym) = ((self.now, self.after(2 * ASK_AGAIN)), self.mail.nym_of(&sender));
        let request = ContactRequest::write(
            (&from, sender.display_name.clone()),
            waiting.into_iter().find_map(|outgoing| outgoing.greeting),
            route,
            times,
            (&sender.delegation, &nym),
        );
        let task = Task::Tell { about: to.to_string(), call: Call::Request(Box::new(request)) };
        self.send_off(&sender.id, &errand.peer, task, self.after(ASK_AGAIN)).await?;
        path.asked = Some((self.now, true));
        self.put(&path).await?;
        self.promote(&path).await
    }

    pub(crate) async fn hold(&mut self, path: Path, passport: Option<Signed<Passport>>) -> Result<()> {
        let path = Path { passport, asked: None, ..path };
        self.put(&path).await?;
        self.want_snapshot(&path.owner).await?;
        for mut outgoing in self.waiting_on(&path).await? {
            if path.passport.as_ref().is_some_and(|passport| !outgoing.may_go_with(passport)) {
                self.fail(&mut outgoing, OutboxFailure::Reassigned).await?;
            }
        }
        self.promote(&path).await
    }

    /// The sender that a passport is for, if it is in order and for this node.
    pub(crate) fn holder_of(&self, passport: &Signed<Passport>) -> std::result::Result<ParticipantId, Fault> {
        passport.verify()?;
        let profile = passport.profiles().next().filter(|profile| profile.route().is_some()).ok_or(Fault::Malformed)?;
        let holder = profile.sender_subjects.first().and_then(|id| id.parse().ok()).ok_or(Fault::WrongSender)?;
        match passport.node_id == self.mail.node {
            true if self.now < passport.expires_at => Ok(holder),
            true => Err(Fault::PassportExpired),
            false => Err(Fault::WrongNode),
        }
    }

    pub(crate) async fn take_passport(
        &mut self,
        origin: &Origin,
        to: &Address,
        passport: Signed<Passport>,
    ) -> Result<Option<Fault>> {
        let holder = match self.holder_of(&passport) {
            Ok(holder) => holder,
            Err(fault) => return Ok(Some(fault)),
        };
        if self.terms.home_of(to) != Some(&origin.peer) {
            return Ok(Some(Fault::ForeignHandle));
        }
        let mut path = self.get::<Path>(&path_name(&holder, to)).await?;
        // Each of a backbone's domains leads to the same operators, who answer under the first.
        if path.is_none() && to.is_operators() {
            let is_meant = |path: &Path| path.to.is_operators() && path.asked.is_some();
            let asked = self.all::<Path>(self.owned_by(holder.as_str())).await?.into_iter().filter(is_meant);
            path = asked.into_iter().find(|path| self.terms.home_of(&path.to) == Some(&origin.peer));
        }
        match path {
            Some(path) => self.hold(path, Some(passport)).await.map(|()| None),
            None => Ok(Some(Fault::UnknownRoute)),
        }
    }

    pub(crate) async fn take_revocation(
        &mut self,
        holder: &ParticipantId,
        to: &Address,
        revocation: &Signed<Revocation>,
    ) -> Result<()> {
        let path = self.path(holder, to).await?;
        let is_of_it =
            path.passport.as_ref().is_some_and(|passport| revocation.is_of(passport)) && revocation.verify().is_ok();
        if is_of_it { self.hold(path, None).await } else { Ok(()) }
    }

    pub(crate) async fn take_off(&mut self, owner: &ParticipantId, id: &MailId) -> Result<()> {
        match self.get::<Outgoing>(&message_name(owner.as_str(), id)).await? {
            Some(mut outgoing @ Outgoing { item: OutboxItem { state: OutboxState::Ready, .. }, due, .. }) => {
                self.settle(&mut outgoing, OutboxState::InFlight, due).await
            }
            _ => Ok(()),
        }
    }

    /// The far acceptor's word on `envelope`. It counts even if the message has been given up meanwhile.
    pub(crate) async fn take_receipt(&mut self, owner: &ParticipantId, id: &MailId, is_accepted: bool) -> Result<()> {
        let found = self.get::<Outgoing>(&message_name(owner.as_str(), id)).await?;
        let Some(mut outgoing) = found.filter(|it| it.item.state != OutboxState::Delivered) else { return Ok(()) };
        let draft = self.draft(&outgoing).await?;
        if !is_accepted {
            // If consent still stands, asking again brings the same passport back.
            let (path, used) =
                (self.path(owner, &outgoing.item.to).await?, draft.envelope.as_deref().map(Envelope::read));
            let is_used = |held: &Signed<Passport>| {
                used.iter().flatten().any(|it| it.authorization.passport_id() == Ok(&held.passport_id))
            };
            if path.passport.as_ref().is_some_and(is_used) {
                self.hold(path, None).await?;
            }
            self.put(&Draft { envelope: None, ..draft }).await?;
            return self.fail(&mut outgoing, OutboxFailure::Refused).await;
        }
        let Some((envelope, referenced)) = draft.cargo() else { return Ok(()) };
        self.discard_draft(&outgoing).await?;
        // Whoever writes to themselves has it in their inbox.
        if self.get::<Kept>(&outgoing.name()).await?.is_none() {
            let (from, to, mailbox) = (outgoing.from.clone(), outgoing.item.to.clone(), owner.to_string());
            let from_name = self.get::<Participant>(owner.as_str()).await?.and_then(|sender| sender.display_name);
            let (resolution, evidence) = (None, None);
            let kept = Kept {
                mailbox,
                id: id.clone(),
                envelope,
                referenced,
                is_outgoing: true,
                from,
                from_name,
                to,
                correspondent: outgoing.recipient.clone(),
                received_at: self.now,
                resolution,
                evidence,
            };
            self.keep(&kept, owner).await?;
        }
        self.mail.metrics.delivered.inc();
        // The sent copy can be deleted, and this must not keep its text.
        (outgoing.item.failure, outgoing.item.preview, outgoing.greeting) = (None, String::new(), None);
        self.settle(&mut outgoing, OutboxState::Delivered, Some(self.after(DELIVERED_KEPT_FOR))).await
    }

    async fn discard_draft(&mut self, outgoing: &Outgoing) -> Result<()> {
        self.delete::<Draft>(&outgoing.name()).await?;
        self.charge(outgoing.owner.as_str(), -(outgoing.size as i64)).await
    }
}
