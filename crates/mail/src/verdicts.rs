//! Whether a message may come in, and into whose mailbox. No I/O.

use jiff::Timestamp;
use switchyard_mail_protocol::{
    Contact, ContactLimits, Envelope, Fault, Grant, HandleEvidence, Membership, NodeDid, ParticipantId, Resolution,
    Subject,
};

use crate::participants::Handle;

fn lower(one: Option<u32>, other: Option<u32>) -> Option<u32> {
    one.into_iter().chain(other).min()
}

/// The passport's checks, the three of its scope, and the contacts gate. `contact` is the one that the passport was issued
/// to. Returns its grant, and the most messages that it may send in a day.
pub(crate) fn admit<'a>(
    envelope: &Envelope,
    (author, via): (&ParticipantId, &NodeDid),
    contact: &'a Contact,
    now: Timestamp,
) -> Result<(&'a Grant, Option<u32>), Fault> {
    let id = envelope.authorization.passport_id()?;
    let grant = contact.grants.iter().find(|grant| grant.passport.passport_id == *id).ok_or(Fault::UnknownPassport)?;
    let (passport, shown) = (&grant.passport, envelope.authorization.passport.as_ref());
    shown.unwrap_or(passport).verify()?;
    let faults = [
        (shown.is_some_and(|shown| shown.canonical() != passport.canonical()), Fault::UnknownPassport),
        (now >= passport.expires_at, Fault::PassportExpired),
        (grant.revocation.is_some(), Fault::PassportRevoked),
        (passport.node_id != *via, Fault::WrongNode),
    ];
    faults.into_iter().try_for_each(|(is_so, fault)| if is_so { Err(fault) } else { Ok(()) })?;
    let ContactLimits { per_day, max_bytes } =
        passport.profile_for(author, &envelope.route, envelope.handle.as_ref())?.limits;
    if contact.participant != *author || contact.status != Membership::Active {
        Err(Fault::NotAContact)
    } else if lower(max_bytes, contact.limits.max_bytes).is_some_and(|max| envelope.body.size > max as usize) {
        Err(Fault::TooLarge)
    } else {
        Ok((grant, lower(per_day, contact.limits.per_day)))
    }
}

/// What this node knows of where a message is addressed.
pub(crate) struct Bearings<'a> {
    pub(crate) route: &'a Subject,
    /// A node's own route has none.
    pub(crate) route_owner: Option<&'a ParticipantId>,
    pub(crate) names_handle: bool,
    pub(crate) handle: Option<&'a Handle>,
    /// Whether that handle's holder has the sender as a contact.
    pub(crate) holder_consents: bool,
}

impl Bearings<'_> {
    /// The participant whose mailbox it is for, or none for the operator's.
    pub(crate) fn resolve(&self, now: Timestamp) -> (Option<ParticipantId>, Resolution) {
        let resolution = match (self.route, self.handle) {
            (Subject::ContactNym(_), _) if self.route_owner.is_some() => {
                return (self.route_owner.cloned(), Resolution::ContactNym);
            }
            (Subject::ContactNym(_), _) => Resolution::NoOwner,
            _ if !self.names_handle => Resolution::NoHandle,
            (_, None) => Resolution::UnknownHandle,
            (_, Some(handle)) if handle.is_withdrawn => Resolution::Revoked,
            (_, Some(handle)) if !handle.is_attested(now) => Resolution::StaleEvidence,
            (_, Some(handle)) if self.route_owner.is_some_and(|owner| *owner != handle.holder) => Resolution::Ambiguous,
            (_, Some(_)) if !self.holder_consents => Resolution::NoConsent,
            (_, Some(handle)) => return (Some(handle.holder.clone()), Resolution::HandleMapping),
        };
        (None, resolution)
    }

    /// For the recipient's eyes. It decides nothing, or a sender could test whose a nym is.
    pub(crate) fn evidence(&self, now: Timestamp) -> HandleEvidence {
        match self.handle {
            _ if !self.names_handle => HandleEvidence::Absent,
            None => HandleEvidence::Unverified,
            Some(handle) if self.route_owner.is_some_and(|owner| *owner != handle.holder) => HandleEvidence::Mismatch,
            Some(handle) if handle.is_withdrawn => HandleEvidence::Revoked,
            Some(handle) if !handle.is_attested(now) => HandleEvidence::Stale,
            Some(_) => HandleEvidence::Verified,
        }
    }
}
