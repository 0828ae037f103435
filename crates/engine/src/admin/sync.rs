//! Replacing the set of resources that Kubernetes owns. Unlike an apply, one that is refused holds up no other.

use std::collections::{HashMap, HashSet};

use switchyard_api::{Held, Hindered, Refused, Synced, WriteOptions};
use switchyard_model::{Owner, Resource, ResourceKey, Whole};

use super::planning::{Census, Owners, Swap, belongs_to, clash, fault, routes_in_files};
use crate::{Engine, Entry, Result, Served};

fn own_entries(served: &Served) -> impl Iterator<Item = &Entry> {
    served.applied.entries.iter().filter(|entry| entry.owner == Owner::Kubernetes)
}

/// The faults of one resource that an answer lists.
const LISTED_FAULTS: usize = 8;

fn hindered(whole: &Whole<'_>, resource: &Resource) -> Option<Hindered> {
    let hindrances = whole.hindrances(resource);
    let faults = hindrances.iter().take(LISTED_FAULTS).map(|(_, problem)| fault(problem)).collect();
    Some(Hindered { cause: hindrances.first()?.0, resource: resource.key(), faults })
}

fn plan_sync<'a>(owners: &Owners<'a>, put: &'a [Entry], wanted: &HashSet<ResourceKey>) -> (Swap, Vec<Refused>) {
    let before: HashMap<_, _> = own_entries(owners.served).map(|entry| (entry.resource.key(), entry)).collect();
    let stays = |owner: Owner, resource: &Resource| owner != Owner::Kubernetes || wanted.contains(&resource.key());
    let staying = || owners.served.owned().filter(|(owner, resource)| stays(*owner, resource));
    let mut census = Census::of(staying().map(|(_, resource)| resource));
    let (mut taken_in, mut refused) = (Vec::<&Entry>::new(), Vec::new());
    for entry in put {
        let resource = entry.resource.key();
        // What is in force keeps its place, and of newcomers the first gets it.
        let newcomers = taken_in.iter().map(|entry| (entry.owner, &entry.resource));
        let taken = owners.other_than(Owner::Kubernetes, &resource).map(|owner| belongs_to(&resource, owner));
        let earlier = before.get(&resource).copied();
        if let Some(message) = taken.or_else(|| clash(&entry.resource, staying().chain(newcomers))) {
            refused.push(Refused { message, conflict: true, cause: None, resource });
        } else if let Some(problem) = earlier.is_none().then(|| census.admit(&resource)).flatten() {
            refused.push(Refused { message: fault(&problem), conflict: false, cause: None, resource });
        } else if earlier != Some(entry) {
            taken_in.push(entry);
        }
    }
    let mut swap = Swap { put: Vec::new(), delete: before.into_keys().filter(|key| !wanted.contains(key)).collect() };
    if taken_in.is_empty() {
        return (swap, refused);
    }
    let newcomers = taken_in.iter().map(|entry| &entry.resource);
    let (whole, _) = owners.whole(newcomers, |entry| !stays(entry.owner, &entry.resource));
    for entry in taken_in {
        // A Policy is stored whatever its targets are, since its other rules may be all that protects a route.
        match hindered(&whole, &entry.resource).filter(|hindered| hindered.cause.shuts_out()) {
            Some(Hindered { resource, cause, faults }) => {
                refused.push(Refused { resource, conflict: false, cause: Some(cause), message: faults.join(". ") });
            }
            None => swap.put.push(entry.clone()),
        }
    }
    (swap, refused)
}

impl Engine {
    /// Stores `put`, which the caller has validated, and deletes Kubernetes's other resources but for `keep`.
    pub async fn sync(
        &self,
        put: &[Entry],
        keep: &[ResourceKey],
        options: WriteOptions,
        actor: &str,
    ) -> Result<Synced> {
        let wanted: HashSet<_> = put.iter().map(|entry| entry.resource.key()).chain(keep.iter().cloned()).collect();
        let routes_in_other_files = &routes_in_files(&self.live_routers().await?);
        let plan = |owners: &Owners<'_>| Ok(plan_sync(owners, put, &wanted));
        let (refused, (generation, mut lagging_routers)) = self.write(options, actor, plan).await?;

        let served = self.served();
        if served.applied.generation != generation {
            // The list below is of another generation, so nothing in it is known to be served everywhere.
            lagging_routers.push(self.router.clone());
        }
        let (whole, _) = Owners { served: &served, routes_in_other_files }.whole([], |_| false);
        let held = |entry: &Entry| Held { resource: entry.resource.key(), revision: entry.revision.clone() };
        Ok(Synced {
            generation: served.applied.generation,
            in_force: own_entries(&served).filter(|entry| !served.ignores(&entry.resource)).map(held).collect(),
            refused,
            hindered: own_entries(&served).filter_map(|entry| hindered(&whole, &entry.resource)).collect(),
            lagging_routers,
        })
    }
}
