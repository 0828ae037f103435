//! The loop between the plugin and whichever lane there is. Either may come and go without the other.

use std::{future::pending, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use switchyard_plugin_protocol::{FrameError, PluginFrame};
use switchyard_sdk::{Attempt, Delivery, Health, Lane, Node, Outcome, Receipt, Slot};
use tokio::time::{Instant, MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    backlog::Backlog,
    door::Door,
    plugin::Plugin,
    sends::Sends,
    uplink::{News, UplinkHandle},
};

const TICK: Duration = Duration::from_millis(250);
/// After SIGTERM, for a plugin that is still there to answer its sends.
const ANSWER_DEADLINE: Duration = Duration::from_secs(5);
/// After SIGTERM, for the routers to acknowledge what is held. A pod has 30 s by default.
const FLUSH_DEADLINE: Duration = Duration::from_secs(25);
/// With no plugin for this long, a copy that has one should get the lane.
const VACANCY: Duration = Duration::from_secs(10);
/// The node keeps 32, and one is ours.
const MAX_PLUGIN_GAUGES: usize = 31;
const DROPPED_GAUGE: &str = "sidecar_dropped_messages";

enum Event {
    News(Option<News>),
    Attempt(Option<Attempt>),
    Frame(Option<Result<PluginFrame, FrameError>>),
    Room { slot: Slot, emergency: bool },
    Verdict,
    Knock,
    Terminated,
    Tick,
}

pub(crate) struct Relay {
    door: Door,
    uplink: UplinkHandle,
    ping: bool,
    terminated: CancellationToken,
    stopping_since: Option<Instant>,
    plugin: Option<Plugin>,
    /// When there was last a plugin, or a message to hand over.
    busy_at: Instant,
    lane: Option<Lane>,
    /// From the latest lane. It works on any later connection.
    node: Option<Node>,
    is_superseded: bool,
    /// Whether this lane was last told that the plugin is up.
    reported_up: Option<bool>,
    reported_dropped: u64,
    sends: Sends,
    backlog: Backlog,
    receipts: FuturesUnordered<Receipt>,
}

impl Relay {
    pub(crate) fn new(door: Door, uplink: UplinkHandle, ping: bool, terminated: CancellationToken) -> Self {
        Self {
            door,
            uplink,
            ping,
            terminated,
            stopping_since: None,
            plugin: None,
            busy_at: Instant::now(),
            lane: None,
            node: None,
            is_superseded: false,
            reported_up: None,
            reported_dropped: 0,
            sends: Sends::default(),
            backlog: Backlog::default(),
            receipts: FuturesUnordered::new(),
        }
    }

    /// Runs until it is terminated and has flushed, and returns how many messages have no verdict.
    pub(crate) async fn run(mut self) -> usize {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // A router that drains waits for what we submit, so between lanes nothing is.
            let node = self.node.as_ref().filter(|_| self.lane.is_some() || self.is_superseded);
            let reading = self.backlog.may_read();
            let event = tokio::select! {
                news = self.uplink.news.recv() => Event::News(news),
                event = from_lane(self.lane.as_mut()) => event,
                event = from_plugin(self.plugin.as_mut(), reading) => event,
                event = room(node, &self.backlog) => event,
                Some(_) = self.receipts.next() => Event::Verdict,
                () = self.door.knocked() => Event::Knock,
                () = self.terminated.cancelled(), if self.stopping_since.is_none() => Event::Terminated,
                _ = ticks.tick() => Event::Tick,
            };
            let (now, uplink_ended) = (Instant::now(), matches!(event, Event::News(None)));
            self.handle(event, now);
            self.welcome(now);
            self.report_health();
            if self.plugin.is_some() || self.door.has_waiting() || self.unacknowledged() > 0 {
                self.busy_at = now;
            }
            self.uplink.want_lane(now < self.busy_at + VACANCY);
            if uplink_ended || self.wind_down(now) {
                return self.unacknowledged();
            }
            // Most events come from buffers, and the lease must be answered meanwhile.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::News(Some(News::Granted(lane))) => {
                (self.node, self.lane) = (Some(lane.node.clone()), Some(lane));
                (self.is_superseded, self.reported_up) = (false, None);
                self.backlog.unstick();
            }
            Event::News(Some(News::Superseded)) => self.give_way(),
            Event::Attempt(Some(Attempt::First(delivery))) => self.transmit(delivery, now),
            Event::Attempt(Some(Attempt::Again { corr })) => self.transmit_again(corr, now),
            Event::Attempt(None) => self.lane = None,
            Event::Frame(Some(Ok(frame))) => self.take(frame),
            Event::Frame(None | Some(Err(FrameError::Io(_)))) => self.part(),
            Event::Frame(Some(Err(fault))) => {
                warn!("disconnecting the plugin: {fault}");
                self.part();
            }
            Event::Room { slot, emergency } => {
                let queue = if emergency { &mut self.backlog.emergency } else { &mut self.backlog.ordinary };
                self.receipts.extend(queue.pop().map(|message| slot.submit(message)));
            }
            Event::Verdict => self.backlog.unstick(),
            Event::Terminated => {
                info!(held = self.unacknowledged(), "stopping");
                self.stopping_since = Some(now);
            }
            Event::Tick => self.tick(now),
            Event::Knock | Event::News(None) => {}
        }
    }

    fn unacknowledged(&self) -> usize {
        self.backlog.len() + self.receipts.len()
    }

    fn is_up(&self) -> bool {
        self.stopping_since.is_none() && self.plugin.as_ref().is_some_and(|plugin| !plugin.is_hung_up())
    }

    /// A v1 plugin opens its backend when it is welcomed, so that waits for the lane.
    fn welcome(&mut self, now: Instant) {
        if self.plugin.is_none()
            && self.lane.as_ref().is_some_and(|lane| !lane.node.is_draining())
            && self.stopping_since.is_none()
            && let Some((hello, connection)) = self.door.welcome()
        {
            info!("the plugin is attached");
            self.plugin = Some(Plugin::new(&hello, connection, self.ping, now));
        }
    }

    fn give_way(&mut self) {
        (self.lane, self.is_superseded) = (None, true);
        match &mut self.plugin {
            Some(plugin) => {
                warn!("disconnecting the plugin: another copy holds the lane");
                plugin.hang_up();
            }
            None => info!("another copy holds the lane; this one stands by"),
        }
    }

    fn part(&mut self) {
        info!("the plugin has gone");
        self.plugin = None;
        // First, so that the node does not send them straight back.
        self.report_health();
        self.sends.hand_back();
    }

    fn take(&mut self, frame: PluginFrame) {
        match frame {
            PluginFrame::Inbound(message) => self.backlog.push(*message),
            PluginFrame::DeliveryResult(result) => self.sends.answer(&result),
            PluginFrame::Gauges { gauges } => {
                if let Some(plugin) = &mut self.plugin {
                    let finite = gauges.into_iter().filter(|(_, value)| value.is_finite());
                    plugin.gauges = finite.take(MAX_PLUGIN_GAUGES).collect();
                }
                self.report_gauges();
            }
            _ => {}
        }
    }

    fn transmit(&mut self, delivery: Delivery, now: Instant) {
        let is_up = self.is_up();
        let Some(plugin) = self.plugin.as_mut().filter(|_| is_up) else {
            return delivery.finish(Outcome::unavailable("no plugin is attached"));
        };
        if plugin.would_ignore(&delivery) {
            return delivery.finish(Outcome::rejected("UNSUPPORTED_CAPABILITY", "the plugin takes no direct messages"));
        }
        match plugin.send(&delivery, now) {
            Ok(()) => self.sends.insert(delivery, now),
            Err(error) => delivery.finish(Outcome::rejected("PAYLOAD_TOO_LARGE", error.to_string())),
        }
    }

    /// Not while the plugin may have yet to read the first, or we its answer.
    fn transmit_again(&mut self, corr: i64, now: Instant) {
        let may_be_lost = self.is_up() && !self.backlog.is_full();
        if let Some(delivery) = self.sends.renew(corr, now)
            && let Some(plugin) = self.plugin.as_mut().filter(|plugin| may_be_lost && !plugin.is_behind())
        {
            plugin.send(delivery, now).ok();
        }
    }

    fn tick(&mut self, now: Instant) {
        self.sends.forget_stale(now);
        self.backlog.tick(self.lane.is_some() && self.sends.awaits_result(now), now);
        if let Some(plugin) = &mut self.plugin {
            plugin.tick(!self.backlog.is_full(), now);
        }
        if self.backlog.dropped > self.reported_dropped {
            if self.reported_dropped == 0 {
                let why = "the node is full, and the plugin's results are stuck behind its messages";
                warn!("dropping messages, which the gauge {DROPPED_GAUGE} counts: {why}");
            }
            self.reported_dropped = self.backlog.dropped;
            self.report_gauges();
        }
    }

    fn report_health(&mut self) {
        let (Some(lane), is_up) = (&self.lane, self.is_up()) else { return };
        if self.reported_up.replace(is_up) == Some(is_up) {
            return;
        }
        match self.plugin.as_ref().filter(|_| is_up) {
            Some(plugin) => lane.node.report(Health::Healthy, None, Some(plugin.capabilities)),
            None => lane.node.report(Health::Down, Some("no plugin is attached to the sidecar".to_owned()), None),
        }
        self.report_gauges();
    }

    fn report_gauges(&self) {
        let Some(lane) = &self.lane else { return };
        let plugins = self.plugin.iter().flat_map(|plugin| &plugin.gauges).map(|(name, &value)| (name.as_str(), value));
        let dropped = self.backlog.dropped;
        lane.node.gauges(plugins.chain((dropped > 0).then_some((DROPPED_GAUGE, dropped as f64))));
    }

    /// Whether it is time to exit.
    fn wind_down(&mut self, now: Instant) -> bool {
        let Some(since) = self.stopping_since else { return false };
        if let Some(plugin) = self.plugin.as_mut().filter(|plugin| !plugin.is_hung_up())
            && (self.sends.is_empty() || now >= since + ANSWER_DEADLINE)
        {
            plugin.hang_up();
        }
        self.plugin.is_none() && self.unacknowledged() == 0 || now >= since + FLUSH_DEADLINE
    }
}

async fn from_lane(lane: Option<&mut Lane>) -> Event {
    let Some(lane) = lane else { return pending().await };
    Event::Attempt(lane.deliveries.next_attempt().await)
}

async fn from_plugin(plugin: Option<&mut Plugin>, reading: bool) -> Event {
    let Some(plugin) = plugin else { return pending().await };
    Event::Frame(plugin.next(reading).await)
}

/// Waits for the SDK to have room for the next emergency, or else for the next ordinary message.
async fn room(node: Option<&Node>, backlog: &Backlog) -> Event {
    let Some(node) = node else { return pending().await };
    let (emergency, ordinary) = (backlog.emergency.peek(), backlog.ordinary.peek());
    tokio::select! {
        biased;
        slot = node.reserve_emergency(emergency.unwrap_or(0)), if emergency.is_some() => {
            Event::Room { slot, emergency: true }
        }
        slot = node.reserve(ordinary.unwrap_or(0)), if ordinary.is_some() => Event::Room { slot, emergency: false },
        else => pending().await,
    }
}
