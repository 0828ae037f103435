//! Sends a peer what it is owed, on the one link that holds its lane.

mod files;
mod flights;
mod inquiries;
mod origin;
mod reference;
mod runs;
mod transit;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use switchyard_engine::{Answer, Caller, Dispatch, Lane, LaneEvent, LaneHandle, Outcome, is_unset, lock};
use switchyard_federation_protocol::{Cargo, Extension, Request, Response, encode, v1};
use switchyard_link::Class;
use switchyard_model::{Endpoint, Priority, Reason};
use switchyard_routing::Outlet;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::flights::{Flights, Ticket};
use self::{
    flights::Flight,
    inquiries::{Concern, Inquiries},
    runs::{Run, Runs},
};
use crate::link::Link;

/// Unanswered messages to each of the peer's routes. At a round trip of 200 ms it allows 5,000 a second.
const WINDOW: usize = 1024;
/// A Switchyard node answers everything, and a dead link is noticed long before this. It is for large files on slow links.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// A RelayFabric node refuses in silence.
const REFERENCE_TIMEOUT: Duration = Duration::from_secs(60);
const STANDBY_POLL: Duration = Duration::from_millis(500);
const DRAIN_DEADLINE: Duration = Duration::from_secs(5);
/// The longest that other messages wait for the answers to the emergencies that were claimed with them.
const RIGHT_OF_WAY: Duration = Duration::from_secs(10);

/// A link while it holds the lane.
struct Shift {
    link: Arc<Link>,
    lane: LaneHandle,
    inquiries: Inquiries,
    /// What an operator should know of a link that is up.
    concern: watch::Sender<Option<Concern>>,
}

/// What goes over the link for one delivery.
struct Packed {
    load: Load,
    is_sealed: bool,
}

enum Load {
    /// With the files that it goes without.
    Cargo(Cargo, Vec<u8>),
    V1(v1::Frame),
}

/// Why a delivery does not go now.
struct Stopped(Outcome);

impl From<Reason> for Stopped {
    fn from(reason: Reason) -> Self {
        Self(Outcome::Rejected(reason))
    }
}

impl From<switchyard_engine::Error> for Stopped {
    fn from(error: switchyard_engine::Error) -> Self {
        tracing::debug!(%error, "could not prepare a message for a peer");
        Self(Outcome::Unavailable)
    }
}

/// A delivery's turn among those that were claimed with it.
enum Turn {
    /// Until it is dropped.
    Ahead(Arc<DropGuard>),
    Behind(CancellationToken, Instant),
}

/// Deliveries in one line go in order, so one waits for the files of the one before it. An emergency's text has its own.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Line(Endpoint, Priority, bool);

/// A delivery in its line. It has no run if it is to be moved to another peer, which settles nothing.
type Waiting = Box<(Dispatch, Turn, Option<Arc<Run>>)>;

/// A line's routes that have had a delivery held, each with the last run in which that happened.
type Held = HashMap<Arc<str>, u64>;

fn has_files(dispatch: &Dispatch) -> bool {
    dispatch.whole.as_ref().is_some_and(|whole| !whole.envelope.attachments.is_empty())
}

fn visited(dispatch: &Dispatch) -> &[String] {
    dispatch.whole.as_ref().and_then(|whole| whole.envelope.passage.as_ref()).map_or(&[], |passage| &passage.visited)
}

fn class_of(priority: Priority) -> Class {
    match priority {
        Priority::Emergency => Class::Urgent,
        Priority::High | Priority::Normal => Class::Normal,
        Priority::Bulk | Priority::Background => Class::Bulk,
    }
}

/// The route or the service that a destination names at its peer.
fn target_of(destination: &Endpoint) -> &str {
    destination.peer_and_route().map_or("", |(_, route)| route)
}

impl Link {
    /// Why nothing can be sent just now.
    fn obstacle(&self) -> Option<&'static str> {
        if !self.peer_in(&self.node.roster()).is_some_and(|peer| peer.may_be_sent_to()) {
            Some("it is trusted less than verified")
        } else if self.is_extended && !self.hello.borrow().is_some_and(|hello| hello.welcome) {
            Some("it does not take this node's messages: it needs a FederationPeer for this node, trusted enough")
        } else if !self.is_extended && is_unset(self.node.clock.now().agreed) {
            Some("this node's clock is not set, so a RelayFabric node would refuse its messages")
        } else {
            None
        }
    }

    fn terms(&self, backend_up: bool, draining: bool) -> switchyard_engine::Link {
        switchyard_engine::Link {
            outlet: if self.is_extended { Outlet::PROGRAM } else { Outlet::TEXT },
            sends_parts: false,
            window: WINDOW,
            emergency_window: WINDOW,
            send_timeout: if self.is_extended { ANSWER_TIMEOUT } else { REFERENCE_TIMEOUT },
            backend_up,
            draining,
            tariffs: None,
        }
    }

    /// The lane, once no other link has it.
    async fn win_lane(&self) -> Lane {
        let name = format!("fed:{}", self.name);
        loop {
            let obstacle = self.obstacle();
            match self
                .node
                .engine
                .open_lane(&name, self.terms(obstacle.is_none(), false), self.report(obstacle, None))
                .await
            {
                Ok(Some(lane)) => return lane,
                Ok(None) | Err(_) => sleep(STANDBY_POLL).await,
            }
        }
    }
}

