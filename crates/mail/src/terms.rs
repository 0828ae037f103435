//! What the configuration says of mail.

use std::{collections::HashMap, time::Duration};

use switchyard_engine::Served;
use switchyard_mail_protocol::{Address, NodeDid};
use switchyard_model::{MAIL_TYPE, Owner, Resource};

pub(crate) const DAY: Duration = Duration::from_secs(86_400);
const DEFAULT_BYTES: u64 = 1 << 30;
/// This backbone, as the home of a handle. No peer's name starts with `@`.
pub(crate) const HERE: &str = "@local";

/// The backbone that an artifact came from, as its link has proved.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) peer: String,
    pub(crate) node: NodeDid,
}

pub(crate) struct Terms {
    pub(crate) domains: Vec<String>,
    /// By domain. One that two peers claim has no home, and this backbone's own are its own.
    homes: HashMap<String, Option<String>>,
    pub(crate) max_mailbox_bytes: u64,
    pub(crate) max_vault_bytes: u64,
    pub(crate) consent_ttl: Duration,
    pub(crate) flight_ttl: Duration,
}

pub(crate) fn is_on(served: &Served) -> bool {
    served.service(MAIL_TYPE).is_some()
}

impl Terms {
    pub(crate) fn of(served: &Served) -> Option<Self> {
        let service = served.service(MAIL_TYPE)?;
        let (settings, mut homes) = (service.mail.as_ref()?, HashMap::new());
        let peers = served.owned().filter(|(_, it): &(Owner, _)| matches!(it, Resource::FederationPeer(_)));
        for (_, peer) in peers {
            for domain in peer.mail_domains() {
                let home = homes.entry(domain.clone()).or_insert_with(|| Some(peer.name().to_owned()));
                home.take_if(|other| other != peer.name());
            }
        }
        homes.extend(settings.domains.iter().map(|domain| (domain.clone(), Some(HERE.to_owned()))));
        Some(Self {
            domains: settings.domains.clone(),
            homes,
            max_mailbox_bytes: settings.max_mailbox_bytes.unwrap_or(DEFAULT_BYTES),
            max_vault_bytes: settings.max_vault_bytes.unwrap_or(DEFAULT_BYTES),
            consent_ttl: service.max_ttl.map_or(30 * DAY, |ttl| ttl.get()),
            flight_ttl: served.settings().ttl.default.get(),
        })
    }

    pub(crate) fn home_of(&self, address: &Address) -> Option<&str> {
        self.homes.get(address.domain())?.as_deref()
    }
}
