//! A device that sends and reads ephemeral signals. `docs/ephemeral-signals.md` has an example.
//!
//! Each realm and circle is an MLS group (RFC 9420), whose commits travel in the scope's signed cuts. A [`Device`] keeps
//! its keys, groups and counters in one folder, which several processes may use at once. Its calls wait for that disk.
//!
//! `scope`, `cipher` and `recipient` decide, with no I/O. `station` and `folder` are the edges.

mod cipher;
mod device;
mod folder;
mod listener;
mod mls;
mod owner;
mod recipient;
mod scope;
mod station;

pub use crate::{
    cipher::KINDS,
    device::{Device, Roster, Sent, Setup},
    listener::{Heard, Listener},
    owner::Who,
    recipient::{Discard, Received},
};
