//! The half of a connection that writes. It wins the lane, and then relays what the lane and the reader have to say.

use std::time::Duration;

use futures_util::SinkExt;
use switchyard_engine::{Dispatch, Lane, LaneEvent, Sending};
use switchyard_plugin_protocol::{Ack, Lease, NodeFrame};
use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior, interval, interval_at, sleep, timeout},
};

use crate::{
    connection::{Ending, Peer, Session},
    handshake::Wire,
    lock, translate,
};

/// How often a standby asks for the lane.
const STANDBY_POLL: Duration = Duration::from_millis(200);
/// A standby has no backend open, so its lease only tells it when to try another router.
const STANDBY_TTL: Duration = Duration::from_secs(20);
/// The longest gap between two `lease` frames, whose answers show that the plugin lives.
const LEASE_INTERVAL: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(20);
/// The Python SDK reads nothing until its backend has opened.
const WRITE_STALL: Duration = Duration::from_secs(90);

pub(crate) struct Writer<'a> {
    session: &'a Session,
    wire: Wire,
    acks: mpsc::Receiver<Vec<Ack>>,
    /// Kept here, so that the lane can be closed after [`Writer::run`] has been dropped.
    pub(crate) lane: Option<Lane>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(session: &'a Session, wire: Wire, acks: mpsc::Receiver<Vec<Ack>>) -> Self {
        Self { session, wire, acks, lane: None }
    }

    pub(crate) async fn run(&mut self) -> Ending {
        let serve = async {
            // A plugin with no lease opens its backend when it is welcomed, so its welcome waits for the lane.
            let (agreed, wire) = (self.session.agreed, &mut self.wire);
            if agreed.lease {
                write(wire, [agreed.welcome()]).await?;
            }
            let lane = self.lane.insert(stand_by(self.session, wire, &mut self.acks).await?);
            let checkpoints = std::mem::take(&mut lane.checkpoints);
            self.session.hold(lane, checkpoints.keys().cloned().collect());
            let checkpoints = if agreed.checkpoints { checkpoints } else { Default::default() };
            let first =
                if agreed.lease { NodeFrame::Lease(Lease { checkpoints, ..held(lane)? }) } else { agreed.welcome() };
            write(wire, [first]).await?;
            relay(self.session, wire, &mut self.acks, lane).await
        };
        serve.await.err().unwrap_or(Ending::Closed)
    }

    /// Says why, if the plugin understands that, and then that nothing more is coming.
    pub(crate) async fn hang_up(&mut self, ending: &Ending) {
        if let (Ending::Fault(message), true) = (ending, self.session.agreed.lease) {
            let _peer_left = self.wire.feed(NodeFrame::Error { message: message.clone() }).await;
        }
        let _peer_left = self.wire.close().await;
    }
}

async fn stand_by(session: &Session, wire: &mut Wire, acks: &mut mpsc::Receiver<Vec<Ack>>) -> Result<Lane, Ending> {
    let mut told_at: Option<Instant> = None;
    while !session.draining.is_cancelled() {
        let (link, status) = session.description();
        match session.engine.open_lane(&session.adapter, link, status).await {
            Ok(Some(lane)) => return Ok(lane),
            Ok(None) if told_at.is_none() => {
                tracing::info!(adapter = &*session.adapter, "another connection holds the lane; this one stands by");
            }
            Ok(None) => {}
            Err(error) => tracing::debug!(adapter = &*session.adapter, %error, "cannot ask for the lane"),
        }
        let is_due = told_at.is_none_or(|at| at.elapsed() >= LEASE_INTERVAL);
        if is_due {
            told_at = Some(Instant::now());
        }
        if session.agreed.lease {
            let waiting = std::iter::from_fn(|| acks.try_recv().ok()).map(|acks| NodeFrame::InboundAck { acks });
            let frames: Vec<_> =
                is_due.then(|| NodeFrame::Lease(lease(false, STANDBY_TTL))).into_iter().chain(waiting).collect();
            write(wire, frames).await?;
        }
        session.draining.run_until_cancelled(sleep(STANDBY_POLL)).await;
    }
    if session.agreed.lease {
        write(wire, [NodeFrame::Drain]).await?;
    }
    Err(Ending::Closed)
}

