//! What this node tells others that it offers, and what it believes of theirs.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use jiff::Timestamp;
use switchyard_api::{AdvertisedProtocol, AdvertisedSecurity, Advertisement, Discovery, Happening};
use switchyard_engine::Result;
use switchyard_federation_protocol::{
    Extension, Offers, SignedOffers,
    v1::{self, Advert, Protocol, Security},
};
use switchyard_link::Class;
use switchyard_model::{DiscoveryScope, NodeId, SecurityMode, TrustLevel};
use switchyard_routing::after;

use crate::{
    Federation, Node,
    link::{Link, printable},
    records::{self, Kept},
    roster::{Peer, Roster},
};

const LONGEST_KEPT: Duration = Duration::from_secs(86_400);
/// An adapter's name may say whose it is or where. Without a `protocol` or a `plugin` it is told only if it is one of these.
const NETWORKS: [&str; 9] =
    ["bitchat", "lxmf", "meshcore", "meshtastic", "mqtt", "nostr", "reticulum", "signal", "webhook"];

impl Kept for Advertisement {
    const KIND: &'static str = "advert";

    fn forget_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.expires).ok()
    }
}

/// What one peer is told, before it is dated and signed.
#[derive(PartialEq)]
pub(crate) struct Telling {
    advert: Advert,
    offers: Offers,
    lifetime: Duration,
}

fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_private() || v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

fn is_told(scope: DiscoveryScope, may_send: bool, from: IpAddr) -> bool {
    match scope {
        DiscoveryScope::Disabled => false,
        DiscoveryScope::Local => may_send && is_local(from),
        DiscoveryScope::Federation => may_send,
        DiscoveryScope::Public => true,
    }
}

fn protocols(roster: &Roster) -> BTreeMap<String, Protocol> {
    let protocol_of = |name: &String| {
        let declared = roster.served.adapter(name).filter(|adapter| adapter.enabled)?;
        let protocol = declared.protocol.as_ref().or(declared.plugin.as_ref());
        protocol
            .or(Some(name).filter(|name| NETWORKS.contains(&name.as_str())))
            .filter(|it| Advert::is_key(it))
            .cloned()
    };
    let mut protocols = BTreeMap::<String, Protocol>::new();
    for service in &roster.services {
        for (adapters, is_ingress) in [(&service.ingress, true), (&service.egress, false)] {
            for name in adapters.iter().filter_map(protocol_of) {
                let protocol = protocols.entry(name).or_default();
                (protocol.rx, protocol.tx, protocol.text) =
                    (protocol.rx || is_ingress, protocol.tx || !is_ingress, true);
            }
        }
    }
    protocols
}

