//! Applying and deleting resources, and reloading the node's own file.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Duration,
};

use switchyard_api::{Applied, Change, OwnedResource, Reloaded, ResourceChange, ResourceList, WriteOptions};
use switchyard_model::{
    Kind, LocalConfig, Owner, Problem, Resource, ResourceKey, Severity, second_dead_drop, unresolved_refs, validate,
    waits_for_dead_drop,
};
use switchyard_store::RouterRecord;
use tokio::time::{Instant, sleep};

use crate::{
    Engine, Entry, Error, Result, Served,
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

/// Warnings of what `resource` names that does not exist.
fn dangling(resource: &Resource, adapters: &BTreeSet<&str>, has_dead_drop: bool) -> Vec<String> {
    let mut problems = unresolved_refs(std::slice::from_ref(resource), adapters, Severity::Warning);
    if !has_dead_drop {
        problems.extend(waits_for_dead_drop(resource));
    }
    problems.iter().map(describe).collect()
}

/// Why `resource` cannot be in force beside `others`, if it cannot.
pub(super) fn clash<'a>(
    resource: &Resource,
    others: impl IntoIterator<Item = (Owner, &'a Resource)>,
) -> Option<String> {
    resource.as_dead_drop()?;
    let is_rival = |(_, other): &(_, &Resource)| other.as_dead_drop().is_some() && other.name() != resource.name();
    let (owner, rival) = others.into_iter().find(is_rival)?;
    let Problem { message, remedy, .. } = second_dead_drop(resource.key(), &rival.key());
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

impl Owners<'_> {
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
    fn check_limits(&self, served: &Served) -> Result<()> {
        let entries = served.applied.entries.iter().chain(&self.put);
        let mut after: HashSet<_> = entries.map(|entry| entry.resource.key()).collect();
        self.delete.iter().for_each(|key| _ = after.remove(key));
        in_range("the number of applied resources", after.len(), 0, MAX_APPLIED_RESOURCES)?;
        let adapters = after.iter().filter(|key| key.kind == Kind::Adapter).count();
        in_range("the number of applied adapters", adapters, 0, MAX_APPLIED_ADAPTERS).map(drop)
    }
}

/// The generation after a write, and the live routers that do not serve it yet.
pub(super) type Rollout = (u64, Vec<String>);

impl Engine {
    pub async fn resources(&self) -> Result<ResourceList> {
        let served = self.refresh().await?;
        let adapters = adapter_names(&served);
        let item = |(owner, resource): &(Owner, Resource)| OwnedResource {
            owner: *owner,
            resource: resource.clone(),
            warnings: dangling(resource, &adapters, served.dead_drop().is_some()),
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
        let (applied, (generation, lagging_routers)) =
            self.write(options, |owners| plan_change(owners, put, delete)).await?;
        Ok(Applied { generation, lagging_routers, ..applied })
    }

    /// Plans a change against the latest generation and makes it, planning again if another writer was first.
    pub(super) async fn write<T>(
        &self,
        options: WriteOptions,
        plan: impl Fn(&Owners<'_>) -> Result<(Swap, T)>,
    ) -> Result<(T, Rollout)> {
        let others = self.live_routers().await?;
        let routes_in_other_files = others.iter().flat_map(|router| router.file_routes.iter().cloned()).collect();
        for _ in 0..SWAP_ATTEMPTS {
            let served = self.refresh().await?;
            let generation = served.applied.generation;
            if let Some(expected) = options.if_generation.filter(|&expected| expected != generation) {
                return Err(Error::Conflict(format!(
                    "the generation is {generation}, not {expected}; read the resources again"
                )));
            }
            let (swap, answer) = plan(&Owners { served: &served, routes_in_other_files: &routes_in_other_files })?;
            if swap.put.is_empty() && swap.delete.is_empty() {
                return Ok((answer, (generation, behind(others, generation))));
            }
            swap.check_limits(&served)?;
            if options.dry_run {
                return Ok((answer, (generation, behind(others, generation))));
            }
            let stored: Vec<_> = swap.put.iter().map(|entry| seal(&self.keys, entry)).collect();
            let gone: Vec<_> = swap.delete.iter().map(|key| (key.kind.as_str(), key.name.as_str())).collect();
            if self.store.swap_resources(generation, &stored, &gone).await.map_err(Error::after_write)? {
                // The change is made, whatever fails from here on, and every router will come to it by itself.
                let lagging = self.roll_out(generation + 1).await.unwrap_or_else(|_| vec![self.router.clone()]);
                return Ok((answer, (generation + 1, lagging)));
            }
        }
        Err(Error::Unavailable("other writers keep changing the resources; nothing was changed".to_owned()))
    }

    async fn live_routers(&self) -> Result<Vec<RouterRecord>> {
        let mut others = self.store.routers_besides(&self.router).await?;
        others.retain(|router| router.silent_for < ROUTER_SILENCE);
        Ok(others)
    }

    /// Waits for the live routers to serve `generation`, and returns those that do not in time.
    async fn roll_out(&self, generation: u64) -> Result<Vec<String>> {
        self.notify(Notice::Resources);
        self.refresh().await?;
        self.abandon_orphans(&self.measure_room().await?).await?;
        let deadline = Instant::now() + ROLLOUT_DEADLINE;
        loop {
            let lagging = behind(self.live_routers().await?, generation);
            if lagging.is_empty() || Instant::now() >= deadline {
                return Ok(lagging);
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Replaces the node's own configuration, which the caller has read and validated.
    pub async fn reload(&self, mut config: LocalConfig) -> Result<Reloaded> {
        let before = self.refresh().await?;
        for key in config.resources.iter().map(Resource::key) {
            if let Some((owner, _)) = before.resources.get(&key).filter(|(owner, _)| *owner != Owner::File) {
                return Err(Error::Conflict(belongs_to(&key, *owner)));
            }
        }
        // The file may keep a dead drop that it started with.
        let applied = || before.applied.entries.iter().map(|entry| (entry.owner, &entry.resource));
        let mut added = config.resources.iter().filter(|resource| !before.resources.contains_key(&resource.key()));
        if let Some(message) = added.find_map(|resource| clash(resource, applied())) {
            return Err(Error::Conflict(message));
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

fn behind(routers: Vec<RouterRecord>, generation: u64) -> Vec<String> {
    routers.into_iter().filter(|router| router.generation < generation).map(|router| router.id).collect()
}

/// What a change through the API would do, or why it may not be made. The changes to `put` come first, in its order.
fn plan_change(owners: &Owners<'_>, put: &[Resource], delete: &[ResourceKey]) -> Result<(Swap, Applied)> {
    let served = owners.served;
    let mut after: BTreeMap<_, _> = served.applied.entries.iter().map(|entry| (entry.resource.key(), entry)).collect();
    let taken =
        |key: &ResourceKey| owners.other_than(Owner::Api, key).map(|owner| Error::Conflict(belongs_to(key, owner)));
    let (mut swap, mut changes) = (Swap { put: Vec::new(), delete: delete.to_vec() }, Vec::new());
    for resource in put {
        let key = resource.key();
        taken(&key).map_or(Ok(()), Err)?;
        clash(resource, served.owned()).map_or(Ok(()), |message| Err(Error::Conflict(message)))?;
        let change = match after.get(&key) {
            None => Change::Created,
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

    let remaining = || after.values().map(|entry| &entry.resource);
    let in_file = served.adapters().filter(|(.., owner)| *owner == Owner::File).map(|(name, ..)| name);
    let applied = remaining().chain(put).filter(|resource| resource.kind() == Kind::Adapter).map(Resource::name);
    let adapters = in_file.chain(applied).collect();
    let has_dead_drop = remaining().chain(put).chain(&served.local.resources).any(|one| one.as_dead_drop().is_some());
    // Deleting what routes name leaves other people's dangling, so then all are checked.
    let checked: Vec<_> = if delete.iter().any(|key| key.kind != Kind::Route) {
        remaining().chain(&served.local.resources).collect()
    } else {
        put.iter().collect()
    };
    let warnings = checked.into_iter().flat_map(|one| dangling(one, &adapters, has_dead_drop)).collect();
    Ok((swap, Applied { generation: served.applied.generation, changes, warnings, lagging_routers: Vec::new() }))
}
