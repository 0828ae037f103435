//! Greeting a radio, which answers with all of its settings.

use std::{collections::BTreeMap, time::Duration};

use switchyard_radio::Wire;
use tokio::time::{sleep, timeout};

use super::{DeviceError, REPLY_TIMEOUT, Result, read, write};
use crate::{
    air::Air,
    config::Settings,
    key::Key,
    listener::Listener,
    proto::{LoraConfig, NodeInfo, ToRadio},
};

/// These wake it, and end any frame that it has half of.
const WAKE: [u8; 32] = [0xc3; 32];
const WAKING: Duration = Duration::from_millis(100);
/// Two nonces below this ask for only a part of its settings.
const LEAST_NONCE: u32 = 70_000;
/// Enough for some hundred nodes over a serial line.
const LONGEST_GREETING: Duration = Duration::from_secs(120);
const PRIMARY: u32 = 1;

pub(super) struct Profile {
    pub(super) number: u32,
    pub(super) air: Air,
    pub(super) lora: LoraConfig,
    /// Of each slot that is enabled.
    keys: BTreeMap<u32, Key>,
}

impl Profile {
    pub(super) fn has_channel(&self, slot: u32) -> bool {
        self.keys.contains_key(&slot)
    }

    pub(super) fn is_private(&self, slot: u32) -> bool {
        self.keys.get(&slot).is_some_and(Key::is_private)
    }

    pub(super) fn can_transmit(&self) -> bool {
        self.lora.tx_enabled && self.lora.region != 0
    }

    pub(super) fn trouble(&self, settings: &Settings) -> Option<String> {
        if !self.can_transmit() {
            return Some(
                "the radio cannot transmit; set its region and enable its transmitter in the Meshtastic app".to_owned(),
            );
        }
        let lacking = settings.channels.iter().find(|channel| !self.has_channel(channel.slot))?;
        Some(format!(
            "the radio has no channel in slot {}, for {}; add it in the Meshtastic app",
            lacking.slot, lacking.endpoint
        ))
    }
}

pub(super) async fn greet(wire: &mut Wire, listener: &mut Listener) -> Result<Profile> {
    wire.write_bytes(&WAKE).await?;
    sleep(WAKING).await;
    let nonce = rand::random_range(LEAST_NONCE..u32::MAX);
    write(wire, ToRadio { want_config: Some(nonce), ..ToRadio::default() }).await?;
    timeout(LONGEST_GREETING, read_profile(wire, listener, nonce)).await.map_err(|_| DeviceError::Silent)?
}

async fn read_profile(wire: &mut Wire, listener: &mut Listener, nonce: u32) -> Result<Profile> {
    let (mut number, mut lora, mut firmware, mut keys, mut primary) =
        (None, None, String::new(), BTreeMap::new(), Key::None);
    loop {
        let frame = timeout(REPLY_TIMEOUT, read(wire)).await.map_err(|_| DeviceError::Silent)??;
        number = frame.my_info.map(|info| info.number).or(number);
        lora = frame.config.and_then(|config| config.lora).or(lora);
        if let Some(metadata) = frame.metadata {
            firmware = String::from_utf8_lossy(&metadata.firmware_version).into_owned();
        }
        if let Some(NodeInfo { number, user: Some(user) }) = frame.node_info {
            listener.learn_name(number, &user);
        }
        if let Some(channel) = frame.channel.filter(|channel| channel.role != 0 && channel.index < 8) {
            let psk = channel.settings.unwrap_or_default().psk;
            let key = if psk.is_empty() { primary } else { Key::of(&psk).unwrap_or(Key::None) };
            primary = if channel.role == PRIMARY { key } else { primary };
            keys.insert(channel.index, key);
        }
        if frame.config_complete == Some(nonce) {
            let (number, lora) = number.zip(lora).ok_or(DeviceError::Incomplete)?;
            return Ok(Profile {
                number,
                air: Air::of_radio(&lora, &firmware).ok_or(DeviceError::Incomplete)?,
                lora,
                keys,
            });
        }
    }
}
