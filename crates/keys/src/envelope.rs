//! An envelope as it is stored and handed between routers: sealed CBOR, bound to its id.

use jiff::Timestamp;
use minicbor::{Decode, Encode, bytes::ByteSlice};
use switchyard_model::{
    Attachment, ENVELOPE_VERSION, Envelope, Location, Mark, MessageId, NativeMetadata, Priority, Trail, Vouched,
};
use uuid::Uuid;

use crate::{Keys, Unreadable, passage::StoredPassage};

/// Field numbers are for ever. A new field is optional and takes the next number, and older readers skip it.
#[derive(Encode, Decode)]
struct Stored<'a> {
    #[n(0)]
    version: u8,
    #[b(1)]
    source: &'a str,
    #[b(2)]
    sender: &'a str,
    #[b(3)]
    kind: &'a str,
    #[b(4)]
    body: &'a str,
    /// File name, media type, size, and the addresses of its chunks.
    #[b(5)]
    attachments: Vec<(&'a str, &'a str, u64, &'a ByteSlice)>,
    #[b(6)]
    notes: Vec<&'a str>,
    #[n(7)]
    priority: u8,
    #[n(8)]
    created_at: Time,
    #[n(9)]
    received_at: Time,
    #[n(10)]
    hops: u8,
    #[n(11)]
    marks: Vec<(u32, u64)>,
    #[n(12)]
    deadline: Option<Time>,
    #[n(13)]
    reply_to: Option<(u64, u64)>,
    /// JSON.
    #[n(14)]
    native: Option<String>,
    #[b(15)]
    native_id: Option<&'a str>,
    /// Latitude, longitude and altitude.
    #[n(16)]
    location: Option<(f64, f64, Option<f64>)>,
    /// Authenticated, signed and encrypted.
    #[n(17)]
    vouched: Option<(bool, bool, bool)>,
    #[b(18)]
    passage: Option<StoredPassage<'a>>,
}

/// Seconds and nanoseconds.
pub(crate) type Time = (i64, i32);

pub(crate) fn store_time(time: Timestamp) -> Time {
    (time.as_second(), time.subsec_nanosecond())
}

pub(crate) fn load_time((seconds, nanoseconds): Time) -> Option<Timestamp> {
    Timestamp::new(seconds, nanoseconds).ok()
}

impl<'a> Stored<'a> {
    fn of(envelope: &'a Envelope) -> Self {
        let attachment =
            |file: &'a Attachment| (&*file.filename, &*file.mime, file.size, file.chunks.as_flattened().into());
        let Vouched { authenticated, signed, encrypted } = envelope.vouched;
        Self {
            version: ENVELOPE_VERSION,
            source: envelope.source.as_str(),
            sender: &envelope.sender,
            kind: &envelope.kind,
            body: &envelope.body,
            attachments: envelope.attachments.iter().map(attachment).collect(),
            notes: envelope.notes.iter().map(String::as_str).collect(),
            priority: envelope.priority.rank(),
            created_at: store_time(envelope.created_at),
            received_at: store_time(envelope.received_at),
            hops: envelope.trail.hops,
            marks: envelope.trail.marks.iter().map(|mark| (mark.salt, mark.hash)).collect(),
            deadline: envelope.deadline.map(store_time),
            reply_to: envelope.reply_to.map(|id| id.0.as_u64_pair()),
            native: (!envelope.native.is_empty()).then(|| serde_json::json!(envelope.native).to_string()),
            native_id: envelope.native_id.as_deref(),
            location: envelope.location.map(|at| (at.latitude, at.longitude, at.altitude)),
            passage: envelope.passage.as_deref().map(StoredPassage::of),
            vouched: (envelope.vouched != Vouched::default()).then_some((authenticated, signed, encrypted)),
        }
    }

