//! One connection to the radio. Replies name no request, so there is one command in flight, and after one that is not
//! answered the connection is given up.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use switchyard_radio::{LinkError, OpenError, Wire};
use tokio::time::{Instant, timeout_at};

use crate::{
    air::Air,
    config::Settings,
    frames::{AckCode, Command, FRAMING, Frame, Key, Push, Reply},
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// Far more than a radio has room for.
const MAX_CONTACTS: usize = 4096;
const MAX_ACKS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RadioError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("the radio does not answer; check that it has the companion firmware for this kind of connection")]
    Silent,
    #[error("the radio gave an answer that does not fit the command")]
    Confused,
    #[error("the radio's spreading factor, bandwidth or coding rate is not valid; set them in the MeshCore app")]
    Modulation,
}

pub(crate) type Result<T> = std::result::Result<T, RadioError>;

pub(crate) struct Radio {
    wire: Wire,
    /// The key in each configured slot that has one.
    pub(crate) channel_keys: BTreeMap<u8, [u8; 16]>,
    contacts: BTreeSet<Key>,
    pub(crate) may_have_messages: bool,
    /// Those that have come and not been looked at.
    pub(crate) acks: Vec<AckCode>,
}

impl Radio {
    pub(crate) async fn open(settings: &Settings) -> Result<(Self, Air)> {
        let wire = settings.connection.open(FRAMING).await?;
        let (channel_keys, contacts, acks) = Default::default();
        let mut radio = Self { wire, channel_keys, contacts, may_have_messages: true, acks };
        radio.ask(Command::Query).await?;
        let air = radio.read_settings(settings).await?;
        // It refuses to go back in time, which does no harm.
        radio.ask(Command::SetTime(Timestamp::now().as_second() as u32)).await?;
        radio.read_contacts().await?;
        Ok((radio, air))
    }

    /// A radio that has restarted does not say so, and may have been given other settings.
    pub(crate) async fn read_settings(&mut self, settings: &Settings) -> Result<Air> {
        let Reply::Identity(identity) = self.ask(Command::Start).await? else { return Err(RadioError::Confused) };
        self.channel_keys.clear();
        for &slot in settings.channels.values() {
            match self.ask(Command::GetChannel(slot)).await? {
                // It would transmit from an empty slot, under a key of zeros.
                Reply::Channel { index, key } if index == slot => {
                    self.channel_keys.extend((key != [0; 16]).then_some((slot, key)))
                }
                Reply::Error(_) => {}
                _ => return Err(RadioError::Confused),
            }
        }
        Air::of(&identity).ok_or(RadioError::Modulation)
    }

    async fn read_contacts(&mut self) -> Result<()> {
        let mut reply = self.ask(Command::GetContacts).await?;
        self.contacts.clear();
        for _ in 0..MAX_CONTACTS {
            match reply {
                Reply::Contact(key) => drop(self.contacts.insert(key)),
                Reply::ContactsStart => {}
                Reply::ContactsEnd => return Ok(()),
                _ => break,
            }
            reply = self.next_reply().await?;
        }
        Err(RadioError::Confused)
    }

    /// The only contact whose key starts so.
    pub(crate) fn contact(&self, prefix: &[u8]) -> Option<&Key> {
        let mut matching = self.contacts.iter().filter(|key| key.starts_with(prefix));
        matching.next().filter(|_| matching.next().is_none())
    }

    /// As [`Radio::contact`], for one that may have been added without a word.
    pub(crate) async fn find_contact(&mut self, prefix: &[u8]) -> Result<Option<Key>> {
        if self.contact(prefix).is_none() {
            self.read_contacts().await?;
        }
        Ok(self.contact(prefix).copied())
    }

    pub(crate) async fn ask(&mut self, command: Command<'_>) -> Result<Reply> {
        self.wire.write(&command.encode()).await?;
        self.next_reply().await
    }

    async fn next_reply(&mut self) -> Result<Reply> {
        let deadline = Instant::now() + REPLY_TIMEOUT;
        loop {
            if let Some(reply) = timeout_at(deadline, self.listen()).await.map_err(|_| RadioError::Silent)?? {
                return Ok(reply);
            }
        }
    }

    /// Reads one frame, and takes note of it if it is a push. Cancelling this loses nothing.
    pub(crate) async fn listen(&mut self) -> Result<Option<Reply>> {
        match self.wire.read(Frame::decode).await? {
            Frame::Reply(reply) => return Ok(Some(reply)),
            Frame::Push(Push::Contact(key)) if self.contacts.len() < MAX_CONTACTS => drop(self.contacts.insert(key)),
            Frame::Push(Push::ContactGone(key)) => drop(self.contacts.remove(&key)),
            Frame::Push(Push::Ack(code)) if self.acks.len() < MAX_ACKS => self.acks.push(code),
            Frame::Push(Push::MessagesWaiting) => self.may_have_messages = true,
            Frame::Push(_) => {}
        }
        Ok(None)
    }
}
