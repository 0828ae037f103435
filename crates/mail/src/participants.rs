//! Who takes part: invites, handles, delegations, and the proof on each request.

mod operator;

use std::time::Duration;

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_api::Action;
use switchyard_engine::Deed;
use switchyard_mail_protocol::{
    Address, Delegation, DelegationEnd, DelegationId, DelegationProof, Did, Enrolment, HandleStatus, MAX_NAME_CHARS,
    MAX_VALIDITY, NewDelegation, NymId, NymOffer, ParticipantId, ParticipantStatus, RequestProof, RoutingId, VaultKey,
};

use crate::{
    Mail, MailError, Result,
    books::{Books, Filing, NODE, Record},
    error::{bad_request, conflict, ensure},
    terms::HERE,
};

const MAX_HANDLES: usize = 16;
const CHANGES: (u32, Duration) = (600, Duration::from_secs(60));
const NOT_ENROLLED: &str = "this key is not enrolled here; check the mnemonic, or ask the operator for an invite";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Participant {
    pub(crate) id: ParticipantId,
    pub(crate) display_name: Option<String>,
    handles: Vec<Address>,
    pub(crate) is_operator: bool,
    pub(crate) vault_key: VaultKey,
    pub(crate) delegation: DelegationProof,
    is_delegation_revoked: bool,
    place: i64,
}

impl Record for Participant {
    const KIND: &'static str = "participant";

    fn name(&self) -> String {
        self.id.to_string()
    }

    fn filing(&self) -> Filing {
        Filing { place: Some(self.place), ..Filing::of(NODE) }
    }
}

impl Participant {
    pub(crate) fn may_be_signed_for(&self, now: Timestamp) -> bool {
        !self.is_delegation_revoked && now < self.delegation.expires_at()
    }
}

/// The operator's word for whose a handle is.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handle {
    pub(crate) address: Address,
    pub(crate) holder: ParticipantId,
    /// Random, so that two handles of one participant have nothing in common.
    pub(crate) route: RoutingId,
    until: Timestamp,
    pub(crate) is_withdrawn: bool,
}

impl Record for Handle {
    const KIND: &'static str = "handle";

    fn name(&self) -> String {
        self.address.to_string()
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.holder)
    }
}

impl Handle {
    pub(crate) fn is_attested(&self, now: Timestamp) -> bool {
        !self.is_withdrawn && now < self.until
    }
}

/// Whose a contact nym or a routing subject is.
#[derive(Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) id: String,
    pub(crate) owner: ParticipantId,
    /// For a routing subject.
    pub(crate) address: Option<Address>,
}

impl Record for Route {
    const KIND: &'static str = "route";

    fn name(&self) -> String {
        self.id.clone()
    }

    fn filing(&self) -> Filing {
        Filing::of(&self.owner)
    }
}

/// Under its handle, and tagged with its secret.
#[derive(Serialize, Deserialize)]
pub(crate) struct Invite {
    handle: Address,
    secret_hash: String,
    expires_at: Timestamp,
    attest_for: Duration,
    is_for_operator: bool,
}

impl Record for Invite {
    const KIND: &'static str = "invite";

    fn name(&self) -> String {
        self.handle.to_string()
    }

    fn filing(&self) -> Filing {
        Filing { tag: Some(self.secret_hash.clone()), ..Filing::of(NODE).until(self.expires_at) }
    }
}

/// That of a request that has changed something.
#[derive(Serialize, Deserialize)]
pub(crate) struct Nonce(String, Timestamp);

impl Record for Nonce {
    const KIND: &'static str = "nonce";

    fn name(&self) -> String {
        self.0.clone()
    }

    fn filing(&self) -> Filing {
        Filing::of(NODE).until(self.1)
    }
}

/// A participant whose rows are still being erased.
#[derive(Serialize, Deserialize)]
pub(crate) struct Departure(pub(crate) ParticipantId);

impl Record for Departure {
    const KIND: &'static str = "departure";

    fn name(&self) -> String {
        self.0.to_string()
    }

    fn filing(&self) -> Filing {
        Filing::of(NODE).until(Timestamp::UNIX_EPOCH)
    }
}

/// The holder of a key, who has signed this request. They may not be enrolled.
pub struct Signer {
    pub(crate) id: ParticipantId,
    proof: RequestProof,
}

impl Signer {
    pub fn signed_body(&self, body: &[u8]) -> Result<()> {
        ensure(self.proof.covers(body), || MailError::Unauthorized("the body is not the one that was signed"))
    }
}

