use std::io;

/// Why a frame was refused. The text never quotes the frame, so it may be logged and sent to the peer.
///
/// The stream cannot be resynchronised after an error in decoding. After one in encoding, nothing was written.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("connection failed: {0}")]
    Io(#[from] io::Error),
    #[error("frame too large: {bytes} bytes, and the limit is {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("frame nested too deeply: the limit is {limit} levels")]
    TooDeep { limit: usize },
    #[error("frame has too many items: the limit is {limit}")]
    TooManyItems { limit: usize },
    #[error("malformed frame: it is empty")]
    Empty,
    #[error("malformed frame: it is not well-formed CBOR")]
    NotCbor,
    #[error("malformed frame: it is not a CBOR map")]
    NotMap,
    #[error("malformed frame: it has no text under the key `t`")]
    Unnamed,
    /// A key is missing, repeated or of the wrong type.
    #[error("malformed `{frame}` frame: {problem}")]
    Invalid { frame: &'static str, problem: String },
    #[error("the connection closed in the middle of a frame")]
    Truncated,
}
