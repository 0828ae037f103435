//! Which allowances a copy draws on. Whether they have room is for [`Meter`](crate::Meter) to say.

use std::sync::Arc;

use switchyard_model::{Criteria, Endpoint, Kind, Quota, QuotaKey, QuotaSpec, Rate};

use crate::{
    RouteTable,
    criteria::{Copy, Test},
};

/// The rates of one Quota in one direction, or of one Policy.
#[derive(Debug, PartialEq)]
pub struct Limit {
    /// Such as `Quota/per-sender`.
    pub name: String,
    pub rates: Vec<Rate>,
    pub exempts_emergency: bool,
    /// All that goes to one endpoint draws on the same allowance, so when that is spent the whole queue may wait.
    pub is_blanket: bool,
    /// Each sender has an allowance of their own.
    pub is_personal: bool,
}

impl Limit {
    pub(crate) fn of_policy(name: &str, rate: Rate) -> Arc<Self> {
        let name = format!("{}/{name}", Kind::Policy);
        Arc::new(Self { name, rates: vec![rate], exempts_emergency: false, is_blanket: false, is_personal: false })
    }

    pub(crate) fn of_peer(name: &str, rate: Rate) -> Arc<Self> {
        let name = format!("{}/{name}", Kind::FederationPeer);
        Arc::new(Self { name, rates: vec![rate], exempts_emergency: true, is_blanket: true, is_personal: false })
    }
}

/// A draw on one allowance.
#[derive(Clone, PartialEq)]
pub struct Charge {
    pub limit: Arc<Limit>,
    /// Which of the limit's allowances. It may hold a native identity.
    pub key: Vec<u8>,
}

impl std::fmt::Debug for Charge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Charge").field("limit", &self.limit.name).finish_non_exhaustive()
    }
}

/// A bound on the deliveries that are owed, which every route and destination with the same `scope` shares.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct QueueCap {
    pub scope: Arc<str>,
    pub max: u64,
}

#[derive(Debug)]
pub(crate) struct QuotaEntry {
    name: String,
    pub(crate) spec: QuotaSpec,
    pub(crate) test: Test,
    pub(crate) ingress: Option<Arc<Limit>>,
    pub(crate) egress: Option<Arc<Limit>>,
}

fn push_part(key: &mut Vec<u8>, part: &str) {
    key.extend((part.len() as u32).to_be_bytes());
    key.extend(part.as_bytes());
}

impl QuotaEntry {
    /// `None` if this version cannot evaluate it.
    pub(crate) fn new(Quota { metadata, spec, .. }: &Quota) -> Option<Self> {
        let name = format!("{}/{}", Kind::Quota, metadata.name);
        let is_blanket = spec.r#match.as_ref().is_none_or(Criteria::is_about_destination_only)
            && spec.per.iter().all(|key| matches!(key, QuotaKey::Adapter | QuotaKey::Endpoint));
        let is_personal = spec.per.iter().any(|key| matches!(key, QuotaKey::Sender | QuotaKey::Pseudonym));
        let limit = |rates: &Vec<Rate>, exempts_emergency| {
            let limit = Limit { name: name.clone(), rates: rates.clone(), exempts_emergency, is_blanket, is_personal };
            (!rates.is_empty()).then(|| Arc::new(limit))
        };
        Some(Self {
            test: Test::new(spec.r#match.as_ref())?,
            ingress: limit(&spec.ingress, false),
            egress: limit(&spec.egress, spec.exempt_emergency),
            spec: spec.clone(),
            name,
        })
    }

    /// `side` is the source on the way in, and the destination on the way out.
    pub(crate) fn charge(&self, limit: &Arc<Limit>, copy: Copy<'_>, side: &Endpoint) -> Charge {
        let envelope = copy.case.envelope;
        let mut key = self.place_key(side);
        let mut add = |part: &str| push_part(&mut key, part);
        for per in &self.spec.per {
            match per {
                QuotaKey::Adapter | QuotaKey::Endpoint => {}
                QuotaKey::Route => add(&copy.route.name),
                QuotaKey::Type => add(&envelope.kind.to_ascii_lowercase()),
                QuotaKey::Sender => [envelope.source.adapter(), &envelope.sender].into_iter().for_each(&mut add),
                QuotaKey::Pseudonym => [&*copy.route.name, &copy.alias()].into_iter().for_each(&mut add),
            }
        }
        Charge { limit: limit.clone(), key }
    }

    /// The draw of whatever goes to `destination`, for a message that has no route here.
    pub(crate) fn blanket_charge(&self, table: &RouteTable, destination: &Endpoint) -> Option<Charge> {
        let limit =
            self.egress.as_ref().filter(|it| it.is_blanket && self.test.covers_destination(table, destination))?;
        Some(Charge { limit: limit.clone(), key: self.place_key(destination) })
    }

    fn place_key(&self, side: &Endpoint) -> Vec<u8> {
        let mut key = Vec::with_capacity(64);
        for (per, part) in [(QuotaKey::Adapter, side.adapter()), (QuotaKey::Endpoint, side.as_str())] {
            if self.spec.per.contains(&per) {
                push_part(&mut key, part);
            }
        }
        key
    }

    pub(crate) fn cap(&self, route: &str, destination: &Endpoint) -> Option<QueueCap> {
        let parts = self.spec.per.iter().filter_map(|per| match per {
            QuotaKey::Adapter => Some(destination.adapter()),
            QuotaKey::Endpoint => Some(destination.as_str()),
            QuotaKey::Route => Some(route),
            QuotaKey::Sender | QuotaKey::Pseudonym | QuotaKey::Type => None,
        });
        // No name has a control character.
        let scope = std::iter::once(self.name.as_str()).chain(parts).collect::<Vec<_>>().join("\n");
        Some(QueueCap { scope: scope.into(), max: self.spec.max_queued? })
    }
}
