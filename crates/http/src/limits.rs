//! What one client can make a listener hold, and for how long.

use std::time::Duration;

/// Authorised connections to one listener. Each costs a file descriptor and up to about 200 KiB.
pub(crate) const MAX_CONNECTIONS: usize = 1024;
/// Room beyond that for probes, and for telling a client that the listener is full.
pub(crate) const SPARE_CONNECTIONS: usize = 128;

/// The request line and the headers.
pub(crate) const MAX_HEAD_BYTES: usize = 32 << 10;
/// The largest message, with its attachments in base64 and its text escaped.
pub(crate) const MAX_MESSAGES_BYTES: usize = 32 << 20;
/// The largest personal mail, with all of its text escaped.
pub(crate) const MAX_MAIL_BYTES: usize = 7 << 20;
/// A body with no limit of its own.
pub(crate) const MAX_OTHER_BODY_BYTES: usize = 1 << 20;
pub(crate) const MAX_JSON_DEPTH: usize = 64;
pub(crate) const MAX_JSON_VALUES: usize = 250_000;
/// What a parsed value may cost. One small object takes a whole B-tree node.
pub(crate) const BYTES_PER_JSON_VALUE: usize = 256;

/// Request bodies in memory together, and likewise deliveries that readers have yet to take.
pub(crate) const BUDGET_BYTES: usize = 128 << 20;
/// What each request may hold outside the budget, so that large ones cannot crowd out small ones.
pub(crate) const FREE_BYTES: usize = 64 << 10;

/// What one source network may have under way on the public listener, and what each request counts as besides its body
/// and its answer. That makes 256 small requests.
pub(crate) const SOURCE_BYTES: usize = BUDGET_BYTES / 4;
pub(crate) const REQUEST_BYTES: usize = 128 << 10;
/// A proof with the most ids.
pub(crate) const MAX_PROOF_BODY_BYTES: usize = 128 << 10;

/// For a TLS handshake, for a request's head, between two parts of a body, and for taking any of an answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
/// The slowest that a body may arrive, once `PATIENCE` is spent.
pub(crate) const MIN_BODY_BYTES_PER_SEC: usize = 4 << 10;
/// How long requests in flight may hold up a stop.
pub(crate) const DRAIN_DEADLINE: Duration = Duration::from_secs(10);
