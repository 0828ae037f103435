//! PublicService, the kind that opens a backbone to the public.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    ApiVersion, DEAD_DROP_TYPE, DeadDrop, IdentityMode, MAIL_TYPE, MailSettings, Metadata, Period, SIGNALS_TYPE,
    ServiceCost, SignalsSettings,
};

/// Offers one service to the public. Nothing is public without one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PublicService {
    pub api_version: ApiVersion,
    pub metadata: Metadata,
    pub spec: PublicServiceSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PublicServiceSpec {
    /// What is offered. A backbone may have one `dead-drop`, one `mail` and one `signals`. Any other word, such as
    /// `chat`, offers routed messages and makes the node public.
    pub r#type: String,
    /// The adapters that the public may send from. On a public node, no Route takes messages from any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ingress: Vec<String>,
    /// The adapters that the public may reach. On a public node, no Route delivers to any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub egress: Vec<String>,
    /// On a public node, a Route through its adapters may show senders no more openly than this. By default,
    /// `pseudonymous`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity_mode: Option<IdentityMode>,
    /// The longest that a message or a deposit is kept for its recipient, such as `24h`. For a dead drop, by
    /// default `30d`. For mail it is how long a message waits for consent, by default `30d`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Period>,
    /// The Route that peers send into when they name this service's type, as `fed:@chat`. Without it, they cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// What peers are told that it costs to send into `route`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<ServiceCost>,
    /// Limits and review, for the type `dead-drop`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_drop: Option<DeadDrop>,
    /// Domains and limits, for the type `mail`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mail: Option<MailSettings>,
    /// Identity and rates, for the type `signals`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signals: Option<SignalsSettings>,
}

impl PublicServiceSpec {
    /// What it is called, if it is a service of its own, of which a backbone has one. Any other offers routed messages.
    pub fn sole_name(&self) -> Option<&'static str> {
        match self.r#type.as_str() {
            DEAD_DROP_TYPE => Some("dead drop"),
            MAIL_TYPE => Some("mail service"),
            SIGNALS_TYPE => Some("relay for signals"),
            _ => None,
        }
    }
}
