//! The keys that the routers of a cluster share.
//!
//! With them a router recognises the packets of a dead sibling's connection, and answers with a stateless reset that
//! the edge believes. The price (RFC 9000, section 21.11): whoever sees a link's packets and can steer a copy to a
//! sibling can end that link, which is then dialled again.

use std::{sync::Arc, time::Duration};

use quinn::{ConnectionId, ConnectionIdGenerator, EndpointConfig};
use quinn_proto::InvalidCid;
use ring::{hkdf, hmac};

/// Long enough that an id, and with it a reset token that some client knows, is never issued twice.
const NONCE_BYTES: usize = 8;
const CHECK_BYTES: usize = 4;
/// A reset is smaller than the packet that causes it. With quinn's 20 ms, 500 edges would wait 10 s for theirs.
const RESET_INTERVAL: Duration = Duration::from_micros(100);

pub(super) fn endpoint_config(secret: &[u8; 32]) -> EndpointConfig {
    let key = |purpose| hmac::Key::new(hmac::HMAC_SHA256, derive(secret, purpose).as_ref());
    let ids = CheckedIds(key("switchyard-link connection ids v1"));
    let mut config = EndpointConfig::new(Arc::new(key("switchyard-link stateless resets v1")));
    config.cid_generator(move || Box::new(ids.clone())).min_reset_interval(RESET_INTERVAL);
    config
}

pub(super) fn retry_token_key(secret: &[u8; 32]) -> hkdf::Prk {
    hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, derive(secret, "switchyard-link retry tokens v1").as_ref())
}

fn derive(secret: &[u8; 32], purpose: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), purpose.as_bytes())
}

/// Connection ids that any router can tell from noise, so that stray packets get no answer.
#[derive(Clone)]
struct CheckedIds(hmac::Key);

impl CheckedIds {
    fn id(&self, nonce: &[u8; NONCE_BYTES]) -> ConnectionId {
        ConnectionId::new(&[nonce, &hmac::sign(&self.0, nonce).as_ref()[..CHECK_BYTES]].concat())
    }
}

impl ConnectionIdGenerator for CheckedIds {
    fn generate_cid(&mut self) -> ConnectionId {
        self.id(&rand::random())
    }

    fn validate(&self, id: &ConnectionId) -> Result<(), InvalidCid> {
        id.first_chunk().filter(|nonce| self.id(nonce) == *id).map(drop).ok_or(InvalidCid)
    }

    fn cid_len(&self) -> usize {
        NONCE_BYTES + CHECK_BYTES
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
    }
}
