//! Replacing the set of resources that Kubernetes owns. Unlike an apply, one that is refused holds up no other.

use std::collections::{HashMap, HashSet};

use switchyard_api::{Held, Refused, Synced, WriteOptions};
use switchyard_model::{Owner, Resource, ResourceKey};

use super::resources::{Owners, Swap, belongs_to, clash};
use crate::{Engine, Entry, Result, Served};

fn own_entries(served: &Served) -> impl Iterator<Item = &Entry> {
    served.applied.entries.iter().filter(|entry| entry.owner == Owner::Kubernetes)
}

impl Engine {
    /// Stores `put`, which the caller has validated, and deletes Kubernetes's other resources but for `keep`.
    pub async fn sync(&self, put: &[Entry], keep: &[ResourceKey], options: WriteOptions) -> Result<Synced> {
        let wanted: HashSet<_> = put.iter().map(|entry| entry.resource.key()).chain(keep.iter().cloned()).collect();
        let plan = |owners: &Owners<'_>| {
            let mut after: HashMap<_, _> =
                own_entries(owners.served).map(|entry| (entry.resource.key(), entry)).collect();
            let (mut swap, mut refused) = (Swap::default(), Vec::new());
            let stays =
                |(owner, other): &(Owner, &Resource)| *owner != Owner::Kubernetes || wanted.contains(&other.key());
            for entry in put {
                let resource = entry.resource.key();
                // What is in force keeps its place, and of newcomers the first gets it.
                let newcomers = swap.put.iter().map(|entry| (entry.owner, &entry.resource));
                let taken = owners.other_than(Owner::Kubernetes, &resource).map(|owner| belongs_to(&resource, owner));
                if let Some(message) =
                    taken.or_else(|| clash(&entry.resource, owners.served.owned().filter(stays).chain(newcomers)))
                {
                    refused.push(Refused { message, conflict: true, resource });
                } else if after.insert(resource, entry) != Some(entry) {
                    swap.put.push(entry.clone());
                }
            }
            swap.delete = after.into_keys().filter(|key| !wanted.contains(key)).collect();
            let counts = (swap.put.len(), swap.delete.len());
            Ok((swap, (refused, counts)))
        };
        let ((refused, (stored, deleted)), (generation, mut lagging_routers)) = self.write(options, plan).await?;
        if !options.dry_run && stored + deleted > 0 {
            tracing::info!(generation, stored, deleted, "the operator changed resources");
        }

        let served = self.served();
        if served.applied.generation != generation {
            // The list below is of another generation, so nothing in it is known to be served everywhere.
            lagging_routers.push(self.router.clone());
        }
        let held = |entry: &Entry| Held { resource: entry.resource.key(), revision: entry.revision.clone() };
        Ok(Synced {
            generation: served.applied.generation,
            in_force: own_entries(&served).filter(|entry| !served.ignores(&entry.resource)).map(held).collect(),
            refused,
            adapters: served.adapters().map(|(name, ..)| name.to_owned()).collect(),
            has_dead_drop: served.dead_drop().is_some(),
            lagging_routers,
        })
    }
}
