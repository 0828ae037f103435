//! A PublicService of the type `signals`, and a peer's relay.

use ed25519_dalek::VerifyingKey;

use super::{Report, public_service::check_confidential_url};
use crate::{
    PublicServiceSpec, SignalsPeer,
    limits::{AUTHORITY_TTLS, MAX_STATION_BYTES, SIGNALS_PER_SECOND},
    parse_hex_key, station_id, trust_domain,
};

impl Report<'_> {
    /// Returns whether the URL is https.
    fn station(&mut self, service_id: &str, url: &str, domain: Option<&str>) -> bool {
        match station_id(service_id) {
            None => {
                let remedy = format!("write it like did:web:signals.example.org, with up to {MAX_STATION_BYTES} bytes");
                self.error("spec.signals.serviceId", "this is not a did:web", remedy);
            }
            Some(id) if trust_domain(domain, &id).is_none() => {
                let remedy = "write it in lower case, like ak:trust_domain:example.org";
                self.error("spec.signals.trustDomain", "this is not a trust domain", remedy);
            }
            Some(_) => {}
        }
        let url = check_confidential_url(url, "who signals to whom");
        if let Err(fault) = &url {
            self.error("spec.signals.url", format!("the URL {fault}"), "write it like https://signals.example.org");
        }
        url.is_ok_and(|url| url.scheme() == "https")
    }

    pub(super) fn signals_service(&mut self, spec: &PublicServiceSpec) {
        self.own_service(spec);
        if spec.max_ttl.is_some() {
            self.error("spec.maxTtl", "a signal's class sets its longest life", "remove it");
        }
        let Some(given) = &spec.signals else {
            let remedy = "write signals: {serviceId: did:web:signals.example.org, url: https://signals.example.org}";
            return self.error("spec.signals", "the relay needs a name and an address", remedy);
        };
        self.station(&given.service_id, &given.url, given.trust_domain.as_deref());
        self.period("spec.signals.authorityTtl", given.authority_ttl, AUTHORITY_TTLS);
        self.number("spec.signals.devicePerSecond", given.device_per_second, SIGNALS_PER_SECOND);
        self.number("spec.signals.realmPerSecond", given.realm_per_second, SIGNALS_PER_SECOND);
        self.number("spec.signals.peerPerSecond", given.peer_per_second, SIGNALS_PER_SECOND);
        self.number("spec.signals.totalPerSecond", given.total_per_second, SIGNALS_PER_SECOND);
    }

    pub(super) fn signals_peer(&mut self, peer: &SignalsPeer) {
        let is_https = self.station(&peer.service_id, &peer.url, peer.trust_domain.as_deref());
        let key = parse_hex_key(&peer.public_key).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        if key.is_none_or(|key| key.is_weak()) {
            let remedy = "copy it from `switchyardctl signals status` on that backbone";
            self.error("spec.signals.publicKey", "this is not an Ed25519 public key in 64 hex digits", remedy);
        }
        match &peer.ca {
            Some(pem) if is_https => self.certificates("spec.signals.ca", pem),
            Some(_) => self.error("spec.signals.ca", "the URL is not https", "remove this, or change the URL"),
            None => {}
        }
    }
}
