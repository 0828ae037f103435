//! Accounts and their devices, as their own station states them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{AccountId, DeviceId, DeviceState, EventId, Fault, PublicKey, require};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub device_id: DeviceId,
    pub key: PublicKey,
    pub authorization_ref: EventId,
    /// Its account's, when it was authorised.
    pub generation: u64,
    pub valid_until: crate::Time,
    pub revoked: bool,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub account_id: AccountId,
    /// Raising it fences off every device at once.
    pub generation: u64,
    pub devices: Vec<Device>,
}

impl Account {
    pub fn device(&self, id: &DeviceId) -> Option<&Device> {
        self.devices.iter().find(|device| device.device_id == *id)
    }

    pub fn state_of(&self, device: &Device, now: Timestamp) -> DeviceState {
        match device {
            Device { revoked: true, .. } => DeviceState::Revoked,
            _ if device.generation != self.generation => DeviceState::Fenced,
            _ if device.valid_until.get() <= now => DeviceState::Expired,
            _ => DeviceState::Active,
        }
    }

    pub fn authorized(&self, id: &DeviceId, now: Timestamp) -> Result<&Device, Fault> {
        let device = self.device(id).ok_or(Fault::UnknownDevice)?;
        require(self.state_of(device, now) == DeviceState::Active, Fault::Device).map(|()| device)
    }
}

/// Who a leaf of an MLS group is.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaf {
    pub account_id: AccountId,
    pub device_id: DeviceId,
    pub key: PublicKey,
    pub authorization_ref: EventId,
}

impl Leaf {
    /// An authorisation's id follows from what it authorises, so a device knows its own beforehand.
    pub fn new(account_id: AccountId, device_id: DeviceId, key: PublicKey) -> Self {
        let event = json!({"context": "switchyard.authority.device.v1", "content": [account_id, device_id, key]});
        Self { authorization_ref: EventId::of(switchyard_canonical::to_string(&event)), account_id, device_id, key }
    }

    /// The identity in its BasicCredential, which is also the sender's domain in the derivation of its key.
    pub fn identity(&self) -> String {
        switchyard_canonical::text_of(&json!({
            "actor_id": crate::ActorId::from(self.account_id.clone()),
            "endpoint": {"kind": "device", "device_id": self.device_id},
            "authorization_event_ref": self.authorization_ref,
            "signature_key_base64url": self.key,
        }))
    }

    pub fn of_identity(identity: &[u8]) -> Option<Self> {
        let given = switchyard_canonical::parse(identity).ok()?;
        let leaf = Self {
            account_id: Deserialize::deserialize(&given["actor_id"]["account_id"]).ok()?,
            device_id: Deserialize::deserialize(&given["endpoint"]["device_id"]).ok()?,
            key: Deserialize::deserialize(&given["signature_key_base64url"]).ok()?,
            authorization_ref: Deserialize::deserialize(&given["authorization_event_ref"]).ok()?,
        };
        (leaf.identity().as_bytes() == identity).then_some(leaf)
    }
}
