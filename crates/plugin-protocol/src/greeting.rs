//! What a node, or a sidecar in its place, asks of a connection's first frame.

use std::time::Duration;

use crate::{FrameError, Hello, HelloAck, PROTOCOL_VERSION, PluginFrame};

pub const HELLO_DEADLINE: Duration = Duration::from_secs(10);
pub const MAX_HELLO_BYTES: usize = 64 << 10;

/// Why a connection is refused, as `hello_ack.error` says it.
#[derive(Debug, thiserror::Error)]
pub enum HelloError {
    #[error("no hello came within {} s", HELLO_DEADLINE.as_secs())]
    Late,
    #[error("the connection closed before hello")]
    Closed,
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("the first frame must be hello")]
    OtherFrame,
    // These two texts are the reference implementation's, which plugins may match on.
    #[error("plugin name does not match socket")]
    OtherName,
    #[error("unsupported protocol version")]
    OtherVersion,
}

/// Checks what was read first on a connection that is meant for `adapter`.
pub fn check_hello(first: Result<PluginFrame, FrameError>, adapter: &str) -> Result<Hello, HelloError> {
    match first? {
        PluginFrame::Hello(hello) if hello.plugin != adapter => Err(HelloError::OtherName),
        PluginFrame::Hello(hello) if hello.protocol_version != PROTOCOL_VERSION => Err(HelloError::OtherVersion),
        PluginFrame::Hello(hello) => Ok(hello),
        _ => Err(HelloError::OtherFrame),
    }
}

impl HelloAck {
    /// As a node without extensions writes it.
    pub fn plain(error: Option<String>) -> Self {
        Self { protocol_version: PROTOCOL_VERSION, error, extensions: Vec::new(), credit: None }
    }
}
