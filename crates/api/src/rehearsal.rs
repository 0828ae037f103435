//! `POST /v1/policy/test`: a made-up message, and what would become of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{
    Endpoint, Location, NativeMetadata, PolicyRules, Priority, Rate, Refusal, SecurityMode, SourcePattern, Vouched,
    named_enum,
};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyTest {
    pub message: TestMessage,
    /// What to suppose of adapters, by name, in place of what they report.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub adapters: BTreeMap<String, TestAdapter>,
    /// Routes, Policies and Quotas to try as if they were applied. Up to 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drafts: Vec<switchyard_model::Resource>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestMessage {
    /// The endpoint that it comes from, of any adapter.
    pub source: Endpoint,
    #[serde(default)]
    pub body: String,
    /// Its sender's native identity. By default `api` at an `api:` endpoint, and otherwise `someone`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The sender's alias on every route, in place of the one that the node's key gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// The name on the sender's verified link, which counts only if `security` says `authenticated`. Real links are
    /// not consulted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linked: Option<String>,
    /// By default, `text`.
    #[serde(default, rename = "type", alias = "kind", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    /// When it arrives, such as `2026-01-05T23:00-08:00` or `2026-01-05T23:00[America/Los_Angeles]`. By default, now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    #[serde(default, skip_serializing_if = "NativeMetadata::is_empty")]
    #[schema(value_type = Object)]
    pub native: NativeMetadata,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// What its adapter vouches for. By default, the Adapter's `vouches`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security: Option<Vouched>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<TestAttachment>,
    /// The message that it answers or reacts to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<TestReply>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestAttachment {
    pub filename: String,
    pub mime: String,
    /// In bytes.
    pub size: u64,
}

/// An earlier message. It is routed too, to find out which destinations have seen it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestReply {
    pub source: Endpoint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
}

/// Whatever is left out is as the adapter reports it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestAdapter {
    /// Whether it is attached, with its network up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachments: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reactions: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replies: Option<bool>,
    /// The most bytes of text that it takes at once, or 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_payload: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Rehearsal {
    /// When the message is taken to arrive.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Set if the message would not be taken in.
    pub refusal: Option<RehearsedRefusal>,
    /// Each route that takes its source.
    pub routes: Vec<RehearsedRoute>,
    /// The rules of each Policy that matched, by name.
    pub policies: BTreeMap<String, PolicyRules>,
    /// What was not known, and what was supposed instead.
    pub assumptions: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RehearsedRefusal {
    pub reason: Refusal,
    pub detail: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RehearsedRoute {
    pub name: String,
    /// The first of its sources that fits. Absent if it only answers a `/link` from elsewhere on its adapter.
    pub source: Option<SourcePattern>,
    /// Whether its `match` held for any destination. Absent if it has none, or if that was not asked.
    pub matched: Option<bool>,
    pub security_mode: SecurityMode,
    /// The sender's alias on this route, whether or not a destination sees it.
    pub alias: String,
    /// Why it is not in force, or why it holds its messages.
    pub problems: Vec<String>,
    pub copies: Vec<RehearsedCopy>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RehearsedCopy {
    pub destination: Endpoint,
    pub verdict: Verdict,
    /// Unless it is delivered or answered: a delivery's reason or, if it is skipped, an `Omission`.
    pub reason: Option<String>,
    /// When the time of day may free it, if it is held.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub held_until: Option<Timestamp>,
    pub priority: Option<Priority>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// The Policy that redirected the message here.
    pub redirected_by: Option<String>,
    /// The Policy that mirrored it here.
    pub mirrored_by: Option<String>,
    /// The names of the Policies that matched.
    pub policies: Vec<String>,
    /// The allowances that it would draw on. They are taken to be unspent.
    pub quotas: Vec<QuotaDraw>,
    /// What the destination would get, if it is delivered.
    pub content: Option<RehearsedContent>,
}

named_enum! {
    /// What would become of one copy.
    Verdict as "verdict" {
        Deliver = "deliver",
        /// It is kept until the configuration, an adapter's health or the hour changes.
        Hold = "hold",
        DeadLetter = "dead_letter",
        /// It is given up, and cannot be retried.
        Discard = "discard",
        /// It is a chat command, which the node answers.
        Answer = "answer",
        /// No copy is made.
        Skip = "skip",
    }
}

named_enum! {
    /// Why no copy is made for a destination.
    Omission as "omission" {
        /// The message came from there.
        Echo = "ECHO",
        /// The route's `match` does not hold.
        NotMatched = "NOT_MATCHED",
        Redirected = "REDIRECTED",
        /// It is a chat command.
        Command = "COMMAND",
        NotInForce = "NOT_IN_FORCE",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct QuotaDraw {
    /// Such as `Quota/per-sender`, or `Policy/flood` for a Policy's `rateLimit`.
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ingress: Vec<Rate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub egress: Vec<Rate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_queued: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RehearsedContent {
    /// The exact text of each part.
    pub parts: Vec<String>,
    #[serde(rename = "type")]
    pub kind: String,
    /// Absent where no sender is shown.
    pub sender: Option<String>,
    /// The alias under which this destination has seen the message that is answered.
    pub reply_alias: Option<String>,
    /// Whether it shows as a reply or a reaction of the destination's own kind.
    pub answers_natively: bool,
    pub attachments: Vec<TestAttachment>,
    pub location: Option<Location>,
    #[schema(value_type = Object)]
    pub native: NativeMetadata,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}
