//! `transports.<plugin>`: what a kind of link can carry.

use switchyard_model::Transport;

use crate::{
    decode,
    field::{Dialect::Relayfabric, Field},
    shape::TRANSPORT,
};

/// The reference implementation's.
const MIN_PAYLOAD_BYTES: u32 = 64;

pub(super) fn read(field: &Field) -> Option<Transport> {
    if field.is_blank() {
        return None;
    }
    let mut section = field.section(Relayfabric);
    let record = decode::properties(&mut section, TRANSPORT.iter());
    for idle in [section.get("compress"), section.get("batch_telemetry")] {
        if idle.flag() == Some(true) {
            idle.warn("this has no effect, here or in RelayFabric", "remove it");
        }
    }
    section.finish();
    let transport: Transport = decode::typed(field, record)?;
    if transport.max_payload_bytes.is_some_and(|bytes| bytes < MIN_PAYLOAD_BYTES) {
        let remedy = format!("use at least {MIN_PAYLOAD_BYTES}");
        return field.key("max_payload_bytes").refuse("the limit leaves no room for a message", remedy);
    }
    Some(transport)
}
