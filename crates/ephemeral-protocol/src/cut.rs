//! A scope's history: a chain of cuts, each with the whole state, which its realm's one authority signs.

use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};
use switchyard_model::named_enum;
use utoipa::ToSchema;

use crate::{
    AccountId, CircleId, CommitId, CoreId, EventId, PublicKey, RealmId, ScopeName, ScopeRef, Sha, Signable, Signed,
    Time,
};

/// Who may write a realm. The realm's id is the digest of this, so nobody else can claim it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub station_id: CoreId,
    pub key: PublicKey,
    pub salt: Sha,
}

impl Origin {
    pub fn realm_id(&self) -> RealmId {
        RealmId::of(switchyard_canonical::to_string(self))
    }
}

named_enum! {
    /// Only an active scope carries signals. An ended one can never change again.
    #[schema(as = ScopeStatus)]
    Status as "status" {
        Active = "active",
        Frozen = "frozen",
        Archived = "archived",
        Ended = "ended",
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub account_id: AccountId,
    /// The position of the cut that let it in.
    pub joined: u64,
    /// Only in a realm, and for its circles too.
    pub may_moderate: bool,
    /// In a circle, its `joined` in the realm. Once that is another, this membership is void.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_joined: Option<u64>,
}

/// The state of the scope's MLS group, which a station knows only by name.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub suite: String,
    pub epoch: u64,
    pub group_state_ref: EventId,
    /// Somebody who is no longer a member has this epoch's key.
    pub rekey_pending: bool,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CircleEntry {
    pub circle_id: CircleId,
    pub status: Status,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    pub origin: Origin,
    pub scope: ScopeRef,
    /// From 1.
    pub position: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<CommitId>,
    pub at: Time,
    pub name: ScopeName,
    pub status: Status,
    /// Raised by a reset and by a change of owner.
    pub generation: u64,
    pub owner: AccountId,
    pub members: Vec<Member>,
    pub basis: Basis,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub circles: Vec<CircleEntry>,
    /// The digest of the one that comes with this cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handshake: Option<Sha>,
}

impl Signable for Cut {
    const CONTEXT: &'static str = "switchyard.authority.cut.v1";
}

impl Cut {
    pub fn id(&self) -> CommitId {
        CommitId::of(self.signed_text())
    }

    pub fn member(&self, account: &AccountId) -> Option<&Member> {
        self.members.iter().find(|member| member.account_id == *account)
    }

    /// The realm's entry for the member of one of its circles, unless that membership is void.
    pub fn parent_of(&self, member: &Member) -> Option<&Member> {
        self.member(&member.account_id).filter(|parent| Some(parent.joined) == member.parent_joined)
    }

    /// `realm` is the current cut of a circle's realm.
    pub fn awaits_rekey(&self, realm: Option<&Self>) -> bool {
        let has_void_member = |realm: &Self| self.members.iter().any(|member| realm.parent_of(member).is_none());
        self.basis.rekey_pending || realm.is_some_and(has_void_member)
    }

    pub fn has_member_at(&self, station: &CoreId) -> bool {
        self.members.iter().any(|member| member.account_id.station_id == *station)
    }
}

/// MLS messages in base64url, which take members to a cut's epoch.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = MlsHandshake)]
pub struct Handshake {
    pub commit: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub welcome: Option<String>,
}

impl Handshake {
    fn digest(&self) -> Sha {
        Sha::of(switchyard_canonical::to_string(self))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SignedCut {
    pub cut: Signed<Cut>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handshake: Option<Handshake>,
}

impl SignedCut {
    pub fn new(cut: Cut, handshake: Option<Handshake>, key: &SigningKey) -> Self {
        Self { cut: Cut { handshake: handshake.as_ref().map(Handshake::digest), ..cut }.sign(key), handshake }
    }

    /// The cut, if its realm's authority has signed all of this.
    pub fn verified(&self) -> Option<&Cut> {
        let cut = &self.cut.content;
        let is_whole = cut.handshake == self.handshake.as_ref().map(Handshake::digest);
        (is_whole && cut.origin.realm_id() == *cut.scope.realm_id() && self.cut.is_by(&cut.origin.key)).then_some(cut)
    }
}
