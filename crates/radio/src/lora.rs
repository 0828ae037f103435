//! Time on air, by Semtech's formula for an explicit header and a CRC, and how much of it the law allows.

use std::{ops::RangeInclusive, time::Duration};

use switchyard_sdk::Tariff;

/// Bands in kHz, with the percentage of an hour that the EU allows a device in them without listening before it talks.
const LIMITED_BANDS: [(RangeInclusive<u32>, f64); 4] =
    [(433_050..=434_790, 10.0), (868_000..=868_600, 1.0), (868_700..=869_200, 0.1), (869_400..=869_650, 10.0)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lora {
    spreading_factor: u32,
    bandwidth_hz: u32,
    /// 5 to 8, for 4/5 to 4/8.
    coding_rate: u32,
    preamble: u32,
}

impl Lora {
    /// `None` for settings that no radio has. The factors 5 and 6 are reckoned as 7, which takes longer.
    pub fn new(spreading_factor: u32, bandwidth_hz: u32, coding_rate: u32, preamble: u32) -> Option<Self> {
        let is_real = (5..=12).contains(&spreading_factor) && bandwidth_hz >= 7000 && (5..=8).contains(&coding_rate);
        is_real.then_some(Self { spreading_factor: spreading_factor.max(7), bandwidth_hz, coding_rate, preamble })
    }

    /// Of a packet whose whole payload has so many bytes, of at most 255.
    pub fn time_on_air(self, bytes: usize) -> Duration {
        let (factor, bandwidth) = (u64::from(self.spreading_factor), u64::from(self.bandwidth_hz));
        let chips = 1 << factor;
        let is_slow = chips * 1000 >= 16 * bandwidth;
        let bits = (8 * bytes.min(255) as u64 + 44).saturating_sub(4 * factor);
        let symbols = 8 + bits.div_ceil(4 * (factor - 2 * u64::from(is_slow))) * u64::from(self.coding_rate);
        let quarter_symbols = 4 * (u64::from(self.preamble) + symbols) + 17;
        Duration::from_micros((quarter_symbols * chips * 1_000_000).div_ceil(4 * bandwidth))
    }
}

pub fn percent_of_an_hour(percent: f64) -> u32 {
    (36_000.0 * percent).round() as u32
}

/// The milliseconds of an hour that may be transmitted at this frequency, where a limit is known.
pub fn legal_ms_at(kilohertz: u32) -> Option<u32> {
    LIMITED_BANDS.iter().find(|(band, _)| band.contains(&kilohertz)).map(|(_, percent)| percent_of_an_hour(*percent))
}

/// For texts of up to `max_bytes`, each of which takes at most `worst`.
pub fn tariff(max_bytes: usize, worst: impl Fn(usize) -> Duration) -> Tariff {
    let mut steps = Vec::<(u32, u32)>::new();
    for bytes in 0..=max_bytes {
        let ms = worst(bytes).as_micros().div_ceil(1000) as u32;
        steps.pop_if(|(_, last)| *last == ms);
        steps.push((bytes as u32, ms));
    }
    Tariff { steps, us_per_byte: 0 }
}

#[cfg(test)]
mod tests {
    use lora_modulation::{Bandwidth, BaseBandModulationParams, CodingRate, SpreadingFactor};

    use super::*;

    #[test]
    fn the_check_values_hold() {
        for (factor, bandwidth, rate, preamble, bytes, micros) in [
            (11, 250_000, 5, 16, 72, 804_864),
            (11, 250_000, 5, 16, 223, 1_910_784),
            (7, 250_000, 5, 16, 223, 180_864),
            (12, 125_000, 8, 16, 223, 12_722_176),
            (7, 62_500, 5, 32, 181, 633_344),
            (8, 62_500, 8, 32, 181, 1_688_576),
        ] {
            assert_eq!(Lora::new(factor, bandwidth, rate, preamble).unwrap().time_on_air(bytes).as_micros(), micros);
        }
    }

    #[test]
    fn another_implementation_agrees_on_every_size() {
        use SpreadingFactor::{_7, _8, _9, _10, _11, _12};
        let bandwidths = [(62_500, Bandwidth::_62KHz), (125_000, Bandwidth::_125KHz), (500_000, Bandwidth::_500KHz)];
        for (factor, theirs) in (7..).zip([_7, _8, _9, _10, _11, _12]) {
            for (hertz, bandwidth) in bandwidths {
                let (ours, oracle) = (
                    Lora::new(factor, hertz, 6, 16).unwrap(),
                    BaseBandModulationParams::new(theirs, bandwidth, CodingRate::_4_6),
                );
                for bytes in 16..=255 {
                    let expected = oracle.time_on_air_us(Some(16), true, bytes);
                    assert_eq!(ours.time_on_air(bytes.into()).as_micros(), expected.into(), "{ours:?}, {bytes} bytes");
                }
            }
        }
    }

    #[test]
    fn each_band_has_its_own_limit() {
        assert_eq!(
            [868_300, 869_000, 869_618, 910_525].map(legal_ms_at),
            [Some(36_000), Some(3600), Some(360_000), None]
        );
    }

    #[test]
    fn a_tariff_has_one_step_for_each_cost() {
        let steps = tariff(25, |bytes| Duration::from_micros(1500 * (1 + bytes as u64 / 10))).steps;
        assert_eq!(steps, [(9, 2), (19, 3), (25, 5)]);
    }
}
