//! What each generation changed, and going back to an earlier one.

use switchyard_api::{Applied, Change, Generation, History, HistoryQuery, Principal, ResourceChange, WriteOptions};
use switchyard_model::{Owner, ResourceKey};
use switchyard_store::Revision;

use crate::{Engine, Error, Result, catalog::open, error::in_range};

fn change(revision: &Revision) -> Option<ResourceChange> {
    let change = match revision {
        Revision { is_deleted: true, .. } => Change::Deleted,
        Revision { is_created: true, .. } => Change::Created,
        _ => Change::Configured,
    };
    Some(ResourceChange { kind: revision.kind.parse().ok()?, name: revision.name.clone(), change })
}

impl Engine {
    pub async fn history(&self, query: &HistoryQuery) -> Result<History> {
        let limit = in_range("limit", query.limit.unwrap_or(20), 1, 100)?;
        let latest = self.store.generation().await?;
        let last = query.before.map_or(latest, |before| before.saturating_sub(1).min(latest));
        let after = last.saturating_sub(limit.into());
        let revisions = self.store.revisions(after, last).await?;
        let generation = |revisions: &[Revision]| {
            let Revision { generation, at, actor, .. } = revisions.first()?.clone();
            Some(Generation { generation, at, actor, changes: revisions.iter().filter_map(change).collect() })
        };
        let has_more = self.store.earliest_generation().await?.is_some_and(|earliest| earliest < after);
        Ok(History {
            generations: revisions.chunk_by(|a, b| a.generation == b.generation).filter_map(generation).collect(),
            next: has_more.then_some(after + 1),
        })
    }

    /// Makes a new generation in which the API's own resources are as they were in `target`. Kubernetes's are left alone.
    pub async fn roll_back(&self, target: u64, options: WriteOptions, by: &Principal) -> Result<Applied> {
        let served = self.refresh().await?;
        let latest = served.applied.generation;
        let earliest = self.store.earliest_generation().await?.unwrap_or(latest);
        if !(earliest..=latest).contains(&target) {
            return Err(Error::NotFound(format!("the history has the generations from {earliest} to {latest}")));
        }
        let own: std::collections::HashSet<_> = served
            .applied
            .entries
            .iter()
            .filter(|entry| entry.owner == Owner::Api)
            .map(|entry| entry.resource.key())
            .collect();
        let (mut put, mut delete) = (Vec::new(), Vec::new());
        for (kind, name, sealed) in self.store.resources_changed_since(target).await? {
            let unreadable = || Error::Conflict(format!("this version cannot read {kind}/{name} as it was then"));
            let then =
                sealed.map(|sealed| open(&self.keys, &kind, &name, &sealed).ok_or_else(unreadable)).transpose()?;
            match then.filter(|entry| entry.owner == Owner::Api) {
                Some(entry) => put.push(entry.resource),
                None => delete
                    .extend(kind.parse().ok().map(|kind| ResourceKey { kind, name }).filter(|key| own.contains(key))),
            }
        }
        // The plan holds only for the generation that it was made from.
        let options = WriteOptions { if_generation: options.if_generation.or(Some(latest)), ..options };
        self.change(&put, &delete, options, by).await
    }
}
