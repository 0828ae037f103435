//! What the adapters of LoRa radios share: reaching one, its frames, time on air, and the sends that are open.

mod connection;
mod lora;
mod outbox;
mod wire;

pub use connection::{Connection, ConnectionError, OpenError};
pub use lora::{Lora, legal_ms_at, percent_of_an_hour, tariff};
pub use outbox::{Job, Outbox};
pub use wire::{Framing, LinkError, Wire};
