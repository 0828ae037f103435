//! The load: a source and a sink, attached as plugins and served by one task.

mod backlog;
mod ledger;
mod plugin;

use std::{
    path::Path,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use switchyard_model::Refusal;
use switchyard_plugin_protocol::{AckOutcome, Credit, DeliveryResult, Inbound, NodeFrame, PluginFrame, SendOutcome};
use tokio::time::{sleep_until, timeout};

pub(crate) use self::{backlog::Backlog, ledger::BODY_BYTES};
use self::{ledger::Ledger, plugin::Plugin};

pub(crate) const SOURCE: &str = "source";
pub(crate) const SINK: &str = "sink";
pub(crate) const ENDPOINT: &str = "bench";

/// With no message moving for this long, those still open count as lost.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Pace {
    /// By the clock, whether or not earlier messages are settled.
    Steady { per_second: u32 },
    /// As fast as messages settle, so that no backlog builds.
    Saturating { in_flight: u64, time_limit: Duration },
}

pub(crate) struct Load {
    source: Plugin,
    sink: Plugin,
    credit: Credit,
    ledger: Ledger,
    /// They take turns.
    senders: u64,
    /// The source's. They take turns too.
    endpoints: Vec<String>,
    /// Accepted for another destination than the sink.
    queued: u64,
}

fn inbound(endpoint: &str, sender: u64, seq: u64, id: Option<String>, body: String) -> PluginFrame {
    PluginFrame::Inbound(Box::new(Inbound {
        endpoint: endpoint.to_owned(),
        sender: format!("sender-{sender}"),
        kind: "text".to_owned(),
        body,
        seq: Some(seq),
        id,
        ..Inbound::default()
    }))
}

impl Load {
    pub(crate) async fn attach(source_socket: &Path, sink_socket: &Path, senders: u64) -> Result<Self> {
        let both = async { tokio::try_join!(Plugin::attach(source_socket, SOURCE), Plugin::attach(sink_socket, SINK)) };
        let ((source, credit), (sink, _)) =
            timeout(PATIENCE, both).await.context("the source and the sink did not get their lanes")??;
        Ok(Self { source, sink, credit, ledger: Ledger::default(), senders, endpoints: Vec::new(), queued: 0 })
    }

    /// Sends at these endpoints in turn, in place of [`ENDPOINT`].
    pub(crate) fn spread_over(&mut self, endpoints: Vec<String>) {
        self.endpoints = endpoints;
    }

    /// Over all calls of [`Self::run`].
    pub(crate) fn sent(&self) -> u64 {
        self.ledger.sent()
    }

    pub(crate) fn queued(&self) -> u64 {
        self.queued
    }

    /// Attaches a new sink in place of one whose router is gone. No message may be open.
    pub(crate) async fn move_sink(&mut self, socket: &Path) -> Result<()> {
        (self.sink, _) =
            timeout(PATIENCE, Plugin::attach(socket, SINK)).await.context("the sink did not get its lane")??;
        Ok(())
    }

    /// Sends until so many have been accepted at `endpoint`, which does not lead to the sink. No other may be open.
    pub(crate) async fn queue_up(&mut self, endpoint: &str, messages: u64) -> Result<()> {
        let mut sent = self.queued;
        while self.queued < messages {
            while sent < messages && self.has_credit_beside(sent - self.queued) {
                let body = format!("{sent:0BODY_BYTES$}");
                self.source.queue(inbound(endpoint, 0, sent, Some(sent.to_string()), body))?;
                sent += 1;
            }
            tokio::select! {
                read = timeout(PATIENCE, self.source.exchange()) => read.context("nothing is acknowledged")??,
                read = self.sink.exchange() => read?,
            }
            self.queued += accepted(&mut self.source)?.len() as u64;
            serve_sink(&mut self.sink, &mut self.ledger, Instant::now())?;
        }
        Ok(())
    }

    pub(crate) fn sent_by_first_sender(&self) -> u64 {
        self.sent().div_ceil(self.senders)
    }

    /// Sends one message from the first sender, outside the ledger. No other may be open.
    pub(crate) async fn expect_refusal(&mut self, body: &str, reason: Refusal) -> Result<()> {
        self.source.queue(inbound(ENDPOINT, 0, u64::MAX, None, body.to_owned()))?;
        let answer = async {
            loop {
                if let Some(frame) = self.source.next_frame()? {
                    return anyhow::Ok(frame);
                }
                self.source.exchange().await?;
            }
        };
        match timeout(PATIENCE, answer).await.context("the message was not acknowledged")?? {
            NodeFrame::InboundAck { acks } if acks.iter().any(|ack| ack.reason.as_deref() == Some(reason.as_str())) => {
                Ok(())
            }
            frame => bail!("the source got {frame:?}, and no refusal as {reason}"),
        }
    }

