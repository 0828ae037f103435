//! The recipient's side of consent: requests, passports and revocations.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_mail_protocol::{
    Acceptance, Address, Contact, ContactChange, ContactLimits, ContactRequest, Contacts, Decision, Fault, Grant,
    MAX_VALIDITY, MailboxName, Membership, NoticeAction, ParticipantId, Passport, PassportId, PendingRequest,
    PendingRequests, RequestId, Revocation, Signed, Subject,
};

use crate::{
    Mail, Result, Signer,
    books::{Books, Filing, Record},
    courier::{Call, Reply},
    errands::Task,
    error::{bad_request, conflict, ensure, not_found},
    mailbox::OPERATOR,
    participants::{Participant, Route},
    terms::{DAY, Origin},
};

pub(crate) const MAX_CONTACTS: u64 = 2000;
const MAX_GRANTS: usize = 16;
/// From one backbone, so that its flood crowds out no other's.
const MAX_PENDING: u64 = 50;
const PENDING_FOR: Duration = DAY.saturating_mul(30);
const LOOKUPS: (u32, Duration) = (600, Duration::from_secs(3600));
const REQUESTS: (u32, Duration) = LOOKUPS;

/// One prompt, however often its sender asks.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    mailbox: String,
    peer: String,
    shown: PendingRequest,
    /// It is kept, so that the same is not asked again at once.
    is_rejected: bool,
    until: Timestamp,
}

fn request_name(mailbox: &str, sender: &ParticipantId, to: &Address) -> String {
    format!("{mailbox} {sender} {to}")
}

impl Record for Request {
    const KIND: &'static str = "request";

    fn name(&self) -> String {
        request_name(&self.mailbox, &self.shown.participant, &self.shown.to)
    }

    fn filing(&self) -> Filing {
        let tag = (!self.is_rejected).then(|| format!("{} {}", self.mailbox, self.peer));
        Filing { tag, ..Filing::of(&self.mailbox).until(self.until) }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Relation {
    pub(crate) owner: ParticipantId,
    pub(crate) contact: Contact,
}

impl Record for Relation {
    const KIND: &'static str = "contact";

    fn name(&self) -> String {
        format!("{} {}", self.owner, self.contact.participant)
    }

    fn filing(&self) -> Filing {
        Filing { tag: Some(self.contact.participant.to_string()), ..Filing::of(&self.owner) }
    }
}

/// Leads from a passport's id to the contact that has it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Issued {
    id: PassportId,
    pub(crate) owner: ParticipantId,
    pub(crate) contact: ParticipantId,
    forget_at: Timestamp,
}

impl Record for Issued {
    const KIND: &'static str = "passport";

    fn name(&self) -> String {
        self.id.to_string()
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.owner).until(self.forget_at)
    }
}

