//! One connection to the node: the I/O around a [`Session`].

mod memory;
mod session;
mod tenure;

use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt};
use switchyard_dial::Stream;
use switchyard_plugin_protocol::{FrameError, Hello, HelloAck, NodeFrame, PluginCodec, PluginFrame};
use tokio::{
    io::{ReadHalf, WriteHalf},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::{
    codec::{FramedRead, FramedWrite},
    sync::CancellationToken,
};

pub(crate) use self::{memory::Memory, session::Session};
use crate::TargetError;

/// Submissions are written only below this, so that results and pongs do not queue behind many of them.
const BATCH_BYTES: usize = 128 << 10;
/// Beyond this the node is not reading, so we stop reading what would need an answer.
const MAX_UNWRITTEN_BYTES: usize = 32 << 20;
const FRAMES_PER_TURN: usize = 1024;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a connection ended, or never began.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("the node did not answer in time")]
    Timeout,
    #[error("the node's first frame was not `hello_ack`")]
    NoHelloAck,
    #[error("the node refused this adapter: {}", .0.escape_debug())]
    Refused(String),
    #[error("the node ended the connection: {}", .0.escape_debug())]
    Dismissed(String),
    #[error("the node closed the connection")]
    Closed,
    #[error("the node stopped renewing the lease")]
    Silent,
    #[error("draining took too long")]
    DrainTimeout,
}

pub(crate) struct Link<'a> {
    pub(crate) session: Session<'a>,
    reader: FramedRead<ReadHalf<Box<dyn Stream>>, PluginCodec>,
    writer: FramedWrite<WriteHalf<Box<dyn Stream>>, PluginCodec>,
    /// TLS may hold bytes back after the writer's own buffer is empty.
    unflushed: bool,
    stop: &'a CancellationToken,
}

impl<'a> Link<'a> {
    pub(crate) async fn greet(
        stream: Box<dyn Stream>,
        hello: Hello,
        memory: &'a mut Memory,
        stop: &'a CancellationToken,
    ) -> Result<Self, LinkError> {
        let (reader, writer) = tokio::io::split(stream);
        let mut reader = FramedRead::new(reader, PluginCodec::default());
        let mut writer = FramedWrite::new(writer, PluginCodec::default());
        writer.send(PluginFrame::Hello(hello)).await?;
        match reader.next().await.ok_or(LinkError::Closed)?? {
            NodeFrame::HelloAck(HelloAck { error: Some(refusal), .. }) => Err(LinkError::Refused(refusal)),
            NodeFrame::HelloAck(ack) => {
                let session = Session::new(&ack, memory, stop, Instant::now());
                Ok(Self { session, reader, writer, unflushed: false, stop })
            }
            NodeFrame::Error { message } => Err(LinkError::Dismissed(message)),
            _ => Err(LinkError::NoHelloAck),
        }
    }

    /// Moves frames both ways until `done`. Cancelling it loses nothing.
    pub(crate) async fn until(&mut self, done: impl Fn(&Session<'a>) -> bool) -> Result<(), LinkError> {
        loop {
            self.session.take_commands(Instant::now());
            self.fill();
            if done(&self.session) {
                return Ok(());
            }
            let may_read = self.writer.write_buffer().len() < MAX_UNWRITTEN_BYTES;
            // The deadline comes first: after a freeze, the lease frames that wait in the socket are stale.
            tokio::select! {
                biased;
                () = sleep_until(self.session.deadline()) => self.session.handle_deadline(Instant::now())?,
                () = self.stop.cancelled(), if !self.session.is_draining() => self.session.stop(Instant::now()),
                flushed = self.writer.flush(), if self.unflushed => {
                    flushed?;
                    self.unflushed = false;
                    self.session.flushed();
                }
                frame = self.reader.next(), if may_read => self.receive(frame)?,
                Some(command) = self.session.next_command() => self.session.handle_command(command, Instant::now()),
            }
        }
    }

    /// Takes `frame` and whatever else has arrived, so that the answers share a write. A grant of the lane ends the
    /// turn, so that the backend is there for the sends behind it.
    fn receive(&mut self, frame: Option<Result<NodeFrame, FrameError>>) -> Result<(), LinkError> {
        let (now, held) = (Instant::now(), self.session.is_held());
        let arrived = std::iter::from_fn(|| self.reader.next().now_or_never()).take(FRAMES_PER_TURN);
        for frame in std::iter::once(frame).chain(arrived) {
            self.session.handle_frame(frame.ok_or(LinkError::Closed)??, now)?;
            if self.session.is_held() != held {
                break;
            }
        }
        Ok(())
    }

    fn fill(&mut self) {
        let buffer = self.writer.write_buffer_mut();
        self.session.write_replies(buffer);
        while buffer.len() < BATCH_BYTES && self.session.write_submission(buffer) {}
        self.unflushed |= !buffer.is_empty();
    }

    /// Writes what is left and waits for the node to hang up. Closing with frames unread would reset the connection,
    /// and could cost the node our last results.
    pub(crate) async fn close(mut self) {
        self.session.take_commands(Instant::now());
        self.session.write_replies(self.writer.write_buffer_mut());
        let farewell = async {
            self.writer.close().await?;
            while let Some(frame) = self.reader.next().await {
                self.session.handle_frame(frame?, Instant::now())?;
            }
            Ok::<_, LinkError>(())
        };
        if let Ok(Ok(())) = timeout(CLOSE_TIMEOUT, farewell).await {
            self.session.released();
        }
    }
}