    /// Sends `messages`, waits until all are settled, and returns the latency of each.
    pub(crate) async fn run(&mut self, messages: u64, pace: Pace) -> Result<Vec<Duration>> {
        let start = Instant::now();
        let mut last_progress = start;
        let (mut sent, mut goal) = (0, messages);
        loop {
            let mut wake = last_progress + PATIENCE;
            while sent < goal && self.has_credit_beside(self.ledger.unacknowledged()) {
                let now = Instant::now();
                match pace {
                    Pace::Steady { per_second } => {
                        let due = start + Duration::from_secs(sent) / per_second;
                        if due > now {
                            wake = wake.min(due);
                            break;
                        }
                    }
                    Pace::Saturating { time_limit, .. } if now >= start + time_limit => {
                        goal = sent;
                        break;
                    }
                    Pace::Saturating { in_flight, .. } if self.ledger.unsettled() >= in_flight => break,
                    Pace::Saturating { .. } => {}
                }
                self.send(now)?;
                sent += 1;
            }
            if sent == goal && self.ledger.is_balanced() {
                return Ok(self.ledger.take_latencies());
            }
            // `select!` may never poll a branch, and neither side's frames should wait for the next turn.
            self.source.flush()?;
            self.sink.flush()?;
            tokio::select! {
                read = self.source.exchange() => read?,
                read = self.sink.exchange() => read?,
                () = sleep_until(wake.into()) => {}
            }
            let now = Instant::now();
            if self.receive(now)? {
                last_progress = now;
            }
            ensure!(now < last_progress + PATIENCE, "nothing has moved for {PATIENCE:?}: {}", self.ledger);
        }
    }

    /// Keeps both lanes while `work` runs, and fails if a message is repeated meanwhile.
    pub(crate) async fn idle_during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                read = self.source.exchange() => read?,
                read = self.sink.exchange() => read?,
                outcome = &mut work => return outcome,
            }
            self.receive(Instant::now())?;
        }
    }

    fn has_credit_beside(&self, open: u64) -> bool {
        open < u64::from(self.credit.messages) && open * (BODY_BYTES as u64) < self.credit.bytes
    }

    fn send(&mut self, now: Instant) -> Result<()> {
        let (number, body) = self.ledger.send(now);
        let endpoint =
            (number as usize).checked_rem(self.endpoints.len()).map_or(ENDPOINT, |turn| &self.endpoints[turn]);
        self.source.queue(inbound(endpoint, number % self.senders, number, Some(number.to_string()), body))
    }

    /// Handles the frames that have been read. Returns whether any was about a message.
    fn receive(&mut self, now: Instant) -> Result<bool> {
        let accepted = accepted(&mut self.source)?;
        accepted.iter().try_for_each(|&number| self.ledger.acknowledge(number))?;
        Ok(serve_sink(&mut self.sink, &mut self.ledger, now)? || !accepted.is_empty())
    }
}

/// The numbers in the acknowledgements that the source has read.
fn accepted(source: &mut Plugin) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();
    while let Some(frame) = source.next_frame()? {
        let NodeFrame::InboundAck { acks } = frame else { bail!("the source got {frame:?}") };
        for ack in acks {
            ensure!(ack.outcome == AckOutcome::Accepted, "a message was not accepted: {ack:?}");
            numbers.push(ack.seq);
        }
    }
    Ok(numbers)
}

/// Handles the frames that the sink has read. Returns whether there were any.
fn serve_sink(sink: &mut Plugin, ledger: &mut Ledger, now: Instant) -> Result<bool> {
    let mut progress = false;
    while let Some(frame) = sink.next_frame()? {
        match frame {
            NodeFrame::Send(send) => {
                ledger.arrive(send.corr, &send.body)?;
                sink.queue(PluginFrame::DeliveryResult(DeliveryResult {
                    corr: send.corr,
                    delivered: true,
                    outcome: Some(SendOutcome::Sent),
                    ..DeliveryResult::default()
                }))?;
            }
            NodeFrame::Settled { corrs } => corrs.into_iter().try_for_each(|corr| ledger.settle(corr, now))?,
            _ => bail!("the sink got {frame:?}"),
        }
        progress = true;
    }
    Ok(progress)
}
