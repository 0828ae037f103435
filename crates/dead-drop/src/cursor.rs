//! A collect's cursor: a position, which means something only in one mailbox of one store.

use switchyard_keys::Keys;
use switchyard_store::Digest;

use crate::{DropError, Result};

pub(crate) fn at(position: i64, mailbox: &Digest, keys: &Keys) -> String {
    format!("{position}.{:016x}", keys.short_digest([b"drop cursor".as_slice(), mailbox, &position.to_be_bytes()]))
}

pub(crate) fn position(cursor: &str, mailbox: &Digest, keys: &Keys) -> Result<i64> {
    let position = cursor.split_once('.').and_then(|(position, _)| position.parse().ok());
    position.filter(|&position| at(position, mailbox, keys) == cursor).ok_or_else(foreign)
}

/// To follow another's cursor would pass deposits over in silence.
pub(crate) fn foreign() -> DropError {
    DropError::Invalid(
        "cursor: this store did not give it for this claim key and namespace; start again without".to_owned(),
    )
}
