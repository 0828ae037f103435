//! A relay on loopback that holds every packet for a fixed time, in both directions. It loses and reorders none.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use socket2::SockRef;
use switchyard_model::LinkTransport;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UdpSocket, tcp},
    runtime,
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);
const READ_BYTES: usize = 64 << 10;
/// Far more than a link's windows let it send ahead.
const HELD_PACKETS: usize = 16_384;
/// A burst waits here while the relay has no core. The kernel may grant less.
const UDP_RECEIVE_BYTES: usize = 4 << 20;

/// It has a thread of its own, so that a busy load does not lengthen the delay. That ends when this is dropped.
pub(super) struct Relay {
    /// Leads to the target.
    pub address: SocketAddr,
    /// Leads in the same way to a server that sends everything back.
    pub echo_address: SocketAddr,
    carried: Arc<AtomicU64>,
    _stop: oneshot::Sender<()>,
}

impl Relay {
    pub(super) async fn start(transport: LinkTransport, target: SocketAddr, round_trip: Duration) -> Result<Self> {
        let ((started, addresses), (_stop, stopped)) = (oneshot::channel(), oneshot::channel());
        let [way, echo_way] = [(); 2].map(|()| Way { delay: round_trip / 2, carried: Arc::default() });
        let carried = way.carried.clone();
        let open = async move {
            let echo = start_echo(transport).await?;
            io::Result::Ok((way.open(transport, target).await?, echo_way.open(transport, echo).await?))
        };
        thread::Builder::new().name("relay".to_owned()).spawn(move || {
            runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
                runtime.block_on(async {
                    let _nobody_waits = started.send(open.await);
                    let _dropped = stopped.await;
                })
            })
        })?;
        let (address, echo_address) = addresses.await.context("the relay has ended")?.context("the relay")?;
        Ok(Self { address, echo_address, carried, _stop })
    }

    /// The bytes that have gone to the target and come from it.
    pub(super) fn carried(&self) -> u64 {
        self.carried.load(Ordering::Relaxed)
    }
}

/// A task that fails takes its connection with it, which the link or the probe then reports.
#[derive(Clone)]
struct Way {
    delay: Duration,
    carried: Arc<AtomicU64>,
}

/// Packets, each with the time at which it is due.
type Line = mpsc::Sender<(Instant, Vec<u8>)>;
struct LineEnd(mpsc::Receiver<(Instant, Vec<u8>)>);

fn line() -> (Line, LineEnd) {
    let (line, end) = mpsc::channel(HELD_PACKETS);
    (line, LineEnd(end))
}

impl LineEnd {
    async fn next_due(&mut self) -> Option<Vec<u8>> {
        let (due, packet) = self.0.recv().await?;
        // Even a time that has passed could wait for the timer's next tick.
        if due > Instant::now() {
            sleep_until(due).await;
        }
        Some(packet)
    }

    async fn send_datagrams(mut self, socket: Arc<UdpSocket>, to: SocketAddr) -> io::Result<()> {
        while let Some(packet) = self.next_due().await {
            socket.send_to(&packet, to).await?;
        }
        Ok(())
    }

    async fn write(mut self, mut stream: tcp::OwnedWriteHalf) -> io::Result<()> {
        while let Some(bytes) = self.next_due().await {
            stream.write_all(&bytes).await?;
        }
        Ok(())
    }
}

impl Way {
    async fn open(self, transport: LinkTransport, target: SocketAddr) -> io::Result<SocketAddr> {
        match transport {
            LinkTransport::Quic => {
                let front = bind_udp().await?;
                front.local_addr().inspect(|_| drop(tokio::spawn(self.relay_datagrams(front, target))))
            }
            LinkTransport::Noise => {
                let front = TcpListener::bind(ANY_PORT).await?;
                front.local_addr().inspect(|_| drop(tokio::spawn(self.relay_streams(front, target))))
            }
        }
    }

