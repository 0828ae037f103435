//! Authenticated links between nodes, over QUIC or over Noise on TCP.
//!
//! [`dial()`] and [`Listener::accept`] yield a [`Handshaken`], whose peer has proved its node key. Starting it spawns
//! one task, which moves opaque frames between the network and the queues behind a [`Sender`] and a [`Receiver`].
//! What the frames mean, whom to trust, and when silence has lasted too long are the caller's to decide.

mod closed;
mod dial;
mod framing;
mod gate;
mod handshaken;
mod identity;
mod link;
mod listener;
mod noise;
mod queues;
mod quic;
mod sockets;

use std::time::Duration;

pub use closed::{Closed, printable_within};
pub use dial::{DialError, FailedAttempt, dial};
pub use handshaken::Handshaken;
pub use identity::{Identity, IdentityError};
pub use link::{Receiver, Sender};
pub use listener::{ListenError, Listener, Listening, Refusal};
pub use queues::Class;

/// The longest frame that either transport carries.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
