//! Which messages a Route, a Policy or a Quota applies to.

use jiff::{civil::Time, tz::TimeZone};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Priority, SourcePattern, names::named_enum};

/// A message matches if it meets every criterion that is set. A list is met by any one of its entries.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Criteria {
    /// Endpoints that it came from, with wildcards. `mqtt:#` is a whole adapter.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourcePattern>,
    /// Endpoints that it goes to, with wildcards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub destinations: Vec<SourcePattern>,
    /// Protocols that it came from, such as `meshtastic`. An adapter's own name serves too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_protocols: Vec<String>,
    /// Protocols that it goes to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub destination_protocols: Vec<String>,
    /// Routes that carry it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<String>,
    /// Native identities of its sender.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub senders: Vec<String>,
    /// Aliases of its sender, such as `MESH-7F21`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pseudonyms: Vec<String>,
    /// Its type, such as `text` or `telemetry`, in any case.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<String>,
    /// Its priority.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub priorities: Vec<Priority>,
    /// The security mode that it travels in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_modes: Vec<SecurityMode>,
    /// The trust domains that its route declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust: Option<TrustDomains>,
    /// Tests of its content or radio metadata, all of which must hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<MetadataTest>,
    /// A regular expression to find in its text. A sealed message never matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// What its content is like.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<ContentTrait>,
    /// The least size of its text and attachments together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_bytes: Option<u32>,
    /// The greatest size of its text and attachments together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u32>,
    /// When it arrives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_of_day: Option<TimeOfDay>,
    /// Adapters that are attached, with their network up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub adapters_up: Vec<String>,
    /// Adapters that are not attached, or whose network is down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub adapters_down: Vec<String>,
    /// Routes that are in force, with the adapter of every destination up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes_up: Vec<String>,
    /// Routes that are not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes_down: Vec<String>,
}

impl Criteria {
    /// Whether the same message may match at one time and not at another.
    pub fn is_volatile(&self) -> bool {
        let health = [&self.adapters_up, &self.adapters_down, &self.routes_up, &self.routes_down];
        self.time_of_day.is_some() || health.iter().any(|names| !names.is_empty())
    }

    /// Whether it asks about nothing but where a message goes.
    pub fn is_about_destination_only(&self) -> bool {
        let Self { destinations, destination_protocols, .. } = self.clone();
        *self == Self { destinations, destination_protocols, ..Self::default() }
    }
}

/// A pattern of `text`. It has no backtracking and a bounded size, so matching takes time linear in the text.
pub fn compile_pattern(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).size_limit(1 << 20).dfa_size_limit(1 << 20).build()
}

named_enum! {
    /// Something that a filter can look for in a message.
    ContentTrait as "content trait" {
        /// It has an attachment, or a control character other than a tab or a line break.
        Binary = "binary",
        /// It has a replacement character, a noncharacter, a bidirectional override or a pile of combining marks.
        MalformedUnicode = "malformed-unicode",
        /// It reads like an order to a bot, a shell or a modem.
        DangerousCommand = "dangerous-command",
    }
}

/// A test of one value of native metadata. With only `key`, the value must be present.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetadataTest {
    /// The value's key, such as `rssi`.
    pub key: String,
    /// The text that it must be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub equals: Option<String>,
    /// The least number that it may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The greatest number that it may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

/// A part of each day. It may span midnight.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimeOfDay {
    /// When it starts, such as `22:00`.
    pub from: String,
    /// When it ends, such as `06:30`.
    pub until: String,
    /// An IANA time zone, such as `America/Los_Angeles`. By default, UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

impl TimeOfDay {
    /// Its start, end and zone. The error names the field that is wrong.
    pub fn parse(&self) -> Result<(Time, Time, TimeZone), &'static str> {
        let time = |text: &str| match text.trim() {
            "24:00" => Some(Time::midnight()),
            text => Time::strptime("%H:%M", text).ok(),
        };
        let zone = self.time_zone.as_deref().map_or(Ok(TimeZone::UTC), |name| TimeZone::get(name.trim()));
        Ok((time(&self.from).ok_or("from")?, time(&self.until).ok_or("until")?, zone.map_err(|_| "timeZone")?))
    }
}

/// How far each part of a route is trusted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TrustDomains {
    /// The networks that messages come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<TrustDomain>,
    /// This backbone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<TrustDomain>,
    /// The networks that messages go to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<TrustDomain>,
}

named_enum! {
    /// How far one part of a route is trusted.
    TrustDomain as "trust domain" {
        Trusted = "trusted",
        Untrusted = "untrusted",
        External = "external",
    }
}

named_enum! {
    /// Who can read a message on its way, and who vouches for it, from the weakest to the strongest.
    #[derive(Default)]
    SecurityMode as "security mode" {
        #[default]
        Gateway = "gateway",
        Signed = "signed",
        Sealed = "sealed",
        Native = "native",
    }
}
