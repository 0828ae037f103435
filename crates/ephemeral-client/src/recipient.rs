//! All that a recipient checks before it believes a signal, but for replay. It takes no station's verdict. No I/O.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use switchyard_ephemeral_protocol::{
    AccountId, Class, DeliveryAuthority, DeviceId, DeviceState, Fault, Leaf, MAX_PLAINTEXT_BYTES, ScopeRef, Sha,
    Signal, Streams, Time, admit, require,
};

use crate::{cipher, scope::Scope};

/// Why a frame is not shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Discard {
    #[error("frame_invalid")]
    Malformed,
    /// It is for another account, or its key is of another sender.
    #[error("frame_misaddressed")]
    Misaddressed,
    #[error("signal_refused ({0})")]
    Refused(Fault),
    #[error("device_revoked")]
    Revoked,
    /// The group has not exactly one leaf that is the sender, or this device has none.
    #[error("leaf_mismatch")]
    Leaf,
    #[error("decryption_failed")]
    Cipher,
    #[error("plaintext_invalid")]
    Plaintext,
    #[error("signal_exact_envelope_replay")]
    Replay,
    #[error("signal_payload_sequence_stale")]
    StaleSequence,
}

impl From<Fault> for Discard {
    fn from(fault: Fault) -> Self {
        Self::Refused(fault)
    }
}

#[derive(Serialize)]
pub struct Received {
    pub scope: ScopeRef,
    /// A realm's, or for a circle its realm's, a slash and its own.
    pub name: String,
    pub sender: AccountId,
    pub device: DeviceId,
    pub class: Class,
    pub sent_at: Time,
    pub expires_at: Time,
    pub digest: Sha,
    #[serde(skip)]
    pub sequence: u64,
    /// With its `kind` and its `payload_sequence`.
    pub content: Value,
}

/// Who the frame says has sent it, once that key is known to have signed it.
pub(crate) fn signer(
    me: &AccountId,
    signal: &Signal,
    told: &DeliveryAuthority,
    now: Timestamp,
) -> Result<Leaf, Discard> {
    let (key, method) = (&told.key, &signal.envelope().proof.verification_method);
    if told.recipient_account_id != *me || key.actor != signal.sender_actor_id || key.verification_method != *method {
        return Err(Discard::Misaddressed);
    }
    let device_id = signal.check_alone(now)?.clone();
    signal.check_signature(&key.public_key_b64u)?;
    let (account_id, authorization_ref) = (signal.sender().clone(), key.authorization_ref.clone());
    Ok(Leaf { account_id, device_id, key: key.public_key_b64u, authorization_ref })
}

/// `parent` is a circle's realm.
pub(crate) fn open(
    me: &AccountId,
    (signal, sender): (&Signal, &Leaf),
    (own, parent): (&Scope, Option<&Scope>),
    now: Timestamp,
) -> Result<Received, Discard> {
    signal.check_alone(now)?;
    match own.state_of(sender, now).ok_or(Fault::UnknownDevice)? {
        DeviceState::Revoked | DeviceState::Fenced => return Err(Discard::Revoked),
        DeviceState::Expired => return Err(Fault::Device.into()),
        DeviceState::Active => require(own.believes(me, &sender.account_id.station_id, now), Fault::Stale)?,
    }
    let named_parent = parent.zip(signal.parent_realm_authority_commit_id.as_ref()).map(|(realm, id)| realm.named(id));
    let named = Streams { own: own.named(&signal.authority_commit_id)?, parent: named_parent.transpose()? };
    let (cut, realm) = (&own.current()?.1, parent.map(Scope::current).transpose()?);
    admit(signal, named, Streams { own: cut, parent: realm.map(|(_, cut)| cut) })?;

    let epoch = own.epoch.as_ref().ok_or(Discard::Leaf)?;
    require(epoch.state_ref == cut.basis.group_state_ref && epoch.number == cut.basis.epoch, Fault::Basis)?;
    let claimants =
        epoch.leaves.iter().filter(|it| it.account_id == sender.account_id && it.device_id == sender.device_id);
    if !claimants.eq([sender]) {
        return Err(Discard::Leaf);
    }
    let text =
        cipher::open(&epoch.root, sender, signal, &signal.envelope().encrypted_payload).ok_or(Discard::Cipher)?;
    let content = switchyard_canonical::parse(&text).ok().filter(|_| text.len() <= MAX_PLAINTEXT_BYTES);
    let content = content.ok_or(Discard::Plaintext)?;
    Ok(Received {
        scope: signal.scope_ref.clone(),
        name: realm.map_or_else(|| cut.name.to_string(), |(_, realm)| format!("{}/{}", realm.name, cut.name)),
        sender: sender.account_id.clone(),
        device: sender.device_id.clone(),
        class: signal.signal_class,
        sent_at: signal.sent_at,
        expires_at: signal.expires_at,
        digest: signal.digest().clone(),
        sequence: cipher::sequence_of(&content).map_err(|_| Discard::Plaintext)?,
        content,
    })
}

#[cfg(test)]
mod tests;
