//! Messages that enter by another way than the source, and that a sink collects later.

use std::{path::Path, pin::pin, time::Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::{sleep_until, timeout};

use super::{PATIENCE, SINK, ledger::Ledger, plugin::Plugin, serve_sink};

#[derive(Default)]
pub(crate) struct Backlog {
    ledger: Ledger,
}

impl Backlog {
    /// The next message's body, for the caller to send.
    pub(crate) fn next_body(&mut self) -> String {
        self.ledger.send(Instant::now()).1
    }

    /// Takes every message, once and in order. Then it watches for a repeat until `audit` ends.
    pub(crate) async fn collect(mut self, sink_socket: &Path, audit: impl Future<Output = Result<()>>) -> Result<()> {
        let (mut sink, _) =
            timeout(PATIENCE, Plugin::attach(sink_socket, SINK)).await.context("the sink did not get its lane")??;
        let mut last_progress = Instant::now();
        while self.ledger.unsettled() > 0 {
            tokio::select! {
                read = sink.exchange() => read?,
                () = sleep_until((last_progress + PATIENCE).into()) => {}
            }
            let now = Instant::now();
            if serve_sink(&mut sink, &mut self.ledger, now)? {
                last_progress = now;
            }
            let open = self.ledger.unsettled();
            ensure!(now < last_progress + PATIENCE, "nothing has moved for {PATIENCE:?}, with {open} messages to come");
        }
        let mut audit = pin!(audit);
        loop {
            tokio::select! {
                read = sink.exchange() => read?,
                outcome = &mut audit => return outcome,
            }
            serve_sink(&mut sink, &mut self.ledger, Instant::now())?;
        }
    }
}
