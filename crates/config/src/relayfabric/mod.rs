//! `relayfabric.yaml`, as the specification or the reference implementation spells it.

mod features;
mod resources;
mod settings;
mod transports;

use switchyard_model::Settings;

use crate::{
    check::Found,
    field::{Dialect::Relayfabric, Field, Section},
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
    let settings = settings::read(top);
    let identity_mode = features::privacy(&top.get("privacy"));
    features::refuse_unsupported(top);
    found.extend(resources::adapters(&top.get("plugins"), &top.get("transports")));
    found.extend(top.get("routes").items().filter_map(|route| resources::route(&route, identity_mode)));
    found.extend(top.get("public_services").items().filter_map(|service| resources::public_service(&service)));
    settings
}
