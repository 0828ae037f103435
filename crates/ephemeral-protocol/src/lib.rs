//! Ephemeral signals on the wire, with no I/O. `docs/ephemeral-protocol.md` describes it, and credits its source.
//!
//! An [`Envelope`] names a [`Cut`] of its scope. [`admit`] is the check that every station and every recipient makes of
//! the two, and [`Signature`] is how a peer or a device proves a request.

mod admission;
mod api;
mod card;
mod cut;
mod device;
mod envelope;
mod frame;
mod ids;
mod problem;
mod request;
mod signing;

pub use crate::{
    admission::{Fault, Streams, admit, require},
    api::*,
    card::Card,
    cut::{Basis, CircleEntry, Cut, Handshake, Member, Origin, SignedCut, Status},
    device::{Account, Device, Leaf},
    envelope::{Class, EncryptedPayload, Envelope, Heading, KeyRef, Keying, Proof, RelayRequest, Signal},
    frame::{DeliveryAuthority, Frame, SenderKey},
    ids::*,
    problem::{Code, Refusal},
    request::{Call, Headers, Operation, Signature, header},
    signing::{Signable, Signed, from_base64, to_base64},
};

pub const PROFILE: &str = "ak.profile.signal_peer_relay.v1";
/// The one MLS cipher suite that groups here have.
pub const SUITE: &str = "MLS_128_DHKEMX25519_AES128GCM_SHA256_Ed25519";

pub const MAX_ENVELOPE_BYTES: usize = 65_536;
pub const MAX_PLAINTEXT_BYTES: usize = 47_104;
pub const MAX_RELAY_SIGNALS: usize = 128;
pub const MAX_RELAY_BYTES: usize = 1 << 20;
/// How far another's clock may be ahead.
pub const SKEW: jiff::SignedDuration = jiff::SignedDuration::from_secs(30);
