//! The node's own settings.

use switchyard_model::{Period, Priority, RetryPolicy, Settings, TtlPolicy, check_retry, nearest};

use crate::{
    decode,
    diagnostic::is_unseen,
    field::{Dialect::Relayfabric, Field, Section},
    shape::RETRY_POLICY,
};

const MAX_NODE_NAME_CHARS: usize = 64;

pub(super) fn read(top: &mut Section) -> Settings {
    let defaults = Settings::default();
    let mut node = top.get("node").section(Relayfabric);
    let settings = Settings {
        node_name: node_name(&node.get("name")).map_or(defaults.node_name, Into::into),
        data_dir: data_dir(&node.get("data_dir")).map_or(defaults.data_dir, Into::into),
        hop_limit: hop_limit(&top.get("hop_limit")).unwrap_or(defaults.hop_limit),
        ttl: ttl(&top.get("ttl"), &top.get("ttl_default_secs")),
        retry: retry(&top.get("retry")).unwrap_or(defaults.retry),
        dedup_ttl: top.get("dedup_ttl_secs").period().unwrap_or(defaults.dedup_ttl),
        retention: top.get("retention_secs").period().unwrap_or(defaults.retention),
        dead_letter_retention: top.get("dead_letter_retention_secs").period().unwrap_or(defaults.dead_letter_retention),
        max_attachment_bytes: top.get("max_attachment_bytes").whole(u64::MAX).unwrap_or(defaults.max_attachment_bytes),
        public: node.get("public").flag(),
        ..defaults
    };
    node.finish();
    settings
}

fn node_name<'a>(field: &Field<'a>) -> Option<&'a str> {
    let name = field.word()?;
    if name.chars().count() > MAX_NODE_NAME_CHARS || name.chars().any(is_unseen) {
        let remedy = format!("use up to {MAX_NODE_NAME_CHARS} characters, with no control or invisible ones");
        return field.refuse("this cannot name a node", remedy);
    }
    Some(name)
}

fn data_dir<'a>(field: &Field<'a>) -> Option<&'a str> {
    let path = field.word()?;
    if path.starts_with('~') || path.contains("${") {
        return field
            .refuse("'~' and ${...} are not expanded here", "write the whole path, or set SWITCHYARD_DATA_DIR");
    }
    if path.contains(char::is_control) {
        return field.refuse("the path holds a control character", "remove it");
    }
    Some(path)
}

fn hop_limit(field: &Field) -> Option<u8> {
    match field.whole(u8::MAX.into())? {
        0 => field.refuse("a hop limit of 0 would stop every message", "use 1 to 255"),
        hops => hops.try_into().ok(),
    }
}

fn ttl(table: &Field, default_secs: &Field) -> TtlPolicy {
    let mut policy = TtlPolicy::default();
    let default_secs = lifetime(default_secs);
    policy.default = default_secs.unwrap_or(policy.default);
    for (key, field) in table.entries() {
        let Some(period) = lifetime(&field) else { continue };
        if key == "default" {
            if default_secs.is_some_and(|other| other != period) {
                field.error("ttl_default_secs gives another default", "keep one of the two");
            }
            policy.default = period;
        } else if let Ok(priority) = key.parse() {
            policy.by_priority.insert(priority, period);
        } else {
            if let Some(near) = nearest(key, Priority::ALL.iter().map(|priority| priority.as_str()).chain(["default"]))
            {
                field.warn("this key is taken for a message type", format!("did you mean {near:?}?"));
            }
            policy.by_kind.insert(key.to_owned(), period);
        }
    }
    policy
}

fn lifetime(field: &Field) -> Option<Period> {
    match field.period()? {
        period if period.get().is_zero() => {
            field.refuse("every message would expire at once", "use a time such as 24h")
        }
        period => Some(period),
    }
}

fn retry(field: &Field) -> Option<RetryPolicy> {
    let policy = decode::read(field, &RETRY_POLICY, Relayfabric)?;
    for (key, message, remedy) in check_retry(&policy) {
        field.key(&Relayfabric.spell(key)).error(message, remedy);
    }
    Some(policy)
}