/// Returns when a v1 plugin has drained. One with a lease ends the connection itself.
async fn relay(
    session: &Session,
    wire: &mut Wire,
    acks: &mut mpsc::Receiver<Vec<Ack>>,
    lane: &mut Lane,
) -> Result<(), Ending> {
    let agreed = session.agreed;
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    let mut reminders = interval(LEASE_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    reminders.set_missed_tick_behavior(MissedTickBehavior::Delay);
    reminders.reset();
    loop {
        let frames = tokio::select! {
            biased;
            renewal = lane.lease.changed() => {
                renewal.map_err(|_| Ending::lease_lost())?;
                reminders.reset();
                if agreed.lease { vec![NodeFrame::Lease(held(lane)?)] } else { continue }
            }
            _ = reminders.tick(), if agreed.lease => vec![NodeFrame::Lease(held(lane)?)],
            _ = pings.tick(), if !agreed.lease => if session.is_pinged() { vec![NodeFrame::Ping] } else { continue },
            Some(acks) = acks.recv() => vec![NodeFrame::InboundAck { acks }],
            event = lane.events.recv() => match event.ok_or_else(Ending::lease_lost)? {
                LaneEvent::Send(dispatches) => {
                    // A router that was frozen must not send what its successor may have sent.
                    held(lane)?;
                    sends(session, dispatches)
                }
                LaneEvent::Settled(ids) if agreed.results => {
                    vec![NodeFrame::Settled { corrs: ids.into_iter().map(|id| id.0).collect() }]
                }
                LaneEvent::Quiet if agreed.lease => vec![NodeFrame::Drain],
                // `shutdown` ends a plugin for good, which is not ours to do to one that something else runs.
                LaneEvent::Idle if !agreed.lease && matches!(session.peer, Peer::Supervised) => vec![NodeFrame::Shutdown],
                LaneEvent::Idle if !agreed.lease => return Ok(()),
                LaneEvent::Settled(_) | LaneEvent::Quiet | LaneEvent::Idle => continue,
            },
        };
        write(wire, frames).await?;
    }
}

fn sends(session: &Session, sendings: Vec<Sending>) -> Vec<NodeFrame> {
    let (mut echoes, now) = (lock(&session.echoes), std::time::Instant::now());
    let mut frames = Vec::with_capacity(sendings.len());
    for sending in sendings {
        let Dispatch { destination, content, trail, .. } = &sending.dispatch;
        let files = std::iter::once(&content.attachments[..]).chain(std::iter::repeat(&[][..]));
        content
            .parts
            .iter()
            .zip(files)
            .for_each(|(text, files)| echoes.sent(destination, text, files, trail.clone(), now));
        translate::sends(sending, session.agreed.envelope, &mut frames);
    }
    frames
}

fn lease(held: bool, ttl: Duration) -> Lease {
    Lease { held, ttl_ms: ttl.as_millis().try_into().unwrap_or(u64::MAX), checkpoints: Default::default() }
}

/// What is left of the lane's lease.
fn held(lane: &Lane) -> Result<Lease, Ending> {
    let left = lane.lease.borrow().checked_duration_since(Instant::now());
    left.map(|left| lease(true, left)).ok_or_else(Ending::lease_lost)
}

async fn write(wire: &mut Wire, frames: impl IntoIterator<Item = NodeFrame>) -> Result<(), Ending> {
    let write = async {
        for frame in frames {
            wire.feed(frame).await?;
        }
        wire.flush().await
    };
    let stalled = |_| Ending::Fault(format!("it has not read its frames for {} s", WRITE_STALL.as_secs()));
    Ok(timeout(WRITE_STALL, write).await.map_err(stalled)??)
}