impl Shift {
    /// Keeps the lane told of the link. It ends when a draining router has waited long enough for answers.
    async fn describe(&self) {
        let (link, up) = (&self.link, self.link.node.metrics.peer_up(&self.link.name));
        let (mut rosters, mut hellos, mut concerns) =
            (link.node.roster.subscribe(), link.hello.subscribe(), self.concern.subscribe());
        loop {
            let obstacle = link.obstacle();
            up.set(obstacle.is_none().into());
            self.lane.describe(
                link.terms(obstacle.is_none(), false),
                link.report(obstacle, concerns.borrow_and_update().as_ref().map(|it| it.text.clone())),
            );
            tokio::select! {
                Ok(()) = rosters.changed() => {}
                Ok(()) = hellos.changed() => {}
                Ok(()) = concerns.changed() => {}
                () = sleep(Duration::from_secs(1)), if obstacle.is_some() => {}
                () = link.node.engine.draining() => break,
            }
        }
        self.lane.describe(link.terms(true, true), link.report(None, None));
        sleep(DRAIN_DEADLINE).await;
    }

    async fn converse(&self) {
        let conversation = |exchange: &Arc<dyn switchyard_engine::Exchange>| {
            let (link, service) = (self.link.clone(), exchange.name());
            let call: Caller = Arc::new(move |body| {
                let link = link.clone();
                let request = Request::Exchange { service: service.to_owned(), body };
                let call = async move {
                    match link.call(Class::Bulk, request).await? {
                        Response::Exchanged(answer) => Ok(answer),
                        _ => Err("the peer's answer does not fit the request".to_owned()),
                    }
                };
                call.boxed()
            });
            exchange.converse(self.link.name.clone(), self.link.peer, call)
        };
        let mut rosters = self.link.node.roster.subscribe();
        let mut until_may_send_is = async |wanted: bool| {
            let is_so =
                |roster: &Arc<crate::Roster>| self.link.peer_in(roster).is_some_and(|peer| peer.may_send) == wanted;
            let _outlives_it = rosters.wait_for(is_so).await.is_ok();
        };
        loop {
            until_may_send_is(true).await;
            let exchanges = self.link.node.exchanges.iter().filter(|_| self.link.is_extended);
            let all = join_all(exchanges.map(conversation).collect::<Vec<_>>()).then(|_| std::future::pending::<()>());
            tokio::select! {
                () = all => {}
                () = until_may_send_is(false) => {}
            }
        }
    }

    /// Ends when the lane is lost, or has drained.
    async fn send_all(self: &Arc<Self>, events: &mut mpsc::Receiver<LaneEvent>) {
        let (mut lines, mut tasks) = (HashMap::<Line, mpsc::UnboundedSender<_>>::new(), JoinSet::new());
        let (mut runs, mut behind) = (Runs::new(), (CancellationToken::new(), Instant::now()));
        while let Some(event) = events.recv().await {
            let sends = match event {
                LaneEvent::Send(sends) => sends,
                LaneEvent::Settled(ids) => {
                    ids.into_iter().for_each(|id| runs.settle(id));
                    continue;
                }
                LaneEvent::Quiet => continue,
                LaneEvent::Idle => return,
            };
            let goes_first = |dispatch: &Dispatch| dispatch.priority == Priority::Emergency && !has_files(dispatch);
            let ahead = sends.iter().any(|send| goes_first(&send.dispatch)).then(|| {
                behind = (CancellationToken::new(), Instant::now() + RIGHT_OF_WAY);
                Arc::new(behind.0.clone().drop_guard())
            });
            for dispatch in sends.into_iter().map(|send| send.dispatch) {
                let turn = match ahead.clone().filter(|_| goes_first(&dispatch)) {
                    Some(ahead) => Turn::Ahead(ahead),
                    None => Turn::Behind(behind.0.clone(), behind.1),
                };
                let line = Line(dispatch.destination.clone(), dispatch.priority, goes_first(&dispatch));
                let run = (!self.would_turn_back(&dispatch))
                    .then(|| runs.join(&line, dispatch.id, || lock(&self.link.flights).new_number()));
                let line = lines.entry(line).or_insert_with(|| {
                    let (line, waiting) = mpsc::unbounded_channel();
                    tasks.spawn(self.clone().send_line(waiting));
                    line
                });
                let _lives_as_long = line.send(Box::new((dispatch, turn, run)));
            }
        }
    }

