//! Moves frames over a QUIC connection.

use std::{
    future::pending,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::try_join_all;
use quinn::{Connection, ConnectionError, ReadError, ReadExactError, RecvStream, SendStream, WriteError};
use tokio::{
    task::yield_now,
    time::{Instant, sleep, timeout},
};

use crate::{
    Class, Closed,
    closed::printable,
    framing::{Deframer, Framer},
    link::{Driven, STALL_TIMEOUT},
};

/// A write that waits looks this often at whether the link moves, which is when it has sent `PROGRESS_BYTES` more.
/// That is more than beats and probes amount to, and less than a 9600 bit/s uplink carries.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const PROGRESS_BYTES: u64 = 4 << 10;
/// How many packets' worth of a stream are taken at once.
const READ_CHUNKS: usize = 32;
const FAREWELL_POLL: Duration = Duration::from_millis(2);
const FAREWELL_POLLS: usize = 50;

pub(crate) async fn drive(connection: &Connection, link: &Driven, max_frame: usize) {
    let opened = Class::ALL.map(|_| AtomicBool::new(false));
    // The readers alone report a lost connection, once each has delivered what had arrived.
    let reading = async {
        match try_join_all(Class::ALL.map(|_| read_streams(connection, link, &opened, max_frame))).await {
            Ok(_) => closed_by(connection.closed().await),
            Err(reason) => reason,
        }
    };
    let writing = async {
        match try_join_all(Class::ALL.map(|class| write_class(connection, link, class))).await {
            Ok(_) => Closed::ByUs(String::new()),
            Err(Stop::Close(reason)) => reason,
            Err(Stop::Lost) => pending().await,
        }
    };
    let watching = async {
        link.stop_sending(closed_by(connection.closed().await));
        pending().await
    };
    let reason = tokio::select! {
        reason = link.abandoned() => reason,
        reason = reading => reason,
        reason = writing => reason,
        reason = watching => reason,
    };
    say_farewell(connection, link.stop_sending(reason)).await;
}

/// Waits a moment for the packet to leave, since the process may exit as soon as the link is over.
async fn say_farewell(connection: &Connection, reason: Closed) {
    if connection.close_reason().is_some() {
        return;
    }
    let words = match reason {
        Closed::ByUs(words) => words,
        reason => reason.to_string(),
    };
    let sent = || connection.stats().udp_tx.datagrams;
    let before = sent();
    connection.close(0u32.into(), printable(&words).as_bytes());
    for _ in 0..FAREWELL_POLLS {
        sleep(FAREWELL_POLL).await;
        if sent() > before {
            break;
        }
    }
}

fn closed_by(error: ConnectionError) -> Closed {
    match error {
        ConnectionError::ApplicationClosed(close) => Closed::ByPeer(printable(&String::from_utf8_lossy(&close.reason))),
        ConnectionError::Reset => Closed::Reset,
        ConnectionError::TimedOut => Closed::TimedOut,
        error => Closed::Failed(printable(&error.to_string())),
    }
}

/// Why work on a stream stopped.
enum Stop {
    /// The connection is gone, and knows why.
    Lost,
    Close(Closed),
}

impl Stop {
    fn protocol(violation: &'static str) -> Self {
        Self::Close(Closed::Protocol(violation))
    }
}

impl From<ReadError> for Stop {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::ConnectionLost(_) => Self::Lost,
            _ => Self::protocol("a stream was reset"),
        }
    }
}

impl From<WriteError> for Stop {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::ConnectionLost(_) => Self::Lost,
            _ => Self::protocol("a stream was stopped"),
        }
    }
}

