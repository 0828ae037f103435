//! What an apply would change.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use similar::TextDiff;
use switchyard_api::{Applied, Change, ResourceList, WriteOptions};
use switchyard_client::{Client, Request};
use switchyard_model::{Kind, Resource, SecretRef};

use super::manifests;
use crate::{
    exit::Found,
    output::{self, Format},
};

#[derive(Serialize)]
struct Difference {
    kind: Kind,
    name: String,
    change: Change,
    /// Unified.
    diff: String,
}

/// The node shows stand-ins for written secrets. Where it does, the local one is kept off the screen too.
fn yaml(resource: &Resource, live: Option<&Resource>) -> Result<String> {
    let (mut resource, mut hidden) = (resource.clone(), HashMap::new());
    if let (Resource::Adapter(local), Some(Resource::Adapter(live))) = (&mut resource, live) {
        SecretRef::visit_strings(&mut live.spec.config.clone(), "", &mut |path, text| {
            hidden.extend(text.starts_with(switchyard_api::HIDDEN_PREFIX).then(|| (path.to_owned(), text.clone())));
        });
        SecretRef::visit_values(&mut local.spec.config, "", &mut |path, value| {
            if let Some(stand_in) = hidden.remove(path).filter(|_| value.as_str().and_then(SecretRef::parse).is_none())
            {
                *value = stand_in.into();
            }
        });
    }
    Ok(serde_saphyr::to_string(&resource)?)
}

pub(super) async fn run(mut client: Client, format: Format, files: Vec<PathBuf>) -> Result<()> {
    let wanted = manifests::read(&files)?;
    let live: ResourceList = client.call(&Request::get("/v1/resources")).await?.parse()?;
    let options = WriteOptions { dry_run: true, if_generation: Some(live.generation) };
    let plan: Applied =
        client.call(&Request::post("/v1/resources", &wanted.resources)?.query(&options)?).await?.parse()?;
    plan.warnings.iter().for_each(output::warn);

    let live: HashMap<_, _> = live.items.iter().map(|item| (item.resource.key(), &item.resource)).collect();
    let mut differences = Vec::new();
    for (resource, planned) in
        wanted.resources.iter().zip(plan.changes).filter(|(_, it)| it.change != Change::Unchanged)
    {
        let (key, before) = (resource.key(), live.get(&resource.key()).copied());
        let (old, new) = (before.map(|it| yaml(it, None)).transpose()?.unwrap_or_default(), yaml(resource, before)?);
        let diff = match old == new {
            true => format!("{key}: a secret in it changes\n"),
            false => TextDiff::from_lines(&old, &new)
                .unified_diff()
                .header(&format!("live/{key}"), &format!("new/{key}"))
                .to_string(),
        };
        differences.push(Difference { kind: planned.kind, name: planned.name, change: planned.change, diff });
    }
    output::print(&format.document(&differences, |all| all.iter().map(|it| it.diff.as_str()).collect())?)?;
    ensure!(differences.is_empty(), Found(format!("{} resource(s) would change", differences.len())));
    Ok(())
}