    /// Whether it is for a service, and has been at this peer before.
    fn would_turn_back(&self, dispatch: &Dispatch) -> bool {
        dispatch.destination.service().is_some() && visited(dispatch).contains(&self.link.name)
    }

    async fn send_line(self: Arc<Self>, mut waiting: mpsc::UnboundedReceiver<Waiting>) {
        let mut held = Held::new();
        while let Some(next) = waiting.recv().await {
            let (dispatch, turn, run) = *next;
            let (id, route) = (dispatch.id, dispatch.route.clone());
            let Err(Stopped(outcome)) = Box::pin(self.send(dispatch, turn, run.clone(), &mut held)).await else {
                continue;
            };
            match (outcome, run) {
                (Outcome::Unavailable, Some(run)) => run.stop(),
                (Outcome::Held, Some(run)) => drop(held.insert(route, run.number)),
                _ => {}
            }
            self.lane.answer(Answer::of(id, outcome)).await;
        }
    }

    /// The first delivery of a route that can go again returns to the queue, behind those that were held.
    async fn let_held_go_first(&self, held: &mut Held, route: &str, run: &Run) -> Result<(), Stopped> {
        let Some(&held_in) = held.get(route) else { return Ok(()) };
        // What was held in this run may not be in the store yet.
        if held_in != run.number {
            self.link.node.engine.release_held_now().await?;
            held.remove(route);
        }
        Err(Stopped(Outcome::Unavailable))
    }

    async fn send(
        &self,
        mut dispatch: Dispatch,
        turn: Turn,
        run: Option<Arc<Run>>,
        held: &mut Held,
    ) -> Result<(), Stopped> {
        let Some(run) = run else {
            return Err(Stopped(self.link.node.steer_around(&dispatch, visited(&dispatch)).await?));
        };
        if run.is_stopped() {
            return Err(Stopped(Outcome::Unavailable));
        }
        let ahead = match turn {
            Turn::Ahead(ahead) => Some(ahead).filter(|_| self.link.is_extended),
            Turn::Behind(others, until) if until > Instant::now() => {
                timeout_at(until, others.cancelled()).await.ok().and(None)
            }
            Turn::Behind(..) => None,
        };
        let (whole, class) = (dispatch.whole.take().ok_or(Reason::Unreadable)?, class_of(dispatch.priority));
        self.link.sender.room(class).await;
        let is_transit = whole.envelope.passage.as_ref().is_some_and(|passage| !passage.is_opened());
        let Packed { load, is_sealed } =
            if is_transit { self.pass_on(&dispatch, *whole).await? } else { self.originate(&dispatch, *whole).await? };
        self.let_held_go_first(held, &dispatch.route, &run).await?;
        let is_message = !matches!(load, Load::Cargo(Cargo::Reply(_), _));
        let to_service = dispatch.destination.service().is_some();
        let flight = Flight::Delivery {
            lane: self.lane.clone(),
            id: dispatch.id,
            run,
            is_message,
            is_sealed,
            to_service,
            is_emergency: dispatch.priority == Priority::Emergency,
            _ahead: ahead,
        };
        match load {
            Load::V1(frame) if !self.link.is_extended => {
                lock(&self.link.flights).launch_by_id(dispatch.message_id, flight);
                self.link.send(class, frame);
            }
            Load::V1(frame) => self.carry(class, &Cargo::V1(frame.encode()), Vec::new(), flight),
            Load::Cargo(cargo, left_out) => self.carry(class, &cargo, left_out, flight),
        }
        Ok(())
    }

    fn carry(&self, class: Class, cargo: &Cargo, left_out: Vec<u8>, flight: Flight) {
        let (run, is_urgent) = (flight.run(), matches!(class, Class::Urgent));
        let number = lock(&self.link.flights).launch(flight);
        self.link.send(class, Extension::Carry { number, is_urgent, cargo: encode(cargo), left_out, run });
    }
}

/// Holds the peer's lane whenever it can, until `stop` or until the router has drained.
pub(crate) async fn run(link: &Arc<Link>, stop: &CancellationToken) {
    loop {
        let mut lane = tokio::select! {
            biased;
            () = stop.cancelled() => return,
            () = link.node.engine.draining() => return,
            lane = Box::pin(link.win_lane()) => lane,
        };
        let shift = Arc::new(Shift {
            link: link.clone(),
            lane: lane.handle.clone(),
            inquiries: Inquiries::default(),
            concern: watch::Sender::new(None),
        });
        tokio::select! {
            () = shift.send_all(&mut lane.events) => {}
            () = shift.describe() => {}
            () = shift.keep_cards() => {}
            () = shift.converse() => {}
            () = stop.cancelled() => {}
        }
        if link.node.roster().named(&link.name).is_some() {
            link.node.metrics.peer_up(&link.name).set(0);
        }
        lock(&link.flights).clear();
        lane.close().await;
    }
}
