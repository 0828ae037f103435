//! Moves frames over a Noise session.

use std::{convert::Infallible, future::pending, io, net::SocketAddr, time::Duration};

use bytes::{Buf, BytesMut};
use snow::StatelessTransportState;
use tokio::{
    io::AsyncWriteExt,
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    task::yield_now,
    time::{sleep, timeout},
};

use super::{LENGTH_BYTES, wire_message};
use crate::{
    Class, Closed,
    framing::{Deframer, Framer},
    link::{Driven, STALL_TIMEOUT},
};

/// The protocol has no rekeying, so the link ends and is dialled again.
const LIFETIME: Duration = Duration::from_secs(8 * 60 * 60);
const TAG_BYTES: usize = 16;
const READ_BYTES: usize = 32 << 10;
/// The queue that all received frames go to, since the wire does not say their class.
const RECEIVED_AS: Class = Class::Normal;

pub(crate) struct Session {
    stream: TcpStream,
    pub(crate) remote: SocketAddr,
    /// Stateless, so that reading and writing can share it; each counts its own nonces.
    cipher: StatelessTransportState,
}

impl Session {
    pub(super) fn new(stream: TcpStream, remote: SocketAddr, cipher: StatelessTransportState) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // What the kernel has taken, an urgent frame cannot overtake. Sandboxed kernels may lack the option.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(32 << 10);
        Ok(Self { stream, remote, cipher })
    }
}

pub(crate) async fn drive(mut session: Box<Session>, link: &Driven, max_frame: usize) {
    let Session { stream, cipher, .. } = &mut *session;
    let (reader, mut writer) = stream.split();
    let writing = async {
        match write(&mut writer, cipher, link).await {
            Ok(()) => link.stop_sending(Closed::ByUs(String::new())),
            Err(gone @ (Closed::Reset | Closed::ByPeer(_))) => link.stop_sending(gone),
            Err(reason) => return reason,
        };
        // Reading goes on to the end of the stream: the peer may have had last words, and closing a socket with unread
        // bytes would discard our own.
        pending().await
    };
    let reason = tokio::select! {
        reason = link.abandoned() => reason,
        reason = writing => reason,
        Err(reason) = read(&reader, cipher, link, max_frame) => reason,
        () = sleep(LIFETIME) => Closed::Expired,
    };
    link.stop_sending(reason);
}

/// Returns `Ok` when the link is finishing and everything is written.
async fn write(socket: &mut WriteHalf<'_>, cipher: &StatelessTransportState, link: &Driven) -> Result<(), Closed> {
    let mut framer = Framer::default();
    let mut nonce = 0;
    while link.has_more(&framer, &Class::ALL).await {
        // Frames are chosen as late as possible, so that an urgent one that comes meanwhile goes first.
        in_time(socket.writable()).await?;
        let batch = framer.batch(|| link.next_frame(&Class::ALL));
        if batch.is_empty() {
            continue;
        }
        let wire = wire_message(batch.len() + TAG_BYTES, |buffer| cipher.write_message(nonce, &batch, buffer))
            .map_err(|error| Closed::Failed(error.to_string()))?;
        nonce += 1;
        let mut unwritten = wire.as_slice();
        while !unwritten.is_empty() {
            in_time(socket.write_buf(&mut unwritten)).await?;
        }
        // Reading shares this task.
        yield_now().await;
    }
    in_time(socket.shutdown()).await
}

async fn in_time<T>(write: impl Future<Output = io::Result<T>>) -> Result<T, Closed> {
    timeout(STALL_TIMEOUT, write).await.map_err(|_| Closed::Stalled)?.map_err(closed_by)
}

async fn read(
    socket: &ReadHalf<'_>,
    cipher: &StatelessTransportState,
    link: &Driven,
    max_frame: usize,
) -> Result<Infallible, Closed> {
    let mut deframer = Deframer::new(max_frame);
    let mut wire = BytesMut::new();
    let mut nonce = 0;
    loop {
        link.inbound_room(RECEIVED_AS).await;
        socket.readable().await.map_err(closed_by)?;
        wire.reserve(READ_BYTES);
        match socket.try_read_buf(&mut wire) {
            Ok(0) => return Err(Closed::ByPeer(String::new())),
            Ok(_) => link.heard(),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(closed_by(error)),
        }
        while let Some(message) = next_message(&mut wire) {
            let mut plain = vec![0; message.len()];
            let length = cipher
                .read_message(nonce, &message, &mut plain)
                .map_err(|_| Closed::Protocol("a message does not decrypt"))?;
            nonce += 1;
            deframer.push(&plain[..length], |frame| link.deliver(RECEIVED_AS, frame))?;
        }
        if wire.is_empty() {
            // An idle link holds no buffer.
            wire = BytesMut::new();
        }
        // Writing shares this task.
        yield_now().await;
    }
}

fn next_message(wire: &mut BytesMut) -> Option<BytesMut> {
    let length = usize::from(u16::from_be_bytes(*wire.first_chunk()?));
    (wire.len() >= LENGTH_BYTES + length).then(|| {
        wire.advance(LENGTH_BYTES);
        wire.split_to(length)
    })
}

fn closed_by(error: io::Error) -> Closed {
    match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::NotConnected => Closed::ByPeer(String::new()),
        io::ErrorKind::ConnectionReset => Closed::Reset,
        io::ErrorKind::TimedOut => Closed::TimedOut,
        _ => Closed::Failed(error.to_string()),
    }
}
