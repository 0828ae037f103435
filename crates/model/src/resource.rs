//! The resources that configure a backbone. One set of types serves files, the API and Kubernetes.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    AdapterPod, Criteria, DEAD_DROP_TYPE, Endpoint, FederationPeer, Period, Policy, Priority, PublicService, Quota,
    RetryPolicy, SecurityMode, SourcePattern, Transport, TrustDomains, TrustLevel, Vouched, names::named_enum,
};

pub const API_VERSION: &str = ApiVersion::V1Alpha1.as_str();

named_enum! {
    #[derive(Default)]
    ApiVersion as "apiVersion" {
        #[default]
        V1Alpha1 = "switchyard.dev/v1alpha1",
    }
}

named_enum! {
    Kind as "kind" {
        Adapter = "Adapter",
        Policy = "Policy",
        Quota = "Quota",
        Route = "Route",
        PublicService = "PublicService",
        FederationPeer = "FederationPeer",
    }
}

named_enum! {
    /// Who may change a resource.
    Owner as "owner" {
        /// The node's own configuration file.
        File = "file",
        Api = "api",
        /// The operator, on behalf of a custom resource.
        Kubernetes = "kubernetes",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind")]
#[expect(clippy::large_enum_variant, reason = "resources are few, and most are routes, which are among the largest")]
pub enum Resource {
    Adapter(Adapter),
    Route(Route),
    PublicService(PublicService),
    Policy(Policy),
    Quota(Quota),
    FederationPeer(FederationPeer),
}

impl Resource {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Adapter(_) => Kind::Adapter,
            Self::Route(_) => Kind::Route,
            Self::Policy(_) => Kind::Policy,
            Self::Quota(_) => Kind::Quota,
            Self::PublicService(_) => Kind::PublicService,
            Self::FederationPeer(_) => Kind::FederationPeer,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Adapter(adapter) => &adapter.metadata.name,
            Self::Route(route) => &route.metadata.name,
            Self::Policy(policy) => &policy.metadata.name,
            Self::Quota(quota) => &quota.metadata.name,
            Self::PublicService(service) => &service.metadata.name,
            Self::FederationPeer(peer) => &peer.metadata.name,
        }
    }

    pub fn as_adapter(&self) -> Option<&Adapter> {
        if let Self::Adapter(adapter) = self { Some(adapter) } else { None }
    }

    pub fn as_route(&self) -> Option<&Route> {
        if let Self::Route(route) = self { Some(route) } else { None }
    }

    pub fn as_quota(&self) -> Option<&Quota> {
        if let Self::Quota(quota) = self { Some(quota) } else { None }
    }

    pub fn as_peer(&self) -> Option<&FederationPeer> {
        if let Self::FederationPeer(peer) = self { Some(peer) } else { None }
    }

    /// See [`PublicServiceSpec::sole_name`](crate::PublicServiceSpec::sole_name).
    pub fn sole_service(&self) -> Option<&'static str> {
        let Self::PublicService(service) = self else { return None };
        service.spec.sole_name()
    }

    /// The domains of mail handles that it claims, for this backbone or for a peer.
    pub fn mail_domains(&self) -> &[String] {
        match self {
            Self::PublicService(service) => service.spec.mail.as_ref().map_or(&[], |mail| &mail.domains),
            Self::FederationPeer(peer) => &peer.spec.mail_domains,
            _ => &[],
        }
    }

    /// The relay for ephemeral signals that it names, which is this backbone's or a peer's.
    fn station_id(&self) -> Option<String> {
        crate::station_id(match self {
            Self::PublicService(service) => &service.spec.signals.as_ref()?.service_id,
            Self::FederationPeer(peer) => &peer.spec.signals.as_ref()?.service_id,
            _ => return None,
        })
    }

    /// Why it cannot be in force beside `other`, if it cannot.
    pub fn rivalry(&self, other: &Self) -> Option<crate::Problem> {
        let shared = self.mail_domains().iter().find(|domain| other.mail_domains().contains(domain));
        let (field, message, remedy) =
            match (self.sole_service().filter(|name| Some(*name) == other.sole_service()), shared) {
                (Some(name), _) => {
                    let remedy = if self.as_dead_drop().is_some() {
                        "keep one of the two, and give it namespaces if it has several uses"
                    } else {
                        "keep one of the two"
                    };
                    ("spec.type", format!("a backbone has one {name}, and that is {}", other.key()), remedy)
                }
                (None, Some(domain)) => {
                    let field =
                        if self.kind() == Kind::FederationPeer { "spec.mailDomains" } else { "spec.mail.domains" };
                    (
                        field,
                        format!("the mail of {domain} belongs to {}", other.key()),
                        "pin each domain to one backbone",
                    )
                }
                (None, None) => {
                    let id = self.station_id().filter(|id| other.station_id().as_ref() == Some(id))?;
                    let message = format!("{id} is the id of {}", other.key());
                    ("spec.signals.serviceId", message, "give each backbone an id of its own")
                }
            };
        let (resource, field, remedy) = (self.key(), field.to_owned(), remedy.to_owned());
        let problem =
            crate::Problem { severity: crate::Severity::Error, resource, field, message, remedy, unsupported: false };
        (problem.resource != other.key()).then_some(problem)
    }

    /// Whether it could have a [rival](Self::rivalry).
    pub fn is_exclusive(&self) -> bool {
        self.sole_service().is_some() || !self.mail_domains().is_empty() || self.station_id().is_some()
    }

    /// This, if it is a PublicService of the type `dead-drop`.
    pub fn as_dead_drop(&self) -> Option<&PublicService> {
        match self {
            Self::PublicService(service) if service.spec.r#type == DEAD_DROP_TYPE => Some(service),
            _ => None,
        }
    }

    pub fn key(&self) -> ResourceKey {
        ResourceKey { kind: self.kind(), name: self.name().to_owned() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct ResourceKey {
    pub kind: Kind,
    pub name: String,
}

impl fmt::Display for ResourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Metadata {
    pub name: String,
    /// Kept so that one manifest serves `kubectl` and `switchyardctl`. A backbone has only one namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Metadata {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// Carries every message from any of its sources to each of its destinations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub api_version: ApiVersion,
    pub metadata: Metadata,
    pub spec: RouteSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteSpec {
    /// Endpoints to take messages from, such as `mqtt:chat`. A level `+` stands for any one level, and a last `#` for
    /// all that remain. A route that only peers send into needs none.
    #[serde(default)]
    pub sources: Vec<SourcePattern>,
    /// Endpoints that each get a copy, without wildcards.
    pub destinations: Vec<Endpoint>,
    /// How a destination sees the sender: `pseudonymous`, the default, as an alias such as `MESH-7F21`; `anonymous`,
    /// as the network alone; `linked`, by the name of a verified link if there is one.
    #[serde(default)]
    pub identity_mode: IdentityMode,
    /// How the text is laid out for a destination.
    #[serde(default)]
    pub render: Render,
    /// Replaces the priority that the message came with. `emergency` here needs no other grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    /// Also deliver to the endpoint that the message came from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_echo: bool,
    /// Carry a message that has been this way before. Only the hop limit then ends a loop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_revisit: bool,
    /// The keys of native metadata that may cross. No others do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub native_metadata: Vec<String>,
    /// What it sends to peers, and the least that it takes from them. In `gateway`, the default, every node on the way
    /// sees the text. In `signed`, none may stand in for the origin. In `sealed`, only the last can read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security_mode: Option<SecurityMode>,
    /// The node, as `rf:` and 64 hex digits, that alone can open what a `sealed` route sends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_to: Option<String>,
    /// The only route of that node that may open it. By default, any that lists this node in `origins`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_route: Option<String>,
    /// If `sealedTo` is a RelayFabric node, its X25519 public key as 64 hex digits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_key: Option<String>,
    /// The only nodes whose messages peers may send into it. A `sealed` route opens none but theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<String>,
    /// Whether sealed messages may be opened into it. By default, as the node's settings say, which is yes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_gateway_decryption: Option<bool>,
    /// Asks for a receipt for each message that it seals, and gives one for each that asks and that it opens. A receipt
    /// shows the nodes on the way when the far one is up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub receipts: bool,
    /// The least that a peer must be trusted to be chosen for a `fed:@<service>`. By default, `verified`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_trust: Option<TrustLevel>,
    /// Carries only the messages that meet these criteria.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Criteria>,
    /// Policies that must be in force. Until they all are, its messages are held.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
    /// With `deny`, a message passes only if a Policy with the action `allow` matches it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_action: Option<DefaultAction>,
    /// How far each part of the route is trusted, for Policies to match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trust: Option<TrustDomains>,
    /// Lays out the text in place of `render.tag`, such as `{sender}: {body}`. The other placeholders are `{network}`,
    /// `{route}`, `{type}` and `{time}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// The commands that the backbone answers in this route's chats. `link` includes `/unlink`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<ChatCommand>,
}

named_enum! {
    /// A command, such as `/help`, that is answered and never relayed.
    ChatCommand as "command" {
        Help = "help",
        Status = "status",
        Who = "who",
        Routes = "routes",
        Link = "link",
    }
}

named_enum! {
    /// What becomes of a message that no Policy allows or denies.
    #[derive(Default)]
    DefaultAction as "default action" {
        #[default]
        Allow = "allow",
        Deny = "deny",
    }
}

named_enum! {
    /// How a destination sees the sender, from most openly to least.
    #[derive(Default)]
    IdentityMode as "identity mode" {
        /// By the name of a verified link, or without one, as `pseudonymous`.
        Linked = "linked",
        /// As an alias that is stable on this route only, such as `MESH-7F21`.
        #[default]
        Pseudonymous = "pseudonymous",
        /// As the network alone, such as `Meshtastic User`.
        Anonymous = "anonymous",
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Render {
    /// `alias`, the default, starts the text with a line that names the sender. `none` leaves it out.
    pub tag: SenderTag,
    /// Cuts the body to this many characters. 0 is off; otherwise at least 16.
    pub max_chars: u32,
}

named_enum! {
    /// Whether the text starts with a line that names the sender.
    #[derive(Default)]
    SenderTag as "tag" {
        #[default]
        Alias = "alias",
        None = "none",
    }
}

impl RouteSpec {
    pub fn mode(&self) -> SecurityMode {
        self.security_mode.unwrap_or_default()
    }

    /// Whether it shows linked names or lets people link.
    pub fn links_identities(&self) -> bool {
        self.identity_mode == IdentityMode::Linked || self.commands.contains(&ChatCommand::Link)
    }
}

/// A program that connects one network. Its name is the part before the colon in its endpoints.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Adapter {
    pub api_version: ApiVersion,
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: AdapterSpec,
}

/// With no `plugin`, `command` or `pod`, something else starts the program and the node waits for it to attach.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AdapterSpec {
    /// A disabled adapter cannot attach, and messages for it wait. By default, true.
    pub enabled: bool,
    /// Runs and supervises the installed program `relayfabric-<plugin>`, such as `mqtt`. In Kubernetes it gets a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// Runs and supervises this shell command. Allowed only in the node's own file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Handed to the program as JSON, with each value that is `${secret:NAME}` or `${secret:NAME/KEY}` replaced.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    #[schema(value_type = Object)]
    pub config: serde_json::Value,
    /// The network that it speaks, such as `meshtastic`, for Policies to match. By default, `plugin`, or else its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    /// What its link can carry. By default, that follows from its protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    /// What its senders' aliases start with. By default, the first four letters of its name, in capitals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias_prefix: Option<String>,
    /// What its network guarantees of every message, for a plugin that does not say so of each. By default, nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vouches: Option<Vouched>,
    /// The only user id that may attach on the Unix socket. By default, the node's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_uid: Option<u32>,
    /// Cuts outgoing text to this many bytes, if that is less than the adapter's own limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_payload_bytes: Option<u32>,
    /// Unanswered sends to each endpoint. By default, what the adapter asks for, or 8 if it cannot ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// How long the adapter may hold sends without answering any. By default, 60 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send_timeout: Option<Period>,
    /// How much of each hour its radio may transmit for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub airtime: Option<crate::Airtime>,
    /// Replaces the node's retry schedule for this adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<RetryPolicy>,
    /// Pings a plugin that has no extensions. Some older plugins exit when pinged, so it is off by default.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ping: bool,
    /// The pod that the operator runs for this adapter. It has no effect outside Kubernetes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<AdapterPod>,
}

impl AdapterSpec {
    /// `name` is the Adapter's.
    pub fn protocol<'a>(&'a self, name: &'a str) -> &'a str {
        self.protocol.as_deref().or(self.plugin.as_deref()).unwrap_or(name)
    }

    /// Whether `config` says anything.
    pub fn has_settings(&self) -> bool {
        self.config.as_object().map_or(!self.config.is_null(), |settings| !settings.is_empty())
    }
}

impl Default for AdapterSpec {
    fn default() -> Self {
        Self {
            enabled: true,
            plugin: None,
            command: None,
            config: serde_json::Value::Null,
            protocol: None,
            transport: None,
            alias_prefix: None,
            vouches: None,
            peer_uid: None,
            max_payload_bytes: None,
            window: None,
            send_timeout: None,
            airtime: None,
            retry: None,
            ping: false,
            pod: None,
        }
    }
}