impl Books<'_> {
    pub(crate) async fn contact(&mut self, owner: &ParticipantId, other: &ParticipantId) -> Result<Option<Contact>> {
        Ok(self.get::<Relation>(&format!("{owner} {other}")).await?.map(|relation| relation.contact))
    }

    /// `before` is its status so far, if it had one.
    pub(crate) async fn save_contact(
        &mut self,
        owner: &ParticipantId,
        contact: &Contact,
        before: Option<Membership>,
    ) -> Result<()> {
        if before.is_none() {
            let has_room = self.count::<Relation>(self.owned_by(owner.as_str())).await? < MAX_CONTACTS;
            ensure(has_room, || conflict(format!("a participant may have {MAX_CONTACTS} contacts")))?;
        }
        let place = self.put(&Relation { owner: owner.clone(), contact: contact.clone() }).await?;
        if before != Some(contact.status) {
            let change = Decision::membership(owner, &contact.participant, contact.status, format!("tx:{place}"));
            self.decide(owner.as_str(), change).await?;
        }
        if contact.status == Membership::Blocked {
            self.drop_requests(owner, &contact.participant).await?;
        }
        self.want_snapshot(owner).await
    }

    async fn drop_requests(&mut self, owner: &ParticipantId, sender: &ParticipantId) -> Result<()> {
        let Some(owner) = self.get::<Participant>(owner.as_str()).await? else { return Ok(()) };
        for request in self.requests_for(&owner).await?.iter().filter(|it| it.shown.participant == *sender) {
            self.delete::<Request>(&request.name()).await?;
        }
        Ok(())
    }

    /// Answers a peer for one exact handle.
    pub(crate) async fn look_up(&mut self, origin: &Origin, address: &Address) -> Result<Reply> {
        if let Some(wait) = self.spend(format!("lookups {}", origin.peer), LOOKUPS).await? {
            return Ok(Reply::busy(wait));
        }
        if address.is_operators() && self.terms.domains.iter().any(|domain| domain == address.domain()) {
            return Ok(Reply::Route(Some(Subject::Node(self.mail.node.clone()))));
        }
        Ok(Reply::Route(self.attested(address).await?.map(|handle| Subject::Routing(handle.route))))
    }

    /// The mailbox that a request is for, and the address that it was made to.
    async fn addressee(&mut self, route: Option<&Subject>) -> Result<Option<(String, Address)>> {
        match route {
            Some(Subject::Routing(id)) => {
                let Some(address) = self.get::<Route>(id.as_str()).await?.and_then(|route| route.address) else {
                    return Ok(None);
                };
                Ok(self
                    .attested(&address)
                    .await?
                    .filter(|handle| handle.route == *id)
                    .map(|handle| (handle.holder.to_string(), address)))
            }
            Some(other) if other.id() != self.mail.node.as_str() => Ok(None),
            _ => Ok(self
                .terms
                .domains
                .first()
                .and_then(|domain| Some((OPERATOR.to_owned(), format!("@{domain}").parse().ok()?)))),
        }
    }

    /// Whatever becomes of a request, its sender is told the same.
    pub(crate) async fn take_request(
        &mut self,
        origin: &Origin,
        request: &Signed<ContactRequest>,
        sender: ParticipantId,
    ) -> Result<Reply> {
        if let Some(wait) = self.spend(format!("requests {}", origin.peer), REQUESTS).await? {
            return Ok(Reply::busy(wait));
        }
        let from = request.handle.as_ref().and_then(|handle| handle.address());
        let from = from.filter(|from| self.terms.home_of(from) == Some(&origin.peer));
        let fault = match (from, self.addressee(request.route.as_ref()).await?) {
            (None, _) => Some(Fault::ForeignHandle),
            (_, None) => Some(Fault::UnknownRoute),
            (Some(from), Some((mailbox, to))) => {
                let (display_name, greeting) = (request.display_name.clone(), request.greeting.clone());
                let (id, node) = (request.id.clone(), origin.node.clone());
                let shown = PendingRequest {
                    id,
                    from,
                    participant: sender,
                    node,
                    display_name,
                    greeting,
                    to,
                    received_at: self.now,
                };
                let until = request.expires_at.min(self.after(PENDING_FOR));
                self.prompt(Request { mailbox, peer: origin.peer.clone(), shown, is_rejected: false, until }).await?
            }
        };
        fault.into_iter().for_each(|fault| self.mail.note_refusal(origin, fault, "a contact request"));
        Ok(Reply::Taken)
    }

    async fn prompt(&mut self, request: Request) -> Result<Option<Fault>> {
        let PendingRequest { participant: sender, to, node, .. } = &request.shown;
        let relations = self.all::<Relation>(self.tagged(sender.as_str())).await?;
        for Relation { owner, contact } in relations {
            let speaks_for_it = owner.as_str() == request.mailbox
                || request.mailbox == OPERATOR
                    && self.get::<Participant>(owner.as_str()).await?.is_some_and(|it| it.is_operator);
            // Only one for the same handle, or this would tell which handles are one person's.
            let standing =
                contact.grants.iter().rfind(|it| it.is_live(self.now) && it.to == *to && it.passport.node_id == *node);
            match (speaks_for_it, contact.status, standing) {
                (true, Membership::Blocked, _) => return Ok(Some(Fault::NotAContact)),
                (true, Membership::Active, Some(grant)) => {
                    return self.present(&owner, &request.peer, grant).await.map(|()| None);
                }
                _ => {}
            }
        }
        match self.get::<Request>(&request.name()).await? {
            Some(earlier) if earlier.is_rejected => return Ok(Some(Fault::NotAContact)),
            // What its recipient may be looking at stays as it is.
            Some(earlier) if earlier.shown.node == *node => {
                return self.put(&Request { until: request.until, ..earlier }).await.map(|_| None);
            }
            _ => {}
        }
        let pending = self.all::<Request>(self.tagged(&format!("{} {}", request.mailbox, request.peer))).await?;
        if pending.len() as u64 >= MAX_PENDING {
            return Ok(Some(Fault::TooOften));
        }
        // A sender chooses its id, and must not get the consent that is meant for another.
        let others = self.all::<Request>(self.owned_by(&request.mailbox)).await?;
        if others.iter().any(|other| other.shown.id == request.shown.id) {
            return Ok(Some(Fault::Conflict));
        }
        self.put(&request).await?;
        self.notify(&request.mailbox, NoticeAction::AnswerRequest, &request.shown.id, &request.shown.from, None)
            .await
            .map(|()| None)
    }

    async fn present(&mut self, owner: &ParticipantId, peer: &str, grant: &Grant) -> Result<()> {
        let call = Call::Present { to: grant.to.clone(), passport: Box::new(grant.passport.clone()) };
        self.send_off(
            owner,
            peer,
            Task::Tell { about: grant.passport.passport_id.to_string(), call },
            self.after(PENDING_FOR),
        )
        .await
    }

    async fn requests_for(&mut self, participant: &Participant) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for request in self.all::<Request>(self.owned_by(participant.id.as_str())).await? {
            // What was asked of a handle is not theirs to answer once they have lost it.
            if self.attested(&request.shown.to).await?.is_some_and(|handle| handle.holder == participant.id) {
                requests.push(request);
            }
        }
        if let Ok(operators) = participant.mailbox(MailboxName::Operator) {
            requests.extend(self.all::<Request>(self.owned_by(&operators)).await?);
        }
        requests.retain(|request| self.now < request.until);
        Ok(requests)
    }

    async fn request(&mut self, participant: &Participant, id: &RequestId) -> Result<Request> {
        let found = self.requests_for(participant).await?.into_iter().find(|request| request.shown.id == *id);
        found.ok_or_else(|| not_found("there is no such request; it may have been answered on another device"))
    }

    /// Records a passport that `issuer` has signed for `contact`, and the nyms in it as theirs.
    pub(crate) async fn issue(
        &mut self,
        issuer: &Participant,
        contact: &ParticipantId,
        passport: &Signed<Passport>,
    ) -> Result<()> {
        passport.verify().map_err(|fault| bad_request(format!("the passport is refused: {fault}")))?;
        ensure(passport.issuer == issuer.id, || bad_request("the passport must be signed with your own key"))?;
        let known = self.get::<Issued>(passport.passport_id.as_str()).await?;
        ensure(known.is_none(), || conflict("there is a passport with this id already"))?;
        for profile in passport.profiles() {
            ensure(profile.sender_subjects == [contact.as_str()], || {
                bad_request("the passport must name the one who asked, and nobody else")
            })?;
            for id in profile
                .recipient_routes
                .iter()
                .map(String::as_str)
                .chain(profile.contact_nym_id.as_ref().map(|nym| nym.as_str()))
            {
                let is_own = match (Subject::route(id), self.get::<Route>(id).await?) {
                    (_, Some(route)) => route.owner == issuer.id,
                    (Some(Subject::ContactNym(_)), None) => self
                        .put(&Route { id: id.to_owned(), owner: issuer.id.clone(), address: None })
                        .await
                        .map(|_| true)?,
                    _ => issuer.is_operator && id == self.mail.node.as_str(),
                };
                ensure(is_own, || bad_request("the passport names a route that is not yours"))?;
            }
        }
        let fact = Decision::issued(passport, contact).ok_or_else(|| bad_request("the passport names no route"))?;
        self.decide(issuer.id.as_str(), fact).await?;
        let (id, forget_at) =
            (passport.passport_id.clone(), switchyard_routing::after(passport.expires_at, PENDING_FOR));
        self.put(&Issued { id, owner: issuer.id.clone(), contact: contact.clone(), forget_at }).await.map(drop)
    }

    /// A contact whose last passport this ends is revoked. It is safe to repeat.
    pub(crate) async fn revoke(
        &mut self,
        owner: &ParticipantId,
        contact: &mut Contact,
        revocation: &Signed<Revocation>,
    ) -> Result<()> {
        revocation.verify().map_err(|fault| bad_request(format!("a revocation is refused: {fault}")))?;
        let grant = contact.grants.iter_mut().find(|grant| revocation.is_of(&grant.passport));
        let grant = grant.ok_or_else(|| bad_request("a revocation is of no passport of this contact"))?;
        if grant.revocation.is_none() {
            grant.revocation = Some(revocation.clone());
            self.decide(owner.as_str(), Decision::revoked(&grant.passport, revocation)).await?;
            if let Some(peer) = self.terms.home_of(&contact.handle).map(str::to_owned) {
                let call = Call::Revoke {
                    to: grant.to.clone(),
                    holder: contact.participant.clone(),
                    revocation: Box::new(revocation.clone()),
                };
                // It takes the place of a presentation that has not left yet.
                self.send_off(
                    owner,
                    &peer,
                    Task::Tell { about: grant.passport.passport_id.to_string(), call },
                    self.after(PENDING_FOR),
                )
                .await?;
            }
        }
        if contact.status == Membership::Active && !contact.grants.iter().any(|grant| grant.is_live(self.now)) {
            contact.status = Membership::Revoked;
        }
        Ok(())
    }
}

