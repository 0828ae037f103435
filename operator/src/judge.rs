//! Runs each custom resource through the validator that files and the admin API go through.

use std::{collections::HashMap, sync::Arc};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use switchyard_config::Diagnostic;
use switchyard_model::{API_VERSION, Resource, ResourceKey};

use crate::{
    cache::{Cache, Shelf},
    conditions::{Fault, Reason, list},
};

pub(crate) struct Valid {
    pub(crate) resource: Resource,
    pub(crate) warnings: Option<String>,
}

pub(crate) type Verdict = Result<Valid, Fault>;

/// A custom resource at one generation, and what the validator made of it.
pub(crate) struct Subject {
    pub(crate) shelf: Shelf,
    pub(crate) object: Arc<DynamicObject>,
    pub(crate) verdict: Arc<Verdict>,
}

impl Subject {
    pub(crate) fn uid(&self) -> &str {
        self.object.metadata.uid.as_deref().unwrap_or_default()
    }

    pub(crate) fn generation(&self) -> i64 {
        self.object.metadata.generation.unwrap_or_default()
    }

    /// `None` for a kind that the routers do not know.
    pub(crate) fn key(&self) -> Option<ResourceKey> {
        Some(ResourceKey { kind: self.shelf.kind().parse().ok()?, name: self.object.name_any() })
    }

    pub(crate) fn resource(&self) -> Option<&Resource> {
        self.verdict.as_ref().as_ref().ok().map(|valid| &valid.resource)
    }
}

/// Remembers its verdicts, so that a pass costs little for what has not changed.
#[derive(Default)]
pub(crate) struct Judge(HashMap<(Option<String>, Option<i64>), Arc<Verdict>>);

impl Judge {
    pub(crate) fn all(&mut self, cache: &Cache) -> Vec<Subject> {
        let mut earlier = std::mem::take(&mut self.0);
        let objects = Shelf::CUSTOM.into_iter().flat_map(|shelf| cache.all(shelf).map(move |object| (shelf, object)));
        let judge = |(shelf, object): (Shelf, &Arc<DynamicObject>)| {
            let version = (object.metadata.uid.clone(), object.metadata.generation);
            let verdict = earlier.remove(&version).unwrap_or_else(|| Arc::new(verdict(&manifest(shelf, object))));
            self.0.insert(version, verdict.clone());
            Subject { shelf, object: object.clone(), verdict }
        };
        objects.map(judge).collect()
    }
}

/// Only what a new generation can change, so that labels and annotations never reach the routers.
pub(crate) fn manifest(shelf: Shelf, object: &DynamicObject) -> Value {
    let metadata = json!({"name": object.name_any()});
    json!({"apiVersion": API_VERSION, "kind": shelf.kind(), "metadata": metadata, "spec": object.data["spec"]})
}

pub(crate) fn verdict(manifest: &Value) -> Verdict {
    match switchyard_config::parse_object(manifest) {
        Ok(mut read) => {
            let resource = read.resources.pop().ok_or_else(|| Fault::new(Reason::Invalid, "it is empty"))?;
            Ok(Valid { resource, warnings: Some(describe(&read.warnings)).filter(|text| !text.is_empty()) })
        }
        Err(faults) if faults.0.iter().all(|fault| fault.unsupported) => {
            Err(Fault::new(Reason::Unsupported, describe(&faults.0)))
        }
        Err(faults) => Err(Fault::new(Reason::Invalid, describe(&faults.0))),
    }
}

fn describe(faults: &[Diagnostic]) -> String {
    list(faults.iter().map(|fault| format!("{}: {}; {}", fault.field, fault.message, fault.remedy)))
}
