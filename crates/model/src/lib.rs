//! The words that every other crate uses: endpoints, envelopes, delivery states, resources and settings.
//!
//! Nothing here does I/O or reads a clock. Each type parses once, at the edge, so that a value of it is valid.

mod airtime;
mod criteria;
mod dead_drop;
mod delivery;
mod endpoint;
mod envelope;
mod ephemeral;
mod exposure;
mod federation;
pub mod layout;
pub mod limits;
mod mail;
mod names;
mod node_id;
mod passage;
mod peer_address;
mod period;
mod pod;
mod policy;
mod presentation;
mod public;
mod resource;
mod secret;
mod settings;
mod template;
mod trail;
mod transport;
mod validate;

pub use airtime::Airtime;
pub use criteria::{
    ContentTrait, Criteria, MetadataTest, SecurityMode, TimeOfDay, TrustDomain, TrustDomains, compile_pattern,
};
pub use dead_drop::{
    CONCEALED_NAMESPACE, DEAD_DROP_TYPE, DEFAULT_NAMESPACE, DeadDrop, DropNamespace, DropTerms, ForwardedHeader,
    parse_network,
};
pub use delivery::{DeliveryId, Progress, QueueState, Reason, Refusal};
pub use endpoint::{
    API_ADAPTER, COMMAND_ADAPTER, DROP_ADAPTER, DropKeyError, Endpoint, EndpointError, FED_ADAPTER, SERVICES_LANE,
    SourcePattern,
};
pub use envelope::{Attachment, ENVELOPE_VERSION, Envelope, Location, MessageId, NativeMetadata, Priority, Vouched};
pub use ephemeral::{SIGNALS_TYPE, SignalsPeer, SignalsSettings, station_id, trust_domain};
pub use exposure::{PublicService, PublicServiceSpec};
pub use federation::{
    BandwidthClass, DiscoveryScope, FederationPeer, FederationPeerSpec, FederationSettings, IdentityExposure,
    LatencyClass, ServiceCost, TrustLevel, parse_hex_key,
};
pub use mail::{MAIL_TYPE, MailSettings, is_mail_domain};
pub use names::{UnknownName, nearest};
pub use node_id::{NodeId, NodeIdError};
pub use passage::{Passage, SEALED_KIND, Seal, SenderForm};
pub use peer_address::{LinkTransport, PeerAddress, PeerAddressError};
pub use period::{Period, PeriodError};
pub use pod::{AdapterPod, AdapterVolume, Attach, POD_RUNTIME_DIR, PodResources, Quantity, SecretMount};
pub use policy::{
    AttachmentRule, LocationRule, Policy, PolicyAction, PolicyRules, PolicySpec, PresenceRule, Quota, QuotaKey,
    QuotaSpec, Rate,
};
pub use presentation::Presentation;
pub use public::Exposure;
pub use resource::{
    API_VERSION, Adapter, AdapterSpec, ApiVersion, ChatCommand, DefaultAction, IdentityMode, Kind, Metadata, Owner,
    Render, Resource, ResourceKey, Route, RouteSpec, SenderTag,
};
pub use secret::{SecretRef, split_secret_name};
pub use settings::{LocalConfig, QueueLimits, ResolvedConfig, RetryPolicy, Settings, TtlPolicy};
pub use template::{Template, TemplateError, TemplatePiece};
pub use trail::{Mark, Trail, TrailError};
pub use transport::{Transport, TransportClass, TransportLimits};
pub use validate::{
    Hindrance, Problem, QUANTITY_SUFFIXES, RESERVED_ADAPTERS, RESERVED_VARIABLES, Severity, Whole, check_name,
    check_retry, one_too_many, validate,
};
