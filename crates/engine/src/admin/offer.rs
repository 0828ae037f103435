//! What the node offers the public, and within which limits.

use switchyard_api::{GlobalLimits, Limits, PublicStatus, QueueLimit, SenderLimits, ServiceStatus, TransportBudget};
use switchyard_model::{QueueLimits, Rate, Resource};

use crate::Engine;

fn messages(rates: &[Rate]) -> u64 {
    rates.iter().find_map(|rate| rate.messages).map_or(0, u64::from)
}

impl Engine {
    pub fn public_status(&self) -> PublicStatus {
        let served = self.served();
        let service = |(owner, resource): (_, &Resource)| {
            let Resource::PublicService(service) = resource else { return None };
            Some(ServiceStatus {
                name: service.metadata.name.clone(),
                r#type: service.spec.r#type.clone(),
                ingress: service.spec.ingress.clone(),
                egress: service.spec.egress.clone(),
                identity_mode: service.spec.identity_mode.unwrap_or_default(),
                owner,
            })
        };
        PublicStatus { public: served.routes.is_public(), services: served.owned().filter_map(service).collect() }
    }

    /// Each block of a `relayfabric.yaml` has become a Quota of its own name.
    pub fn limits(&self) -> Limits {
        let served = self.served();
        let bound = |max| if max == QueueLimits::UNLIMITED { 0 } else { max };
        let QueueLimits { per_destination, total, .. } = served.settings().queue;
        let mut limits = Limits {
            per_destination: QueueLimit { queue_max: bound(per_destination) },
            global: GlobalLimits { queue_max: bound(total), cas_max_bytes: 0 },
            ..Limits::default()
        };
        for quota in served.local.resources.iter().filter_map(Resource::as_quota) {
            let spec = &quota.spec;
            match quota.metadata.name.split_once('.') {
                Some(("limits", "per_sender")) => {
                    let bytes_per_hour = spec.ingress.iter().find_map(|rate| rate.bytes).unwrap_or(0);
                    limits.per_sender = SenderLimits { messages_per_minute: messages(&spec.ingress), bytes_per_hour };
                }
                Some(("limits", "per_route")) => limits.per_route.queue_max = spec.max_queued.unwrap_or(0),
                Some(("limits", "global")) => limits.global.cas_max_bytes = spec.max_stored_bytes.unwrap_or(0),
                Some(("transport_budgets", plugin)) => {
                    limits
                        .transport_budgets
                        .insert(plugin.to_owned(), TransportBudget { messages_per_minute: messages(&spec.egress) });
                }
                _ => {}
            }
        }
        limits
    }
}
