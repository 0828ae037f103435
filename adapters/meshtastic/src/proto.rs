//! The fields of Meshtastic's protobuf messages that the adapter uses.
//!
//! Text is bytes, so that a bad name cannot make its frame undecodable. Never log these: they hold keys and people's words.

use prost::Message;

pub(crate) const BROADCAST: u32 = u32::MAX;

pub(crate) mod port {
    pub(crate) const TEXT: u32 = 1;
    pub(crate) const POSITION: u32 = 3;
    pub(crate) const USER: u32 = 4;
    pub(crate) const ROUTING: u32 = 5;
    pub(crate) const TELEMETRY: u32 = 67;
}

/// One field is set.
#[derive(Message)]
pub(crate) struct ToRadio {
    #[prost(message, optional, tag = "1")]
    pub(crate) packet: Option<Packet>,
    #[prost(uint32, optional, tag = "3")]
    pub(crate) want_config: Option<u32>,
    /// Its nonce stays 0, since 1 makes the radio transmit.
    #[prost(message, optional, tag = "7")]
    pub(crate) heartbeat: Option<()>,
}

/// At most one field is set.
#[derive(Message)]
pub(crate) struct FromRadio {
    #[prost(message, optional, tag = "2")]
    pub(crate) packet: Option<Packet>,
    #[prost(message, optional, tag = "3")]
    pub(crate) my_info: Option<NodeInfo>,
    #[prost(message, optional, tag = "4")]
    pub(crate) node_info: Option<NodeInfo>,
    #[prost(message, optional, tag = "5")]
    pub(crate) config: Option<RadioConfig>,
    #[prost(uint32, optional, tag = "7")]
    pub(crate) config_complete: Option<u32>,
    #[prost(bool, tag = "8")]
    pub(crate) rebooted: bool,
    #[prost(message, optional, tag = "10")]
    pub(crate) channel: Option<Channel>,
    #[prost(message, optional, tag = "11")]
    pub(crate) queue_status: Option<QueueStatus>,
    #[prost(message, optional, tag = "13")]
    pub(crate) metadata: Option<Metadata>,
}

#[derive(Message)]
pub(crate) struct Packet {
    #[prost(fixed32, tag = "1")]
    pub(crate) from: u32,
    #[prost(fixed32, tag = "2")]
    pub(crate) to: u32,
    /// A slot; or, while it is encrypted, the channel's hash.
    #[prost(uint32, tag = "3")]
    pub(crate) channel: u32,
    #[prost(message, optional, tag = "4")]
    pub(crate) decoded: Option<Data>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub(crate) encrypted: Option<Vec<u8>>,
    #[prost(fixed32, tag = "6")]
    pub(crate) id: u32,
    #[prost(float, tag = "8")]
    pub(crate) snr: f32,
    #[prost(uint32, tag = "9")]
    pub(crate) hop_limit: u32,
    #[prost(bool, tag = "10")]
    pub(crate) want_ack: bool,
    #[prost(int32, tag = "12")]
    pub(crate) rssi: i32,
    #[prost(bool, tag = "14")]
    pub(crate) via_mqtt: bool,
    #[prost(uint32, tag = "15")]
    pub(crate) hop_start: u32,
    #[prost(bool, tag = "17")]
    pub(crate) pki_encrypted: bool,
    #[prost(bool, tag = "22")]
    pub(crate) signed: bool,
}

#[derive(Clone, Message)]
pub(crate) struct Data {
    #[prost(uint32, tag = "1")]
    pub(crate) port: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) payload: Vec<u8>,
    #[prost(fixed32, tag = "6")]
    pub(crate) request_id: u32,
    #[prost(fixed32, tag = "7")]
    pub(crate) reply_id: u32,
    #[prost(fixed32, tag = "8")]
    pub(crate) emoji: u32,
    /// Bit 0 is its sender's consent to MQTT.
    #[prost(uint32, optional, tag = "9")]
    pub(crate) bitfield: Option<u32>,
}

#[derive(Message)]
pub(crate) struct NodeInfo {
    #[prost(uint32, tag = "1")]
    pub(crate) number: u32,
    #[prost(message, optional, tag = "2")]
    pub(crate) user: Option<User>,
}

#[derive(Message)]
pub(crate) struct User {
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) long_name: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) short_name: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct RadioConfig {
    #[prost(message, optional, tag = "6")]
    pub(crate) lora: Option<LoraConfig>,
}

#[derive(Message)]
pub(crate) struct LoraConfig {
    #[prost(bool, tag = "1")]
    pub(crate) use_preset: bool,
    #[prost(uint32, tag = "2")]
    pub(crate) preset: u32,
    /// In kHz, without its fraction.
    #[prost(uint32, tag = "3")]
    pub(crate) bandwidth: u32,
    #[prost(uint32, tag = "4")]
    pub(crate) spreading_factor: u32,
    #[prost(uint32, tag = "5")]
    pub(crate) coding_rate: u32,
    #[prost(uint32, tag = "7")]
    pub(crate) region: u32,
    #[prost(uint32, tag = "8")]
    pub(crate) hop_limit: u32,
    #[prost(bool, tag = "9")]
    pub(crate) tx_enabled: bool,
}

