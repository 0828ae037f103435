//! Fixed limits on what a sender or an operator may hand to a node.

use std::{ops::RangeInclusive, time::Duration};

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
/// The least that a route may cut a body to.
pub const MIN_MAX_CHARS: u32 = 16;
/// The least that an adapter may cut outgoing text to.
pub const MIN_PAYLOAD_BYTES: u32 = 32;
/// Keys of native metadata that a route lets cross.
pub const MAX_CROSSING_KEYS: usize = 32;
/// One of those keys.
pub const MAX_CROSSING_KEY_BYTES: usize = 64;
/// Delays in a retry schedule.
pub const MAX_RETRY_DELAYS: usize = 32;
/// Attempts in a retry schedule.
pub const MAX_RETRY_ATTEMPTS: u32 = 1_000_000;
/// Unanswered sends to one endpoint.
pub const MAX_WINDOW: u32 = 4096;
/// Levels of nesting inside one value of native metadata.
pub const MAX_NATIVE_METADATA_DEPTH: usize = 16;
/// A route's name, a secret's name or key, and any name of a Kubernetes object.
pub const MAX_OBJECT_NAME_BYTES: usize = 253;
/// Pods of one adapter. Only one holds the lane.
pub const MAX_POD_REPLICAS: u32 = 3;
/// The name of a container image.
pub const MAX_IMAGE_BYTES: usize = 512;
/// Words in a pod's `command`, and likewise in its `args`.
pub const MAX_POD_ARGUMENTS: usize = 64;
/// Environment variables of a pod.
pub const MAX_POD_VARIABLES: usize = 64;
/// One argument, or the value of one variable.
pub const MAX_POD_VALUE_BYTES: usize = 4096;
/// A pod's mounted Secrets, and likewise its node labels, requests, limits and groups.
pub const MAX_POD_ENTRIES: usize = 16;
/// A path that something is mounted at.
pub const MAX_POD_PATH_BYTES: usize = 255;
/// An amount such as `64Mi`.
pub const MAX_QUANTITY_BYTES: usize = 32;
/// The most that a dead drop may allow one payload.
pub const MAX_DEPOSIT_BYTES: u32 = 8 << 20;
/// The least that a dead drop may allow one claim key.
pub const MIN_CLAIM_KEY_BYTES: u64 = 64 << 10;
/// A dead drop's allowances and rates of bytes, so that sums of them fit a database's integers.
pub const MAX_ALLOWANCE_BYTES: u64 = 1 << 50;
/// Rates that a dead drop sets for each source.
pub const MAX_SOURCE_RATES: usize = 4;
/// The period of one of those rates, which is also how long a source is remembered.
pub const SOURCE_RATE_PERIODS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(86_400);
/// The least work that a dead drop asks for, in leading zero bits.
pub const MAX_WORK_BITS: u32 = 28;
/// The leading bits of an IPv4 address that make a source network.
pub const IPV4_PREFIXES: RangeInclusive<u32> = 8..=32;
/// The same for IPv6.
pub const IPV6_PREFIXES: RangeInclusive<u32> = 16..=128;
/// Proxies whose forwarded header a dead drop believes.
pub const MAX_TRUSTED_PROXIES: usize = 64;
/// A dead drop's namespaces, besides the built-in ones.
pub const MAX_DROP_NAMESPACES: usize = 16;
/// How long a nonce works.
pub const NONCE_TTLS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);
/// How long a reviewer may take.
pub const REVIEWER_TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(30);
/// The certificates that a reviewer or a peer's relay is checked against, as PEM.
pub const MAX_CA_BYTES: usize = 64 << 10;
/// A dead drop's closing notice.
pub const MAX_CLOSING_NOTICE_BYTES: usize = 2048;
/// A dead drop's own URL, and its reviewer's.
pub const MAX_URL_BYTES: usize = 1024;
/// The numbered parts that one text may be split into.
pub const MAX_PARTS: u32 = 16;
/// The hex digits of an alias.
pub const ALIAS_LENGTHS: RangeInclusive<u8> = 4..=16;
/// An alias's prefix.
pub const MAX_ALIAS_PREFIX_BYTES: usize = 8;
/// A template.
pub const MAX_TEMPLATE_BYTES: usize = 256;
/// Policies of a backbone, and likewise its Quotas.
pub const MAX_POLICIES: usize = 1000;
/// Policies that one Route names.
pub const MAX_ROUTE_POLICIES: usize = 32;
/// Entries in one list of criteria, in a Policy's `dropTypes`, and in a PublicService's `ingress` or `egress`.
pub const MAX_CRITERIA_ENTRIES: usize = 256;
/// Tests of metadata in one set of criteria.
pub const MAX_METADATA_TESTS: usize = 16;
/// A pattern to find in a text.
pub const MAX_PATTERN_BYTES: usize = 1024;
/// Targets of a Policy's `redirect`, and likewise of its `mirror`.
pub const MAX_DIVERSIONS: usize = 16;
/// A Quota's rates in each direction.
pub const MAX_QUOTA_RATES: usize = 4;
/// The period of a Quota's or a Policy's rate.
pub const RATE_PERIODS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(31 * 86_400);
/// What a Policy may round times down to.
pub const TIMESTAMP_PRECISIONS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(86_400);
/// The longest that a message may live once it has left its origin.
pub const MAX_FEDERATED_TTL: Duration = Duration::from_secs(31 * 86_400);
/// The links that one message may cross.
pub const MAX_LINKS: u8 = 32;
/// The addresses of one peer.
pub const MAX_PEER_ADDRESSES: usize = 16;
/// How long a link may be silent.
pub const LINK_TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(90);
/// How long an advertisement holds.
pub const ADVERT_TTLS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(86_400);
/// What a peer's `maxTtl` may be.
pub const PEER_TTLS: RangeInclusive<Duration> = Duration::from_secs(1)..=MAX_FEDERATED_TTL;
/// What a peer's `maxHops` may be. With 1, nothing would cross.
pub const PEER_HOPS: RangeInclusive<u32> = 2..=MAX_LINKS as u32;
/// A peer's `ingressRoutes`, and likewise its `egressRoutes`.
pub const MAX_PEER_ROUTES: usize = 256;
/// The nodes in a Route's `origins`.
pub const MAX_ORIGINS: usize = 1024;

/// What follows `did:web:` in the id of a relay for ephemeral signals.
pub const MAX_STATION_BYTES: usize = 128;
pub const AUTHORITY_TTLS: RangeInclusive<Duration> = Duration::from_secs(3)..=Duration::from_secs(3600);
pub const SIGNALS_PER_SECOND: RangeInclusive<u32> = 1..=100_000;

pub const MAX_MAIL_DOMAINS: usize = 64;
pub const MAILBOX_BYTES: std::ops::RangeInclusive<u64> = 1024..=1 << 40;