impl Books<'_> {
    pub(crate) async fn participant(&mut self, signer: &Signer) -> Result<Participant> {
        self.get(signer.id.as_str()).await?.ok_or(MailError::Unauthorized(NOT_ENROLLED))
    }

    pub(crate) async fn attested(&mut self, address: &Address) -> Result<Option<Handle>> {
        let is_ours = self.terms.home_of(address) == Some(HERE);
        Ok(self.get::<Handle>(address.as_str()).await?.filter(|handle| is_ours && handle.is_attested(self.now)))
    }

    /// The one that they write from: `preferred` if it is theirs, and otherwise their first.
    pub(crate) async fn handle_of(
        &mut self,
        participant: &Participant,
        preferred: Option<&Address>,
    ) -> Result<Option<Address>> {
        for address in preferred.into_iter().chain(&participant.handles) {
            if self.attested(address).await?.is_some_and(|handle| handle.holder == participant.id) {
                return Ok(Some(address.clone()));
            }
        }
        Ok(None)
    }

    fn reference(&self, address: &Address) -> String {
        format!("handle:{}", hex::encode(&self.mail.hash("reference", address.as_str())[..4]))
    }

    fn audit_handle(&mut self, actor: &str, address: &Address, detail: impl ToString) {
        self.audit(Deed::new(actor, Action::MailChanged, self.reference(address), detail));
    }

    async fn status_of(&mut self, participant: Participant) -> Result<ParticipantStatus> {
        let mut handles = Vec::new();
        for address in &participant.handles {
            if let Some(handle) = self.get::<Handle>(address.as_str()).await?.filter(|it| it.holder == participant.id) {
                let (reference, is_attested) = (self.reference(address), self.attested(address).await?.is_some());
                handles.push(HandleStatus {
                    handle: handle.address,
                    reference,
                    is_attested,
                    attested_until: handle.until,
                });
            }
        }
        let usage = self.usage(participant.id.as_str()).await?;
        let nym = NymId::of(&self.mail.nym_of(&participant).verifying_key());
        Ok(ParticipantStatus {
            nym: participant.may_be_signed_for(self.now).then_some(nym),
            delegation_expires_at: participant.delegation.expires_at(),
            delegation_id: participant.delegation.delegation_id,
            id: participant.id,
            display_name: participant.display_name,
            is_operator: participant.is_operator,
            handles,
            mailbox_bytes: usage.bytes,
            vault_bytes: usage.vault_bytes,
        })
    }

    async fn spend_nonce(&mut self, signer: &Signer) -> Result<()> {
        let name = format!("{} {}", signer.id, signer.proof.nonce);
        ensure(self.get::<Nonce>(&name).await?.is_none(), || {
            MailError::Unauthorized("this request has been made before")
        })?;
        self.put(&Nonce(name, self.after(3 * RequestProof::WINDOW.unsigned_abs()))).await?;
        self.spend_or_refuse(format!("changes {}", signer.id), CHANGES, "you have made too many changes this minute")
            .await
    }

    fn checked(&self, signer: &Signer, delegation: &Delegation) -> Result<DelegationProof> {
        let proof =
            delegation.proof(self.now).map_err(|fault| bad_request(format!("the delegation is refused: {fault}")))?;
        let is_for_us = proof.proxy_key == Did::of(&self.mail.nym(&signer.id, &proof.delegation_id).verifying_key());
        ensure(proof.principal_key == signer.id.did() && is_for_us, || {
            bad_request("the delegation must be yours, to the key that /v1/messaging/nyms gave")
        })?;
        ensure(proof.expires_at().duration_since(self.now) <= MAX_VALIDITY, || {
            bad_request("a delegation may last for a year")
        })?;
        Ok(proof)
    }

    async fn attest_anew(&mut self, invite: &Invite, holder: &ParticipantId) -> Result<()> {
        let (address, until) = (invite.handle.clone(), self.after(invite.attest_for));
        let earlier = self.get::<Handle>(address.as_str()).await?;
        ensure(earlier.as_ref().is_none_or(|it| it.holder == *holder || !it.is_attested(self.now)), || {
            conflict("somebody else has this handle by now")
        })?;
        let fresh = || RoutingId::of(&SigningKey::from_bytes(&rand::random()).verifying_key());
        let route = earlier.filter(|it| it.holder == *holder).map_or_else(fresh, |it| it.route);
        self.put(&Route { id: route.to_string(), owner: holder.clone(), address: Some(address.clone()) }).await?;
        self.put(&Handle { address, holder: holder.clone(), route, until, is_withdrawn: false }).await.map(drop)
    }
}

impl Mail {
    fn nym(&self, participant: &ParticipantId, delegation: &DelegationId) -> SigningKey {
        SigningKey::from_bytes(&self.engine.keys().derive(["mail nym", participant.as_str(), delegation.as_str()]))
    }

    pub(crate) fn nym_of(&self, participant: &Participant) -> SigningKey {
        self.nym(&participant.id, &participant.delegation.delegation_id)
    }

