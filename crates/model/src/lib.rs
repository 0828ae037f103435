//! The words that every other crate uses: endpoints, envelopes, delivery states, resources and settings.
//!
//! Nothing here does I/O or reads a clock. Each type parses once, at the edge, so that a value of it is valid.

mod delivery;
mod endpoint;
mod envelope;
pub mod limits;
mod names;
mod period;
mod resource;
mod settings;
mod trail;
mod validate;

pub use delivery::{DeliveryId, Progress, QueueState, Reason, Refusal};
pub use endpoint::{API_ADAPTER, Endpoint, EndpointError, SourcePattern};
pub use envelope::{Attachment, ENVELOPE_VERSION, Envelope, MessageId, NativeMetadata, Priority};
pub use names::{UnknownName, nearest};
pub use period::{Period, PeriodError};
pub use resource::{
    API_VERSION, Adapter, AdapterSpec, ApiVersion, IdentityMode, Kind, Metadata, Owner, Presentation, Render, Resource,
    ResourceKey, Route, RouteSpec, SenderTag,
};
pub use settings::{LocalConfig, QueueLimits, ResolvedConfig, RetryPolicy, Settings, TtlPolicy};
pub use trail::{Mark, Trail, TrailError};
pub use validate::{Problem, SecretRef, Severity, check_name, check_retry, unresolved_refs, validate};
