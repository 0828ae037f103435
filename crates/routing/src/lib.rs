//! Every routing decision, as a pure function: no I/O, no clock, no randomness and no keys.
//!
//! [`RouteTable::plan`] decides where a message goes when it arrives, [`render`] what a destination gets when it
//! leaves, and [`retry_delay`] what follows a failure.

mod backoff;
mod echo;
mod identity;
mod matcher;
mod plan;
mod render;
mod stamp;
#[cfg(test)]
mod testing;

pub use backoff::retry_delay;
pub use echo::{EchoMemory, hops_in_tags};
pub use identity::Identity;
pub use plan::{PlannedDelivery, RouteEntry, RouteTable, after};
pub use render::{Outlet, Rendered, render, shed_large_attachments};
pub use stamp::{Stamp, StampOf};
