//! How much of each hour an adapter's radio may transmit for.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Period;

/// 2% of the hour. Every relay in earshot repeats what a gateway sends, so the mesh pays several times as much.
const POLITE: Duration = Duration::from_secs(72);

/// The budget of an adapter that says what its messages cost, or that has a `bitRate` here.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Airtime {
    /// The most that it transmits in any hour, 1s to 1h. By default, 72s. A lower legal limit holds instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_hour: Option<Period>,
    /// The part of that which only emergencies may use. By default, a quarter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emergency_reserve: Option<Period>,
    /// The link's bits a second, for an adapter that does not say what its messages cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit_rate: Option<u32>,
    /// What each message takes at that rate besides its content. By default, 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overhead_bytes: Option<u32>,
}

impl Airtime {
    pub fn per_hour(&self) -> Duration {
        self.per_hour.map_or(POLITE, Period::get)
    }

    pub fn emergency_reserve(&self) -> Duration {
        self.emergency_reserve.map_or(self.per_hour() / 4, Period::get)
    }
}
