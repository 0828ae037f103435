//! The audit log (specification §54).

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::named_enum;
use utoipa::{IntoParams, ToSchema};

named_enum! {
    Action as "action" {
        RouteChanged = "route.changed",
        PluginChanged = "plugin.changed",
        ConfigChanged = "config.changed",
        FederationChanged = "federation.changed",
        IdentityChanged = "identity.changed",
        PolicyDenied = "policy.denied",
        AccessDenied = "access.denied",
        SecretRotated = "secret.rotated",
        TokenChanged = "token.changed",
        SessionChanged = "session.changed",
        QueueChanged = "queue.changed",
        DropChanged = "drop.changed",
        MailChanged = "mail.changed",
        MailRefused = "mail.refused",
        SignalsChanged = "signals.changed",
        DataCopied = "data.copied",
        AuditDamaged = "audit.damaged",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Its place in the chain, from 1.
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub actor: String,
    /// An `Action`. A newer node may have others.
    pub action: String,
    pub subject: String,
    pub detail: String,
    /// How many like events it stands for.
    pub count: u64,
    /// In hex: a keyed hash of its fields and of the entry before it.
    pub hash: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    #[param(inline)]
    pub action: Option<Action>,
    pub actor: Option<String>,
    pub subject: Option<String>,
    /// Continues a list: the `next` of its previous page.
    pub before: Option<u64>,
    /// 1 to 1000; by default, 100.
    pub limit: Option<u32>,
}

/// Newest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditList {
    pub entries: Vec<AuditEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VerifyQuery {
    /// The `head` of an earlier check. The log must still hold that entry.
    pub head: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditVerdict {
    pub intact: bool,
    pub entries: u64,
    /// The last entry, as `SEQ:HASH`. Kept elsewhere, it shows if the store is ever put back to before it.
    pub head: String,
    /// The first hundred.
    pub faults: Vec<String>,
}
