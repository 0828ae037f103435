//! What hyper leaves to the transport: giving up on a client that does not read, and closing so that it can.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};
use tokio_util::sync::CancellationToken;

use super::Slot;
use crate::limits::{MAX_MESSAGES_BYTES, PATIENCE};

const LINGER_SILENCE: Duration = Duration::from_secs(2);
const LINGER_BYTES: usize = 2 * MAX_MESSAGES_BYTES;

pub(super) struct Wire<S> {
    stream: S,
    slot: Arc<Slot>,
    stop: CancellationToken,
    stall: Option<Pin<Box<Sleep>>>,
    linger: Option<Linger>,
}

struct Linger {
    silence: Pin<Box<Sleep>>,
    deadline: Instant,
    discarded: usize,
}

impl<S: Unpin> Wire<S> {
    pub(super) fn new(stream: S, slot: Arc<Slot>, stop: CancellationToken) -> Self {
        Self { stream, slot, stop, stall: None, linger: None }
    }

    fn unless_stalled(&mut self, cx: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() || self.slot.is_upgraded() {
            self.stall = None;
            return written;
        }
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(PATIENCE))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Wire<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Wire<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.unless_stalled(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.unless_stalled(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Closing with input unread resets the connection, and a client that is still sending would never see why it was
    /// refused. So this discards input for a while first (RFC 9112 §9.6).
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, slot, stop, linger, .. } = self.get_mut();
        if linger.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        if slot.is_upgraded() || stop.is_cancelled() {
            return Poll::Ready(Ok(()));
        }
        let linger = linger.get_or_insert_with(|| Linger {
            silence: Box::pin(sleep(LINGER_SILENCE)),
            deadline: Instant::now() + PATIENCE,
            discarded: 0,
        });
        let mut scratch = [0; 16 << 10];
        while linger.discarded < LINGER_BYTES && Instant::now() < linger.deadline {
            let mut input = ReadBuf::new(&mut scratch);
            match Pin::new(&mut *stream).poll_read(cx, &mut input) {
                Poll::Pending => return linger.silence.as_mut().poll(cx).map(Ok),
                Poll::Ready(Ok(())) if !input.filled().is_empty() => linger.discarded += input.filled().len(),
                Poll::Ready(_) => break,
            }
            linger.silence.as_mut().reset(Instant::now() + LINGER_SILENCE);
        }
        Poll::Ready(Ok(()))
    }
}
