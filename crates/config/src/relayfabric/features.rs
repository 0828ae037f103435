//! Settings for features that this version lacks. One that states what the node does anyway loads; any other is
//! refused, because a node that ignored it would be less private or less strict than its file says.

use crate::field::{Dialect::Relayfabric, Field, Section};

pub(super) fn refuse_unsupported(top: &mut Section) {
    for key in ["federation", "alerts"] {
        refuse_section(&top.get(key), key);
    }
    discovery(&top.get("discovery"));
    logging(&top.get("logging"));
    let mut security = top.get("security").section(Relayfabric);
    security_mode(&security.get("default_mode"));
    security.finish();
}

fn refuse_section(field: &Field, feature: &str) {
    if !field.is_blank() {
        field.unsupported(feature, "remove this section, if the node may run without it");
    }
}

/// `translate` is the specification's older name for `gateway`.
pub(super) fn security_mode(field: &Field) {
    match field.word().map(str::to_ascii_lowercase).as_deref() {
        None | Some("gateway" | "translate") => {}
        Some(mode @ ("sealed" | "opaque" | "signed" | "native")) => {
            field.unsupported(&format!("the security mode {mode}"), "use gateway, in which the node sees the text");
        }
        Some(_) => _ = field.choice::<String>(&["gateway", "translate"]),
    }
}

/// Refuses a switch unless it is in the one position that this version has.
pub(super) fn only(field: &Field, supported: bool, feature: &str) {
    if field.flag() == Some(!supported) {
        field.unsupported(feature, &format!("remove it, or set it to {supported}"));
    }
}

fn discovery(field: &Field) {
    let mut discovery = field.section(Relayfabric);
    let mode = discovery.get("mode");
    if mode.word().is_some_and(|mode| mode != "disabled") {
        mode.unsupported("discovery", "remove it, or set it to disabled");
    }
    discovery.get("advert_ttl_secs").period();
    discovery.finish();
}

fn logging(field: &Field) {
    let mut logging = field.section(Relayfabric);
    only(&logging.get("content"), false, "logging the content of messages");
    // The node logs no native identifier at all, which keeps the promise of each of these.
    for identifiers in [logging.get("native_identifiers"), logging.get("identifiers")] {
        if identifiers.word().is_some_and(|word| !["hash", "hmac", "none", "false"].contains(&word)) {
            identifiers.unsupported("logging native identifiers", "remove it, or set it to hmac");
        }
    }
    let retention = logging.get("retention");
    if retention.period().is_some() {
        retention
            .warn("the node logs to standard error and keeps no log", "set the retention where logs are collected");
    }
    logging.finish();
}
