//! `limits`, `transport_budgets`, `rate_limit` and `quotas`. Most become Quotas, each named after its block.

use switchyard_model::{
    ApiVersion, Criteria, Metadata, Period, QueueLimits, Quota, QuotaKey, QuotaSpec, Rate, Resource, SourcePattern,
    check_name, limits::MAX_ALLOWANCE_BYTES,
};

use super::resources;
use crate::{
    check::Found,
    decode,
    field::{Dialect::Relayfabric, Field, Section},
    shape::RATE,
};

const MINUTE: Period = Period::from_secs(60);
const HOUR: Period = Period::from_secs(3600);

pub(super) fn read<'a>(top: &mut Section<'a>, found: &mut Vec<Found<'a>>) -> QueueLimits {
    found.extend(top.get("quotas").items().filter_map(|quota| resources::quota(&quota)));
    found.extend(top.get("transport_budgets").entries().filter_map(|(plugin, field)| budget(plugin, field)));
    found.extend(top.get("rate_limit").entries().filter_map(|(plugin, field)| rate_limit(plugin, field)));
    limits(&top.get("limits"), found)
}

fn quota<'a>(name: &str, spec: QuotaSpec, block: Field<'a>) -> Found<'a> {
    let quota = Quota { api_version: ApiVersion::default(), metadata: Metadata::named(name), spec };
    Found::derived(Resource::Quota(quota), block)
}

fn limits<'a>(field: &Field<'a>, found: &mut Vec<Found<'a>>) -> QueueLimits {
    let defaults = QueueLimits::default();
    let mut limits = field.section(Relayfabric);
    found.extend(per_sender(limits.get("per_sender")));

    let [per_route, per_destination] = ["per_route", "per_destination"].map(|key| {
        let mut section = limits.get(key).section(Relayfabric);
        let bound = queue_max(&section.get("queue_max"));
        section.finish();
        bound
    });
    if let Some(max) = per_route.filter(|max| *max != QueueLimits::UNLIMITED) {
        let spec = QuotaSpec { per: vec![QuotaKey::Route], max_queued: Some(max), ..QuotaSpec::default() };
        found.push(quota("limits.per_route", spec, field.key("per_route")));
    }
    // A default must not cut short what the file allows a route.
    let per_destination = per_destination.unwrap_or(defaults.per_destination.max(per_route.unwrap_or_default()));

    let mut global = limits.get("global").section(Relayfabric);
    let total = queue_max(&global.get("queue_max")).unwrap_or(defaults.total);
    let min_free_disk_bytes = global.get("min_free_disk_bytes").whole(u64::MAX).unwrap_or(defaults.min_free_disk_bytes);
    if let Some(max) = allowance(&global.get("cas_max_bytes")) {
        let spec = QuotaSpec { max_stored_bytes: Some(max), ..QuotaSpec::default() };
        found.push(quota("limits.global", spec, field.key("global")));
    }
    global.finish();
    limits.finish();

    let pushback = total - total / 20;
    if per_destination.min(per_route.unwrap_or(u64::MAX)) >= pushback {
        let is_unlimited = total == QueueLimits::UNLIMITED;
        let below = if is_unlimited { "what the disk can hold".to_owned() } else { pushback.to_string() };
        field.warn(
            "one destination that is down could fill the node, and so hold back every sender",
            format!("set limits.per_destination.queue_max well below {below}"),
        );
    }
    QueueLimits { per_destination, total, min_free_disk_bytes }
}

fn per_sender(field: Field<'_>) -> Option<Found<'_>> {
    let mut section = field.section(Relayfabric);
    let messages = allowance(&section.get("messages_per_minute")).map(each_minute);
    let bytes = allowance(&section.get("bytes_per_hour"));
    let bytes = bytes.map(|bytes| Rate { bytes: Some(bytes), period: Some(HOUR), messages: None });
    section.finish();
    let ingress: Vec<_> = messages.into_iter().chain(bytes).collect();
    let spec = QuotaSpec { per: vec![QuotaKey::Sender], ingress, ..QuotaSpec::default() };
    (!spec.ingress.is_empty()).then(|| quota("limits.per_sender", spec, field))
}

fn budget<'a>(plugin: &str, field: Field<'a>) -> Option<Found<'a>> {
    let mut section = field.section(Relayfabric);
    let messages = section.require("messages_per_minute");
    section.finish();
    if messages.is_set() && messages.is_blank() || messages.whole(u64::MAX)? == 0 {
        return messages.refuse("a budget of nothing would stop every message", "use 1 or more, or remove the entry");
    }
    let spec = QuotaSpec {
        r#match: Some(Criteria { destinations: vec![all_of(plugin, &field)?], ..Criteria::default() }),
        egress: vec![each_minute(allowance(&messages)?)],
        exempt_emergency: true,
        ..QuotaSpec::default()
    };
    Some(quota(&format!("transport_budgets.{plugin}"), spec, field))
}

fn rate_limit<'a>(plugin: &str, field: Field<'a>) -> Option<Found<'a>> {
    let spec = QuotaSpec {
        r#match: Some(Criteria { sources: vec![all_of(plugin, &field)?], ..Criteria::default() }),
        ingress: vec![decode::read(&field, &RATE, Relayfabric)?],
        ..QuotaSpec::default()
    };
    Some(quota(&format!("rate_limit.{plugin}"), spec, field))
}

/// Every endpoint of a plugin.
fn all_of(plugin: &str, field: &Field) -> Option<SourcePattern> {
    match check_name(plugin) {
        Ok(()) => format!("{plugin}:#").parse().ok(),
        Err(remedy) => field.refuse("this cannot name a plugin", remedy),
    }
}

pub(super) fn each_minute(messages: u64) -> Rate {
    Rate { messages: Some(messages.try_into().unwrap_or(u32::MAX)), bytes: None, period: Some(MINUTE) }
}

/// 0 is no limit.
pub(super) fn allowance(field: &Field) -> Option<u64> {
    field.whole(u64::MAX).filter(|limit| *limit > 0).map(|limit| limit.min(MAX_ALLOWANCE_BYTES))
}

fn queue_max(field: &Field) -> Option<u64> {
    field
        .whole(u64::MAX)
        .map(|bound| if bound == 0 { QueueLimits::UNLIMITED } else { bound.min(QueueLimits::UNLIMITED) })
}
