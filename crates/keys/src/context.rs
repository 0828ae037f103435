//! What each kind of stored value is bound to, so that it opens only in its own row. A message is bound to its id, and a
//! checkpoint or a record to its key.

use uuid::Uuid;

pub fn resource(kind: &str, name: &str) -> Vec<u8> {
    format!("resource {kind}/{name}").into_bytes()
}

pub fn chunk(key: &[u8; 16]) -> Vec<u8> {
    [b"chunk ".as_slice(), key].concat()
}

pub fn native_id(message: Uuid) -> Vec<u8> {
    [b"native id ".as_slice(), message.as_bytes()].concat()
}

/// Nobody who can write to the store can then give one link's name to another.
pub fn link(id: i64, sides: &[[u8; 16]; 2]) -> Vec<u8> {
    [b"link".as_slice(), &id.to_be_bytes(), sides.as_flattened()].concat()
}

pub fn deposit(id: &[u8]) -> Vec<u8> {
    [b"deposit ", id].concat()
}

pub fn authority(key: &[u8; 16]) -> Vec<u8> {
    [b"authority ".as_slice(), key].concat()
}

pub fn mail(key: &[u8; 16]) -> Vec<u8> {
    [b"mail ".as_slice(), key].concat()
}