/// Returns `Ok` when the link is finishing and the peer has acknowledged everything of the class.
async fn write_class(connection: &Connection, link: &Driven, class: Class) -> Result<(), Stop> {
    let mut framer = Framer::default();
    if !link.has_more(&framer, &[class]).await {
        return Ok(());
    }
    let mut stream = unless_stalled(connection, connection.open_uni()).await?.map_err(|_| Stop::Lost)?;
    stream.set_priority(-(class as i32)).map_err(WriteError::from)?;
    write(connection, &mut stream, vec![class as u8]).await?;
    while link.has_more(&framer, &[class]).await {
        write(connection, &mut stream, framer.batch(|| link.next_frame(&[class]))).await?;
        // The other streams share this task.
        yield_now().await;
    }
    stream.finish().map_err(WriteError::from)?;
    stream.stopped().await.map_err(WriteError::from)?;
    Ok(())
}

async fn write(connection: &Connection, stream: &mut SendStream, batch: Vec<u8>) -> Result<(), Stop> {
    // quinn keeps the allocation until it is acknowledged, so it should have no spare capacity.
    let mut unwritten = [Bytes::from(batch.into_boxed_slice())];
    while !unwritten[0].is_empty() {
        if unless_stalled(connection, stream.write_chunks(&mut unwritten)).await??.chunks > 0 {
            break;
        }
    }
    Ok(())
}

/// A write may rightly wait for long while the link moves: for more urgent classes, or on a slow path for the peer's
/// next grant, which comes only for an eighth of a window. So the progress that counts is the whole link's.
async fn unless_stalled<T>(connection: &Connection, write: impl Future<Output = T>) -> Result<T, Stop> {
    let mut write = pin!(write);
    let mut moved_at = Instant::now();
    let mut sent_before = None;
    loop {
        if let Ok(outcome) = timeout(PROGRESS_INTERVAL, &mut write).await {
            return Ok(outcome);
        }
        let stats = connection.stats();
        let sent = stats.udp_tx.bytes.saturating_sub(stats.path.lost_bytes);
        if sent_before.replace(sent).is_some_and(|before| sent >= before + PROGRESS_BYTES) {
            moved_at = Instant::now();
        } else if moved_at.elapsed() >= STALL_TIMEOUT {
            return Err(Stop::Close(Closed::Stalled));
        }
    }
}

/// Reads one stream after another, until the connection is lost. As many of these run as there may be streams.
async fn read_streams(
    connection: &Connection,
    link: &Driven,
    opened: &[AtomicBool; 4],
    max_frame: usize,
) -> Result<(), Closed> {
    while let Ok(mut stream) = connection.accept_uni().await {
        let outcome = match read_class(&mut stream, opened).await {
            Ok(class) => read_frames(&mut stream, link, class, max_frame).await,
            Err(stop) => Err(stop),
        };
        if let Err(Stop::Close(reason)) = outcome {
            return Err(reason);
        }
    }
    Ok(())
}

async fn read_class(stream: &mut RecvStream, opened: &[AtomicBool; 4]) -> Result<Class, Stop> {
    let mut first = [0];
    stream.read_exact(&mut first).await.map_err(|error| match error {
        ReadExactError::FinishedEarly(_) => Stop::protocol("a stream names no class"),
        ReadExactError::ReadError(error) => error.into(),
    })?;
    let class = *Class::ALL.get(usize::from(first[0])).ok_or(Stop::protocol("a stream names an unknown class"))?;
    match opened[class as usize].swap(true, Ordering::Relaxed) {
        true => Err(Stop::protocol("a class has a second stream")),
        false => Ok(class),
    }
}

async fn read_frames(stream: &mut RecvStream, link: &Driven, class: Class, max_frame: usize) -> Result<(), Stop> {
    let mut deframer = Deframer::new(max_frame);
    let mut chunks = vec![Bytes::new(); READ_CHUNKS];
    while let Some(count) = stream.read_chunks(&mut chunks).await? {
        link.heard();
        for chunk in chunks.iter_mut().take(count).map(std::mem::take) {
            deframer.push(&chunk, |frame| link.deliver(class, frame)).map_err(Stop::Close)?;
        }
        // The other streams share this task.
        yield_now().await;
        link.inbound_room(class).await;
    }
    if deframer.is_mid_frame() { Err(Stop::protocol("a stream ends inside a frame")) } else { Ok(()) }
}