/// The services whose routes `may_enter` accepts. Of two of one type, the first is the one that takes the messages.
fn offers(roster: &Roster, may_enter: impl Fn(&str) -> bool) -> Offers {
    let open =
        roster.services.iter().filter(|it| Advert::is_key(&it.r#type) && it.route.as_deref().is_some_and(&may_enter));
    open.rev().map(|service| (service.r#type.clone(), service.cost.unwrap_or_default())).collect()
}

fn shown(advert: Advert, offers: Offers, received_at: Option<Timestamp>) -> Advertisement {
    let Advert { rf_version, node_id, name, services, protocols, security, expires, .. } = advert;
    let Security { translate, signed, sealed, sealed_key } = security;
    let protocol =
        |Protocol { rx, tx, text, files, max_payload }| AdvertisedProtocol { rx, tx, text, files, max_payload };
    Advertisement {
        rf_version,
        node_id,
        name: printable(&name),
        services,
        protocols: protocols.into_iter().map(|(name, given)| (name, protocol(given))).collect(),
        security: AdvertisedSecurity { translate, signed, sealed, sealed_key: sealed_key.as_deref().map(printable) },
        expires,
        offers,
        received_at,
    }
}

impl Node {
    /// It is made of PublicServices and settings alone, so it cannot name an endpoint, a route or a person.
    fn undated_advert(&self, roster: &Roster) -> Advert {
        let (settings, types) = (roster.settings(), roster.services.iter().map(|service| service.r#type.as_str()));
        Advert {
            rf_version: 1,
            node_id: self.id,
            name: roster.served.settings().node_name.clone(),
            services: types
                .filter(|name| Advert::is_key(name))
                .chain(["federation"])
                .map(|name| (name.to_owned(), true))
                .collect(),
            protocols: protocols(roster),
            security: Security {
                translate: settings.minimum_security == SecurityMode::Gateway,
                signed: true,
                sealed: true,
                sealed_key: Some(self.reference_sealed_key.clone()),
            },
            expires: 0,
            sig: Vec::new(),
        }
    }

    pub(crate) fn signed_advert(&self, roster: &Roster) -> Advert {
        let expires = after(self.clock.now().agreed, roster.settings().advert_ttl.get()).as_second() + 1;
        let mut advert = Advert { expires, ..self.undated_advert(roster) };
        advert.sign(self.key());
        advert
    }

    /// An advertisement that `from` sent, if it holds. It says what a node offers, and never how far it is trusted.
    pub(crate) fn believe(
        &self,
        from: NodeId,
        mut advert: Advert,
        offers: Option<SignedOffers>,
        is_wanted: bool,
    ) -> Option<Advertisement> {
        let now = self.clock.now();
        let is_signed = is_wanted && advert.expires > now.agreed.as_second() && advert.verify(from).is_ok();
        let offers = match offers {
            _ if !is_signed => None,
            Some(offers) => {
                Some(offers).filter(|it| it.size() <= Advert::MAX_BYTES).and_then(|it| it.verify(&advert, self.id).ok())
            }
            None => Some(Offers::new()),
        };
        let Some(offers) = offers else {
            self.metrics.adverts.rejected.inc();
            return None;
        };
        self.metrics.adverts.received.inc();
        self.engine.emit(|| Happening::Advert { node_id: from, name: printable(&advert.name) });
        advert.expires = advert.expires.min(after(now.agreed, LONGEST_KEPT).as_second());
        Some(shown(advert, offers, Some(now.agreed)))
    }

    pub(crate) fn is_current(&self, advert: &Advertisement) -> bool {
        advert.expires > self.clock.now().agreed.as_second()
    }
}

impl Link {
    pub(crate) fn telling(&self, roster: &Roster, peer: &Peer) -> Option<Telling> {
        is_told(roster.settings().discovery, peer.may_send, self.sender.remote().ip()).then(|| Telling {
            advert: self.node.undated_advert(roster),
            offers: offers(roster, |route| peer.may_send && roster.entrance(peer, route).is_some()),
            lifetime: roster.settings().advert_ttl.get(),
        })
    }

    pub(crate) fn advertise(&self, roster: &Roster, telling: Option<&Telling>) {
        let Some(Telling { offers, .. }) = telling else {
            if self.is_extended {
                self.send(Class::Control, Extension::Withdraw);
            }
            return;
        };
        let advert = self.node.signed_advert(roster);
        let offers = self.is_extended.then(|| SignedOffers::new(self.node.key(), &advert, self.peer, offers));
        let frame = v1::Frame::Advert { advert: advert.into() };
        self.node.metrics.adverts.sent.inc();
        match offers {
            Some(offers) => self.send(Class::Control, Extension::Advert(frame.encode(), offers)),
            None => self.send(Class::Control, frame),
        }
    }
}

impl Federation {
    pub async fn discovery(&self) -> Result<Discovery> {
        let (node, roster) = (&self.node, Roster::load(&self.node.engine).await?);
        let mode = roster.settings().discovery;
        let ours = || {
            shown(
                node.signed_advert(&roster),
                offers(&roster, |route| roster.served.routes().get(route).is_some()),
                None,
            )
        };
        let mut peers = records::all::<Advertisement>(&node.engine).await?;
        peers.retain(|advert| {
            roster.with_id(advert.node_id).is_some_and(|peer| peer.spec.trust() != TrustLevel::Blocked)
        });
        let strangers =
            node.presence.strangers().into_iter().filter(|stranger| roster.with_id(stranger.node).is_none());
        peers.extend(strangers.filter_map(|stranger| stranger.advert));
        peers.retain(|advert| node.is_current(advert));
        peers.sort_by_key(|advert| advert.node_id);
        Ok(Discovery { mode, our_advert: (mode != DiscoveryScope::Disabled).then(ours), peers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scope_tells_whom_it_should() {
        let told = |scope| {
            [(true, "::ffff:192.168.1.9"), (true, "203.0.113.9"), (false, "127.0.0.1")]
                .map(|(may_send, from)| is_told(scope, may_send, from.parse().unwrap()))
        };
        assert_eq!(told(DiscoveryScope::Disabled), [false, false, false]);
        assert_eq!(told(DiscoveryScope::Local), [true, false, false]);
        assert_eq!(told(DiscoveryScope::Federation), [true, true, false]);
        assert_eq!(told(DiscoveryScope::Public), [true, true, true]);
    }
}
