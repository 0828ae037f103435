//! The sidecar as the SDK sees it: an adapter that lends each lane to the relay, which outlives them all.

use switchyard_sdk::{Adapter, BackendError, Capabilities, Description, Lane};
use tokio::sync::{mpsc, watch};

/// What the node gives a v1 plugin, which queues whatever it is sent. The adapter's own `window` overrides it.
const WINDOW: u32 = 8;

pub(crate) enum News {
    /// It is ours until its deliveries end.
    Granted(Lane),
    Superseded,
}

pub(crate) struct Uplink {
    news: mpsc::UnboundedSender<News>,
    wanted: watch::Receiver<bool>,
}

/// The relay's end of an [`Uplink`].
pub(crate) struct UplinkHandle {
    /// It needs no bound: there is news about once a connection, and the relay always takes it.
    pub(crate) news: mpsc::UnboundedReceiver<News>,
    wanted: watch::Sender<bool>,
}

impl UplinkHandle {
    pub(crate) fn want_lane(&self, wanted: bool) {
        self.wanted.send_if_modified(|current| std::mem::replace(current, wanted) != wanted);
    }
}

pub(crate) fn pair() -> (Uplink, UplinkHandle) {
    let ((tell, news), (want, wanted)) = (mpsc::unbounded_channel(), watch::channel(true));
    (Uplink { news: tell, wanted }, UplinkHandle { news, wanted: want })
}

impl Adapter for Uplink {
    /// A v1 plugin has told its network that it has them, so ours is the only copy.
    const SUBMITS_ON_STANDBY: bool = true;

    /// The plugin's capabilities follow with its health, before which the node sends nothing.
    fn describe(&self) -> Description {
        let version = concat!("sidecar ", env!("CARGO_PKG_VERSION"));
        Description { version, capabilities: Capabilities::default(), window: WINDOW }
    }

    async fn wants_lane(&mut self) {
        self.wanted.wait_for(|&wanted| wanted).await.ok();
    }

    async fn run(&mut self, lane: Lane) -> Result<(), BackendError> {
        let node = lane.node.clone();
        self.news.send(News::Granted(lane)).ok();
        tokio::select! {
            () = node.draining() => return Ok(()),
            Ok(_) = self.wanted.wait_for(|&wanted| !wanted) => {}
        }
        tracing::warn!("no plugin is here, so the lane is left to any other copy until one says hello");
        node.release();
        node.draining().await;
        Ok(())
    }

    fn superseded(&mut self) {
        self.news.send(News::Superseded).ok();
    }
}
