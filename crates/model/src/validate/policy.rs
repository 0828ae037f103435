//! A Policy and a Quota.

use std::collections::HashSet;

use super::{Problem, Report, Severity};
use crate::{
    Criteria, Kind, PolicyAction, PolicyRules, PolicySpec, QuotaKey, QuotaSpec, ResourceKey,
    limits::{
        MAX_ALLOWANCE_BYTES, MAX_CRITERIA_ENTRIES, MAX_DIVERSIONS, MAX_KIND_BYTES, MAX_PARTS, MAX_POLICIES,
        MAX_QUOTA_RATES, RATE_PERIODS, TIMESTAMP_PRECISIONS,
    },
};

/// The fault of `resource`, if a backbone that has `others` of its kind has no room for it.
pub fn one_too_many(resource: &ResourceKey, others: usize) -> Option<Problem> {
    (matches!(resource.kind, Kind::Policy | Kind::Quota) && others >= MAX_POLICIES).then(|| Problem {
        severity: Severity::Error,
        resource: resource.clone(),
        field: "metadata.name".to_owned(),
        message: format!("a backbone has at most {MAX_POLICIES} resources of the kind {}", resource.kind),
        remedy: "merge some, since each criterion takes a list".to_owned(),
        unsupported: false,
    })
}

/// The keys of what is set, as a manifest spells them. These types write nothing else.
fn keys_of(value: &impl serde::Serialize) -> Vec<String> {
    serde_json::json!(value).as_object().into_iter().flat_map(|set| set.keys().cloned()).collect()
}

fn asks_nothing(criteria: &Criteria) -> bool {
    [None, Some(Default::default())].into_iter().any(|trust| *criteria == Criteria { trust, ..Criteria::default() })
}

impl Report<'_> {
    pub(super) fn policy(&mut self, spec: &PolicySpec) {
        self.free_name();
        if let Some(criteria) = &spec.r#match {
            self.criteria("spec.match", criteria);
        }
        match &spec.unless {
            Some(unless) if asks_nothing(unless) || spec.unless == spec.r#match => self.error(
                "spec.unless",
                "it excepts every message, so the policy never applies",
                "give it a criterion of its own, or remove it",
            ),
            Some(unless) => self.criteria("spec.unless", unless),
            None => {}
        }
        self.rules(&spec.rules);
    }

    fn rules(&mut self, rules: &PolicyRules) {
        if *rules == PolicyRules::default() {
            return self.error("spec.rules", "the policy does nothing", "set an action or another rule");
        }
        if let Some(action @ (PolicyAction::Deny | PolicyAction::Drop)) = rules.action {
            for key in keys_of(rules).into_iter().filter(|key| key != "action") {
                let message = format!("with the action {action} no message passes, so this rule never acts");
                self.error(&format!("spec.rules.{key}"), message, "remove it, or move it to a policy of its own");
            }
            return;
        }
        self.texts("spec.rules.dropTypes", &rules.drop_types, MAX_CRITERIA_ENTRIES, MAX_KIND_BYTES);
        if let Some(rate) = &rules.rate_limit {
            self.rate("spec.rules.rateLimit", rate, RATE_PERIODS);
        }
        self.payload_bytes("spec.rules.maxPayloadBytes", rules.max_payload_bytes);
        self.number("spec.rules.maxParts", rules.max_parts, 1..=MAX_PARTS);
        self.template("spec.rules.template", rules.template.as_deref());
        self.period("spec.rules.timestampPrecision", rules.timestamp_precision, TIMESTAMP_PRECISIONS);
        let mut seen = HashSet::new();
        for (at, targets) in [("spec.rules.redirect", &rules.redirect), ("spec.rules.mirror", &rules.mirror)] {
            for (field, target) in self.listed(at, targets, MAX_DIVERSIONS) {
                self.destination(&field, target, &mut seen);
            }
        }
    }

    pub(super) fn quota(&mut self, spec: &QuotaSpec) {
        self.free_name();
        if let Some(criteria) = &spec.r#match {
            self.criteria("spec.match", criteria);
        }
        self.choices("spec.per", &spec.per);
        for (at, rates) in [("spec.ingress", &spec.ingress), ("spec.egress", &spec.egress)] {
            for (field, rate) in self.listed(at, rates, MAX_QUOTA_RATES) {
                self.rate(&field, rate, RATE_PERIODS);
            }
        }
        let counts = !spec.ingress.is_empty() || !spec.egress.is_empty() || spec.max_queued.is_some();
        if spec.exempt_emergency && spec.egress.is_empty() {
            let message = "there is no egress rate to exempt an emergency from";
            self.error("spec.exemptEmergency", message, "remove it; every other limit is a hard one");
        } else if !counts && spec.max_stored_bytes.is_none() && !spec.grant_emergency {
            self.error("spec", "the quota does nothing", "set a rate, a cap on the queue or the store, or a grant");
        } else if !counts && spec.max_stored_bytes.is_none() && !spec.per.is_empty() {
            self.error("spec.per", "a grant has no allowance to count separately", "remove it, or add a rate");
        }
        if spec.max_queued.is_some() {
            self.queue_cap(spec);
        }
        self.number("spec.maxStoredBytes", spec.max_stored_bytes, 1..=MAX_ALLOWANCE_BYTES);
        let is_narrowed = spec.r#match.as_ref().is_some_and(|criteria| !asks_nothing(criteria)) || !spec.per.is_empty();
        if spec.max_stored_bytes.is_some() && is_narrowed {
            let message = "an attachment is stored once for all routes and senders, so this takes no match and no per";
            self.error("spec.maxStoredBytes", message, "move it to a quota of its own");
        }
    }

    /// The store counts what is owed by route and destination, and by nothing else.
    fn queue_cap(&mut self, spec: &QuotaSpec) {
        const OF_A_QUEUE: [&str; 5] = ["routes", "destinations", "destinationProtocols", "trust", "securityModes"];
        const MESSAGE: &str = "a queue is counted only by its route and its destination";
        const REMEDY: &str = "remove this, or move the cap on the queue to a quota of its own";
        self.number("spec.maxQueued", spec.max_queued, 1..=MAX_ALLOWANCE_BYTES);
        for key in keys_of(&spec.r#match).into_iter().filter(|key| !OF_A_QUEUE.contains(&key.as_str())) {
            self.error(&format!("spec.match.{key}"), MESSAGE, REMEDY);
        }
        let is_of_a_message = |key: &QuotaKey| matches!(key, QuotaKey::Sender | QuotaKey::Pseudonym | QuotaKey::Type);
        if let Some(index) = spec.per.iter().position(is_of_a_message) {
            self.error(&format!("spec.per[{index}]"), MESSAGE, REMEDY);
        }
    }
}
