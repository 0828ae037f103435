//! The most that a message can cost, as its adapter knows it.

use std::collections::BTreeMap;

use switchyard_model::Airtime;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tariff {
    /// Content of up to so many bytes takes at most so many milliseconds.
    pub steps: BTreeMap<u32, u32>,
    /// For each byte beyond the last step.
    pub micros_per_byte: u32,
}

impl Tariff {
    /// Nothing is free.
    pub fn cost_ms(&self, bytes: u64) -> u64 {
        let covering = u32::try_from(bytes).ok().and_then(|bytes| self.steps.range(bytes..).next());
        let (covered, ms) = covering.or(self.steps.last_key_value()).map_or((0, 0), |(bytes, ms)| (*bytes, *ms));
        let beyond = bytes.saturating_sub(covered.into()).saturating_mul(self.micros_per_byte.into());
        (u64::from(ms) + beyond.div_ceil(1000)).max(1)
    }
}

/// Those of one radio.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tariffs {
    /// For direct messages, and for endpoints that have none of their own.
    pub general: Tariff,
    pub by_endpoint: BTreeMap<String, Tariff>,
    /// What the law allows it in an hour.
    pub legal_ms: Option<u32>,
}

impl Tariffs {
    /// From an operator's `bitRate`.
    pub fn configured(airtime: &Airtime) -> Option<Self> {
        let micros_per_byte = 8_000_000_u32.div_ceil(airtime.bit_rate?.max(1));
        let overhead_ms = (u64::from(airtime.overhead_bytes.unwrap_or(0)) * u64::from(micros_per_byte)).div_ceil(1000);
        let steps = [(0, overhead_ms.try_into().unwrap_or(u32::MAX))].into();
        Some(Self { general: Tariff { steps, micros_per_byte }, ..Self::default() })
    }

    /// `endpoint` is `None` for a direct message.
    pub fn of(&self, endpoint: Option<&str>) -> &Tariff {
        endpoint.and_then(|endpoint| self.by_endpoint.get(endpoint)).unwrap_or(&self.general)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_costs_its_step_and_then_its_rate() {
        let tariff = Tariff { steps: [(10, 100), (20, 150)].into(), micros_per_byte: 1500 };
        assert_eq!([0, 10, 11, 20, 21, 30].map(|bytes| tariff.cost_ms(bytes)), [100, 100, 150, 150, 152, 165]);
        assert_eq!(Tariff::default().cost_ms(u64::MAX), 1);
    }

    #[test]
    fn a_bit_rate_charges_for_content_and_overhead() {
        let airtime = Airtime { bit_rate: Some(1000), overhead_bytes: Some(25), ..Airtime::default() };
        assert_eq!(Tariffs::configured(&airtime).unwrap().of(Some("any")).cost_ms(100), 1000);
        assert_eq!(Tariffs::configured(&Airtime::default()), None);
    }
}