    /// `target` is the request's path with its query.
    pub fn signer(&self, authorization: Option<&str>, method: &str, target: &str) -> Result<Signer> {
        self.terms()?;
        let unsigned = MailError::Unauthorized(
            "this takes a request that a participant has signed; no token or role opens a mailbox",
        );
        let proof = authorization.and_then(RequestProof::parse).ok_or(unsigned)?;
        let id = proof
            .signer(&self.node, method, target)
            .ok_or(MailError::Unauthorized("the signature is not for this request to this node"))?;
        ensure(proof.is_timely(Timestamp::now()), || {
            MailError::Unauthorized("the request's time is over two minutes off; set your clock")
        })?;
        Ok(Signer { id, proof })
    }

    /// Before a body is read, or the store's lock is waited for.
    pub async fn require_enrolled(&self, signer: &Signer) -> Result<()> {
        self.read().await?.participant(signer).await.map(drop)
    }

    pub(crate) async fn change_as(&self, signer: &Signer) -> Result<(Books<'_>, Participant)> {
        let mut books = self.change().await?;
        let participant = books.participant(signer).await?;
        books.spend_nonce(signer).await?;
        Ok((books, participant))
    }

    pub fn offer_nym(&self, signer: &Signer, delegation: &DelegationId) -> NymOffer {
        NymOffer { proxy_key: Did::of(&self.nym(&signer.id, delegation).verifying_key()) }
    }

    /// Somebody who is enrolled already gains a handle.
    pub async fn enrol(
        &self,
        signer: &Signer,
        Enrolment { invite, display_name, vault_key, delegation }: Enrolment,
    ) -> Result<ParticipantStatus> {
        let is_name =
            |name: &String| (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control);
        ensure(display_name.as_ref().is_none_or(is_name), || {
            bad_request(format!("display_name must be one line of up to {MAX_NAME_CHARS} characters"))
        })?;
        ensure(vault_key.public_key().is_some(), || bad_request("vault_key must be 32 bytes in base64url"))?;
        let secret_hash = switchyard_mail_protocol::digest(invite.trim());
        let find = async |books: &mut Books<'_>| {
            let found =
                books.all::<Invite>(books.tagged(&secret_hash)).await?.pop().filter(|it| books.now < it.expires_at);
            found.ok_or(MailError::Unauthorized("the invite is unknown, used or expired"))
        };
        find(&mut self.read().await?).await?;

        let mut books = self.change().await?;
        let (invite, delegation) = (find(&mut books).await?, books.checked(signer, &delegation)?);
        ensure(books.get::<Departure>(signer.id.as_str()).await?.is_none(), || {
            conflict("your earlier mail is still being erased; try again soon")
        })?;
        let earlier = books.get::<Participant>(signer.id.as_str()).await?;
        let mut handles = earlier.as_ref().map(|it| it.handles.clone()).unwrap_or_default();
        if !handles.contains(&invite.handle) {
            ensure(handles.len() < MAX_HANDLES, || conflict(format!("a participant may have {MAX_HANDLES} handles")))?;
            handles.push(invite.handle.clone());
        }
        let participant = Participant {
            id: signer.id.clone(),
            is_operator: invite.is_for_operator || earlier.as_ref().is_some_and(|it| it.is_operator),
            place: earlier.as_ref().map_or_else(|| books.tx.next_place(), |it| it.place),
            display_name: display_name.or(earlier.and_then(|it| it.display_name)),
            handles,
            vault_key,
            delegation,
            is_delegation_revoked: false,
        };
        books.put(&participant).await?;
        books.attest_anew(&invite, &signer.id).await?;
        books.delete::<Invite>(&invite.name()).await?;
        books.audit_handle("participant", &invite.handle, "its invite was used");
        let status = books.status_of(participant).await?;
        books.commit().await.map(|()| status)
    }

    pub async fn whoami(&self, signer: &Signer) -> Result<ParticipantStatus> {
        let mut books = self.read().await?;
        let participant = books.participant(signer).await?;
        books.status_of(participant).await
    }

    /// The node signs as a new nym from now on.
    pub async fn delegate(
        &self,
        signer: &Signer,
        NewDelegation { delegation }: NewDelegation,
    ) -> Result<ParticipantStatus> {
        let (mut books, participant) = self.change_as(signer).await?;
        let participant = Participant {
            delegation: books.checked(signer, &delegation)?,
            is_delegation_revoked: false,
            ..participant
        };
        books.put(&participant).await?;
        let status = books.status_of(participant).await?;
        books.commit().await.map(|()| status)
    }

    pub async fn end_delegation(&self, signer: &Signer, DelegationEnd { revocation }: DelegationEnd) -> Result<()> {
        let (mut books, participant) = self.change_as(signer).await?;
        let is_of_it = revocation.issuer == signer.id
            && revocation.target_id.as_ref() == Some(&participant.delegation.delegation_id);
        ensure(is_of_it && revocation.verify().is_ok(), || {
            bad_request("this is not your revocation of your present delegation")
        })?;
        books.put(&Participant { is_delegation_revoked: true, ..participant }).await?;
        books.commit().await
    }
}
