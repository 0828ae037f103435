//! What a change to the resources would do, and why it may not be made. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use switchyard_api::{Applied, Change, ResourceChange};
use switchyard_model::{Hindrance, Kind, Owner, Problem, Resource, ResourceKey, Whole, one_too_many};
use switchyard_store::RouterRecord;

use crate::{Deed, Entry, Error, Result, Served, audit::action_for, error::in_range};

const MAX_APPLIED_RESOURCES: usize = 50_000;
/// Each adapter costs every router a socket, and perhaps a process.
const MAX_APPLIED_ADAPTERS: usize = 500;

pub(super) fn fault(problem: &Problem) -> String {
    format!("{}: {}; {}", problem.field, problem.message, problem.remedy)
}

pub(super) fn describe(problem: &Problem) -> String {
    format!("{}: {}", problem.resource, fault(problem))
}

pub(super) fn warning((cause, problem): &(Hindrance, Problem)) -> String {
    let state = if cause.shuts_out() { " is not in force" } else { "" };
    format!("{}{state}: {}", problem.resource, fault(problem))
}

/// Counts resources by kind, to keep each within its limit.
pub(super) struct Census(HashMap<Kind, usize>);

impl Census {
    pub(super) fn of<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let mut counts = HashMap::new();
        resources.into_iter().for_each(|resource| *counts.entry(resource.kind()).or_default() += 1);
        Self(counts)
    }

    /// Counts a newcomer, if there is room for it.
    pub(super) fn admit(&mut self, key: &ResourceKey) -> Option<Problem> {
        let count = self.0.entry(key.kind).or_default();
        let refusal = one_too_many(key, *count);
        *count += usize::from(refusal.is_none());
        refusal
    }
}

/// Why `resource` cannot be in force beside `others`, if it cannot.
pub(super) fn clash<'a>(
    resource: &Resource,
    others: impl IntoIterator<Item = (Owner, &'a Resource)>,
) -> Option<String> {
    let mut others = resource.is_exclusive().then_some(others)?.into_iter();
    let (owner, Problem { message, remedy, .. }) =
        others.find_map(|(owner, other)| Some((owner, resource.rivalry(other)?)))?;
    let origin = match owner {
        Owner::File => "a node's configuration file",
        Owner::Api => "the API",
        Owner::Kubernetes => "Kubernetes",
    };
    Some(format!("{} is refused: {message}, from {origin}; {remedy}", resource.key()))
}

/// Why somebody else may not change a resource.
pub(super) fn belongs_to(key: &ResourceKey, owner: Owner) -> String {
    match owner {
        Owner::File => format!("{key} belongs to a node's configuration file; change it there and reload"),
        Owner::Api => format!("{key} was applied through the API; delete it there, or use another name"),
        Owner::Kubernetes => format!("{key} belongs to Kubernetes; change it with kubectl, or use another name"),
    }
}

/// Who owns each name, as far as this router knows and the others have said.
pub(super) struct Owners<'a> {
    pub(super) served: &'a Served,
    pub(super) routes_in_other_files: &'a HashSet<String>,
}

impl<'a> Owners<'a> {
    /// The configuration and its resources, as they would be with `put` stored and the entries that are gone deleted.
    pub(super) fn whole(
        &self,
        put: impl IntoIterator<Item = &'a Resource>,
        is_gone: impl Fn(&Entry) -> bool,
    ) -> (Whole<'a>, Vec<&'a Resource>) {
        let applied = self.served.applied.entries.iter().filter(|entry| !is_gone(entry)).map(|entry| &entry.resource);
        // Of two with one name the later counts, so the file hides what is applied.
        let all = applied.chain(put).chain(&self.served.local.resources);
        let by_name: BTreeMap<_, _> = all.map(|resource| ((resource.kind(), resource.name()), resource)).collect();
        let resources: Vec<_> = by_name.into_values().collect();
        let whole = Whole::of(self.served.settings(), resources.iter().copied());
        (whole.with_routes(self.routes_in_other_files.iter().map(String::as_str)), resources)
    }

    /// Whoever has the name, unless that is `asking`.
    pub(super) fn other_than(&self, asking: Owner, key: &ResourceKey) -> Option<Owner> {
        let elsewhere = key.kind == Kind::Route && self.routes_in_other_files.contains(&key.name);
        let owner = self.served.resources.get(key).map(|(owner, _)| *owner);
        owner.filter(|&owner| owner != asking).or(elsewhere.then_some(Owner::File))
    }
}

/// What a write stores and deletes.
#[derive(Default)]
pub(super) struct Swap {
    pub(super) put: Vec<Entry>,
    pub(super) delete: Vec<ResourceKey>,
}

impl Swap {
    pub(super) fn deeds(&self, actor: &str, before: &Served) -> Vec<Deed> {
        let generation = before.applied.generation + 1;
        let deed = |key: &ResourceKey, how| {
            Deed::new(actor, action_for(key.kind), key, format!("{how} in generation {generation}"))
        };
        let put = self.put.iter().map(|entry| entry.resource.key());
        let put = put.map(|key| deed(&key, if before.resources.contains_key(&key) { "configured" } else { "created" }));
        put.chain(self.delete.iter().map(|key| deed(key, "deleted"))).collect()
    }

    pub(super) fn check_limits(&self, served: &Served) -> Result<()> {
        let entries = served.applied.entries.iter().chain(&self.put);
        let mut after: HashSet<_> = entries.map(|entry| entry.resource.key()).collect();
        self.delete.iter().for_each(|key| _ = after.remove(key));
        in_range("the number of applied resources", after.len(), 0, MAX_APPLIED_RESOURCES)?;
        let adapters = after.iter().filter(|key| key.kind == Kind::Adapter).count();
        in_range("the number of applied adapters", adapters, 0, MAX_APPLIED_ADAPTERS).map(drop)
    }
}

