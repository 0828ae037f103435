//! What a parcel says.

use jiff::Timestamp;
use minicbor::{Decode, Encode};
use switchyard_model::MessageId;

use crate::{FileKey, field::codec};

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub enum Sender {
    #[n(0)]
    Anonymous,
    #[n(1)]
    Alias(#[n(0)] String),
    #[n(2)]
    Native(#[n(0)] String),
}

#[derive(Clone, PartialEq, Encode, Decode)]
pub struct Letter {
    /// The adapter that it entered its origin by.
    #[n(0)]
    pub network: String,
    #[n(1)]
    pub sender: Sender,
    #[n(2)]
    pub kind: String,
    #[n(3)]
    pub body: String,
    #[n(4)]
    pub notes: Vec<String>,
    #[cbor(n(5), with = "codec")]
    pub created_at: Timestamp,
    /// One for each of the header's.
    #[n(6)]
    pub files: Vec<LetterFile>,
    #[n(7)]
    pub trail: String,
    /// Authenticated, signed and encrypted.
    #[n(8)]
    pub vouched: (bool, bool, bool),
    #[n(9)]
    pub wants_receipt: bool,
    #[cbor(n(10), with = "codec")]
    pub reply_to: Option<MessageId>,
    /// A JSON object.
    #[n(11)]
    pub native: Option<String>,
    /// Latitude, longitude and altitude.
    #[n(12)]
    pub location: Option<(f64, f64, Option<f64>)>,
    /// The only route that may open it.
    #[n(13)]
    pub route: Option<String>,
    /// The [edition](crate::Card::edition) of the card that it was sealed by.
    #[n(14)]
    pub card: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub struct LetterFile {
    #[n(0)]
    pub filename: String,
    #[n(1)]
    pub mime: String,
    /// Set if the letter is sealed.
    #[n(2)]
    pub key: Option<FileKey>,
}
