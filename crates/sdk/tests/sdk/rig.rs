//! A node and an adapter that each do what the test says, with the SDK between them.

use std::{pin::pin, time::Duration};

use futures_util::{FutureExt, SinkExt, StreamExt};
use switchyard_dial::Stream;
use switchyard_plugin_protocol::*;
use switchyard_sdk::{Adapter, BackendError, Description, Lane, Refused, Target, serve};
use tokio::{
    net::UnixListener,
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_util::{codec::Framed, sync::CancellationToken};

pub(crate) const CREDIT: Credit = Credit { messages: 100, bytes: 1 << 20 };

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("waited in vain")
}

pub(crate) fn is_pending(future: impl Future) -> bool {
    pin!(future).now_or_never().is_none()
}

pub(crate) fn message(body: &str) -> Inbound {
    Inbound { endpoint: "in".into(), sender: "n1".into(), kind: "text".into(), body: body.into(), ..<_>::default() }
}

/// Ends one call of `run`, and is closed when that call is dropped.
pub(crate) type Backend = oneshot::Sender<Result<(), BackendError>>;

struct Puppet(mpsc::UnboundedSender<(Lane, Backend)>);

impl Adapter for Puppet {
    fn describe(&self) -> Description {
        Description { version: "1", capabilities: Capabilities::default(), window: 8 }
    }

    async fn run(&mut self, lane: Lane) -> Result<(), BackendError> {
        let (backend, outcome) = oneshot::channel();
        self.0.send((lane, backend)).ok();
        outcome.await?
    }
}

pub(crate) struct Running {
    pub(crate) openings: mpsc::UnboundedReceiver<(Lane, Backend)>,
    pub(crate) stop: CancellationToken,
    pub(crate) exit: JoinHandle<Result<(), Refused>>,
}

impl Running {
    pub(crate) fn start(target: Target) -> Self {
        let (puppet, openings) = mpsc::unbounded_channel();
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let exit = tokio::spawn(async move { serve("radio", &target, Puppet(puppet), stopped).await });
        Self { openings, stop, exit }
    }

    pub(crate) async fn opened(&mut self) -> (Lane, Backend) {
        soon(self.openings.recv()).await.unwrap()
    }
}

pub(crate) struct Rig {
    pub(crate) adapter: Running,
    listener: UnixListener,
    _folder: tempfile::TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("radio.sock");
        Self {
            listener: UnixListener::bind(&path).unwrap(),
            adapter: Running::start(Target::Socket(path)),
            _folder: folder,
        }
    }

    pub(crate) async fn accept(&self) -> Wire {
        Wire::after_hello(soon(self.listener.accept()).await.unwrap().0).await
    }

    /// Accepts with every extension and grants the lane.
    pub(crate) async fn grant(&mut self, credit: Credit) -> (Wire, Lane, Backend) {
        let mut wire = self.accept().await;
        wire.confirm(&extension::ALL, credit).await;
        wire.lease(true, 60_000).await;
        let (lane, backend) = self.adapter.opened().await;
        (wire, lane, backend)
    }
}

pub(crate) struct Wire(Framed<Box<dyn Stream>, NodeCodec>);

impl Wire {
    pub(crate) async fn after_hello(stream: impl Stream + 'static) -> Self {
        let mut wire = Self(Framed::new(Box::new(stream), NodeCodec::default()));
        let Some(PluginFrame::Hello(hello)) = wire.read().await else { panic!("no hello") };
        assert_eq!((&*hello.plugin, hello.window, hello.extensions.len()), ("radio", Some(8), extension::ALL.len()));
        wire
    }

    pub(crate) async fn read(&mut self) -> Option<PluginFrame> {
        soon(self.0.next()).await.map(Result::unwrap)
    }

    pub(crate) async fn write(&mut self, frame: NodeFrame) {
        self.0.send(frame).await.unwrap();
    }

    pub(crate) async fn confirm(&mut self, extensions: &[&str], credit: Credit) {
        let extensions = extensions.iter().map(ToString::to_string).collect();
        let ack = HelloAck { protocol_version: 1, error: None, extensions, credit: Some(credit) };
        self.write(NodeFrame::HelloAck(ack)).await;
    }

    pub(crate) async fn lease(&mut self, held: bool, ttl_ms: u64) {
        let checkpoints = [("stored".into(), "1".into())].into();
        self.write(NodeFrame::Lease(Lease { held, ttl_ms, checkpoints })).await;
        assert_eq!(self.read().await, Some(PluginFrame::Pong));
    }

    /// Asserts that the SDK has taken in all that we wrote, and has nothing to say. The second round trip catches
    /// what shared a write with the first pong.
    pub(crate) async fn expect_quiet(&mut self) {
        for _ in 0..2 {
            self.write(NodeFrame::Ping).await;
            assert_eq!(self.read().await, Some(PluginFrame::Pong));
        }
    }

    pub(crate) async fn inbound(&mut self) -> Inbound {
        match self.read().await {
            Some(PluginFrame::Inbound(message)) => *message,
            other => panic!("expected inbound, got {other:?}"),
        }
    }

    pub(crate) async fn acknowledge(&mut self, message: &Inbound, outcome: AckOutcome) {
        let ack = Ack { seq: message.seq.unwrap(), outcome, message_id: None, reason: None, detail: None };
        self.write(NodeFrame::InboundAck { acks: vec![ack] }).await;
    }

    pub(crate) async fn send(&mut self, corr: i64) {
        let send = Outbound { corr, message_id: Some(format!("m{corr}")), ..<_>::default() };
        self.write(NodeFrame::Send(Box::new(send))).await;
    }

    pub(crate) async fn result(&mut self) -> (i64, bool, SendOutcome) {
        match self.read().await {
            Some(PluginFrame::DeliveryResult(result)) => (result.corr, result.delivered, result.outcome.unwrap()),
            other => panic!("expected a result, got {other:?}"),
        }
    }

    pub(crate) async fn health(&mut self) -> (Health, String) {
        match self.read().await {
            Some(PluginFrame::Health(report)) => (report.state, report.detail.unwrap_or_default()),
            other => panic!("expected health, got {other:?}"),
        }
    }
}