fn contact_from(request: &PendingRequest, earlier: Option<Contact>, status: Membership) -> Contact {
    let (limits, grants) = earlier.map_or_else(|| (ContactLimits::default(), Vec::new()), |it| (it.limits, it.grants));
    let PendingRequest { participant, from, display_name, .. } = request.clone();
    Contact { participant, handle: from, display_name, status, limits, grants }
}

const REVOKE_FIRST: &str = "to block a contact, revoke each of their passports";

impl Mail {
    pub async fn requests(&self, signer: &Signer) -> Result<PendingRequests> {
        let mut books = self.read().await?;
        let participant = books.participant(signer).await?;
        let (rejected, requests) = books.requests_for(&participant).await?.into_iter().partition(|it| it.is_rejected);
        let shown = |requests: Vec<Request>| requests.into_iter().map(|it| it.shown).collect();
        Ok(PendingRequests { requests: shown(requests), rejected: shown(rejected) })
    }

    pub async fn accept(
        &self,
        signer: &Signer,
        id: &RequestId,
        Acceptance { passport, limits }: Acceptance,
    ) -> Result<Contact> {
        let (mut books, participant) = self.change_as(signer).await?;
        let request = books.request(&participant, id).await?;
        let (asked, life) = (&request.shown, passport.expires_at.duration_since(books.now));
        let answers_it = passport.node_id == asked.node && passport.profiles().all(|profile| profile.request == *id);
        ensure(answers_it, || bad_request("the passport must name this request, and its sender's node"))?;
        ensure(life.is_positive() && life <= MAX_VALIDITY, || bad_request("the passport must expire, within a year"))?;
        books.issue(&participant, &asked.participant, &passport).await?;

        let earlier = books.contact(&signer.id, &asked.participant).await?;
        let before = earlier.as_ref().map(|contact| contact.status);
        let (mut contact, grant) = (
            contact_from(asked, earlier, Membership::Active),
            Grant { to: asked.to.clone(), passport, revocation: None },
        );
        // One that is no longer listed admits nothing, so those that have ended can go.
        let mut excess = (contact.grants.len() + 1).saturating_sub(MAX_GRANTS);
        contact
            .grants
            .retain(|old| old.is_live(books.now) || excess.checked_sub(1).map(|left| excess = left).is_none());
        ensure(excess == 0, || conflict(format!("a contact may have {MAX_GRANTS} passports")))?;
        books.present(&signer.id, &request.peer, &grant).await?;
        contact.grants.push(grant);
        contact.limits = limits.unwrap_or(contact.limits);
        books.save_contact(&signer.id, &contact, before).await?;
        books.delete::<Request>(&request.name()).await?;
        books.commit().await.map(|()| contact)
    }

