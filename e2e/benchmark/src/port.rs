//! A loopback port that stays free while its server is away.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
    ops::Range,
    os::{linux::net::SocketAddrExt, unix::net as unix},
};

use anyhow::{Context, Result};

/// Below the kernel's range for outgoing connections, so that no client takes the port during a restart.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// For TCP and for UDP.
pub(crate) struct Port {
    pub address: SocketAddr,
    /// As in `e2e/harness/ports.py`, so that the benchmark and the suites keep off each other's ports.
    _claim: unix::UnixListener,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        (0..200).find_map(|_| Self::claim(rand::random_range(CANDIDATES))).context("found no free loopback port")
    }

    fn claim(port: u16) -> Option<Self> {
        let name = unix::SocketAddr::from_abstract_name(format!("switchyard-e2e-port-{port}")).ok()?;
        let (_claim, address) = (unix::UnixListener::bind_addr(&name).ok()?, (Ipv4Addr::LOCALHOST, port).into());
        (TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok()).then_some(Self { address, _claim })
    }
}
