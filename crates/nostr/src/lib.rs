//! Reading from and writing to Nostr relays, for the adapters that do. nostr-sdk supplies events, keys and filters.
//!
//! ```text
//! relay ──▶ reader ──▶ catch_up ──▶ Feed ──▶ node       a cursor moves only behind the messages that it covers
//! relay ◀── writer ◀── Relays ◀── Signed ◀── node       an event is stored before it is first published
//! ```
//!
//! Reading and writing never share a connection. A node that is full stops the reading, and only the
//! writing can empty it. nostr-sdk's pool cannot be held back so: it drops what its reader is too slow for.

mod catch_up;
mod event;
mod feed;
mod memory;
mod reader;
mod relays;
mod settings;
mod signed;
mod socket;
mod wire;
mod writer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use event::{mine, tag, tag_value, tags_named};
pub use feed::{Feed, Heard};
pub use relays::{COUNTERS, Relays};
pub use settings::{Connecting, RelayUrl, Secret, relay_list};
pub use signed::Signed;
pub use wire::Refusal;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn now() -> u64 {
    nostr_sdk::Timestamp::now().as_secs()
}

/// For a checkpoint's key, or in its value.
fn short_hash(text: &str) -> String {
    use sha2::Digest;
    hex::encode(&sha2::Sha256::digest(text)[..8])
}
