//! The requests and answers of `/v1/messaging`, for participants, and of `/v1/mail`, for operators.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{Period, named_enum};
use utoipa::{IntoParams, ToSchema};

use crate::{
    Address, Contact, ContactLimits, ContentType, Delegation, DelegationId, Did, Fact, HeldPassport, MailId, NodeDid,
    NymId, ParticipantId, Passport, RequestId, Retention, Revocation, Signed, VaultEntry, VaultKey,
};

/// Lets secret scanners recognise an invite.
pub const MAIL_INVITE_PREFIX: &str = "swymail_";

named_enum! {
    MailState as "state" {
        Ready = "ready",
        /// The vault or the index cannot be written.
        Degraded = "degraded",
        Reindexing = "reindexing",
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MailStatus {
    pub state: MailState,
    /// While it is, lists and searches may lack messages.
    pub reindexing: bool,
    /// Whether something waits because the vault could not be written.
    pub vault_waiting: bool,
    /// What a participant's requests are signed for.
    pub node: NodeDid,
    pub domains: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NymRequest {
    pub delegation_id: DelegationId,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NymOffer {
    /// The key with which the node would sign under that delegation.
    pub proxy_key: Did,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Enrolment {
    pub invite: String,
    /// Up to 140 characters. Those who are asked for consent see it.
    pub display_name: Option<String>,
    pub vault_key: VaultKey,
    /// A `key-delegation.v1`.
    #[schema(value_type = Object)]
    pub delegation: Delegation,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDelegation {
    /// A `key-delegation.v1`, which takes the place of the present one.
    #[schema(value_type = Object)]
    pub delegation: Delegation,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct HandleStatus {
    pub handle: Address,
    /// What the audit log calls it.
    pub reference: String,
    pub is_attested: bool,
    #[schema(value_type = String, format = DateTime)]
    pub attested_until: Timestamp,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ParticipantStatus {
    pub id: ParticipantId,
    pub display_name: Option<String>,
    /// They write from the first that is attested.
    pub handles: Vec<HandleStatus>,
    /// Whether they also read the operator mailbox.
    pub is_operator: bool,
    /// What the node signs as. Absent once they have revoked its delegation.
    pub nym: Option<NymId>,
    pub delegation_id: DelegationId,
    #[schema(value_type = String, format = DateTime)]
    pub delegation_expires_at: Timestamp,
    pub mailbox_bytes: u64,
    pub vault_bytes: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Composition {
    /// With an id of your own, the request is safe to repeat. Make it random: a mailbox refuses a second with one id.
    pub id: Option<MailId>,
    /// By default, whoever is on the other side of `parent`.
    pub to: Option<Address>,
    /// The message that it answers or forwards.
    pub parent: Option<MailId>,
    /// Up to 1 MiB.
    pub body: String,
    #[serde(default)]
    pub content_type: ContentType,
    /// Up to 255 characters for the request, if consent must be asked. Nothing of the body is sent before that.
    pub greeting: Option<String>,
    /// Keeps a sealed copy in both vaults. A reply to such a message always does.
    #[serde(default)]
    pub record: bool,
    /// Asks for a notification of its delivery. A failure always gives one.
    #[serde(default)]
    pub notify: bool,
}

named_enum! {
    OutboxState as "state" {
        Composed = "composed",
        WaitingForRoute = "waiting-for-route",
        WaitingForPermission = "waiting-for-contact-permission",
        Ready = "ready-for-delivery",
        InFlight = "in-flight",
        Delivered = "delivered",
        Failed = "failed-terminal",
    }
}

impl OutboxState {
    pub const fn is_finished(self) -> bool {
        matches!(self, Self::Delivered | Self::Failed)
    }
}

named_enum! {
    OutboxFailure as "failure" {
        UnknownHandle = "unknown-handle",
        /// No peer answers for the handle's domain any more.
        UnknownDomain = "unknown-domain",
        NoConsent = "no-consent",
        /// The recipient's node does not say why.
        Refused = "contacts-policy-denied",
        /// No receipt came. The recipient may have it all the same, and a retry will not give them a second.
        TimedOut = "timed-out",
        NoDelegation = "delegation-lapsed",
        /// The sender has no attested handle to ask from.
        NoHandle = "handle-lapsed",
        /// It is for one participant, and another has their handle now.
        Reassigned = "handle-reassigned",
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct OutboxItem {
    pub id: MailId,
    pub to: Address,
    pub preview: String,
    pub state: OutboxState,
    pub failure: Option<OutboxFailure>,
    /// How often it has been sent off, the first time included.
    pub attempts: u32,
    #[schema(value_type = String, format = DateTime)]
    pub composed_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OlderQuery {
    /// Continues a list: the `next` of its previous page.
    pub before: Option<i64>,
    /// 1 to 1000; by default, 100.
    pub limit: Option<u32>,
}

/// Newest first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Outbox {
    pub items: Vec<OutboxItem>,
    pub next: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct PendingRequest {
    pub id: RequestId,
    /// The peer that this domain is pinned to vouches for it.
    pub from: Address,
    pub participant: ParticipantId,
    pub node: NodeDid,
    /// The sender's own choice.
    pub display_name: Option<String>,
    pub greeting: Option<String>,
    pub to: Address,
    #[schema(value_type = String, format = DateTime)]
    pub received_at: Timestamp,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PendingRequests {
    pub requests: Vec<PendingRequest>,
    /// Those of the last 30 days, which can still be accepted or blocked.
    pub rejected: Vec<PendingRequest>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// A `capability-passport.v1`, signed with the participant's own key.
    #[schema(value_type = Object)]
    pub passport: Signed<Passport>,
    /// They hold beside any in the passport, and unlike those, can be changed.
    pub limits: Option<ContactLimits>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rejection {
    /// Also drops their later requests unseen.
    #[serde(default)]
    pub block: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Contacts {
    pub contacts: Vec<Contact>,
}

/// It changes all that is given, or nothing.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ContactChange {
    /// A `capability-passport-revocation.v1` for each passport to end.
    #[serde(default)]
    #[schema(value_type = Vec<Object>)]
    pub revocations: Vec<Signed<Revocation>>,
    /// To block a contact takes a revocation of each of their passports.
    pub blocked: Option<bool>,
    pub limits: Option<ContactLimits>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DelegationEnd {
    #[schema(value_type = Object)]
    pub revocation: Signed<Revocation>,
}

named_enum! {
    Folder as "folder" {
        Inbox = "inbox",
        Sent = "sent",
        Archive = "archive",
    }
}

named_enum! {
    #[derive(Default)]
    MailboxName as "mailbox" {
        #[default]
        Own = "own",
        /// What was accepted and could not be bound to a participant.
        Operator = "operator",
    }
}

named_enum! {
    /// How a message came to its mailbox. All but the first two are reasons for the operator's.
    Resolution as "resolution" {
        ContactNym = "contact-nym",
        HandleMapping = "public-handle-mapping",
        NoHandle = "no-public-handle",
        UnknownHandle = "unknown-public-handle",
        StaleEvidence = "stale-evidence",
        Revoked = "revoked",
        Ambiguous = "ambiguous",
        NoOwner = "no-recipient-owner",
        /// The handle's holder has not accepted this sender.
        NoConsent = "no-consent",
    }
}

named_enum! {
    /// What the node knows of the handle in a message to a nym. Its sender is never told.
    HandleEvidence as "handle status" {
        Absent = "absent",
        Verified = "verified",
        Unverified = "unverified",
        Mismatch = "mismatch",
        Stale = "stale",
        Revoked = "revoked",
    }
}

named_enum! {
    VaultState as "vault state" {
        Pending = "vault.pending",
        FailedRetryable = "vault.failed-retryable",
        Stored = "vault.stored",
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MailSummary {
    pub id: MailId,
    pub thread: String,
    pub parent: Option<MailId>,
    pub folder: Folder,
    pub is_outgoing: bool,
    pub from: Address,
    /// The sender's own choice.
    pub from_name: Option<String>,
    pub to: Address,
    /// The start of its first line.
    pub preview: String,
    pub content_type: ContentType,
    pub size: u64,
    /// By its sender's clock.
    #[schema(value_type = String, format = DateTime)]
    pub sent_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub received_at: Timestamp,
    pub is_read: bool,
    pub is_crisis: bool,
    pub is_recorded: bool,
    pub resolution: Option<Resolution>,
}

/// All that are given must match.
#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MailQuery {
    #[param(inline)]
    pub mailbox: Option<MailboxName>,
    #[param(inline)]
    pub folder: Option<Folder>,
    pub thread: Option<String>,
    /// Up to 16 whole words, in any case, of the body, the handles or the sender's name.
    pub search: Option<String>,
    /// If true, only those that are unread.
    pub unread: Option<bool>,
    /// If true, only those with a crisis mark.
    pub crisis: Option<bool>,
    /// Continues a list: the `next` of its previous page.
    pub before: Option<i64>,
    /// 1 to 1000; by default, 100.
    pub limit: Option<u32>,
}

/// Newest first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct MailList {
    pub messages: Vec<MailSummary>,
    pub next: Option<i64>,
    /// If it is true, the list may lack messages.
    pub reindexing: bool,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MessageQuery {
    #[param(inline)]
    pub mailbox: Option<MailboxName>,
    /// Adds `rendered` to a message in Markdown.
    pub render: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MailMessage {
    pub summary: MailSummary,
    /// With U+FFFD for what is not UTF-8.
    pub body: String,
    /// The exact bytes in base64url, if they are not UTF-8.
    pub raw_body: Option<String>,
    /// Each node is text, or `[tag, address, …nodes]`. Raw HTML is text, and an image is a link.
    #[schema(value_type = Option<Vec<serde_json::Value>>)]
    pub rendered: Option<Vec<serde_json::Value>>,
    /// Byte for byte.
    pub envelope: String,
    pub handle_status: Option<HandleEvidence>,
    pub vault: Option<VaultState>,
}

/// What changes nothing makes no fact.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Marking {
    pub mailbox: MailboxName,
    /// Up to 100.
    pub ids: Vec<MailId>,
    /// Instead, a thread, which takes only `crisis`. The mark also holds for its later messages.
    pub thread: Option<String>,
    pub read: Option<bool>,
    pub crisis: Option<bool>,
    pub retention: Option<Retention>,
    /// Up to 64 bytes.
    pub device: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Marked {
    pub facts: u32,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NewerQuery {
    /// The `cursor` of the previous answer.
    pub after: Option<i64>,
}

/// Oldest first. An empty page is the end so far.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Facts {
    #[schema(value_type = Vec<Object>)]
    pub facts: Vec<Fact>,
    pub cursor: i64,
}

named_enum! {
    NoticeAction as "action" {
        OpenMailbox = "mailbox.open",
        AnswerRequest = "messaging.contact-request",
        OpenOutbox = "outbox.open",
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Notification {
    pub action: NoticeAction,
    /// The id of the message or the request.
    pub target: String,
    pub mailbox: MailboxName,
    pub correspondent: Address,
    /// For `outbox.open`.
    pub state: Option<OutboxState>,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NotificationQuery {
    /// The `cursor` of the previous answer, or 0 for all of the last 30 days. Without it, only those from now on.
    pub after: Option<i64>,
    /// 0 to 25: how long to wait for the first.
    pub wait_secs: Option<u32>,
}

/// Oldest first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Notifications {
    pub notifications: Vec<Notification>,
    pub cursor: i64,
}

/// Oldest first. An empty page is the end so far.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct VaultPage {
    pub entries: Vec<VaultEntry>,
    pub cursor: i64,
}

/// What a client has read in a snapshot.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restoration {
    pub version: u64,
    pub contacts: Vec<Contact>,
    pub held: Vec<HeldPassport>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Restored {
    /// Contacts that may write now.
    pub active: u32,
    /// Those that stay, or become, revoked or blocked.
    pub closed: u32,
    pub held: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMailInvite {
    pub handle: Address,
    /// How long the invite can be used: up to `30d`, and by default `7d`.
    pub ttl: Option<Period>,
    /// How long the handle is then attested; by default `365d`.
    pub attest_for: Option<Period>,
    /// Lets them read the operator mailbox, and consent for the node.
    #[serde(default)]
    pub operator: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MailInvite {
    /// A secret, shown once. It replaces any earlier one for the handle.
    pub invite: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attestation {
    pub handle: Address,
    /// From now on; by default `365d`.
    pub attest_for: Option<Period>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Withdrawal {
    pub handle: Address,
}

/// Newest first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Participants {
    pub participants: Vec<ParticipantStatus>,
    pub next: Option<i64>,
}
