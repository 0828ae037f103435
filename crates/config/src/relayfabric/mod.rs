//! `relayfabric.yaml`, as the specification or the reference implementation spells it.

mod features;
mod federation;
mod limits;
mod policies;
mod privacy;
mod resources;
mod settings;
mod transports;

use switchyard_model::Settings;

use crate::{
    check::Found,
    decode,
    field::{Dialect::Relayfabric, Field, Section},
    shape::TRUST_DOMAINS,
};

/// Whether the document has any key of this format. One without is most likely some other program's file.
pub(crate) fn is_relayfabric(root: &Field) -> bool {
    // The keys are known only by reading, so read a document that has none and holds no fault.
    let mut top = root.nothing().section(Relayfabric);
    read_sections(&mut top, &mut Vec::new());
    top.known().iter().any(|key| root.has_key(key)) || root.is_blank()
}

pub(crate) fn read<'a>(root: &Field<'a>, found: &mut Vec<Found<'a>>) -> Settings {
    let mut top = root.section(Relayfabric);
    let settings = read_sections(&mut top, found);
    top.finish();
    settings
}

fn read_sections<'a>(top: &mut Section<'a>, found: &mut Vec<Found<'a>>) -> Settings {
    let mut settings = settings::read(top);
    let identity_mode = privacy::read(&top.get("privacy"), &mut settings);
    let trust = Some(top.get("trust")).filter(|trust| !trust.is_blank());
    let trust = trust.and_then(|trust| decode::read(&trust, &TRUST_DOMAINS, Relayfabric));
    let defaults =
        resources::RouteDefaults { identity_mode, security_mode: privacy::default_mode(&top.get("security")), trust };
    features::refuse_unsupported(top);
    found.extend(resources::adapters(&top.get("plugins"), &top.get("transports")));
    found.extend(top.get("routes").items().filter_map(|route| resources::route(&route, &defaults)));
    found.extend(policies::read(&top.get("policies")));
    settings.queue = limits::read(top, found);

    let services = resources::public_services(&top.get("public_services"), &top.get("store_forward"));
    // In the reference implementation only `node.public` makes a node public.
    if services.iter().any(|service| service.resource.sole_service().is_none()) {
        settings.public.get_or_insert(false);
    }
    found.extend(services);
    found.extend(federation::read(&top.get("federation"), &mut settings.federation));
    federation::discovery(&top.get("discovery"), &mut settings);
    settings
}
