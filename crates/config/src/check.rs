//! Runs the model's validator, and leads each of its findings back to a line.

use std::{
    collections::{HashMap, HashSet},
    slice,
};

use switchyard_model::{
    Adapter, Kind, Owner, Problem, Resource, Severity, second_dead_drop, unresolved_refs, validate, waits_for_dead_drop,
};

use crate::{
    diagnostic::Report,
    field::{Dialect, Field},
    limits::MAX_DIAGNOSTICS,
};

/// A resource, and where it was written.
pub(crate) struct Found<'a> {
    pub(crate) resource: Resource,
    pub(crate) name: Field<'a>,
    pub(crate) spec: Field<'a>,
    pub(crate) dialect: Dialect,
}

impl<'a> Found<'a> {
    /// The field that a manifest would call `path`.
    pub(crate) fn locate(&self, path: &str) -> Field<'a> {
        let Some(in_spec) = path.strip_prefix("spec") else { return self.name.clone() };
        let Some(in_config) = in_spec.strip_prefix(".config") else {
            return self.spec.descend(&self.dialect.spell(in_spec));
        };
        let (below, beside) = (self.spec.descend(in_spec), self.spec.descend(in_config));
        if !below.is_set() && beside.is_set() { beside } else { below }
    }

    fn report(&self, problems: Vec<Problem>) {
        // Finding a line takes time, which is wasted on what will not be shown.
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(|p| p.severity == Severity::Error);
        for problem in [errors, warnings].into_iter().flat_map(|list| list.into_iter().take(MAX_DIAGNOSTICS + 1)) {
            self.locate(&problem.field).problem(problem);
        }
    }
}

pub(crate) fn each(all: &[Found], owner: Owner, report: &Report) {
    let mut places = HashMap::new();
    for found in all.iter().take_while(|_| !report.is_full()) {
        found.report(validate(slice::from_ref(&found.resource), owner));
        let key = found.resource.key();
        if let Some(other) = places.insert(key.clone(), &found.name) {
            found.name.error(format!("{key} is already defined at {}", other.place()), "rename or remove one");
        }
    }
    let mut dead_drops = dead_drops(all);
    let Some(first) = dead_drops.next().map(|found| found.resource.key()) else { return };
    for found in dead_drops.filter(|found| found.resource.key() != first).take_while(|_| !report.is_full()) {
        found.report(vec![second_dead_drop(found.resource.key(), &first)]);
    }
}

fn dead_drops<'a, 'b>(all: &'b [Found<'a>]) -> impl Iterator<Item = &'b Found<'a>> {
    all.iter().filter(|found| found.resource.as_dead_drop().is_some())
}

/// Checks what holds only of a whole configuration, such as that each endpoint's adapter is in it.
pub(crate) fn whole(all: &[Found]) {
    let resources = all.iter().map(|found| &found.resource);
    let adapters = resources.filter(|resource| resource.kind() == Kind::Adapter).map(Resource::name).collect();
    for found in all {
        found.report(unresolved_refs(slice::from_ref(&found.resource), &adapters, Severity::Error));
    }
    if dead_drops(all).next().is_none() {
        all.iter().for_each(|found| found.report(waits_for_dead_drop(&found.resource)));
    }
    warn_of_disabled_destinations(all);
    all.iter().for_each(warn_of_unused_config);
}

/// Configuration never crosses the socket, so only an adapter that the node starts can be given any.
fn warn_of_unused_config(found: &Found) {
    let Resource::Adapter(Adapter { spec, .. }) = &found.resource else { return };
    if spec.enabled && spec.has_settings() && spec.plugin.is_none() && spec.command.is_none() && spec.pod.is_none() {
        let remedy = "set plugin or command; or whatever starts it must set RELAYFABRIC_PLUGIN_CONFIG";
        found.spec.warn("the node does not start this adapter, so it cannot hand it these settings", remedy);
    }
}

fn warn_of_disabled_destinations(all: &[Found]) {
    let is_disabled = |resource: &&Resource| matches!(resource, Resource::Adapter(adapter) if !adapter.spec.enabled);
    let disabled: HashSet<_> =
        all.iter().map(|found| &found.resource).filter(is_disabled).map(Resource::name).collect();
    for found in all {
        let Resource::Route(route) = &found.resource else { continue };
        for (index, destination) in route.spec.destinations.iter().enumerate() {
            if disabled.contains(destination.adapter()) {
                let message =
                    format!("{:?} is disabled, so its messages wait until they expire", destination.adapter());
                found.locate(&format!("spec.destinations[{index}]")).warn(message, "enable it, or remove this entry");
            }
        }
    }
}
