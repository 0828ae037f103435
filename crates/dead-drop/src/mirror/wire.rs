//! What two mirrors say to each other: CBOR whose field numbers are for ever. Times are in milliseconds.

use jiff::Timestamp;
use minicbor::{Decode, Encode, bytes::ByteArray};
use switchyard_store::{DepositHead, DepositId, Tombstone};

use super::Fault;
use crate::contents::Contents;

/// In one page, and ids in one request for copies.
pub(super) const MAX_CHANGES: usize = 500;
/// More than a full page takes. Bytes are counted before they are parsed.
pub(super) const MAX_PAGE_BYTES: usize = 128 << 10;
pub(super) const MAX_REQUEST_BYTES: usize = 32 << 10;
/// The sizes of the deposits in one request for copies, unless it names only one.
pub(super) const MAX_COPIES_BYTES: u64 = 2 << 20;

pub(super) type Id = ByteArray<32>;
pub(super) type Key = ByteArray<16>;

#[derive(Encode, Decode)]
pub(super) enum Request {
    /// Answered with a [`Page`].
    #[n(0)]
    Changes {
        #[n(0)]
        after: i64,
    },
    /// Answered with a list of [`Copied`], which leaves out any that has gone since.
    #[n(1)]
    Copies {
        #[n(0)]
        ids: Vec<Id>,
    },
}

#[derive(Encode, Decode)]
pub(super) struct Page {
    /// The key that the sender issues ids with.
    #[n(0)]
    pub(super) id_key: Key,
    /// The keys of all ids that it shares with the asker.
    #[n(1)]
    pub(super) shared_keys: Vec<Key>,
    #[n(2)]
    pub(super) changes: Vec<Change>,
    /// Where to go on from. It is less than what was asked if the sender has been restored from a backup.
    #[n(3)]
    pub(super) cursor: i64,
    /// Whether that covers all that had committed when the request came.
    #[n(4)]
    pub(super) is_last: bool,
}

#[derive(Debug, Clone, Encode, Decode)]
pub(super) struct Change {
    #[n(0)]
    pub(super) id: Id,
    #[n(1)]
    pub(super) expires_at: i64,
    #[n(2)]
    pub(super) fate: Fate,
}

#[derive(Debug, Clone, Encode, Decode)]
pub(super) enum Fate {
    #[n(0)]
    Held(#[n(0)] Held),
    /// With its tombstone's cause.
    #[n(1)]
    Gone(#[n(0)] String),
}

#[derive(Debug, Clone, Encode, Decode)]
pub(super) struct Held {
    #[n(0)]
    pub(super) size: u64,
    #[n(1)]
    pub(super) once: bool,
    /// Whether the sender conceals its namespace.
    #[n(2)]
    pub(super) is_concealed: bool,
    #[n(3)]
    pub(super) accepted_at: i64,
    #[n(4)]
    pub(super) delivered_at: Option<i64>,
    #[n(5)]
    pub(super) read_at: Option<i64>,
    #[n(6)]
    pub(super) corrects: Option<Id>,
    #[n(7)]
    pub(super) outlived: Option<Id>,
}

#[derive(Encode, Decode)]
pub(super) struct Copied {
    #[n(0)]
    pub(super) id: Id,
    /// `None` if it is damaged in the sender's store.
    #[n(1)]
    pub(super) contents: Option<Contents>,
}

impl Change {
    pub(super) fn held(head: &DepositHead, is_concealed: bool) -> Self {
        let held = Held {
            size: head.size,
            once: head.once,
            is_concealed,
            accepted_at: head.accepted_at.as_millisecond(),
            delivered_at: head.delivered_at.map(Timestamp::as_millisecond),
            read_at: head.read_at.map(Timestamp::as_millisecond),
            corrects: head.corrects.map(Id::from),
            outlived: head.outlived.map(Id::from),
        };
        Self { id: head.id.into(), expires_at: head.expires_at.as_millisecond(), fate: Fate::Held(held) }
    }

    pub(super) fn gone(Tombstone { id, cause, expires_at, .. }: Tombstone) -> Self {
        Self { id: id.into(), expires_at: expires_at.as_millisecond(), fate: Fate::Gone(cause) }
    }

    pub(super) fn id(&self) -> DepositId {
        self.id.into()
    }
}

pub(super) fn encode(value: &impl Encode<()>) -> Vec<u8> {
    minicbor::to_vec(value).unwrap_or_default()
}

pub(super) fn decode<T: for<'a> Decode<'a, ()>>(bytes: &[u8], limit: usize, what: &'static str) -> Result<T, Fault> {
    (bytes.len() <= limit).then(|| minicbor::decode(bytes).ok()).flatten().ok_or(Fault::Malformed(what))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mirror::scope::MAX_KEYS_PER_PEER;

    #[test]
    fn the_largest_page_and_request_are_within_their_limits() {
        let (id, time) = (Id::from([255; 32]), i64::MAX);
        let held = Held {
            size: u64::MAX,
            once: true,
            is_concealed: true,
            accepted_at: time,
            delivered_at: Some(time),
            read_at: Some(time),
            corrects: Some(id),
            outlived: Some(id),
        };
        let changes = vec![Change { id, expires_at: time, fate: Fate::Held(held) }; MAX_CHANGES];
        let (id_key, shared_keys) = ([255; 16].into(), vec![[255; 16].into(); MAX_KEYS_PER_PEER]);
        let page = encode(&Page { id_key, shared_keys, changes, cursor: time, is_last: true });
        assert!(decode::<Page>(&page, MAX_PAGE_BYTES, "page").is_ok());
        assert!(decode::<Page>(&page, page.len() - 1, "page").is_err());
        assert!(encode(&Request::Copies { ids: vec![id; MAX_CHANGES] }).len() <= MAX_REQUEST_BYTES);
    }
}
