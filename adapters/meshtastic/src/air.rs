//! How long a packet takes, and how much of the hour its region allows.

use std::time::Duration;

use prost::Message;
use switchyard_radio::{Lora, percent_of_an_hour, tariff};
use switchyard_sdk::Airtime;

use crate::{
    config::Settings,
    proto::{Data, LoraConfig, port},
};

/// A radio transmits a packet so often while it hears no acknowledgement.
pub(crate) const MOST_TRIES: u32 = 3;
const PREAMBLE: u32 = 16;
const HEADER_BYTES: usize = 16;
const PUBLIC_KEY_BYTES: usize = 12;
const SIGNATURE_BYTES: usize = 66;
const MAX_PACKET_BYTES: usize = 255;

/// By number: the name, the spreading factor, the bandwidth in Hz and the coding rate. The retired 2 runs as the first.
const PRESETS: [(&str, u32, u32, u32); 17] = [
    ("LongFast", 11, 250_000, 5),
    ("LongSlow", 12, 125_000, 8),
    ("LongFast", 11, 250_000, 5),
    ("MediumSlow", 10, 250_000, 5),
    ("MediumFast", 9, 250_000, 5),
    ("ShortSlow", 8, 250_000, 5),
    ("ShortFast", 7, 250_000, 5),
    ("LongModerate", 11, 125_000, 8),
    ("ShortTurbo", 7, 500_000, 5),
    ("LongTurbo", 11, 500_000, 8),
    ("LiteFast", 9, 125_000, 5),
    ("LiteSlow", 10, 125_000, 5),
    ("NarrowFast", 7, 62_500, 6),
    ("NarrowSlow", 8, 62_500, 6),
    ("TinyFast", 7, 15_600, 5),
    ("TinySlow", 8, 15_600, 6),
    ("MediumTurbo", 9, 500_000, 5),
];

/// LongSlow, which a preset that is newer than this table is taken for.
const SLOWEST: usize = 1;

/// The regions that have a duty cycle: the number, and the percentage.
const LIMITED_REGIONS: [(u32, f64); 6] = [(2, 10.0), (3, 10.0), (12, 10.0), (14, 10.0), (15, 1.0), (29, 2.5)];

#[derive(Clone, Copy)]
pub(crate) struct Air {
    lora: Lora,
    legal_ms: Option<u32>,
    /// From firmware 2.8, a broadcast is signed if it has room.
    signs: bool,
}

pub(crate) fn is_known(config: &LoraConfig) -> bool {
    !config.use_preset || (config.preset as usize) < PRESETS.len()
}

impl Air {
    pub(crate) fn of_radio(config: &LoraConfig, firmware: &str) -> Option<Self> {
        let (factor, hertz, rate) = if config.use_preset {
            let &(_, factor, hertz, rate) = PRESETS.get(config.preset as usize).unwrap_or(&PRESETS[SLOWEST]);
            (factor, hertz, Some(config.coding_rate).filter(|own| (5..=8).contains(own)).unwrap_or(rate))
        } else {
            let hertz = match config.bandwidth {
                31 => 31_250,
                62 => 62_500,
                kilohertz => kilohertz.saturating_mul(1000),
            };
            (config.spreading_factor, hertz, config.coding_rate)
        };
        let limit = LIMITED_REGIONS.iter().find(|(region, _)| *region == config.region);
        let version: Vec<u32> = firmware.split('.').map_while(|part| part.parse().ok()).collect();
        Some(Self {
            lora: Lora::new(factor, hertz, rate, PREAMBLE)?,
            legal_ms: limit.map(|(_, percent)| percent_of_an_hour(*percent)),
            signs: version[..] >= [2, 8][..],
        })
    }

    /// For the radios behind a broker, which keep to their own regions' limits.
    pub(crate) fn of_preset(name: &str) -> Option<Self> {
        let name = name.replace('_', "");
        let &(_, factor, hertz, rate) = PRESETS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(&name))?;
        Some(Self { lora: Lora::new(factor, hertz, rate, PREAMBLE)?, legal_ms: None, signs: false })
    }

    /// Of one transmission.
    pub(crate) fn time_of(self, data: &Data, is_direct: bool) -> Duration {
        let bytes = HEADER_BYTES + Data { bitfield: Some(1), ..data.clone() }.encoded_len();
        let is_signed = self.signs && bytes + SIGNATURE_BYTES <= MAX_PACKET_BYTES;
        self.lora
            .time_on_air(bytes + if is_direct { PUBLIC_KEY_BYTES } else { usize::from(is_signed) * SIGNATURE_BYTES })
    }

    pub(crate) fn tariffs(self, settings: &Settings, tries: u32) -> Airtime {
        let of = |is_direct| {
            tariff(settings.max_text_bytes, |bytes| {
                // A reply can be the shorter, when it leaves no room for a signature.
                let data = |answers| Data {
                    port: port::TEXT,
                    payload: vec![0; bytes],
                    reply_id: answers,
                    emoji: answers,
                    ..Data::default()
                };
                let replying = Data { emoji: 0, ..data(1) };
                [data(0), replying, data(1)]
                    .iter()
                    .map(|data| self.time_of(data, is_direct) * tries)
                    .max()
                    .unwrap_or_default()
            })
        };
        let broadcast = of(false);
        let endpoints = settings.channels.iter().map(|channel| (channel.endpoint.clone(), broadcast.clone())).collect();
        Airtime { tariff: of(true), endpoints, legal_ms: self.legal_ms }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(config: LoraConfig, firmware: &str, bytes: usize) -> u128 {
        let text = Data { port: port::TEXT, payload: vec![b'x'; bytes], ..Data::default() };
        Air::of_radio(&config, firmware).unwrap().time_of(&text, false).as_micros()
    }

    fn preset(preset: u32) -> LoraConfig {
        LoraConfig { use_preset: true, preset, ..LoraConfig::default() }
    }

    #[test]
    fn the_check_values_hold() {
        for (number, bytes, expected) in
            [(0, 50, 804_864), (0, 200, 1_910_784), (6, 200, 180_864), (1, 200, 12_722_176)]
        {
            assert_eq!(micros(preset(number), "2.7.26.abc", bytes), expected);
        }
        let of_200 = |number| (micros(preset(number), "", 200) + 500) / 1000;
        assert_eq!([8, 5, 4, 3, 9, 7].map(of_200), [90, 321, 570, 1037, 1459, 7016]);
    }

    #[test]
    fn newer_firmware_signs_what_has_room() {
        assert_eq!((micros(preset(0), "2.8.0", 50) + 500) / 1000, 1296);
        assert!(micros(preset(0), "2.10.1", 166) > micros(preset(0), "2.10.1", 167));
    }

    #[test]
    fn custom_settings_are_read() {
        let custom = LoraConfig { bandwidth: 62, spreading_factor: 7, coding_rate: 6, ..LoraConfig::default() };
        assert_eq!(micros(custom, "", 50), micros(preset(12), "", 50));
        assert!(micros(LoraConfig { coding_rate: 8, ..preset(0) }, "", 50) > 804_864);
    }
}
