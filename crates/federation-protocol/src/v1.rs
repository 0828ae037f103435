//! RelayFabric 0.4.0's frames.

mod advert;
mod envelope;
mod sealed;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    advert::{Advert, Protocol, Security},
    envelope::{Attachment, Attestation, Envelope, Origin, SenderRef, Source},
    sealed::{ALGORITHM, Sealed, sealed_key_of},
};
use crate::Fault;

#[derive(Clone, PartialEq)]
pub enum Frame {
    Envelope { env: Box<Envelope>, target_route: String },
    Sealed { sealed: Sealed, target_route: String },
    Ack { id: String },
    Ping,
    Pong,
    AdvertReq,
    Advert { advert: Box<Advert> },
}

/// Serde's own tagged enums buffer a whole frame, and then read ids as text.
#[derive(Default, Serialize, Deserialize)]
struct Keys {
    t: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    env: Option<Box<Envelope>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sealed: Option<Sealed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target_route: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    advert: Option<Box<Advert>>,
}

fn to_cbor(value: &impl Serialize) -> Vec<u8> {
    // Nothing here refuses to be serialised, and a vector takes it all.
    cbor4ii::serde::to_vec(Vec::new(), value).unwrap_or_default()
}

fn from_cbor<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Fault> {
    cbor4ii::serde::from_slice(bytes).map_err(|_| Fault::Malformed)
}

impl Frame {
    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let Keys { t, env, sealed, target_route, id, advert } = from_cbor(bytes)?;
        let frame = match t.as_str() {
            "envelope" => env.zip(target_route).map(|(env, target_route)| Self::Envelope { env, target_route }),
            "sealed" => sealed.zip(target_route).map(|(sealed, target_route)| Self::Sealed { sealed, target_route }),
            "ack" => id.map(|id| Self::Ack { id }),
            "ping" => Some(Self::Ping),
            "pong" => Some(Self::Pong),
            "advert_req" => Some(Self::AdvertReq),
            "advert" => advert.map(|advert| Self::Advert { advert }),
            _ => None,
        };
        frame.ok_or(Fault::Malformed)
    }

    pub fn encode(&self) -> Vec<u8> {
        let of = |t: &str| Keys { t: t.to_owned(), ..Keys::default() };
        to_cbor(&match self.clone() {
            Self::Envelope { env, target_route: to } => {
                Keys { env: Some(env), target_route: Some(to), ..of("envelope") }
            }
            Self::Sealed { sealed, target_route: to } => {
                Keys { sealed: Some(sealed), target_route: Some(to), ..of("sealed") }
            }
            Self::Ack { id } => Keys { id: Some(id), ..of("ack") },
            Self::Ping => of("ping"),
            Self::Pong => of("pong"),
            Self::AdvertReq => of("advert_req"),
            Self::Advert { advert } => Keys { advert: Some(advert), ..of("advert") },
        })
    }
}
