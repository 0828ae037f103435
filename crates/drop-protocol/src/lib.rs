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
