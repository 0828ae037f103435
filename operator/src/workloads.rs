//! Brings each Adapter's objects to what `workload` renders, writing only what differs.

use std::collections::{HashMap, HashSet};

use anyhow::{Context as _, Result, ensure};
use kube::{
    ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::Value;
use switchyard_api::TOKEN_PREFIX;
use switchyard_model::Adapter;
use tokio::time::Instant;

use crate::{
    Context, OPERATOR, backoff,
    bootstrap::{BACKBONE_LABEL, random_hex},
    cache::{Cache, Shelf},
    conditions::{Fault, Reason, list},
    in_time,
    judge::Subject,
    refusal, secrets,
    workload::{self, Inputs, MANAGED_BY_LABEL, TOKEN_KEY, Workload},
};

/// On each object, so that a field which is no longer wanted shows as a difference too.
const DIGEST_ANNOTATION: &str = "switchyard.dev/digest";

/// What is remembered of each Adapter, by its uid.
#[derive(Default)]
pub(crate) struct Workloads(HashMap<String, Memory>);

struct Memory {
    token: String,
    /// What was last applied to each object, and the object's version after that.
    applied: HashMap<Shelf, (String, Option<String>)>,
    setback: Option<Setback>,
}

struct Setback {
    generation: i64,
    failures: u32,
    retry_at: Instant,
    fault: Fault,
}

impl Workloads {
    pub(crate) fn forget_all_but(&mut self, subjects: &[Subject]) {
        let present: HashSet<_> = subjects.iter().map(Subject::uid).collect();
        self.0.retain(|uid, _| present.contains(uid.as_str()));
    }

    /// The token that its pod has, or a new one.
    pub(crate) fn token(&mut self, context: &Context, cache: &Cache, subject: &Subject) -> &str {
        &self.memory(context, cache, subject).token
    }

    fn memory(&mut self, context: &Context, cache: &Cache, subject: &Subject) -> &mut Memory {
        let name = workload::object_name(&context.args, &subject.object.name_any());
        let secret = cache.get(Shelf::OwnSecret, &name);
        // Deleting the Secret is how a token is replaced.
        if secret.is_none()
            && self.0.get(subject.uid()).is_some_and(|memory| memory.applied.contains_key(&Shelf::OwnSecret))
        {
            self.0.remove(subject.uid());
        }
        self.0.entry(subject.uid().to_owned()).or_insert_with(|| {
            let stored = secret.filter(|secret| is_owned_by(secret, subject.uid()));
            let stored = stored.and_then(|secret| String::from_utf8(secrets::entries(secret).remove(TOKEN_KEY)?).ok());
            let token = stored.unwrap_or_else(|| format!("{TOKEN_PREFIX}{}", random_hex()));
            Memory { token, applied: HashMap::new(), setback: None }
        })
    }

    /// With an error, the pod keeps running as it was.
    pub(crate) async fn reconcile(
        &mut self,
        context: &Context,
        cache: &mut Cache,
        subject: &Subject,
        adapter: &Adapter,
        ca: Option<&[u8]>,
    ) -> Result<(), Fault> {
        let memory = self.memory(context, cache, subject);
        let offered = |name: &str| {
            let secret = cache.get(Shelf::OfferedSecret, name)?;
            let is_the_backbones = secret.labels().contains_key(BACKBONE_LABEL) || name == context.args.token_secret;
            (!is_the_backbones).then(|| secrets::entries(secret))
        };
        let inputs =
            Inputs { args: &context.args, adapter, uid: subject.uid(), token: &memory.token, ca, offered: &offered };
        let workload = workload::render(&inputs).map_err(|faults| Fault::new(Reason::SecretNotFound, list(faults)))?;

        let setback = memory.setback.take().filter(|setback| setback.generation == subject.generation());
        if let Some(setback) = &setback
            && Instant::now() < setback.retry_at
        {
            let fault = setback.fault.clone();
            memory.setback = Some(Setback { fault: fault.clone(), ..*setback });
            return Err(fault);
        }
        let name = workload::object_name(&context.args, &adapter.metadata.name);
        let mut site = Site { context, cache, name: &name, uid: subject.uid(), applied: &mut memory.applied };
        site.build(workload).await.map_err(|error| {
            let (failures, fault) = (
                setback.map_or(0, |setback| setback.failures + 1),
                Fault::new(Reason::WorkloadFailed, format!("{error:#}")),
            );
            let retry_at = Instant::now() + backoff(failures);
            memory.setback =
                Some(Setback { generation: subject.generation(), failures, retry_at, fault: fault.clone() });
            fault
        })
    }
}

/// One Adapter's objects, which all have the same name.
struct Site<'a> {
    context: &'a Context,
    cache: &'a mut Cache,
    name: &'a str,
    uid: &'a str,
    applied: &'a mut HashMap<Shelf, (String, Option<String>)>,
}

