//! Which network a request comes from. It is known only in memory, for as long as the request.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use jiff::Timestamp;
use switchyard_keys::Keys;
use switchyard_model::{DropTerms, ForwardedHeader};
use switchyard_store::Digest;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source(IpNet);

impl Source {
    /// `forwarded` is each line of the header that the terms name, in order.
    ///
    /// Proxies append, so this reads from the right for as long as the speaker is a listed proxy. What is left of that
    /// is whatever the caller chose to send.
    pub fn of<'a>(peer: IpAddr, forwarded: impl DoubleEndedIterator<Item = &'a [u8]>, terms: &DropTerms) -> Self {
        let mut hops = forwarded.rev().flat_map(|line| line.rsplit(|&byte| byte == b','));
        let mut speaker = peer.to_canonical();
        while terms.trusted_proxies.iter().any(|proxies| proxies.contains(&speaker)) {
            match hops.next().and_then(|hop| address_in(str::from_utf8(hop).ok()?, terms.forwarded_header)) {
                Some(address) => speaker = address.to_canonical(),
                None => break,
            }
        }
        let prefix = if speaker.is_ipv4() { terms.ipv4_prefix } else { terms.ipv6_prefix };
        Self(IpNet::new(speaker, prefix).unwrap_or(speaker.into()).trunc())
    }

    /// Stands for the node's own routes, together.
    pub(crate) fn routes() -> Self {
        Self(IpAddr::from(Ipv4Addr::UNSPECIFIED).into())
    }

    /// The account that meters one kind of request. It changes daily, so that backups do not link days.
    pub(crate) fn meter(self, kind: &str, now: Timestamp, keys: &Keys) -> Digest {
        let day = now.as_second().div_euclid(86_400);
        keys.digest([b"drop meter", kind.as_bytes(), &day.to_be_bytes(), &self.bytes()])
    }

    /// The two of an allowance's 256 shares that this network may fill. They outlive its meter, and are too few bits to
    /// name it. With two, a small source is shut out only if both are a flooder's.
    pub(crate) fn shares(self, keys: &Keys) -> [u8; 2] {
        let [first, second, ..] = keys.digest([b"drop shares".as_slice(), &self.bytes()]);
        [first, if second == first { !first } else { second }]
    }

    fn bytes(self) -> [u8; 16] {
        match self.0.addr() {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        }
    }
}

fn address_in(hop: &str, header: ForwardedHeader) -> Option<IpAddr> {
    let node = match header {
        ForwardedHeader::XForwardedFor => hop,
        ForwardedHeader::Forwarded => {
            let mut pairs = hop.split(';').filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("for"))?.1
        }
    };
    let node = node.trim().trim_matches('"');
    let with_port = node.parse::<SocketAddr>().map(|address| address.ip());
    with_port.or_else(|_| node.trim_matches(['[', ']']).parse()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(peer: &str, header: ForwardedHeader, lines: &[&str]) -> String {
        let trusted_proxies = vec!["10.0.0.0/8".parse().unwrap()];
        let terms = DropTerms { trusted_proxies, forwarded_header: header, ..DropTerms::default() };
        Source::of(peer.parse().unwrap(), lines.iter().map(|line| line.as_bytes()), &terms).0.to_string()
    }

    #[test]
    fn only_a_listed_proxy_is_believed_and_only_about_its_own_caller() {
        let via = |peer, lines| source(peer, ForwardedHeader::XForwardedFor, lines);
        assert_eq!(via("192.0.2.9", &["198.51.100.1"]), "192.0.2.0/24");
        assert_eq!(via("::ffff:10.1.1.1", &["203.0.113.1, 198.51.100.1:4711", "10.2.2.2"]), "198.51.100.0/24");
        assert_eq!(via("10.1.1.1", &["2001:db8:1:2::3"]), "2001:db8:1::/48");
        assert_eq!(via("10.1.1.1", &["198.51.100.1, unknown"]), "10.1.1.0/24");
        assert_eq!(via("10.1.1.1", &[]), "10.1.1.0/24");
    }

    #[test]
    fn reads_the_forwarded_header() {
        let via = |line| source("10.1.1.1", ForwardedHeader::Forwarded, &[line]);
        assert_eq!(via(r#"for=192.0.2.1, proto=https;For="[2001:db8::1]:4711""#), "2001:db8::/48");
        assert_eq!(via(r#"for="[2001:db8::1]""#), "2001:db8::/48");
        assert_eq!(via("for=_hidden"), "10.1.1.0/24");
    }
}
