//! The Companion Radio Protocol's frames. Integers are little-endian, and layouts grow at their end.
//!
//! Nothing here prints, since frames hold channel keys and people's words.

use switchyard_radio::Framing;

pub(crate) const FRAMING: Framing = Framing { to_radio: b"<", from_radio: b">", is_big_endian: false, max_bytes: 176 };
/// The first with the signal's strength in its messages.
const PROTOCOL_VERSION: u8 = 3;
const FIRST_PUSH: u8 = 0x80;
const SENT_DIRECTLY: u8 = 0xff;

pub(crate) type Key = [u8; 32];
pub(crate) type Prefix = [u8; 6];
pub(crate) type AckCode = [u8; 4];

pub(crate) enum Command<'a> {
    Start,
    SendDirect { attempt: u8, time: u32, to: Prefix, text: &'a str },
    SendToChannel { index: u8, time: u32, text: &'a str },
    GetContacts,
    SetTime(u32),
    NextMessage,
    ResetPath(Key),
    Query,
    GetChannel(u8),
    CoreStatistics,
    RadioStatistics,
}

impl Command<'_> {
    pub(crate) fn encode(&self) -> Vec<u8> {
        match *self {
            Self::Start => [&[0x01, 0, 0, 0, 0, 0, 0, 0][..], b"switchyard"].concat(),
            Self::SendDirect { attempt, time, to, text } => {
                [&[0x02, 0, attempt][..], &time.to_le_bytes(), &to, text.as_bytes()].concat()
            }
            Self::SendToChannel { index, time, text } => {
                [&[0x03, 0, index][..], &time.to_le_bytes(), text.as_bytes()].concat()
            }
            Self::GetContacts => vec![0x04],
            Self::SetTime(time) => [&[0x06][..], &time.to_le_bytes()].concat(),
            Self::NextMessage => vec![0x0a],
            Self::ResetPath(key) => [&[0x0d][..], &key].concat(),
            Self::Query => vec![0x16, PROTOCOL_VERSION],
            Self::GetChannel(index) => vec![0x1f, index],
            Self::CoreStatistics => vec![0x38, 0],
            Self::RadioStatistics => vec![0x38, 1],
        }
    }
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Frame {
    Reply(Reply),
    Push(Push),
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Reply {
    Ok,
    Error(u8),
    Identity(Identity),
    Contact(Key),
    ContactsStart,
    ContactsEnd,
    Sent {
        is_flooded: bool,
        ack: AckCode,
        timeout_ms: u32,
    },
    Message(Message),
    NoMoreMessages,
    Channel {
        index: u8,
        key: [u8; 16],
    },
    Battery {
        millivolts: u16,
    },
    Reception {
        noise: i16,
        rssi: i8,
        snr: f64,
        transmitted_secs: u32,
    },
    /// Of no use here, or cut short.
    Other,
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Push {
    Contact(Key),
    ContactGone(Key),
    Ack(AckCode),
    MessagesWaiting,
    Other,
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) struct Identity {
    pub(crate) kilohertz: u32,
    pub(crate) bandwidth_hz: u32,
    pub(crate) spreading_factor: u8,
    pub(crate) coding_rate: u8,
    pub(crate) name_bytes: usize,
}

#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Source {
    Channel(u8),
    Contact(Prefix),
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) struct Message {
    pub(crate) source: Source,
    pub(crate) snr: Option<f64>,
    /// `None` if it came by a known path.
    pub(crate) hops: Option<u8>,
    pub(crate) text_type: u8,
    /// By its sender's clock.
    pub(crate) time: u32,
    pub(crate) text: Vec<u8>,
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn skip<const N: usize>(&mut self) -> Option<&mut Self> {
        self.take::<N>().map(|_| self)
    }

    fn byte(&mut self) -> Option<u8> {
        self.take().map(u8::from_le_bytes)
    }

    fn word(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn quarter_decibels(&mut self) -> Option<f64> {
        Some(f64::from(i8::from_le_bytes(self.take()?)) / 4.0)
    }

    /// A radio keeps the older layout, without the strength, for what it queued before it knew its client.
    fn message(&mut self, has_strength: bool, is_direct: bool) -> Option<Message> {
        let snr = if has_strength { Some((self.quarter_decibels()?, self.take::<2>()?).0) } else { None };
        let source = if is_direct { Source::Contact(self.take()?) } else { Source::Channel(self.byte()?) };
        // The top two bits are the size of the path's hashes.
        let hops = Some(self.byte()?).filter(|path| *path != SENT_DIRECTLY).map(|path| path & 0x3f);
        Some(Message { source, snr, hops, text_type: self.byte()?, time: self.word()?, text: self.0.to_vec() })
    }

    fn reply(&mut self, code: u8) -> Option<Reply> {
        Some(match code {
            0x00 => Reply::Ok,
            0x01 => Reply::Error(self.byte().unwrap_or(0)),
            0x02 => Reply::ContactsStart,
            0x03 => Reply::Contact(self.take()?),
            0x04 => Reply::ContactsEnd,
            0x05 => Reply::Identity(Identity {
                kilohertz: self.skip::<47>()?.word()?,
                bandwidth_hz: self.word()?,
                spreading_factor: self.byte()?,
                coding_rate: self.byte()?,
                name_bytes: self.0.iter().take_while(|byte| **byte != 0).count(),
            }),
            0x06 => Reply::Sent { is_flooded: self.byte()? != 0, ack: self.take()?, timeout_ms: self.word()? },
            0x07 | 0x08 | 0x10 | 0x11 => Reply::Message(self.message(code >= 0x10, matches!(code, 0x07 | 0x10))?),
            0x0a => Reply::NoMoreMessages,
            0x12 => Reply::Channel { index: self.byte()?, key: self.skip::<32>()?.take()? },
            0x18 => match self.byte()? {
                0 => Reply::Battery { millivolts: u16::from_le_bytes(self.take()?) },
                1 => Reply::Reception {
                    noise: i16::from_le_bytes(self.take()?),
                    rssi: i8::from_le_bytes(self.take()?),
                    snr: self.quarter_decibels()?,
                    transmitted_secs: self.word()?,
                },
                _ => return None,
            },
            _ => return None,
        })
    }

    fn push(&mut self, code: u8) -> Option<Push> {
        Some(match code {
            0x80 => Push::Contact(self.take()?),
            0x82 => Push::Ack(self.take()?),
            0x83 => Push::MessagesWaiting,
            0x8f => Push::ContactGone(self.take()?),
            _ => return None,
        })
    }
}

impl Frame {
    /// A frame that is not understood is still a frame. Searching it for others would let a stranger's packet, which the
    /// radio passes on raw, pose as one.
    pub(crate) fn decode(body: &[u8]) -> Option<Self> {
        let (&code, rest) = body.split_first()?;
        Some(match code {
            // The time, which some radios tell unasked.
            0x09 | FIRST_PUSH.. => Self::Push(Fields(rest).push(code).unwrap_or(Push::Other)),
            _ => Self::Reply(Fields(rest).reply(code).unwrap_or(Reply::Other)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME: u32 = 1_700_000_000;

    fn decode(hex: &str) -> Frame {
        Frame::decode(&hex::decode(hex).unwrap()).unwrap()
    }

    #[test]
    fn commands_match_the_vectors() {
        let encode = |command: Command<'_>| hex::encode(command.encode());
        assert_eq!(encode(Command::SendToChannel { index: 1, time: TIME, text: "hi" }), "03000100f153656869");
        let to = [0x81, 0x39, 0x77, 0x0e, 0xa8, 0x7d];
        assert_eq!(
            encode(Command::SendDirect { attempt: 0, time: TIME, to, text: "hi" }),
            "02000000f153658139770ea87d6869"
        );
    }

    #[test]
    fn replies_match_the_vectors() {
        let start = "050114168a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c\
                     00000000000000000000000038f60d0090d003000a054757";
        let radio =
            Identity { kilohertz: 915_000, bandwidth_hz: 250_000, spreading_factor: 10, coding_rate: 5, name_bytes: 2 };
        assert_eq!(decode(start), Frame::Reply(Reply::Identity(radio)));
        let ack = [0x44, 0xa0, 0x18, 0x54];
        assert_eq!(
            decode("060144a0185410270000"),
            Frame::Reply(Reply::Sent { is_flooded: true, ack, timeout_ms: 10_000 })
        );
        assert_eq!(decode("8244a0185431010000"), Frame::Push(Push::Ack(ack)));
    }

    #[test]
    fn both_layouts_of_a_message_are_read_and_the_hops_are_masked() {
        let message = |source, snr, hops, text: &str| {
            Frame::Reply(Reply::Message(Message { source, snr, hops, text_type: 0, time: TIME, text: text.into() }))
        };
        let (channel, contact) = (Source::Channel(1), Source::Contact([0x8a, 0x88, 0xe3, 0xdd, 0x74, 0x09]));
        assert_eq!(decode("1119000001000000f1536547573a206869"), message(channel, Some(6.25), Some(0), "GW: hi"));
        assert_eq!(decode("0801840000f153656869"), message(channel, None, Some(4), "hi"));
        assert_eq!(decode("101900008a88e3dd7409000000f153656869"), message(contact, Some(6.25), Some(0), "hi"));
        assert_eq!(decode("078a88e3dd7409ff0000f153656869"), message(contact, None, None, "hi"));
    }

    #[test]
    fn any_start_of_any_frame_is_a_frame() {
        assert!((0..=255).all(|code| (1..64).all(|length| Frame::decode(&vec![code; length]).is_some())));
    }
}
