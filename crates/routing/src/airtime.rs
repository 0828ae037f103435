//! Sharing a radio's time: what a message costs, whether the hour has room for it, and whose turn it is.
//!
//! Times are milliseconds on a clock of the caller's that never steps.

mod forecast;
mod ledger;
#[cfg(test)]
mod simulation;
mod tariff;
mod turns;

pub use self::{
    forecast::{Crowd, going_before},
    ledger::{Budget, Ledger},
    tariff::{Tariff, Tariffs},
    turns::{Class, Line, Share, Turns},
};
