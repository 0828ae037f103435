//! RelayFabric Plugin Protocol v1 and Switchyard's extensions to it. `docs/plugin-protocol.md` is the manual.

mod codec;
mod error;
mod frames;
mod greeting;
mod read;
mod scan;
mod write;

pub use codec::{NodeCodec, PluginCodec};
pub use error::FrameError;
pub use frames::*;
pub use greeting::{HELLO_DEADLINE, HelloError, MAX_HELLO_BYTES, check_hello};
pub use scan::{MAX_NODE_FRAME_DEPTH, MAX_PLUGIN_FRAME_DEPTH};
