//! Runs the model's validator, and leads each of its findings back to a line.

use std::{
    collections::{HashMap, HashSet},
    slice,
};

use switchyard_model::{Adapter, Owner, Problem, Resource, Settings, Severity, Whole, one_too_many, validate};

use crate::{
    diagnostic::Report,
    field::{Dialect, Field},
    limits::MAX_DIAGNOSTICS,
    shape::OTHER_SPELLINGS,
};

/// A resource, and where it was written.
pub(crate) struct Found<'a> {
    pub(crate) resource: Resource,
    pub(crate) name: Field<'a>,
    pub(crate) spec: Field<'a>,
    dialect: Dialect,
    /// It stands for a block such as `limits.per_sender`, whose keys are not those of its kind.
    is_derived: bool,
    /// Fields that were written outside `spec` or under another key, each by its path in a manifest.
    pub(crate) written_at: Vec<(&'static str, Field<'a>)>,
    /// A field that is kept as written although the validator refuses it, with a warning.
    pub(crate) tolerated: Option<&'static str>,
    /// Whether each value was read. One that was left out says nothing of what the author meant.
    is_complete: bool,
}

impl<'a> Found<'a> {
    pub(crate) fn new(resource: Resource, name: Field<'a>, spec: Field<'a>, dialect: Dialect) -> Self {
        let is_complete = !spec.is_faulty();
        Self { resource, name, spec, dialect, is_derived: false, written_at: Vec::new(), tolerated: None, is_complete }
    }

    pub(crate) fn derived(resource: Resource, block: Field<'a>) -> Self {
        Self { is_derived: true, ..Self::new(resource, block.clone(), block, Dialect::Relayfabric) }
    }

    /// The field that a manifest would call `path`.
    pub(crate) fn locate(&self, path: &str) -> Field<'a> {
        if let Some(field) = self.written_at.iter().find_map(|(at, field)| Some(field.descend(path.strip_prefix(at)?)))
        {
            return field;
        }
        let Some(in_spec) = path.strip_prefix("spec").filter(|_| !self.is_derived) else { return self.name.clone() };
        let Some(in_config) = in_spec.strip_prefix(".config") else {
            let at = |path: &str| self.spec.descend(&self.dialect.spell(path));
            let others = OTHER_SPELLINGS.iter().map(|(_, key, other)| at(&in_spec.replace(key, other)));
            return std::iter::once(at(in_spec)).chain(others).find(Field::is_set).unwrap_or_else(|| at(in_spec));
        };
        let (below, beside) = (self.spec.descend(in_spec), self.spec.descend(in_config));
        if !below.is_set() && beside.is_set() { beside } else { below }
    }

    fn report(&self, problems: Vec<Problem>) {
        // Finding a line takes time, which is wasted on what will not be shown.
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(|p| p.severity == Severity::Error);
        for problem in [errors, warnings].into_iter().flat_map(|list| list.into_iter().take(MAX_DIAGNOSTICS + 1)) {
            let field = self.locate(&problem.field);
            // "The policy does nothing" would only follow from a rule that was refused.
            if self.is_complete || !(field.is_mapping() && field.is_faulty()) {
                let is_tolerated = self.tolerated == Some(&problem.field);
                field.problem(if is_tolerated { Problem { severity: Severity::Warning, ..problem } } else { problem });
            }
        }
    }
}

pub(crate) fn each(all: &[Found], owner: Owner, report: &Report) {
    let (mut places, mut counts) = (HashMap::new(), HashMap::new());
    for found in all.iter().take_while(|_| !report.is_full()) {
        found.report(validate(slice::from_ref(&found.resource), owner));
        let key = found.resource.key();
        let count = counts.entry(key.kind).or_insert(0);
        found.report(one_too_many(&key, *count).into_iter().collect());
        *count += 1;
        if let Some(other) = places.insert(key.clone(), &found.name) {
            found.name.error(format!("{key} is already defined at {}", other.place()), "rename or remove one");
        }
    }
    let exclusive: Vec<_> = all.iter().filter(|found| found.resource.is_exclusive()).collect();
    for (place, found) in exclusive.iter().enumerate().take_while(|_| !report.is_full()) {
        found.report(Vec::from_iter(
            exclusive[..place].iter().find_map(|first| found.resource.rivalry(&first.resource)),
        ));
    }
}

/// Checks what holds only of a whole configuration, such as that each endpoint's adapter is in it.
///
/// `settings_root` is the document that the settings were read from.
pub(crate) fn whole(all: &[Found], settings: &Settings, settings_root: Option<&Field>, report: &Report) {
    let whole = Whole::of(settings, all.iter().map(|found| &found.resource));
    for found in all.iter().take_while(|_| !report.is_full()) {
        found.report(whole.hindrances(&found.resource).into_iter().map(|(_, problem)| problem).collect());
    }
    if let Some((message, remedy)) = whole.lack_of_limits().filter(|_| !report.has_errors()) {
        let is_routed = |found: &&Found| {
            matches!(found.resource, Resource::PublicService(_)) && found.resource.sole_service().is_none()
        };
        let switch = settings_root.map(|root| root.descend(".node.public")).filter(Field::is_set);
        if let Some(cause) = switch.or_else(|| all.iter().find(is_routed).map(|found| found.name.clone())) {
            cause.warn(message, remedy);
        }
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
