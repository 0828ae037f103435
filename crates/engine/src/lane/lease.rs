//! Keeping a lane's lease, and knowing when it can no longer be trusted.

use std::sync::Arc;

use switchyard_api::PluginStatus;
use switchyard_store::Fence;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use crate::Engine;

pub(super) struct Lease {
    engine: Engine,
    lane: Arc<str>,
    pub(super) fence: Fence,
    valid_until: watch::Sender<Instant>,
}

/// Counted from before the request, and a tenth short, so that it ends here before it ends in the store.
fn validity(engine: &Engine) -> Instant {
    Instant::now() + engine.lease - engine.lease / 10
}

impl Lease {
    pub(super) async fn acquire(engine: &Engine, lane: Arc<str>) -> switchyard_store::Result<Option<Self>> {
        let valid_until = watch::Sender::new(validity(engine));
        let fence = engine.store.acquire_lane(&lane, &engine.router, engine.lease).await?;
        Ok(fence.map(|fence| Self { engine: engine.clone(), lane, fence, valid_until }))
    }

    pub(super) fn watch(&self) -> watch::Receiver<Instant> {
        self.valid_until.subscribe()
    }

    /// Renews the lease, publishing `report` with it, and returns when it is lost.
    pub(super) async fn keep(self, mut report: watch::Receiver<PluginStatus>) {
        let Self { engine, lane, fence, valid_until } = self;
        loop {
            let (current, renewed) = (*valid_until.borrow(), validity(&engine));
            let json = serde_json::json!(*report.borrow_and_update()).to_string();
            match timeout_at(current, engine.store.renew_lane(&lane, fence, engine.lease, &json)).await {
                Ok(Ok(true)) => {
                    valid_until.send_replace(renewed);
                }
                Ok(Ok(false)) | Err(_) => return,
                Ok(Err(error)) => {
                    tracing::debug!(adapter = &*lane, %error, "could not renew the lease");
                    report.mark_changed();
                }
            }
            // News goes out soon, but a chatty adapter cannot turn each of its frames into a write.
            let news = async {
                sleep(engine.lease / 25).await;
                if report.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            };
            let _no_news = tokio::time::timeout(engine.lease / 4, news).await;
        }
    }
}
