//! From a delivery to what its packet carries. No I/O.

use std::time::Duration;

use switchyard_sdk::{Delivery, Outcome};

use crate::{
    config::Settings,
    proto::{Data, node_number, port},
};

/// A radio discards a text that comes within two seconds of the last, and says that it has queued it.
pub(crate) const PACE: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum To {
    /// By its place in the settings.
    Channel(usize),
    Node(u32),
}

pub(crate) struct Draft {
    pub(crate) to: To,
    pub(crate) data: Data,
}

/// Never 0, and never used again for a retry: a radio ignores an id that it has seen.
pub(crate) fn fresh_id() -> u32 {
    rand::random_range(1..u32::MAX)
}

impl Draft {
    pub(crate) fn of(delivery: &Delivery, settings: &Settings) -> Result<Self, Box<Outcome>> {
        let refuse = |reason, detail| Box::new(Outcome::rejected(reason, detail).on_air(Duration::ZERO));
        let to = match delivery.direct_to() {
            Some(name) => node_number(name).map(To::Node),
            None => settings.channels.iter().position(|channel| channel.endpoint == delivery.endpoint).map(To::Channel),
        };
        let to = to.ok_or_else(|| {
            refuse("DESTINATION_UNKNOWN", "it is neither a configured channel nor dm/ and a node's id")
        })?;
        if delivery.body.len() > settings.max_text_bytes {
            // Beyond 233 bytes the radio would not even answer.
            return Err(refuse("PAYLOAD_TOO_LARGE", "it is over max_text_bytes"));
        }
        if delivery.body.is_empty() {
            return Err(refuse("UNSUPPORTED_CAPABILITY", "it has no text"));
        }
        let reply_id = delivery.reply_to_native.as_deref().and_then(|id| u32::from_str_radix(id, 16).ok()).unwrap_or(0);
        let emoji = u32::from(reply_id != 0 && delivery.kind == "reaction");
        Ok(Self {
            to,
            data: Data { port: port::TEXT, payload: delivery.body.clone().into(), reply_id, emoji, ..Data::default() },
        })
    }
}
