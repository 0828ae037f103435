//! The services that one peer may name. They go with an advertisement, which is the same for every peer.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use switchyard_model::{BandwidthClass, LatencyClass, NodeId, ServiceCost};

use crate::{
    Fault, SigningKey, decode, encode,
    field::codec,
    signing::{Signature, sign, verify},
    v1::Advert,
};

const CONTEXT: &[u8] = b"switchyard-offers-v1:";

pub type Offers = BTreeMap<String, ServiceCost>;

/// For each service: whether it is metered, its bandwidth class and its latency class.
type Listed = BTreeMap<String, (bool, String, String)>;

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct SignedOffers {
    #[cbor(n(0), with = "minicbor::bytes")]
    listed: Vec<u8>,
    #[cbor(n(1), with = "codec")]
    signature: Signature,
}

impl SignedOffers {
    /// They expire with `advert`.
    pub fn new(key: &SigningKey, advert: &Advert, to: NodeId, offers: &Offers) -> Self {
        let classes = |cost: &ServiceCost| (cost.metered, cost.bandwidth.to_string(), cost.latency.to_string());
        let listed = encode(&offers.iter().map(|(name, cost)| (name.clone(), classes(cost))).collect::<Listed>());
        Self { signature: sign(key, &[CONTEXT, &to.0, &advert.expires.to_be_bytes(), &listed]), listed }
    }

    /// A class that this version does not know counts as the dearest.
    pub fn verify(&self, advert: &Advert, to: NodeId) -> Result<Offers, Fault> {
        verify(advert.node_id, &[CONTEXT, &to.0, &advert.expires.to_be_bytes(), &self.listed], &self.signature)?;
        let offers = decode::<Listed>(&self.listed)?.into_iter().map(|(name, (metered, bandwidth, latency))| {
            let bandwidth = bandwidth.parse().unwrap_or(BandwidthClass::Low);
            let cost = ServiceCost { metered, bandwidth, latency: latency.parse().unwrap_or(LatencyClass::High) };
            Advert::is_key(&name).then_some((name, cost)).ok_or(Fault::Malformed)
        });
        offers.collect()
    }

    pub fn size(&self) -> usize {
        self.listed.len()
    }
}
