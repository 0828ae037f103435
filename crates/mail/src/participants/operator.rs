//! What an operator does with handles and participants.

use std::time::Duration;

use switchyard_api::Action;
use switchyard_engine::Deed;
use switchyard_mail_protocol::{
    Address, Attestation, MAIL_INVITE_PREFIX, MailInvite, NewMailInvite, OlderQuery, ParticipantId, Participants,
    to_base64,
};
use switchyard_model::Period;

use super::{Departure, Handle, Invite, Participant};
use crate::{
    Mail, Result,
    books::NODE,
    error::{bad_request, conflict, ensure, not_found},
    terms::{DAY, HERE},
};

fn period(name: &str, given: Option<Period>, usual_days: u32, max_days: u32) -> Result<Duration> {
    let time = given.map_or(DAY * usual_days, Period::get);
    ensure(!time.is_zero() && time <= DAY * max_days, || {
        bad_request(format!("{name} must be over 0 and at most {max_days}d"))
    })?;
    Ok(time)
}

impl Mail {
    pub async fn invite(
        &self,
        NewMailInvite { handle, ttl, attest_for, operator }: NewMailInvite,
        actor: &str,
    ) -> Result<MailInvite> {
        let (ttl, attest_for) = (period("ttl", ttl, 7, 30)?, period("attest_for", attest_for, 365, 3660)?);
        let mut books = self.change().await?;
        let is_ours = books.terms.home_of(&handle) == Some(HERE) && !handle.is_operators();
        ensure(is_ours, || {
            bad_request(format!("a handle here is a name at one of: {}", books.terms.domains.join(", ")))
        })?;
        ensure(books.attested(&handle).await?.is_none(), || conflict("somebody has this handle; withdraw it first"))?;
        let (invite, expires_at) =
            (format!("{MAIL_INVITE_PREFIX}{}", to_base64(rand::random::<[u8; 24]>())), books.after(ttl));
        books.audit_handle(
            actor,
            &handle,
            format!("invited{} until {expires_at:.0}", if operator { " as an operator" } else { "" }),
        );
        let secret_hash = switchyard_mail_protocol::digest(&invite);
        books.put(&Invite { handle, secret_hash, expires_at, attest_for, is_for_operator: operator }).await?;
        books.commit().await.map(|()| MailInvite { invite, expires_at })
    }

    pub async fn attest(&self, Attestation { handle, attest_for }: Attestation, actor: &str) -> Result<()> {
        let (time, mut books) = (period("attest_for", attest_for, 365, 3660)?, self.change().await?);
        let known = books
            .get::<Handle>(handle.as_str())
            .await?
            .ok_or_else(|| not_found("nobody has had this handle; make an invite for it"))?;
        let until = books.after(time);
        books.put(&Handle { until, is_withdrawn: false, ..known }).await?;
        books.audit_handle(actor, &handle, format!("attested until {until:.0}"));
        books.commit().await
    }

    /// Its holder's contacts can still write to them.
    pub async fn withdraw(&self, handle: &Address, actor: &str) -> Result<()> {
        let mut books = self.change().await?;
        let (known, invite) =
            (books.get::<Handle>(handle.as_str()).await?, books.get::<Invite>(handle.as_str()).await?);
        ensure(known.is_some() || invite.is_some(), || not_found("nobody has this handle, or an invite for it"))?;
        if let Some(known) = known {
            books.put(&Handle { is_withdrawn: true, ..known }).await?;
        }
        books.delete::<Invite>(handle.as_str()).await?;
        books.audit_handle(actor, handle, "withdrawn");
        books.commit().await
    }

    pub async fn participants(&self, OlderQuery { before, limit }: OlderQuery) -> Result<Participants> {
        let mut books = self.read().await?;
        let ((found, next), mut participants) =
            (books.newest::<Participant>(books.owned_by(NODE), before, limit).await?, Vec::new());
        for participant in found {
            participants.push(books.status_of(participant).await?);
        }
        Ok(Participants { participants, next })
    }

    /// They can do and receive nothing from now on, and all that is theirs is erased soon after.
    pub async fn remove(&self, id: &ParticipantId, actor: &str) -> Result<()> {
        let mut books = self.change().await?;
        books.get::<Participant>(id.as_str()).await?.ok_or_else(|| not_found("there is no such participant"))?;
        for handle in books.all::<Handle>(books.owned_by(id.as_str())).await? {
            books.delete::<Handle>(handle.address.as_str()).await?;
        }
        books.delete::<Participant>(id.as_str()).await?;
        books.put(&Departure(id.clone())).await?;
        let subject = format!("participant:{}", hex::encode(&self.hash("reference", id.as_str())[..4]));
        books.audit(Deed::new(actor, Action::MailChanged, subject, "removed, with their mail and their vault"));
        books.commit().await
    }
}
