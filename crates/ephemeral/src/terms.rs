//! What the configuration says of signals.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use switchyard_engine::{Error, Served, lock};
use switchyard_ephemeral_protocol::{Code, CoreId, PublicKey, Refusal};
use switchyard_model::{FederationPeer, SIGNALS_TYPE, TrustLevel, parse_hex_key, station_id, trust_domain};
use url::Url;

use crate::Relay;

#[derive(Clone, PartialEq)]
pub(crate) struct Station {
    pub(crate) id: CoreId,
    pub(crate) key: PublicKey,
    /// With no slash at its end, and spelled as both ends sign it.
    pub(crate) base_url: String,
    pub(crate) trust_domain: String,
}

impl Station {
    fn new(service_id: &str, key: PublicKey, url: &str, domain: Option<&str>) -> Option<Self> {
        let id = station_id(service_id)?;
        Some(Self {
            trust_domain: trust_domain(domain, &id)?,
            id: id.parse().ok()?,
            key,
            base_url: Url::parse(url.trim()).ok()?.as_str().trim_end_matches('/').to_owned(),
        })
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Peer {
    pub(crate) name: String,
    pub(crate) station: Station,
    pub(crate) ca: Option<String>,
}

impl Peer {
    fn of(peer: &FederationPeer) -> Option<Self> {
        let given = peer.spec.signals.as_ref().filter(|_| peer.spec.trust() >= TrustLevel::Verified)?;
        let key = PublicKey(parse_hex_key(&given.public_key)?);
        let station = Station::new(&given.service_id, key, &given.url, given.trust_domain.as_deref())?;
        Some(Self { name: peer.metadata.name.clone(), station, ca: given.ca.clone() })
    }
}

pub(crate) struct Terms {
    pub(crate) own: Station,
    pub(crate) peers: HashMap<CoreId, Peer>,
    pub(crate) authority_ttl: Duration,
    pub(crate) device_per_second: u32,
    pub(crate) realm_per_second: u32,
    pub(crate) peer_per_second: u32,
    pub(crate) total_per_second: u32,
}

impl Terms {
    fn of(served: &Served, key: PublicKey) -> Option<Self> {
        let given = served.service(SIGNALS_TYPE)?.signals.as_ref()?;
        let own = Station::new(&given.service_id, key, &given.url, given.trust_domain.as_deref())?;
        let peers = served.owned().filter_map(|(_, resource)| Peer::of(resource.as_peer()?));
        Some(Self {
            peers: peers.filter(|it| it.station.id != own.id).map(|it| (it.station.id.clone(), it)).collect(),
            own,
            authority_ttl: given.authority_ttl.map_or(Duration::from_secs(120), |ttl| ttl.get()),
            device_per_second: given.device_per_second.unwrap_or(50),
            realm_per_second: given.realm_per_second.unwrap_or(500),
            peer_per_second: given.peer_per_second.unwrap_or(500),
            total_per_second: given.total_per_second.unwrap_or(1000),
        })
    }

    pub(crate) fn peer_named(&self, name: &str) -> Option<&Peer> {
        self.peers.values().find(|peer| peer.name == name)
    }

    pub(crate) fn knows(&self, station: &CoreId) -> bool {
        *station == self.own.id || self.peers.contains_key(station)
    }
}

/// With the configuration that they are of.
#[derive(Default)]
pub(crate) struct Cached(Weak<Served>, Option<Arc<Terms>>);

#[derive(Debug, thiserror::Error)]
#[error("this node relays no signals; a PublicService of the type signals opens the relay")]
pub(crate) struct Off;

impl From<Off> for Error {
    fn from(off: Off) -> Self {
        Self::NotFound(off.to_string())
    }
}

impl From<Off> for Refusal {
    fn from(off: Off) -> Self {
        Code::NotFound.because(off)
    }
}

impl Relay {
    pub(crate) fn terms(&self) -> Result<Arc<Terms>, Off> {
        let (served, mut cached) = (self.engine.served(), lock(&self.terms));
        if !cached.0.ptr_eq(&Arc::downgrade(&served)) {
            *cached = Cached(Arc::downgrade(&served), Terms::of(&served, PublicKey::of(&self.key)).map(Arc::new));
        }
        cached.1.clone().ok_or(Off)
    }

    /// Waits for terms in which `find` finds something.
    pub(crate) async fn once<T>(&self, find: impl Fn(&Terms) -> Option<T>) -> T {
        let mut changes = self.engine.watch_served();
        loop {
            if let Some(found) = self.terms().ok().and_then(|terms| find(&terms)) {
                return found;
            }
            let _the_engine_outlives_it = changes.changed().await;
        }
    }
}
