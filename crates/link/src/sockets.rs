//! Sockets with the options that links need.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

/// Lets bursts wait while the process is busy. The kernel may grant less, and uses only what is filled.
const UDP_RECEIVE_BYTES: usize = 4 << 20;
const TCP_BACKLOG: i32 = 1024;

/// An IPv4 peer of a dual-stack socket, as IPv4.
pub(crate) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

pub(crate) fn bind_udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let (socket, address) = open(address, Type::DGRAM)?;
    // Smaller buffers only cost retransmissions.
    let _ = socket.set_recv_buffer_size(UDP_RECEIVE_BYTES);
    socket.bind(&address.into())?;
    Ok(socket.into())
}

pub(crate) fn listen_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let (socket, address) = open(address, Type::STREAM)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(TCP_BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// `[::]` means every address: IPv4 too, and IPv4 alone on a kernel without IPv6.
fn open(address: SocketAddr, kind: Type) -> io::Result<(Socket, SocketAddr)> {
    let is_dual = address.is_ipv6() && address.ip().is_unspecified();
    let socket = match Socket::new(Domain::for_address(address), kind, None) {
        Err(_) if is_dual => return open((Ipv4Addr::UNSPECIFIED, address.port()).into(), kind),
        socket => socket?,
    };
    if is_dual {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    Ok((socket, address))
}
