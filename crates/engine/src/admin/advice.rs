//! Why a delivery has not arrived, in words for an operator. No I/O.

use switchyard_api::{PluginHealth, PluginStatus};
use switchyard_model::{Endpoint, QueueState, Reason};

pub(super) const fn of_reason(reason: Reason) -> &'static str {
    match reason {
        Reason::PayloadTooLarge => "It is too large for its destination. Let a Policy split or cut it, and retry it.",
        Reason::DestinationUnknown => {
            "The adapter has no such endpoint. Correct the route or the adapter's config, and retry it."
        }
        Reason::PolicyDenied => {
            "A Policy, or the far side, forbids it. `switchyardctl policy test` shows which rule applies."
        }
        Reason::IdentityInvalid => {
            "The network does not accept the identity of its sender or recipient. See the adapter's log."
        }
        Reason::PluginUnavailable => {
            "The adapter could not reach its network. Its detail in `switchyardctl plugins` says why."
        }
        Reason::TtlExpired => "Its time ran out before it could be sent. Mend the destination, and retry it.",
        Reason::UnsupportedCapability => "Its destination cannot carry this kind of message.",
        Reason::SendFailed => "The adapter or the reader reported a failure. See the adapter's log.",
        Reason::PartlyDelivered => "Some of the endpoint's members have it, and others could not be reached.",
        Reason::RetryExhausted => "Every attempt failed. Mend the destination, and retry it.",
        Reason::QueueFull => {
            "Its destination's queue was full, and it had the lowest priority. Retry it once that has drained."
        }
        Reason::HopLimit | Reason::RouteLoop => "It was going round in a loop. Look for routes that feed each other.",
        Reason::RouteRemoved => "Its route no longer leads there. Put the route back, and retry it.",
        Reason::Purged => "Somebody purged it. The audit log says who.",
        Reason::Unreadable => "What is stored of it is damaged, or is from a newer version.",
        Reason::RateLimited => "It is over a Quota, a Policy's rate or the network's own limit.",
        Reason::Held => {
            "A Policy holds it, its route names a Policy that is not in force, or the key to seal it with has not come."
        }
        Reason::Airtime => "It waits for room in the radio's airtime budget. Send less, or raise the budget.",
        Reason::PolicyDropped | Reason::LocationStripped | Reason::PresenceOff => {
            "A Policy discards messages like it on purpose."
        }
        Reason::SignatureInvalid | Reason::SealInvalid => {
            "The peer could not verify or open it. Compare the node ids and keys on both sides."
        }
        Reason::PeerNotTrusted => "The peer does not trust this node enough. Ask its operator.",
        Reason::RouteNotAllowed => {
            "The peer does not let this node send into that route. Ask its operator to list it in ingressRoutes."
        }
        Reason::OriginNotAccepted => "The far route does not list its origin. Ask that node's operator.",
        Reason::SecurityDowngradeRefused => {
            "It would travel less protected than a route or a peer demands. Compare their security modes."
        }
    }
}

/// `adapter` is the destination's, if it has one. `is_linked` is whether its lane has a working holder.
pub(super) fn of_delivery(
    state: QueueState,
    reason: Option<Reason>,
    destination: &Endpoint,
    adapter: Option<&PluginStatus>,
    is_linked: bool,
) -> Option<String> {
    let name = destination.adapter();
    let detail =
        adapter.and_then(|it| it.detail.as_ref()).map(|detail| format!(" It says: {detail}")).unwrap_or_default();
    let is_planned = matches!(reason, Some(Reason::Held | Reason::RateLimited | Reason::Airtime));
    Some(match (state, adapter.map(|it| it.health), reason) {
        (QueueState::Delivered, ..) => return None,
        (QueueState::Attempting, ..) => "It has been handed over, and the answer has not come yet.".to_owned(),
        (QueueState::Expired | QueueState::DeadLetter, _, reason) => of_reason(reason?).to_owned(),
        (_, Some(PluginHealth::Disabled), _) => format!("The adapter {name} is disabled. Enable it."),
        (_, Some(PluginHealth::Offline), _) => format!("The adapter {name} is not attached. Start it."),
        (_, Some(PluginHealth::Unhealthy), _) => format!("The adapter {name} does not stay running.{detail}"),
        (_, Some(PluginHealth::Down), _) => format!("The adapter {name} cannot reach its network.{detail}"),
        _ if (destination.is_fed() || destination.is_for_errands()) && !is_linked && !is_planned => {
            "No link to its peer is up. `switchyardctl federation` says why.".to_owned()
        }
        (_, _, Some(reason)) => of_reason(reason).to_owned(),
        _ if destination.is_pulled() => format!("It waits for a program to read {destination}."),
        _ => "It waits for its turn.".to_owned(),
    })
}