#[derive(Message)]
pub(crate) struct Channel {
    #[prost(uint32, tag = "1")]
    pub(crate) index: u32,
    #[prost(message, optional, tag = "2")]
    pub(crate) settings: Option<ChannelSettings>,
    /// 0 is disabled, and 1 primary.
    #[prost(uint32, tag = "3")]
    pub(crate) role: u32,
}

#[derive(Message)]
pub(crate) struct ChannelSettings {
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) psk: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct QueueStatus {
    #[prost(int32, tag = "1")]
    pub(crate) result: i32,
    #[prost(uint32, tag = "2")]
    pub(crate) free: u32,
    #[prost(uint32, tag = "4")]
    pub(crate) packet_id: u32,
}

#[derive(Message)]
pub(crate) struct Metadata {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) firmware_version: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct Position {
    /// In 1e-7 degrees.
    #[prost(sfixed32, optional, tag = "1")]
    pub(crate) latitude: Option<i32>,
    #[prost(sfixed32, optional, tag = "2")]
    pub(crate) longitude: Option<i32>,
    #[prost(int32, optional, tag = "3")]
    pub(crate) altitude: Option<i32>,
}

#[derive(Message)]
pub(crate) struct Routing {
    #[prost(int32, optional, tag = "3")]
    pub(crate) error: Option<i32>,
}

#[derive(Message)]
pub(crate) struct Telemetry {
    #[prost(message, optional, tag = "2")]
    pub(crate) device: Option<DeviceMetrics>,
    #[prost(message, optional, tag = "3")]
    pub(crate) environment: Option<EnvironmentMetrics>,
}

#[derive(Message)]
pub(crate) struct DeviceMetrics {
    #[prost(uint32, optional, tag = "1")]
    pub(crate) battery_level: Option<u32>,
    #[prost(float, optional, tag = "2")]
    pub(crate) voltage: Option<f32>,
    #[prost(float, optional, tag = "3")]
    pub(crate) channel_utilization: Option<f32>,
    #[prost(float, optional, tag = "4")]
    pub(crate) air_util_tx: Option<f32>,
}

#[derive(Message)]
pub(crate) struct EnvironmentMetrics {
    #[prost(float, optional, tag = "1")]
    pub(crate) temperature: Option<f32>,
    #[prost(float, optional, tag = "2")]
    pub(crate) relative_humidity: Option<f32>,
    #[prost(float, optional, tag = "3")]
    pub(crate) barometric_pressure: Option<f32>,
}

#[derive(Message)]
pub(crate) struct ServiceEnvelope {
    #[prost(message, optional, tag = "1")]
    pub(crate) packet: Option<Packet>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) channel: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) gateway: Vec<u8>,
}

/// `!` and eight hex digits.
pub(crate) fn node_name(number: u32) -> String {
    format!("!{number:08x}")
}

pub(crate) fn node_number(name: &str) -> Option<u32> {
    let digits =
        name.strip_prefix('!').filter(|it| it.len() == 8 && it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    u32::from_str_radix(digits, 16).ok().filter(|number| ![0, BROADCAST].contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(hex: &str) -> FromRadio {
        FromRadio::decode(&hex::decode(hex).unwrap()[..]).unwrap()
    }

    #[test]
    fn what_is_written_matches_the_vectors() {
        let encode = |frame: ToRadio| hex::encode(frame.encode_to_vec());
        assert_eq!(encode(ToRadio { want_config: Some(69420), ..ToRadio::default() }), "18ac9e04");
        assert_eq!(encode(ToRadio { heartbeat: Some(()), ..ToRadio::default() }), "3a00");
        let decoded = Some(Data { port: port::TEXT, payload: "hi".into(), ..Data::default() });
        let packet =
            Packet { to: BROADCAST, decoded, id: 0x0102_0304, hop_limit: 3, want_ack: true, ..Packet::default() };
        assert_eq!(hex::encode(packet.encode_to_vec()), "15ffffffff2206080112026869350403020148035001");
    }

    #[test]
    fn the_vectors_are_read() {
        assert_eq!(decode("1a0608c4e6888901").my_info.unwrap().number, 0x1122_3344);
        assert_eq!(decode("38ac9e04").config_complete, Some(69420));
        let status = decode("5a09100f18102084868808").queue_status.unwrap();
        assert_eq!((status.result, status.free, status.packet_id), (0, 15, 0x0102_0304));
        let ack =
            decode("121c0d443322111544332211220b08051202180035040302013509000000").packet.unwrap().decoded.unwrap();
        assert_eq!((ack.request_id, Routing::decode(&ack.payload[..]).unwrap().error), (0x0102_0304, Some(0)));
        let thumb =
            decode("12230dd4c3b2a115ffffffff221208011204f09f918d3d0403020145010000003507000000").packet.unwrap();
        assert_eq!(
            (thumb.from, thumb.decoded.map(|it| (it.reply_id, it.emoji))),
            (0xa1b2_c3d4, Some((0x0102_0304, 1)))
        );
    }
}
