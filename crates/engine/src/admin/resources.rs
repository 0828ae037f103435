//! Applying and deleting resources, and reloading the node's own file.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use switchyard_api::{Applied, Change, OwnedResource, Reloaded, ResourceChange, ResourceList, WriteOptions};
use switchyard_model::{Kind, LocalConfig, Owner, Problem, Resource, ResourceKey, Severity, unresolved_refs, validate};
use tokio::time::{Instant, sleep};

use crate::{
    Engine, Error, Result, Served,
    catalog::{ROUTER_SILENCE, seal},
    conveyor::Notice,
    error::in_range,
};

const MAX_APPLIED_RESOURCES: usize = 50_000;
/// Each adapter costs every router a socket, and perhaps a process.
const MAX_APPLIED_ADAPTERS: usize = 500;
/// Writers that lose the race for a generation try again this often.
const SWAP_ATTEMPTS: usize = 50;
const ROLLOUT_DEADLINE: Duration = Duration::from_secs(3);

fn describe(problem: &Problem) -> String {
    format!("{}: {}: {}; {}", problem.resource, problem.field, problem.message, problem.remedy)
}

fn adapter_names(served: &Served) -> BTreeSet<&str> {
    served.adapters().map(|(name, ..)| name).collect()
}

fn owned_by_file(key: &ResourceKey) -> Error {
    Error::Conflict(format!("{key} belongs to a node's configuration file; change it there and reload"))
}

impl Engine {
    pub async fn resources(&self) -> Result<ResourceList> {
        let served = self.refresh().await?;
        let adapters = adapter_names(&served);
        let item = |(owner, resource): &(Owner, Resource)| OwnedResource {
            owner: *owner,
            resource: resource.clone(),
            warnings: unresolved_refs(std::slice::from_ref(resource), &adapters, Severity::Warning)
                .iter()
                .map(describe)
                .collect(),
        };
        Ok(ResourceList { generation: served.applied.generation, items: served.resources.values().map(item).collect() })
    }

    pub async fn apply(&self, resources: Vec<Resource>, options: WriteOptions) -> Result<Applied> {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            validate(&resources, Owner::Api).into_iter().partition(|problem| problem.severity == Severity::Error);
        if !errors.is_empty() {
            return Err(Error::Invalid(errors));
        }
        let mut applied = self.change(&resources, &[], options).await?;
        applied.warnings.extend(warnings.iter().map(describe));
        Ok(applied)
    }

    pub async fn delete(&self, keys: Vec<ResourceKey>, options: WriteOptions) -> Result<Applied> {
        self.change(&[], &keys, options).await
    }

    async fn change(&self, put: &[Resource], delete: &[ResourceKey], options: WriteOptions) -> Result<Applied> {
        for router in
            self.store.routers_besides(&self.router).await?.iter().filter(|router| router.silent_for < ROUTER_SILENCE)
        {
            let in_its_file = |resource: &&Resource| {
                resource.kind() == Kind::Route && router.file_routes.iter().any(|route| route == resource.name())
            };
            if let Some(resource) = put.iter().find(in_its_file) {
                return Err(owned_by_file(&resource.key()));
            }
        }
        for _ in 0..SWAP_ATTEMPTS {
            let served = self.refresh().await?;
            let mut applied = plan_change(&served, put, delete, options)?;
            let changed = put.iter().zip(&applied.changes).filter(|(_, planned)| planned.change != Change::Unchanged);
            let stored: Vec<_> = changed.map(|(resource, _)| seal(&self.keys, resource)).collect();
            if options.dry_run || (stored.is_empty() && delete.is_empty()) {
                return Ok(applied);
            }
            let gone: Vec<_> = delete.iter().map(|key| (key.kind.as_str(), key.name.as_str())).collect();
            if self.store.swap_resources(applied.generation, &stored, &gone).await.map_err(Error::after_write)? {
                applied.generation += 1;
                // The change is made, whatever fails from here on, and every router will come to it by itself.
                let lagging = self.roll_out(applied.generation).await;
                applied.lagging_routers = lagging.unwrap_or_else(|_| vec![self.router.clone()]);
                return Ok(applied);
            }
        }
        Err(Error::Unavailable("other writers keep changing the resources; nothing was changed".to_owned()))
    }

