//! `plugins`, `routes`, `quotas` and `public_services`, whose entries have the keys of their kind's `spec` in snake case.

use serde_json::{Map, Value};
use switchyard_model::{
    Adapter, AdapterSpec, ApiVersion, IdentityMode, Metadata, Period, PublicService, PublicServiceSpec, Quota,
    Resource, Route, RouteSpec, SecurityMode, TrustDomains, nearest,
};

use super::{features, privacy, transports};
use crate::{
    check::Found,
    decode,
    diagnostic::quoted,
    field::{Dialect::Relayfabric, Field, Section},
    shape::{ADAPTER_SPEC, PUBLIC_SERVICE_SPEC, QUOTA_SPEC, ROUTE_SPEC},
};

/// Reads one entry of a list: its name, and through `keys` the rest.
pub(super) fn entry<'a, T>(field: &Field<'a>, keys: impl FnOnce(&mut Section<'a>) -> T) -> Option<(Field<'a>, T)> {
    if !field.is_set() {
        return None;
    }
    let mut section = field.section(Relayfabric);
    let (name, read) = (section.require("name"), keys(&mut section));
    section.finish();
    field.is_mapping().then_some((name, read))
}

pub(super) fn metadata(name: &Field) -> Metadata {
    Metadata::named(name.text().unwrap_or_default())
}

/// What the file says of each of its routes that does not say otherwise.
pub(super) struct RouteDefaults {
    pub(super) identity_mode: Option<IdentityMode>,
    pub(super) security_mode: Option<SecurityMode>,
    pub(super) trust: Option<TrustDomains>,
}

pub(super) fn route<'a>(field: &Field<'a>, defaults: &RouteDefaults) -> Option<Found<'a>> {
    let (name, (security_mode, record)) = entry(field, |section| {
        // It has further spellings here.
        let mode = privacy::security_mode(&section.get("security_mode"));
        (mode, decode::properties(section, ROUTE_SPEC.iter().filter(|property| property.name != "securityMode")))
    })?;
    let mut spec: RouteSpec = decode::typed(field, record)?;
    if let Some(mode) = defaults.identity_mode.filter(|_| field.key("identity_mode").is_blank()) {
        spec.identity_mode = mode;
    }
    spec.security_mode = security_mode.or(defaults.security_mode);
    spec.trust = spec.trust.or_else(|| defaults.trust.clone());
    let resource = Resource::Route(Route { api_version: ApiVersion::default(), metadata: metadata(&name), spec });
    Some(Found::new(resource, name, field.clone(), Relayfabric))
}

pub(super) fn quota<'a>(field: &Field<'a>) -> Option<Found<'a>> {
    let (name, record) = entry(field, |section| decode::properties(section, QUOTA_SPEC.iter()))?;
    let (metadata, spec) = (metadata(&name), decode::typed(field, record)?);
    let resource = Resource::Quota(Quota { api_version: ApiVersion::default(), metadata, spec });
    Some(Found::new(resource, name, field.clone(), Relayfabric))
}

/// `node_wide` is the `store_forward` of each routed service that has none.
pub(super) fn public_services<'a>(list: &Field<'a>, node_wide: &Field) -> Vec<Found<'a>> {
    let max_ttl = store_forward(node_wide);
    let services: Vec<_> = list.items().filter_map(|service| public_service(&service, max_ttl)).collect();
    if max_ttl.is_some() && services.iter().all(|service| service.resource.sole_service().is_some()) {
        let message = "this limits the routed services under public_services, and there is none";
        node_wide.error(message, "set maxTtl in each PublicService, or ttl.default for every message");
    }
    services
}

fn public_service<'a>(field: &Field<'a>, node_wide: Option<Period>) -> Option<Found<'a>> {
    let (name, (record, max_ttl)) = entry(field, |section| {
        (decode::properties(section, PUBLIC_SERVICE_SPEC.iter()), store_forward(&section.get("store_forward")))
    })?;
    let mut spec: PublicServiceSpec = decode::typed(field, record)?;
    if max_ttl.zip(spec.max_ttl).is_some_and(|(one, other)| one != other) {
        field.key("max_ttl").error("store_forward gives another time", "keep one of the two");
    }
    spec.max_ttl = spec.max_ttl.or(max_ttl).or(node_wide.filter(|_| spec.sole_name().is_none()));
    let service = PublicService { api_version: ApiVersion::default(), metadata: metadata(&name), spec };
    Some(Found::new(Resource::PublicService(service), name, field.clone(), Relayfabric))
}

/// Returns its `max_ttl`.
fn store_forward(field: &Field) -> Option<Period> {
    let mut section = field.section(Relayfabric);
    features::only(&section.get("enabled"), true, "forwarding without storing");
    let max_ttl = section.get("max_ttl");
    section.finish();
    match max_ttl.period()? {
        period if period.get().as_secs() == 0 => max_ttl.refuse("the time is under a second", "use 1s or more"),
        period => Some(period),
    }
}

pub(super) fn adapters<'a>(plugins: &Field<'a>, transports: &Field) -> Vec<Found<'a>> {
    for (name, transport) in transports.entries().filter(|(name, _)| !plugins.has_key(name)) {
        let remedy = match nearest(name, plugins.entries().map(|(name, _)| name)) {
            Some(near) => format!("did you mean {near:?}?"),
            None => "add it under plugins; in a manifest, set spec.transport".to_owned(),
        };
        transport.error(format!("this file has no plugin named {}", quoted(name)), remedy);
    }
    plugins.entries().filter_map(|(name, field)| adapter(name, field, &transports.key(name))).collect()
}

fn adapter<'a>(name: &str, field: Field<'a>, transport: &Field) -> Option<Found<'a>> {
    let mut section = field.section(Relayfabric);
    let mut spec: AdapterSpec = decode::typed(&field, decode::properties(&mut section, ADAPTER_SPEC.iter()))?;
    gather_settings(&section, &mut spec.config);
    if spec.transport.is_some() && !transport.is_blank() {
        transport.error("the plugin has a transport of its own", "keep one of the two");
    }
    spec.transport = spec.transport.or_else(|| transports::read(transport));
    let resource =
        Resource::Adapter(Adapter { api_version: ApiVersion::default(), metadata: Metadata::named(name), spec });
    Some(Found::new(resource, field.clone(), field, Relayfabric))
}

/// The specification writes a plugin's own settings beside `enabled`, so every other key there belongs to `config`.
fn gather_settings(section: &Section, config: &mut Value) {
    let has_config = !config.is_null();
    for (key, field) in section.rest().filter(|(key, _)| !key.starts_with("x-")) {
        let message = "unknown key, which is handed to the plugin as part of its config";
        if let Some(near) = nearest(key, section.known()) {
            field.warn(message, format!("did you mean {near:?}? If not, move it under config"));
        } else if has_config {
            field.warn(message, "move it under config, or remove it");
        }
        if config.is_null() {
            *config = Map::new().into();
        }
        match config.as_object_mut() {
            Some(settings) if !settings.contains_key(key) => _ = settings.insert(key.to_owned(), decode::any(&field)),
            Some(_) => field.error("the setting is also under config", "keep one of the two"),
            None => field.error("the setting cannot join a config that is no mapping", "remove it"),
        }
    }
}
