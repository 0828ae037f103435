//! Text that the store hands out and later knows for its own, without having kept it: the ends of nonces, and challenges
//! for work.

use jiff::Timestamp;
use subtle::ConstantTimeEq;
use switchyard_keys::Keys;
use switchyard_store::Digest;

/// A ticket that this store issued for the purpose that it is presented for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ticket {
    /// The account that exists once it is spent.
    pub(crate) account: Digest,
    pub(crate) expires_at: Timestamp,
}

/// `<expiry>.<salt>.<mac>`.
pub(crate) fn issue(keys: &Keys, purpose: &[&[u8]], expires_at: Timestamp, salt: u128) -> String {
    let claims = format!("{}.{salt:032x}", expires_at.as_millisecond());
    format!("{claims}.{}", mac(keys, purpose, &claims))
}

/// It may have expired.
pub(crate) fn recognise(keys: &Keys, purpose: &[&[u8]], text: &str) -> Option<Ticket> {
    let (claims, presented) = text.rsplit_once('.')?;
    if !bool::from(mac(keys, purpose, claims).as_bytes().ct_eq(presented.as_bytes())) {
        return None;
    }
    let expires_at = Timestamp::from_millisecond(claims.split_once('.')?.0.parse().ok()?).ok()?;
    Some(Ticket { account: keys.digest(["drop spent ticket", claims]), expires_at })
}

fn mac(keys: &Keys, purpose: &[&[u8]], claims: &str) -> String {
    hex::encode(keys.digest([b"drop ticket", claims.as_bytes()].iter().chain(purpose)))
}
