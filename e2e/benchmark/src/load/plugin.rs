//! A plugin's connection, with every extension. It never waits to write, so one task can serve several.

use std::{io, path::Path};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BytesMut};
use switchyard_plugin_protocol::{
    Capabilities, Credit, Health, HealthReport, Hello, NodeFrame, PROTOCOL_VERSION, PluginCodec, PluginFrame, extension,
};
use tokio::{io::Interest, net::UnixStream};
use tokio_util::codec::{Decoder, Encoder};

const WINDOW: u32 = 1024;
const READ_BYTES: usize = 64 << 10;

pub(super) struct Plugin {
    name: &'static str,
    stream: UnixStream,
    codec: PluginCodec,
    input: BytesMut,
    /// Bounded by the credit and the window.
    output: BytesMut,
    holds_lane: bool,
}

impl Plugin {
    /// Returns once the plugin holds its lane and has reported healthy.
    pub(super) async fn attach(socket: &Path, name: &'static str) -> Result<(Self, Credit)> {
        let stream =
            UnixStream::connect(socket).await.with_context(|| format!("cannot connect to {}", socket.display()))?;
        let (input, output) = Default::default();
        let mut plugin = Self { name, stream, codec: PluginCodec::default(), input, output, holds_lane: false };
        plugin.queue(PluginFrame::Hello(Hello {
            plugin: name.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            protocol_version: PROTOCOL_VERSION,
            capabilities: Capabilities::default(),
            extensions: extension::ALL.map(str::to_owned).into(),
            window: Some(WINDOW),
        }))?;

        let mut granted = None;
        let credit = loop {
            match (plugin.next_frame()?, granted) {
                (Some(NodeFrame::HelloAck(ack)), None) => {
                    if let Some(error) = ack.error {
                        bail!("the node refused the {name}: {error}");
                    }
                    for wanted in extension::ALL {
                        ensure!(ack.extensions.iter().any(|name| name == wanted), "the node lacks `{wanted}`");
                    }
                    granted = Some(ack.credit.context("the node gave no credit")?);
                }
                (Some(frame), _) => bail!("the {name} was not yet healthy, and got {frame:?}"),
                (None, Some(credit)) if plugin.holds_lane => break credit,
                (None, _) => plugin.exchange().await?,
            }
        };
        plugin.queue(PluginFrame::Health(HealthReport {
            state: Health::Healthy,
            detail: None,
            capabilities: None,
            airtime: None,
        }))?;
        plugin.flush()?;
        Ok((plugin, credit))
    }

    pub(super) fn queue(&mut self, frame: PluginFrame) -> Result<()> {
        Ok(self.codec.encode(frame, &mut self.output)?)
    }

    /// Writes as much as the socket takes now.
    pub(super) fn flush(&mut self) -> Result<()> {
        while !self.output.is_empty() {
            match self.stream.try_write(&self.output) {
                Ok(written) => self.output.advance(written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error).with_context(|| format!("the {} cannot write", self.name)),
            }
        }
        Ok(())
    }

    /// Writes what is queued, until something has been read. It is safe to cancel.
    pub(super) async fn exchange(&mut self) -> Result<()> {
        loop {
            self.flush()?;
            let interest =
                if self.output.is_empty() { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
            self.stream.ready(interest).await?;
            self.input.reserve(READ_BYTES);
            match self.stream.try_read_buf(&mut self.input) {
                Ok(0) => bail!("the node closed the {}'s connection", self.name),
                Ok(_) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error).with_context(|| format!("the {} cannot read", self.name)),
            }
        }
    }

    /// The next frame that has been read. Leases and pings are answered here.
    pub(super) fn next_frame(&mut self) -> Result<Option<NodeFrame>> {
        loop {
            match self.codec.decode(&mut self.input)? {
                Some(NodeFrame::Lease(lease)) => {
                    ensure!(lease.held || !self.holds_lane, "the {} lost its lane", self.name);
                    self.holds_lane = lease.held;
                    self.queue(PluginFrame::Pong)?;
                }
                Some(NodeFrame::Ping) => self.queue(PluginFrame::Pong)?,
                Some(NodeFrame::Error { message }) => bail!("the node dropped the {}: {message}", self.name),
                Some(NodeFrame::Unknown) => {}
                frame => return Ok(frame),
            }
        }
    }
}
