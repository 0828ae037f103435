//! What a plugin has said about itself, and what follows for its lane and its status. No I/O and no clock.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use switchyard_api::{Gauge, PluginCapabilities, PluginHealth, PluginStatus};
use switchyard_engine::{Link, outlet_of};
use switchyard_model::{AdapterSpec, Period, limits::MAX_WINDOW};
use switchyard_plugin_protocol::{Capabilities, Health, HealthReport, Hello};
use switchyard_routing::airtime::{Budget, Class, Tariffs};

use crate::{handshake::Agreed, translate};

/// A v1 plugin queues whatever it is sent, where nothing can overtake or recall it.
const DEFAULT_WINDOW: u32 = 8;
/// A send on the Python SDK may block for half of this.
const DEFAULT_SEND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_GAUGES: usize = 32;
const MAX_LABEL_CHARS: usize = 64;
const MAX_DETAIL_CHARS: usize = 256;

pub(crate) struct Profile {
    window: Option<u32>,
    capabilities: Capabilities,
    tariffs: Option<Arc<Tariffs>>,
    status: PluginStatus,
    pub(crate) draining: bool,
}

impl Profile {
    pub(crate) fn new(hello: &Hello, agreed: Agreed) -> Self {
        let status = PluginStatus {
            health: if agreed.health { PluginHealth::Down } else { PluginHealth::Healthy },
            version: Some(one_line(&hello.version, MAX_LABEL_CHARS)),
            extensions: agreed.names(),
            ..PluginStatus::default()
        };
        let window = hello.window.filter(|_| agreed.credit);
        Self { window, capabilities: hello.capabilities, tariffs: None, status, draining: false }
    }

    pub(crate) fn take_health(&mut self, HealthReport { state, detail, capabilities, airtime }: HealthReport) {
        self.status.health = match state {
            Health::Healthy => PluginHealth::Healthy,
            Health::Degraded => PluginHealth::Degraded,
            Health::Down => PluginHealth::Down,
        };
        self.status.detail = detail.map(|detail| one_line(&detail, MAX_DETAIL_CHARS));
        self.capabilities = capabilities.unwrap_or(self.capabilities);
        self.tariffs = airtime.map(|airtime| translate::tariffs(airtime).into()).or(self.tariffs.take());
    }

    pub(crate) fn take_gauges(&mut self, gauges: BTreeMap<String, f64>, now: Timestamp) {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let label = |name: &str| name.chars().take(MAX_LABEL_CHARS).map(plain).collect();
        let finite = gauges.into_iter().filter(|(_, value)| value.is_finite()).take(MAX_GAUGES);
        self.status.gauges = finite.map(|(name, value)| (label(&name), Gauge { value, age_secs: 0 })).collect();
        self.status.gauges_at = Some(now);
    }

    pub(crate) fn description(&self, name: &str, spec: &AdapterSpec) -> (Link, PluginStatus) {
        let (link, mut status) = (self.link(name, spec), self.status());
        if spec.airtime.is_some() && link.tariffs.is_none() && link.backend_up {
            let detail = "its airtime is not budgeted, since it does not say what messages cost; set airtime.bitRate";
            (status.health, status.detail) = (PluginHealth::Degraded, Some(detail.to_owned()));
        }
        if status.health == PluginHealth::Healthy
            && let Some(detail) = link.tariffs.as_ref().and_then(|tariffs| unaffordable(tariffs, spec))
        {
            (status.health, status.detail) = (PluginHealth::Degraded, Some(one_line(&detail, MAX_DETAIL_CHARS)));
        }
        (link, status)
    }

    fn link(&self, name: &str, spec: &AdapterSpec) -> Link {
        Link {
            emergency_window: 0,
            outlet: outlet_of(&self.status(), spec.transport_limits(name)),
            sends_parts: true,
            window: spec.window.or(self.window).unwrap_or(DEFAULT_WINDOW).clamp(1, MAX_WINDOW) as usize,
            send_timeout: spec.send_timeout.map_or(DEFAULT_SEND_TIMEOUT, Period::get),
            backend_up: self.status.health != PluginHealth::Down,
            draining: self.draining,
            tariffs: self.tariffs.clone().or_else(|| Tariffs::configured(spec.airtime.as_ref()?).map(Arc::new)),
        }
    }

    fn status(&self) -> PluginStatus {
        PluginStatus { capabilities: Some(self.reported()), ..self.status.clone() }
    }

    fn reported(&self) -> PluginCapabilities {
        let Capabilities { text, direct_messages, groups, attachments, receipts, presence, max_payload, .. } =
            self.capabilities;
        let Capabilities { location, reactions, replies, edits, .. } = self.capabilities;
        PluginCapabilities {
            text,
            direct_messages,
            groups,
            attachments,
            location,
            reactions,
            edits,
            replies,
            receipts,
            presence,
            max_payload,
        }
    }
}

/// Says so if even the shortest message to some endpoint would be dead-lettered for its airtime.
fn unaffordable(tariffs: &Tariffs, spec: &AdapterSpec) -> Option<String> {
    let limit_ms = Budget::of(&spec.airtime.clone().unwrap_or_default(), tariffs.legal_ms).limit_for(Class::Bulk);
    let (endpoint, tariff) = tariffs.by_endpoint.iter().find(|(_, tariff)| tariff.cost_ms(1) > limit_ms)?;
    let (cost, limit) = (tariff.cost_ms(1).div_ceil(1000), limit_ms / 1000);
    Some(format!("a message to {endpoint} can take {cost} s, and an hour has {limit} s for it; raise airtime.perHour"))
}

/// A plugin's words, fit for a status line.
fn one_line(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
