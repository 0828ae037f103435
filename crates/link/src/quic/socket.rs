//! The UDP socket of one dialled link.
//!
//! quinn's own socket turns on receive offload, for which an endpoint takes a buffer of 3 MiB. That suits a listener,
//! but a dialler has an endpoint for each link; with this socket it takes 46 KiB.

use std::{
    io::{self, IoSliceMut},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{RecvMeta, Transmit},
};
use tokio::{io::ReadBuf, net::UdpSocket};

use crate::sockets::bind_udp;

/// Neither connected nor bound to one address, so that it survives a change of this host's address.
#[derive(Debug)]
pub(super) struct DialSocket(UdpSocket);

impl DialSocket {
    pub(super) fn towards(remote: SocketAddr) -> io::Result<Self> {
        let any: IpAddr = if remote.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        UdpSocket::from_std(bind_udp((any, 0).into())?).map(Self)
    }
}

impl AsyncUdpSocket for DialSocket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Writable(self))
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        match self.0.try_send_to(transmit.contents, transmit.destination) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(error),
            // No route, or a firewall: that is packet loss, which may pass. quinn would take an error as final.
            _ => Ok(()),
        }
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let ([buffer, ..], [meta, ..]) = (buffers, metas) else { return Poll::Ready(Ok(0)) };
        let mut buffer = ReadBuf::new(buffer);
        let addr = ready!(self.0.poll_recv_from(cx, &mut buffer))?;
        let len = buffer.filled().len();
        *meta = RecvMeta { addr, len, stride: len, ecn: None, dst_ip: None };
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// tokio keeps one waker for this, which is enough for the socket's one connection.
#[derive(Debug)]
struct Writable(Arc<DialSocket>);

impl UdpPoller for Writable {
    fn poll_writable(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.0.0.poll_send_ready(cx)
    }
}
