//! How long a text may be, and how long it takes.

use std::time::Duration;

use switchyard_radio::{Lora, legal_ms_at, tariff};
use switchyard_sdk::Airtime;

use crate::frames::Identity;

pub(crate) const ATTEMPTS: u8 = 3;
/// The radio puts `Name: ` before a channel's text and cuts the whole to this, whatever character that falls in.
const MAX_CHANNEL_BYTES: usize = 160;
/// Firmware up to 1.15 cuts a longer one when it receives it.
const MAX_DIRECT_BYTES: usize = 156;
/// A radio does not say whether its packets are scoped to a region, nor how long the path of one was.
const SCOPE_BYTES: usize = 4;
const MAX_PATH_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Air {
    lora: Lora,
    kilohertz: u32,
    signature_bytes: usize,
}

fn packet_bytes(text_bytes: usize) -> usize {
    5 + (5 + text_bytes).next_multiple_of(16)
}

impl Air {
    pub(crate) fn of(radio: &Identity) -> Option<Self> {
        let preamble = if radio.spreading_factor <= 8 { 32 } else { 16 };
        let lora = Lora::new(radio.spreading_factor.into(), radio.bandwidth_hz, radio.coding_rate.into(), preamble)?;
        Some(Self { lora, kilohertz: radio.kilohertz, signature_bytes: radio.name_bytes.min(31) + ": ".len() })
    }

    pub(crate) fn max_text_bytes(self) -> usize {
        MAX_DIRECT_BYTES.min(MAX_CHANNEL_BYTES - self.signature_bytes)
    }

    pub(crate) fn to_channel(self, text_bytes: usize) -> Duration {
        self.lora.time_on_air(packet_bytes(self.signature_bytes + text_bytes) + SCOPE_BYTES)
    }

    pub(crate) fn direct(self, text_bytes: usize, is_flooded: bool) -> Duration {
        self.lora.time_on_air(1 + packet_bytes(text_bytes) + if is_flooded { SCOPE_BYTES } else { MAX_PATH_BYTES })
    }

    pub(crate) fn tariffs<'a>(self, channels: impl Iterator<Item = &'a String>) -> Airtime {
        let of_channels = tariff(self.max_text_bytes(), |bytes| self.to_channel(bytes));
        Airtime {
            tariff: tariff(self.max_text_bytes(), |bytes| self.direct(bytes, false) * ATTEMPTS.into()),
            endpoints: channels.map(|name| (name.clone(), of_channels.clone())).collect(),
            legal_ms: legal_ms_at(self.kilohertz),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_from_the_name() {
        let limit = |name_bytes| {
            let radio =
                Identity { kilohertz: 0, bandwidth_hz: 62_500, spreading_factor: 7, coding_rate: 5, name_bytes };
            Air::of(&radio).unwrap().max_text_bytes()
        };
        assert_eq!([0, 2, 3, 31].map(limit), [156, 156, 155, 127]);
        assert_eq!([50, 160].map(packet_bytes), [69, 181]);
    }
}
