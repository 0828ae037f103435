//! Personal mail's artifacts and API, with no I/O. `schemas/mail` has the JSON schemas, and `docs/mail-protocol.md` says
//! what is signed.

mod api;
mod delegation;
mod envelope;
mod facts;
mod ids;
mod passport;
mod proof;
mod request;
mod signing;
mod vault;

pub use crate::{
    api::*,
    delegation::{Delegation, DelegationProof, SEND_GRANT},
    envelope::{Authorization, Body, ContentType, Envelope, Letter, Recording},
    facts::{Decision, Fact, FactTarget, Membership, Retention},
    ids::*,
    passport::{ContactLimits, Passport, Profile, Revocation},
    proof::RequestProof,
    request::ContactRequest,
    signing::{Fault, Signed, digest, from_base64, to_base64},
    vault::{Contact, Grant, HeldPassport, Snapshot, VaultEntry, VaultItem, VaultKey},
};

pub const MAX_INLINE_BYTES: usize = 64 << 10;
pub const MAX_BODY_BYTES: usize = 1 << 20;
/// Of any artifact but an envelope, and of what an envelope has besides its body.
pub const MAX_ARTIFACT_BYTES: usize = 16 << 10;
pub const MAX_NAME_CHARS: usize = 140;
pub const MAX_GREETING_CHARS: usize = 255;
/// How far two nodes' clocks may differ.
pub const SKEW: jiff::SignedDuration = jiff::SignedDuration::from_secs(30);
/// The longest that a delegation or a passport may last.
pub const MAX_VALIDITY: jiff::SignedDuration = jiff::SignedDuration::from_hours(366 * 24);