pub(super) fn routes_in_files(routers: &[RouterRecord]) -> HashSet<String> {
    routers.iter().flat_map(|router| router.file_routes.iter().cloned()).collect()
}

/// Why applied routes are not in force, for whoever has just changed the node's file.
pub(super) fn shut_out(served: &Served) -> Vec<String> {
    let whole = served.whole();
    let routes = served.owned().map(|(_, resource)| resource).filter(|resource| resource.kind() == Kind::Route);
    let absent = routes.filter(|route| served.routes.get(route.name()).is_none());
    let hindrances = absent.flat_map(|route| whole.hindrances(route));
    hindrances.filter(|(cause, _)| cause.shuts_out()).map(|hindrance| warning(&hindrance)).collect()
}

/// What a change through the API would do, or why it may not be made. The changes to `put` come first, in its order.
pub(super) fn plan_change(owners: &Owners<'_>, put: &[Resource], delete: &[ResourceKey]) -> Result<(Swap, Applied)> {
    let served = owners.served;
    let mut after: BTreeMap<_, _> = served.applied.entries.iter().map(|entry| (entry.resource.key(), entry)).collect();
    let taken =
        |key: &ResourceKey| owners.other_than(Owner::Api, key).map(|owner| Error::Conflict(belongs_to(key, owner)));
    let mut census = Census::of(served.owned().map(|(_, resource)| resource));
    let (mut swap, mut changes) = (Swap { put: Vec::new(), delete: delete.to_vec() }, Vec::new());
    for resource in put {
        let key = resource.key();
        taken(&key).map_or(Ok(()), Err)?;
        clash(resource, served.owned()).map_or(Ok(()), |message| Err(Error::Conflict(message)))?;
        let change = match after.get(&key) {
            None => census.admit(&key).map_or(Ok(Change::Created), |problem| Err(Error::Invalid(vec![problem])))?,
            Some(before) if before.resource == *resource => Change::Unchanged,
            Some(_) => Change::Configured,
        };
        if change != Change::Unchanged {
            swap.put.push(Entry {
                owner: Owner::Api,
                resource: resource.clone(),
                revision: String::new(),
                token_sha256: None,
            });
        }
        changes.push(ResourceChange { kind: key.kind, name: key.name, change });
    }
    for key in delete {
        // One that a file hides can still be deleted.
        if after.remove(key).is_none_or(|entry| entry.owner != Owner::Api) {
            return Err(taken(key).unwrap_or_else(|| Error::NotFound(format!("there is no {key}"))));
        }
        changes.push(ResourceChange { kind: key.kind, name: key.name.clone(), change: Change::Deleted });
    }

    let (warnings, shut_out) = consequences(owners, put, delete)?;
    Ok((
        swap,
        Applied { generation: served.applied.generation, changes, warnings, shut_out, lagging_routers: Vec::new() },
    ))
}

/// Refuses what the node does not allow. What is only missing draws a warning, since it may be applied next.
/// Returns the warnings, and the routes that would no longer be in force.
fn consequences<'a>(
    owners: &Owners<'a>,
    put: &'a [Resource],
    delete: &[ResourceKey],
) -> Result<(Vec<String>, Vec<String>)> {
    let gone: HashSet<_> = delete.iter().collect();
    let (whole, all) = owners.whole(put, |entry| gone.contains(&entry.resource.key()));
    let (errors, mut hindrances): (Vec<_>, Vec<_>) = put
        .iter()
        .flat_map(|resource| whole.hindrances(resource))
        .partition(|(cause, _)| cause.shuts_out() || *cause == Hindrance::TargetNotExposed);
    if !errors.is_empty() {
        return Err(Error::Invalid(errors.into_iter().map(|(_, problem)| problem).collect()));
    }
    let touches = |kind| put.iter().any(|one| one.kind() == kind) || delete.iter().any(|key| key.kind == kind);
    // These can leave other people's resources dangling or shut out, so then all are checked.
    if touches(Kind::PublicService) || delete.iter().any(|key| key.kind != Kind::Route) {
        hindrances = all.into_iter().flat_map(|resource| whole.hindrances(resource)).collect();
    } else if !delete.is_empty() {
        let of_all = all.into_iter().flat_map(|resource| whole.hindrances(resource));
        hindrances.extend(of_all.filter(|(cause, _)| *cause == Hindrance::RouteNotFound));
    }
    let mut warnings: Vec<_> = hindrances.iter().map(warning).collect();
    let shut = hindrances.iter().filter(|(cause, _)| cause.shuts_out()).map(|(_, problem)| &problem.resource);
    let shut = shut.filter(|key| key.kind == Kind::Route && owners.served.routes.get(&key.name).is_some());
    let shut: BTreeSet<_> = shut.map(|key| key.name.clone()).collect();
    if !shut.is_empty() {
        warnings.push("what is queued for a route that is not in force is dead-lettered as ROUTE_REMOVED".to_owned());
    }
    if owners.served.routes.is_public() && !whole.is_public() {
        let message = "no PublicService offers routed messages now, so the node is private and every Route is in force";
        warnings.push(format!("{message}; set node.public to true to keep them shut out"));
    }
    let lack = whole.lack_of_limits().filter(|_| touches(Kind::PublicService) || touches(Kind::Quota));
    warnings.extend(lack.map(|(message, remedy)| format!("{message}; {remedy}")));
    Ok((warnings, shut.into_iter().collect()))
}
