//! `policies`. What the reference implementation takes loads, with a warning where a manifest would be refused.

use std::collections::HashMap;

use switchyard_model::{ApiVersion, Policy, PolicyAction, PolicyRules, PolicySpec, Resource};

use super::resources::{entry, metadata};
use crate::{
    check::Found,
    decode,
    field::{Dialect::Relayfabric, Field},
    shape::{POLICY_RULES, POLICY_SPEC},
};

pub(super) fn read<'a>(list: &Field<'a>) -> Vec<Found<'a>> {
    let mut uses = HashMap::new();
    list.items().filter_map(|field| policy(&field, &mut uses)).collect()
}

/// `uses` counts the policies so far that have each name.
fn policy<'a>(field: &Field<'a>, uses: &mut HashMap<String, usize>) -> Option<Found<'a>> {
    let (name, (mut record, written)) = entry(field, |section| {
        let record = decode::properties(section, POLICY_SPEC.iter().filter(|property| property.name != "rules"));
        (record, section.require("rules"))
    })?;
    let rules = rules(&written)?;
    if rules == PolicyRules::default() && !written.is_faulty() {
        written.warn("the policy does nothing, and is left out", "set a rule, or remove the policy");
        return None;
    }
    record.insert("rules".to_owned(), serde_json::json!(rules));
    let spec: PolicySpec = decode::typed(field, record)?;

    let mut metadata = metadata(&name);
    let count = uses.entry(metadata.name.clone()).or_default();
    *count += 1;
    if *count > 1 {
        metadata.name = format!("{} ({count})", metadata.name);
        name.warn(format!("an earlier policy has this name, so this one is {:?}", metadata.name), "rename it");
    }
    let is_the_references =
        written.key("max_payload").is_set() && spec.rules.max_payload_bytes.is_some_and(|bytes| bytes > 0);
    let resource = Resource::Policy(Policy { api_version: ApiVersion::default(), metadata, spec });
    let mut found = Found::new(resource, name, field.clone(), Relayfabric);
    found.tolerated = is_the_references.then_some("spec.rules.maxPayloadBytes");
    Some(found)
}

fn rules(field: &Field) -> Option<PolicyRules> {
    let mut section = field.section(Relayfabric);
    let record = decode::properties(&mut section, POLICY_RULES.iter());
    let deny = section.get("deny");
    section.finish();
    let rules: PolicyRules = decode::typed(field, record)?;
    match (deny.flag(), rules.action) {
        (Some(denies), Some(action)) if denies != (action == PolicyAction::Deny) => {
            deny.error(format!("the action is {action}"), "keep one of the two");
        }
        (Some(true), _) => {
            if (PolicyRules { action: None, ..rules }) != PolicyRules::default() {
                deny.warn("no message passes, so the policy's other rules never act", "remove them");
            }
            return Some(PolicyRules { action: Some(PolicyAction::Deny), ..PolicyRules::default() });
        }
        _ => {}
    }
    Some(rules)
}
