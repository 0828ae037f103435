use std::{fmt, net::Ipv6Addr, str::FromStr};

use crate::{limits::MAX_OBJECT_NAME_BYTES, names::named_enum};

named_enum! {
    /// What carries a link between two nodes.
    LinkTransport as "transport" {
        Quic = "quic",
        /// Noise over TCP.
        Noise = "noise",
    }
}

/// Where a peer listens: `host:port` for QUIC and else Noise, or one of them as `quic://` or `noise://`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PeerAddress {
    pub transport: Option<LinkTransport>,
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PeerAddressError {
    #[error("the address may start with quic:// or noise://, or with neither")]
    Scheme,
    #[error("the address must end in a colon and a port from 1 to 65535")]
    Port,
    #[error("the address must have a host name, an IPv4 address, or an IPv6 address in brackets")]
    Host,
}

impl FromStr for PeerAddress {
    type Err = PeerAddressError;

    fn from_str(text: &str) -> Result<Self, PeerAddressError> {
        let text = text.trim().to_ascii_lowercase();
        let (transport, rest) = match text.split_once("://") {
            None => (None, text.as_str()),
            Some(("quic" | "udp", rest)) => (Some(LinkTransport::Quic), rest),
            Some(("noise" | "tcp", rest)) => (Some(LinkTransport::Noise), rest),
            Some(_) => return Err(PeerAddressError::Scheme),
        };
        let (host, port) = rest.trim_end_matches('/').rsplit_once(':').ok_or(PeerAddressError::Port)?;
        let port = port.parse().ok().filter(|&port| port > 0).ok_or(PeerAddressError::Port)?;
        let is_name = |host: &&str| {
            (1..=MAX_OBJECT_NAME_BYTES).contains(&host.len())
                && host.starts_with(|c: char| c.is_ascii_alphanumeric())
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(inside) => Some(inside).filter(|inside| inside.parse::<Ipv6Addr>().is_ok()),
            None => Some(host).filter(is_name),
        };
        Ok(Self { transport, host: host.ok_or(PeerAddressError::Host)?.to_owned(), port })
    }
}

impl fmt::Display for PeerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(transport) = self.transport {
            write!(f, "{transport}://")?;
        }
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_addresses_as_people_write_them() {
        for (text, read) in [
            (" Hub.Example.org:47000 ", Ok("hub.example.org:47000")),
            ("udp://10.0.0.1:443/", Ok("quic://10.0.0.1:443")),
            ("tcp://[::1]:443", Ok("noise://[::1]:443")),
            ("https://hub:443", Err(PeerAddressError::Scheme)),
            ("hub", Err(PeerAddressError::Port)),
            ("hub:0", Err(PeerAddressError::Port)),
            ("::1:443", Err(PeerAddressError::Host)),
            ("a b:443", Err(PeerAddressError::Host)),
        ] {
            assert_eq!(text.parse::<PeerAddress>().map(|it| it.to_string()), read.map(str::to_owned), "{text}");
        }
    }
}