    /// Waits for the live routers to serve `generation`, and returns those that do not in time.
    async fn roll_out(&self, generation: u64) -> Result<Vec<String>> {
        self.notify(Notice::Resources);
        self.refresh().await?;
        self.abandon_orphans(&self.measure_room().await?).await?;
        let deadline = Instant::now() + ROLLOUT_DEADLINE;
        loop {
            let others = self.store.routers_besides(&self.router).await?.into_iter();
            let lagging = others.filter(|router| router.silent_for < ROUTER_SILENCE && router.generation < generation);
            let lagging: Vec<_> = lagging.map(|router| router.id).collect();
            if lagging.is_empty() || Instant::now() >= deadline {
                return Ok(lagging);
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Replaces the node's own configuration, which the caller has read and validated.
    pub async fn reload(&self, mut config: LocalConfig) -> Result<Reloaded> {
        let before = self.refresh().await?;
        let is_applied = |key: &ResourceKey| matches!(before.resources.get(key), Some((Owner::Api, _)));
        if let Some(key) = config.resources.iter().map(Resource::key).find(is_applied) {
            return Err(Error::Conflict(format!(
                "{key} was applied through the API; delete it there, or rename it in the file"
            )));
        }
        let mut restart_required = Vec::new();
        if config.settings.data_dir != before.settings().data_dir {
            config.settings.data_dir.clone_from(&before.settings().data_dir);
            restart_required.push("node.data_dir".to_owned());
        }
        let count = |kind| config.resources.iter().filter(|resource| resource.kind() == kind).count() as u64;
        let reloaded = Reloaded {
            routes: count(Kind::Route),
            adapters: count(Kind::Adapter),
            warnings: Vec::new(),
            restart_required,
        };
        self.replace_local(config).await?;
        tracing::info!(routes = reloaded.routes, adapters = reloaded.adapters, "reloaded the configuration");
        if let Ok(tallies) = self.measure_room().await
            && let Err(error) = self.abandon_orphans(&tallies).await
        {
            tracing::debug!(%error, "housekeeping will dead-letter what removed routes had queued");
        }
        Ok(reloaded)
    }
}

/// What a change would do to `served`, or why it may not be made. The changes to `put` come first, in its order.
fn plan_change(served: &Served, put: &[Resource], delete: &[ResourceKey], options: WriteOptions) -> Result<Applied> {
    let generation = served.applied.generation;
    if let Some(expected) = options.if_generation.filter(|&expected| expected != generation) {
        return Err(Error::Conflict(format!(
            "the generation is {generation}, not {expected}; read the resources again"
        )));
    }
    let mut after: BTreeMap<_, _> =
        served.applied.resources.iter().map(|resource| (resource.key(), resource)).collect();
    let is_in_file = |key: &ResourceKey| matches!(served.resources.get(key), Some((Owner::File, _)));
    let mut changes = Vec::new();
    for resource in put {
        let key = resource.key();
        let change = match after.insert(key.clone(), resource) {
            _ if is_in_file(&key) => return Err(owned_by_file(&key)),
            None => Change::Created,
            Some(before) if before == resource => Change::Unchanged,
            Some(_) => Change::Configured,
        };
        changes.push(ResourceChange { kind: key.kind, name: key.name, change });
    }
    for key in delete {
        if after.remove(key).is_none() {
            return Err(if is_in_file(key) {
                owned_by_file(key)
            } else {
                Error::NotFound(format!("there is no {key}"))
            });
        }
        changes.push(ResourceChange { kind: key.kind, name: key.name.clone(), change: Change::Deleted });
    }

    let applied_adapters: Vec<_> =
        after.keys().filter(|key| key.kind == Kind::Adapter).map(|key| key.name.as_str()).collect();
    in_range("the number of applied resources", after.len(), 0, MAX_APPLIED_RESOURCES)?;
    in_range("the number of applied adapters", applied_adapters.len(), 0, MAX_APPLIED_ADAPTERS)?;
    let in_file = served.adapters().filter(|(.., owner)| *owner == Owner::File).map(|(name, ..)| name);
    let adapters = in_file.chain(applied_adapters).collect();
    // Deleting an adapter leaves other people's routes dangling, so then all are checked.
    let checked =
        if delete.iter().any(|key| key.kind == Kind::Adapter) { served.applied.resources.as_slice() } else { put };
    let dangling = unresolved_refs(checked, &adapters, Severity::Warning);
    let warnings = dangling.iter().filter(|problem| after.contains_key(&problem.resource)).map(describe).collect();
    Ok(Applied { generation, changes, warnings, lagging_routers: Vec::new() })
}
