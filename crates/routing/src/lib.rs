//! Every routing decision, as a pure function: no I/O, no clock, no randomness and no keys.
//!
//! [`RouteTable::plan`] decides where a message goes when it arrives, and [`RouteTable::review`] whether a copy may still
//! go when its turn comes. [`render`] decides what a destination gets, [`Meter`] whether a quota has room, and
//! [`retry_delay`] what follows a failure. `docs/policy.md` gives the order of evaluation.

pub mod airtime;
mod arrival;
mod backoff;
mod command;
mod content;
mod criteria;
mod echo;
mod explain;
mod federation;
mod identity;
mod matcher;
mod meter;
mod plan;
mod policy;
mod quota;
mod render;
mod review;
mod stamp;
mod table;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod text;

pub use arrival::{Turned, check_limits, check_plan};
pub use backoff::retry_delay;
pub use command::Spoken;
pub use criteria::World;
pub use echo::{EchoMemory, hops_in_tags};
pub use explain::Bypass;
pub use identity::Identity;
pub use meter::{Cost, Fit, LONGEST_DEFERRAL, Meter, Place};
pub use plan::{PlannedDelivery, after};
pub use policy::Treatment;
pub use quota::{Charge, Limit, QueueCap};
pub use render::{
    Names, Outlet, Rendered, Subject, fit_for_peer, is_amendment, render, shed_large_attachments,
    shed_missing_attachment,
};
pub use review::{Cleared, Waiting, Withheld};
pub use stamp::{Stamp, StampOf};
pub use table::{AliasStyle, RouteEntry, RouteTable};