impl Site<'_> {
    async fn build(&mut self, Workload { secret, claim, deployment }: Workload) -> Result<()> {
        let claimed = match claim {
            Some(claim) => self.apply(Shelf::Claim, claim).await,
            None => Ok(()),
        };
        // The pod may mount a claim only if it is ours. A refused change to ours need not hold up the rest.
        if claimed.is_err() && self.cache.get(Shelf::Claim, self.name).is_none() {
            return claimed.context("spec.pod.volume");
        }
        self.apply(Shelf::OwnSecret, secret).await?;
        match deployment {
            Some(deployment) => self.apply(Shelf::Deployment, deployment).await?,
            None => self.delete(Shelf::Deployment).await?,
        }
        let name = self.name;
        claimed.with_context(|| {
            format!(
                "spec.pod.volume: the claim cannot change like this; revert it, or delete the claim {name} and its data"
            )
        })
    }

    async fn apply(&mut self, shelf: Shelf, mut wanted: Value) -> Result<()> {
        let (api, digest) = (shelf.api(self.context), workload::digest(&wanted));
        wanted["metadata"]["annotations"][DIGEST_ANNOTATION] = digest.as_str().into();
        let version = |object: &DynamicObject| {
            object.metadata.generation.map(|generation| generation.to_string()).or_else(|| object.resource_version())
        };
        if let Some(actual) = self.cache.get(shelf, self.name) {
            // The API server respells some values, such as 0.5 to 500m, so its answer to our last write counts too.
            let applied = (digest.clone(), version(actual));
            let has = |key: &str| contains(&serde_json::json!(**actual)[key], &wanted[key]);
            if self.applied.get(&shelf) == Some(&applied) || ["metadata", "spec", "data"].into_iter().all(has) {
                self.applied.insert(shelf, applied);
                return Ok(());
            }
        } else if let Some(other) = in_time(api.get_opt(self.name)).await? {
            let is_ours =
                is_owned_by(&other, self.uid) || other.labels().get(MANAGED_BY_LABEL).is_some_and(|by| by == OPERATOR);
            ensure!(is_ours, "the {} {} is not the operator's; give the Adapter another name", shelf.kind(), self.name);
        }
        let written =
            in_time(api.patch(self.name, &PatchParams::apply(OPERATOR).force(), &Patch::Apply(&wanted))).await;
        self.context.metrics.count_write(shelf.kind(), &written);
        let written = written?;
        tracing::info!(kind = shelf.kind(), name = self.name, "applied");
        self.applied.insert(shelf, (digest, version(&written)));
        self.cache.put(shelf, written);
        Ok(())
    }

    async fn delete(&mut self, shelf: Shelf) -> Result<()> {
        if self.cache.get(shelf, self.name).is_none() {
            return Ok(());
        }
        let deleted = in_time(shelf.api(self.context).delete(self.name, &Default::default())).await;
        self.context.metrics.count_write(shelf.kind(), &deleted);
        match deleted {
            Err(error) if !refusal(&error).is_some_and(|status| status.is_not_found()) => return Err(error),
            _ => self.cache.remove(shelf, self.name),
        }
        Ok(())
    }
}

fn is_owned_by(object: &DynamicObject, uid: &str) -> bool {
    object.owner_references().iter().any(|owner| owner.uid == uid)
}

/// Whether `actual` has all that `wanted` sets. It may have more, such as defaults.
fn contains(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(entries) => entries.iter().all(|(key, wanted)| contains(&actual[key], wanted)),
        Value::Array(items) => items.iter().enumerate().all(|(index, wanted)| contains(&actual[index], wanted)),
        scalar => scalar == actual,
    }
}

/// Why a Deployment has not yet replaced its pods. One that dies later shows as not attached.
pub(crate) fn rollout(deployment: &DynamicObject) -> Result<(), Fault> {
    let (name, status) = (deployment.name_any(), &deployment.data["status"]);
    let condition =
        |kind: &str| status["conditions"].as_array().into_iter().flatten().find(|each| each["type"] == kind);
    let progress = condition("Progressing").and_then(|progress| progress["reason"].as_str());
    let is_current = status["observedGeneration"].as_i64() >= deployment.metadata.generation;
    let has_all =
        |count: &str| status[count].as_u64().unwrap_or(0) == deployment.data["spec"]["replicas"].as_u64().unwrap_or(1);
    let has_started = has_all("readyReplicas") || progress == Some("NewReplicaSetAvailable");

    if let Some(failure) = condition("ReplicaFailure").filter(|failure| failure["status"] == "True") {
        Err(Fault::new(Reason::WorkloadFailed, failure["message"].as_str().unwrap_or_default()))
    } else if is_current && has_all("replicas") && has_all("updatedReplicas") && has_started {
        Ok(())
    } else if is_current && progress == Some("ProgressDeadlineExceeded") {
        let remedy = "check spec.plugin and spec.pod against `kubectl describe pod`";
        Err(Fault::new(Reason::WorkloadFailed, format!("the pods of the Deployment {name} do not start; {remedy}")))
    } else {
        Err(Fault::new(Reason::RollingOut, format!("the pods of the Deployment {name} are not all running yet")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollout_is_under_way_then_done_or_stuck() {
        let reason = |observed: i64, ready: u32, progress: &str| {
            let conditions = json!([{"type": "Progressing", "reason": progress}]);
            let status = json!({"observedGeneration": observed, "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready, "conditions": conditions});
            let deployment =
                json!({"metadata": {"name": "d", "generation": 2}, "spec": {"replicas": 1}, "status": status});
            rollout(&serde_json::from_value(deployment).unwrap()).err().map(|fault| fault.reason)
        };
        assert_eq!(reason(1, 1, "NewReplicaSetAvailable"), Some(Reason::RollingOut));
        assert_eq!(reason(2, 0, "ReplicaSetUpdated"), Some(Reason::RollingOut));
        assert_eq!(reason(2, 0, "ProgressDeadlineExceeded"), Some(Reason::WorkloadFailed));
        assert_eq!(reason(2, 1, "ReplicaSetUpdated"), None);
        assert_eq!(reason(2, 0, "NewReplicaSetAvailable"), None);
    }
}
