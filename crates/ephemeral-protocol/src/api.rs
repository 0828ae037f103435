//! The bodies of the operations, for devices and for operators.

use serde::{Deserialize, Serialize};
use switchyard_model::{Period, SignalsPeer, named_enum};
use utoipa::{IntoParams, ToSchema};

use crate::{
    Account, AccountId, CommitId, CoreId, DeviceId, EventId, Handshake, RealmId, ScopeName, ScopeRef, Sha, SignedCut,
    Status, Time,
};

/// Where a device reads and changes its scopes.
pub const SCOPES_PATH: &str = "/_switchyard/signals/scopes";

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = SignalAccepted)]
pub struct Accepted {
    /// Always true. It promises no delivery.
    pub accepted: bool,
    pub realm_id: RealmId,
    pub envelope_digest: Sha,
    pub server_received_at: Time,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SubscribeQuery {
    /// By default, 30,000.
    #[param(minimum = 1, maximum = 600_000)]
    pub max_duration_ms: Option<u64>,
    /// By default, 15,000.
    #[param(minimum = 100, maximum = 600_000)]
    pub heartbeat_ms: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewScope {
    pub name: ScopeName,
    /// Makes it a circle in that realm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub realm_id: Option<RealmId>,
    /// Of a new group, whose only member is the caller.
    pub group_state_ref: EventId,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[schema(as = ScopeChange)]
pub enum Change {
    /// The group's next epoch, and all who are members in it. Only for the owner.
    Commit {
        members: Vec<AccountId>,
        group_state_ref: EventId,
        handshake: Handshake,
    },
    /// A new group, whose only member is the owner. Only for the owner.
    Reset {
        group_state_ref: EventId,
    },
    /// Takes a member out with no commit, so the scope carries nothing until its owner makes one.
    Expel {
        account_id: AccountId,
    },
    Moderator {
        account_id: AccountId,
        may_moderate: bool,
    },
    Status {
        status: Status,
    },
    /// To a member at this station.
    Transfer {
        account_id: AccountId,
    },
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ScopeAmendment)]
pub struct Amendment {
    /// Refuses the change unless this is still the last cut. A device must give it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<CommitId>,
    pub change: Change,
}

named_enum! {
    /// Whether this station knows a scope's present state. Only then does it carry the scope's signals.
    #[schema(as = ScopeStanding)]
    Standing as "standing" {
        Current = "current",
        Stale = "stale",
        Forked = "forked",
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ScopeSummary {
    pub scope: ScopeRef,
    pub name: ScopeName,
    /// A circle's is its realm's, if that is further from active.
    pub status: Status,
    pub standing: Standing,
    pub rekey_pending: bool,
    pub cut: CommitId,
    pub epoch: u64,
    pub owner: AccountId,
    pub members: Vec<AccountId>,
    /// What the audit log calls it.
    pub reference: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Scopes {
    pub scopes: Vec<ScopeSummary>,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ScopeQuery {
    /// The position of the last cut that the caller has.
    pub after: u64,
    /// That of the accounts that it has.
    pub version: Option<i64>,
}

/// How long another station's word on its devices holds.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct StationTerm {
    pub station_id: CoreId,
    pub until: Time,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ScopeState {
    pub standing: Standing,
    /// The last cut.
    pub cut: CommitId,
    /// Those after the caller's, from its account's joining on. If they end short of `cut`, ask again.
    #[schema(value_type = Vec<Object>)]
    pub cuts: Vec<SignedCut>,
    pub version: i64,
    /// The members' devices, unless the caller has this `version`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Object>>)]
    pub accounts: Option<Vec<Account>>,
    pub stations: Vec<StationTerm>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDevice {
    /// As `switchyardctl signals card` prints it.
    pub card: String,
    /// The principal that the card names. Needed for every device of an account but its first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal_id: Option<CoreId>,
    /// For operators. It stays at this station.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// By default, `365d`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_for: Option<Period>,
}

named_enum! {
    DeviceState as "state" {
        Active = "active",
        Expired = "expired",
        Fenced = "fenced",
        Revoked = "revoked",
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DeviceSummary {
    pub device_id: DeviceId,
    pub account_id: AccountId,
    pub state: DeviceState,
    pub valid_until: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// What the audit log calls it.
    pub reference: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Devices {
    pub devices: Vec<DeviceSummary>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RelayPeer {
    pub name: String,
    pub service_id: CoreId,
    /// Until when its realms and devices are believed. Absent if it has never stated them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fresh_until: Option<Time>,
    pub is_fresh: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RelayStatus {
    /// What keeps this router from relaying. Empty when it is ready.
    pub obstacles: Vec<String>,
    /// What a peer puts under `signals` in its FederationPeer for this backbone.
    pub station: SignalsPeer,
    pub peers: Vec<RelayPeer>,
    /// At this router.
    pub subscribers: usize,
}
