//! `plugins`, `routes` and `public_services`, whose entries have the keys of their kind's `spec` in snake case.

use serde_json::{Map, Value};
use switchyard_model::{
    Adapter, AdapterSpec, ApiVersion, IdentityMode, Metadata, PublicService, Resource, Route, RouteSpec, nearest,
};

use super::{features, transports};
use crate::{
    check::Found,
    decode,
    diagnostic::quoted,
    field::{Dialect::Relayfabric, Field, Section},
    shape::{ADAPTER_SPEC, PUBLIC_SERVICE_SPEC, ROUTE_SPEC},
};

pub(super) fn route<'a>(field: &Field<'a>, default_mode: Option<IdentityMode>) -> Option<Found<'a>> {
    if !field.is_set() {
        return None;
    }
    let mut section = field.section(Relayfabric);
    let name = section.require("name");
    // These two have further spellings here.
    let shared = ROUTE_SPEC.iter().filter(|property| !["securityMode", "trust"].contains(&property.name.as_str()));
    let record = decode::properties(&mut section, shared);
    features::security_mode(&section.get("security_mode"));
    section.get("allow_gateway_decryption").flag();
    features::refuse_section(&section.get("trust"), "trust domains");
    section.finish();
    if !field.is_mapping() {
        return None;
    }

    let mut spec: RouteSpec = decode::typed(field, record)?;
    if let Some(mode) = default_mode.filter(|_| field.key("identity_mode").is_blank()) {
        spec.identity_mode = mode;
    }
    let metadata = Metadata::named(name.text().unwrap_or_default());
    let resource = Resource::Route(Route { api_version: ApiVersion::default(), metadata, spec });
    Some(Found { resource, name, spec: field.clone(), dialect: Relayfabric })
}

pub(super) fn public_service<'a>(field: &Field<'a>) -> Option<Found<'a>> {
    if !field.is_set() {
        return None;
    }
    let mut section = field.section(Relayfabric);
    let name = section.require("name");
    let record = decode::properties(&mut section, PUBLIC_SERVICE_SPEC.iter());
    section.finish();
    if !field.is_mapping() {
        return None;
    }
    let (metadata, spec) = (Metadata::named(name.text().unwrap_or_default()), decode::typed(field, record)?);
    let resource = Resource::PublicService(PublicService { api_version: ApiVersion::default(), metadata, spec });
    Some(Found { resource, name, spec: field.clone(), dialect: Relayfabric })
}

pub(super) fn adapters<'a>(plugins: &Field<'a>, transports: &Field) -> Vec<Found<'a>> {
    for (name, transport) in transports.entries().filter(|(name, _)| !plugins.has_key(name)) {
        let remedy = match nearest(name, plugins.entries().map(|(name, _)| name)) {
            Some(near) => format!("did you mean {near:?}?"),
            None => "add it under plugins; in a manifest, set spec.maxPayloadBytes".to_owned(),
        };
        transport.error(format!("this file has no plugin named {}", quoted(name)), remedy);
    }
    plugins.entries().filter_map(|(name, field)| adapter(name, field, &transports.key(name))).collect()
}

fn adapter<'a>(name: &str, field: Field<'a>, transport: &Field) -> Option<Found<'a>> {
    let mut section = field.section(Relayfabric);
    let mut spec: AdapterSpec = decode::typed(&field, decode::properties(&mut section, ADAPTER_SPEC.iter()))?;
    gather_settings(&section, &mut spec.config);
    spec.max_payload_bytes = transports::text_limit(name, transport, spec.max_payload_bytes);
    let resource =
        Resource::Adapter(Adapter { api_version: ApiVersion::default(), metadata: Metadata::named(name), spec });
    Some(Found { resource, name: field.clone(), spec: field, dialect: Relayfabric })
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
