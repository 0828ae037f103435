//! Settings for features that this version lacks. One that states what the node does anyway loads; any other is
//! refused, because a node that ignored it would be less private or less strict than its file says.

use crate::field::{Dialect::Relayfabric, Field, Section};

pub(super) fn refuse_unsupported(top: &mut Section) {
    let alerts = top.get("alerts");
    if !alerts.is_blank() {
        alerts.unsupported("alerts", "remove this section, if the node may run without it");
    }
    logging(&top.get("logging"));
}

/// Refuses a switch unless it is in the one position that this version has.
pub(super) fn only(field: &Field, supported: bool, feature: &str) {
    if field.flag() == Some(!supported) {
        field.unsupported(feature, &format!("remove it, or set it to {supported}"));
    }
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
