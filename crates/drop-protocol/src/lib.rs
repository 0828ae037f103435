//! The dead drop's wire contract, for its server and its clients. `docs/dead-drop.md` is the manual.
//!
//! Anyone leaves a deposit under a [`ClaimKey`]. To get it back, its holder asks for a [`Nonce`], signs it, and sends the
//! [`Proof`]. Nothing here does I/O or reads a clock.

mod admin;
mod bytes;
mod capabilities;
mod deposits;
mod negative;
mod proof;
mod sealed_box;
mod work;

pub use ed25519_dalek::{SigningKey, VerifyingKey};

pub use crate::{
    admin::*,
    bytes::{ClaimKey, Hex, HexError, Payload},
    capabilities::*,
    deposits::*,
    negative::*,
    proof::{Action, Challenge, ChallengeQuery, Nonce, NonceError, PROTOCOL, Proof},
    sealed_box::{SEALED_BOX_OVERHEAD, Unopenable, UnusableKey, open, seal},
    work::{WORK_HEADER, Work},
};

/// Always three decimals: a finer clock would help to time the store, and two equal answers have equal lengths.
fn to_the_millisecond<S: serde::Serializer>(time: &jiff::Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}
