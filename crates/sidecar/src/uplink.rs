//! The sidecar as the SDK sees it: an adapter that lends each lane to the relay, which outlives them all.

use switchyard_sdk::{Adapter, BackendError, Capabilities, Description, Lane};
use tokio::sync::mpsc;

/// What the node gives a v1 plugin, which queues whatever it is sent. The adapter's own `window` overrides it.
const WINDOW: u32 = 8;

pub(crate) enum News {
    /// It is ours until its deliveries end.
    Granted(Lane),
    Superseded,
}

/// The channel needs no bound: there is news about once a connection, and the relay always takes it.
pub(crate) struct Uplink(mpsc::UnboundedSender<News>);

pub(crate) fn pair() -> (Uplink, mpsc::UnboundedReceiver<News>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Uplink(sender), receiver)
}

impl Adapter for Uplink {
    /// A v1 plugin has told its network that it has them, so ours is the only copy.
    const SUBMITS_ON_STANDBY: bool = true;

    /// The plugin's capabilities follow with its health, before which the node sends nothing.
    fn describe(&self) -> Description {
        let version = concat!("sidecar ", env!("CARGO_PKG_VERSION"));
        Description { version, capabilities: Capabilities::default(), window: WINDOW }
    }

    async fn run(&mut self, lane: Lane) -> Result<(), BackendError> {
        let node = lane.node.clone();
        self.0.send(News::Granted(lane)).ok();
        node.draining().await;
        Ok(())
    }

    fn superseded(&mut self) {
        self.0.send(News::Superseded).ok();
    }
}