    /// Its sender is told nothing.
    pub async fn reject(&self, signer: &Signer, id: &RequestId, blocks: bool) -> Result<()> {
        let (mut books, participant) = self.change_as(signer).await?;
        let request = books.request(&participant, id).await?;
        if blocks {
            let earlier = books.contact(&signer.id, &request.shown.participant).await?;
            let before = earlier.as_ref().map(|contact| contact.status);
            let contact = contact_from(&request.shown, earlier, Membership::Blocked);
            ensure(!contact.grants.iter().any(|grant| grant.is_live(books.now)), || conflict(REVOKE_FIRST))?;
            books.save_contact(&signer.id, &contact, before).await?;
        } else {
            books.put(&Request { is_rejected: true, until: books.after(PENDING_FOR), ..request }).await?;
        }
        books.commit().await
    }

    pub async fn contacts(&self, signer: &Signer) -> Result<Contacts> {
        let mut books = self.read().await?;
        let relations = books.all::<Relation>(books.owned_by(signer.id.as_str())).await?;
        Ok(Contacts { contacts: relations.into_iter().map(|relation| relation.contact).collect() })
    }

    pub async fn change_contact(
        &self,
        signer: &Signer,
        other: &ParticipantId,
        ContactChange { revocations, blocked, limits }: ContactChange,
    ) -> Result<Contact> {
        ensure(revocations.len() <= MAX_GRANTS, || {
            bad_request(format!("a contact has at most {MAX_GRANTS} passports"))
        })?;
        let (mut books, _) = self.change_as(signer).await?;
        let mut contact =
            books.contact(&signer.id, other).await?.ok_or_else(|| not_found("you have no such contact"))?;
        let before = contact.status;
        for revocation in &revocations {
            books.revoke(&signer.id, &mut contact, revocation).await?;
        }
        match blocked {
            Some(true) if contact.grants.iter().any(|grant| grant.is_live(books.now)) => {
                return Err(conflict(REVOKE_FIRST));
            }
            Some(true) => contact.status = Membership::Blocked,
            Some(false) if contact.status == Membership::Blocked => contact.status = Membership::Revoked,
            _ => {}
        }
        contact.limits = limits.unwrap_or(contact.limits);
        books.save_contact(&signer.id, &contact, Some(before)).await?;
        books.commit().await.map(|()| contact)
    }
}