    async fn hold(&self, line: &Line, packet: &[u8]) -> io::Result<()> {
        self.carried.fetch_add(packet.len() as u64, Ordering::Relaxed);
        line.send((Instant::now() + self.delay, packet.to_vec())).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Each client gets a socket towards the target, as behind a NAT.
    async fn relay_datagrams(self, front: Arc<UdpSocket>, target: SocketAddr) -> io::Result<()> {
        let (mut lines, mut buffer) = (HashMap::new(), vec![0; READ_BYTES]);
        loop {
            let (length, client) = front.recv_from(&mut buffer).await?;
            let out = match lines.entry(client) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let (back, (out, out_end), (home, home_end)) = (bind_udp().await?, line(), line());
                    tokio::spawn(out_end.send_datagrams(back.clone(), target));
                    tokio::spawn(home_end.send_datagrams(front.clone(), client));
                    tokio::spawn(self.clone().receive_datagrams(back, home));
                    new.insert(out)
                }
            };
            self.hold(out, &buffer[..length]).await?;
        }
    }

    async fn receive_datagrams(self, socket: Arc<UdpSocket>, line: Line) -> io::Result<()> {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            let (length, _) = socket.recv_from(&mut buffer).await?;
            self.hold(&line, &buffer[..length]).await?;
        }
    }

    async fn relay_streams(self, front: TcpListener, target: SocketAddr) -> io::Result<()> {
        loop {
            let (client, server) = (front.accept().await?.0, TcpStream::connect(target).await?);
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
            for (from, to) in [(from_client, to_server), (from_server, to_client)] {
                let (line, end) = line();
                tokio::spawn(self.clone().read(from, line));
                tokio::spawn(end.write(to));
            }
        }
    }

    async fn read(self, mut stream: tcp::OwnedReadHalf, line: Line) -> io::Result<()> {
        let mut buffer = vec![0; READ_BYTES];
        while let length @ 1.. = stream.read(&mut buffer).await? {
            self.hold(&line, &buffer[..length]).await?;
        }
        Ok(())
    }
}

async fn bind_udp() -> io::Result<Arc<UdpSocket>> {
    let socket = UdpSocket::bind(ANY_PORT).await?;
    SockRef::from(&socket).set_recv_buffer_size(UDP_RECEIVE_BYTES)?;
    Ok(socket.into())
}

async fn start_echo(transport: LinkTransport) -> io::Result<SocketAddr> {
    match transport {
        LinkTransport::Quic => {
            let socket = UdpSocket::bind(ANY_PORT).await?;
            socket.local_addr().inspect(|_| drop(tokio::spawn(echo_datagrams(socket))))
        }
        LinkTransport::Noise => {
            let listener = TcpListener::bind(ANY_PORT).await?;
            listener.local_addr().inspect(|_| drop(tokio::spawn(echo_streams(listener))))
        }
    }
}

async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    loop {
        let (length, from) = socket.recv_from(&mut buffer).await?;
        socket.send_to(&buffer[..length], from).await?;
    }
}

async fn echo_streams(listener: TcpListener) -> io::Result<()> {
    loop {
        let (mut from, mut to) = listener.accept().await?.0.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await });
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(100);

    #[tokio::test]
    async fn datagrams_are_delayed_side_by_side_and_keep_their_order() {
        let echo = start_echo(LinkTransport::Quic).await.unwrap();
        let relay = Relay::start(LinkTransport::Quic, echo, ROUND_TRIP).await.unwrap();
        let (client, start) = (UdpSocket::bind(ANY_PORT).await.unwrap(), Instant::now());
        for number in 0..100 {
            client.send_to(&[number], relay.address).await.unwrap();
        }
        for number in 0..100 {
            let mut packet = [0];
            timeout(ROUND_TRIP * 40, client.recv(&mut packet)).await.unwrap().unwrap();
            assert_eq!(packet, [number]);
            assert!((ROUND_TRIP..ROUND_TRIP * 40).contains(&start.elapsed()));
        }
        assert_eq!(relay.carried(), 200);
    }

    #[tokio::test]
    async fn a_stream_is_delayed_and_arrives_whole_before_its_end() {
        let echo = start_echo(LinkTransport::Noise).await.unwrap();
        let relay = Relay::start(LinkTransport::Noise, echo, ROUND_TRIP).await.unwrap();
        let sent: Vec<u8> = (0..=250).cycle().take(3 * READ_BYTES).collect();
        let (mut client, start, mut got) =
            (TcpStream::connect(relay.address).await.unwrap(), Instant::now(), Vec::new());
        client.write_all(&sent).await.unwrap();
        client.shutdown().await.unwrap();
        timeout(ROUND_TRIP * 40, client.read_to_end(&mut got)).await.unwrap().unwrap();
        assert!(got == sent && start.elapsed() >= ROUND_TRIP);
    }
}
