//! Fixed limits on what a sender or an operator may hand to a node.

/// Names of resources and tokens: the length of a DNS label, so that Kubernetes takes them too.
pub const MAX_NAME_BYTES: usize = 63;
/// The part of an endpoint after the colon.
pub const MAX_ENDPOINT_BYTES: usize = 1024;
/// A native sender or a native message id.
pub const MAX_NATIVE_REF_BYTES: usize = 1024;
/// A message's type.
pub const MAX_KIND_BYTES: usize = 64;
/// A message's text.
pub const MAX_BODY_BYTES: usize = 1 << 20;
/// A message's native metadata, measured as JSON.
pub const MAX_NATIVE_METADATA_BYTES: usize = 16 << 10;
/// Attachments of one message.
pub const MAX_ATTACHMENTS: usize = 64;
/// An attachment's file name or media type.
pub const MAX_ATTACHMENT_LABEL_BYTES: usize = 255;
/// Text and attachments together, which leaves room for the rest in a 16 MiB frame.
pub const MAX_MESSAGE_BYTES: usize = 15 << 20;
/// Sources of a route, and likewise its destinations.
pub const MAX_ROUTE_ENDPOINTS: usize = 256;
/// An adapter's `config` as JSON. It travels in one environment variable, which Linux caps at 128 KiB.
pub const MAX_ADAPTER_CONFIG_BYTES: usize = 96 << 10;
/// Unanswered sends to one endpoint.
pub const MAX_WINDOW: u32 = 4096;
/// Levels of nesting inside one value of native metadata.
pub const MAX_NATIVE_METADATA_DEPTH: usize = 16;
