//! Settings for features that this version lacks. One that states what the node does anyway loads; any other is
//! refused, because a node that ignored it would be less private or less strict than its file says.

use switchyard_model::IdentityMode;

use crate::{
    decode,
    field::{Dialect::Relayfabric, Field, Section},
};

pub(super) fn refuse_unsupported(top: &mut Section) {
    for (key, feature) in [
        ("policies", "policies"),
        ("federation", "federation"),
        ("transport_budgets", "transport budgets"),
        ("alerts", "alerts"),
        ("rate_limit", "rate limits"),
        ("trust", "trust domains"),
    ] {
        refuse_section(&top.get(key), feature);
    }
    discovery(&top.get("discovery"));
    logging(&top.get("logging"));
    let mut security = top.get("security").section(Relayfabric);
    security_mode(&security.get("default_mode"));
    security.finish();
}

pub(super) fn refuse_section(field: &Field, feature: &str) {
    if !field.is_blank() {
        field.unsupported(feature, "remove this section, if the node may run without it");
    }
}

/// Returns the identity mode for routes that name none.
pub(super) fn privacy(field: &Field) -> Option<IdentityMode> {
    let mut privacy = field.section(Relayfabric);
    // The specification spells several of these in one way in §58 and in another in §112.11.
    let identity_mode = decode::identity_mode(&privacy.get("default_identity_mode"));
    let respelled = privacy.get("identity_mode");
    let respelled_mode = decode::identity_mode(&respelled);
    if identity_mode.zip(respelled_mode).is_some_and(|(one, other)| one != other) {
        respelled.error("default_identity_mode gives another mode", "keep one of the two");
    }
    let aliases = privacy.get("aliases");
    if aliases.word().is_some_and(|scope| scope != "route_scoped") {
        aliases.unsupported("aliases that are the same on every route", "remove it, or set it to route_scoped");
    }
    only(&privacy.get("expose_native_identifiers"), false, "showing native identifiers");
    only(&privacy.get("expose_location"), true, "removing locations from messages");
    only(&privacy.get("route_scoped_aliases"), true, "aliases that are the same on every route");
    only(&privacy.get("identity_linking"), false, "linked identities");
    security_mode(&privacy.get("minimum_security"));
    // These concern sealed messages, which never reach this node, so either value holds.
    privacy.get("allow_gateway_decryption").flag();
    privacy.get("allow_protocol_downgrade").flag();
    privacy.finish();
    identity_mode.or(respelled_mode)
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