    fn into_envelope(self, id: MessageId) -> Option<Envelope> {
        if self.version != ENVELOPE_VERSION {
            return None;
        }
        let attachment = |(filename, mime, size, chunks): (&str, &str, u64, &ByteSlice)| Attachment {
            filename: filename.to_owned(),
            mime: mime.to_owned(),
            size,
            chunks: chunks.as_chunks().0.to_vec(),
            data: Vec::new(),
        };
        let (authenticated, signed, encrypted) = self.vouched.unwrap_or_default();
        Some(Envelope {
            id,
            source: self.source.parse().ok()?,
            sender: self.sender.to_owned(),
            kind: self.kind.to_owned(),
            body: self.body.to_owned(),
            attachments: self.attachments.into_iter().map(attachment).collect(),
            notes: self.notes.into_iter().map(str::to_owned).collect(),
            priority: Priority::from_rank(self.priority)?,
            created_at: load_time(self.created_at)?,
            received_at: load_time(self.received_at)?,
            deadline: self.deadline.and_then(load_time),
            reply_to: self.reply_to.map(|(high, low)| MessageId(Uuid::from_u64_pair(high, low))),
            trail: Trail {
                hops: self.hops,
                marks: self.marks.into_iter().map(|(salt, hash)| Mark { salt, hash }).collect(),
            },
            native: self.native.map_or(Some(NativeMetadata::new()), |json| serde_json::from_str(&json).ok())?,
            native_id: self.native_id.map(str::to_owned),
            location: self.location.map(|(latitude, longitude, altitude)| Location { latitude, longitude, altitude }),
            vouched: Vouched { authenticated, signed, encrypted },
            passage: self.passage.map_or(Some(None), |passage| passage.load().map(Some))?,
        })
    }
}

impl Keys {
    pub fn seal_envelope(&self, envelope: &Envelope) -> Vec<u8> {
        let mut plaintext = Vec::with_capacity(envelope.body.len() + 160);
        #[expect(clippy::expect_used, reason = "writing to a vector cannot fail")]
        minicbor::encode(Stored::of(envelope), &mut plaintext).expect("envelope encodes");
        self.seal(envelope.id.0.as_bytes(), &plaintext)
    }

    pub fn open_envelope(&self, id: MessageId, sealed: &[u8]) -> Result<Envelope, Unreadable> {
        let plaintext = self.open(id.0.as_bytes(), sealed)?;
        minicbor::decode::<Stored<'_>>(&plaintext).ok().and_then(|stored| stored.into_envelope(id)).ok_or(Unreadable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::keys_of;

    fn full() -> Envelope {
        Envelope {
            id: MessageId(Uuid::from_u128(1)),
            source: "a:x".parse().unwrap(),
            sender: "n1".to_owned(),
            kind: "x-new".to_owned(),
            body: "é\0".to_owned(),
            attachments: vec![Attachment {
                filename: "f".to_owned(),
                mime: "a/b".to_owned(),
                size: 2,
                chunks: vec![[0xee; 16]],
                data: Vec::new(),
            }],
            notes: vec!["n".to_owned()],
            priority: Priority::High,
            created_at: Timestamp::constant(1, 2),
            received_at: Timestamp::constant(3, 4),
            deadline: Some(Timestamp::constant(5, 6)),
            reply_to: Some(MessageId(Uuid::from_u128(7))),
            trail: Trail { hops: 2, marks: vec![Mark { salt: 7, hash: 8 }] },
            native: [("r".to_owned(), 9.into())].into(),
            native_id: Some("i".to_owned()),
            location: Some(Location { latitude: 1.0, longitude: 2.0, altitude: None }),
            vouched: Vouched { authenticated: true, signed: false, encrypted: true },
            passage: None,
        }
    }

    #[test]
    fn every_field_survives_and_the_id_is_bound() {
        let (keys, envelope) = (keys_of(1), full());
        let sealed = keys.seal_envelope(&envelope);
        assert_eq!(keys.open_envelope(envelope.id, &sealed), Ok(envelope));
        assert_eq!(keys.open_envelope(MessageId(Uuid::from_u128(2)), &sealed), Err(Unreadable));
    }

    #[test]
    fn the_format_is_pinned_and_a_later_field_is_skipped() {
        let fields = "0163613a78626e3165782d6e657763c3a9008184616663612f620250eeeeeeeeeeeeeeeeeeeeeeeeeeeeeeee81616e018201028203040281820708820506820007677b2272223a397d616983fb3ff0000000000000fb4000000000000000f683f5f4f5";
        assert_eq!(hex::encode(minicbor::to_vec(Stored::of(&full())).unwrap()), format!("92{fields}"));
        let later = keys_of(1).seal(full().id.0.as_bytes(), &hex::decode(format!("94{fields}f6f5")).unwrap());
        assert_eq!(keys_of(1).open_envelope(full().id, &later), Ok(full()));
    }
}
